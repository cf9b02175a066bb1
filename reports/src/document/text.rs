//! A line of text with styles. No markup is ever read out of a value, so a user's text stays text.

use std::fmt::Display;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Tone {
    Good,
    Bad,
    Doubtful,
    /// A defect that a scenario is meant to show. It is no alarm, and no success.
    Reproduced,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Style {
    Strong,
    Faint,
    /// It is not broken across lines.
    Whole,
    Toned(Tone),
    Badge(Tone),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Text(pub(super) Vec<Span>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Span {
    Plain(String),
    /// Code, which a terminal puts in backticks.
    Code(String),
    /// Code that a terminal leaves bare.
    Name(String),
    Styled(Style, Text),
    /// An address, or `#anchor` within a page.
    Link(String, Text),
    /// A chart's colour, as CSS has it.
    Swatch(String),
}

/// Like `format!` with bare `{}`, for values that make a [`Text`]. Backticks mark code in the
/// template, and only there.
macro_rules! text {
    ($template:literal $(, $value:expr)* $(,)?) => {{
        // The compiler checks that there is one `{}` for each value.
        let _ = format_args!(concat!($template) $(, stringify!($value))*);
        $crate::document::Text::filled($template, vec![$($crate::document::Text::from($value)),*])
    }};
}

pub(crate) use text;

pub(crate) fn code(code: impl Display) -> Text {
    Text(vec![Span::Code(code.to_string())])
}

/// For a signature, a switch or a path, which a terminal need not set off.
pub(crate) fn name(name: impl Display) -> Text {
    Text(vec![Span::Name(name.to_string())])
}

impl Style {
    pub(crate) fn of(self, text: impl Into<Text>) -> Text {
        Text(vec![Span::Styled(self, text.into())])
    }
}

impl Tone {
    pub(crate) fn of(self, text: impl Into<Text>) -> Text {
        Style::Toned(self).of(text)
    }

    /// Its class in the style sheet.
    pub(crate) fn class(self) -> &'static str {
        match self {
            Self::Good => "good",
            Self::Bad => "bad",
            Self::Doubtful => "doubtful",
            Self::Reproduced => "reproduced",
        }
    }
}

impl Text {
    /// For a sentence of our own, in which backticks mark code.
    pub(crate) fn marked(sentence: &str) -> Self {
        if sentence.matches('`').count() % 2 == 1 {
            return sentence.into();
        }
        let parts = sentence.split('`').enumerate();
        parts.map(|(index, part)| if index % 2 == 0 { part.into() } else { code(part) }).collect()
    }

    pub(crate) fn filled(template: &str, values: Vec<Self>) -> Self {
        let mut values = values.into_iter();
        let parts = template.split("{}").map(Self::marked);
        parts.flat_map(|part| [part, values.next().unwrap_or_default()]).collect()
    }

    pub(crate) fn link(address: impl Into<String>, text: impl Into<Self>) -> Self {
        Self(vec![Span::Link(address.into(), text.into())])
    }

    pub(crate) fn swatch(colour: String) -> Self {
        Self(vec![Span::Swatch(colour)])
    }

    pub(crate) fn join(items: impl IntoIterator<Item: Into<Self>>, separator: &str) -> Self {
        items.into_iter().flat_map(|item| [separator.into(), item.into()]).skip(1).collect()
    }

    /// As in `a, b and c`.
    pub(crate) fn listed(items: impl IntoIterator<Item: Into<Self>>) -> Self {
        let mut items = super::texts(items);
        match items.pop() {
            Some(last) if !items.is_empty() => text!("{} and {}", Self::join(items, ", "), last),
            only => only.unwrap_or_default(),
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// With no style, and nothing escaped.
    pub(crate) fn plain(&self) -> String {
        self.0.iter().map(Span::plain).collect()
    }
}

impl Span {
    pub(super) fn plain(&self) -> String {
        match self {
            Self::Plain(text) | Self::Name(text) => text.clone(),
            Self::Code(code) => format!("`{code}`"),
            Self::Styled(_, text) | Self::Link(_, text) => text.plain(),
            Self::Swatch(_) => String::new(),
        }
    }
}

impl<T: Display> From<T> for Text {
    fn from(value: T) -> Self {
        let text = value.to_string();
        Self(if text.is_empty() { Vec::new() } else { vec![Span::Plain(text)] })
    }
}

impl FromIterator<Self> for Text {
    /// Plain neighbours become one span, since what Markdown must escape depends on what follows.
    fn from_iter<I: IntoIterator<Item = Self>>(texts: I) -> Self {
        let mut spans = Vec::new();
        for span in texts.into_iter().flat_map(|text| text.0) {
            match (spans.last_mut(), span) {
                (Some(Span::Plain(before)), Span::Plain(more)) => before.push_str(&more),
                (_, span) => spans.push(span),
            }
        }
        Self(spans)
    }
}
