//! What a report says, apart from its form: terminal text, Markdown or HTML.
//!
//! A document holds text as it was given. Each renderer escapes all of it for its own form, so code
//! that builds a document never escapes anything. A block with nothing to show is left out, with
//! its heading.

mod html;
mod markdown;
mod terminal;
#[cfg(test)]
mod tests;
mod text;

use maud::Markup;

pub(crate) use self::html::inline as markup;
pub(crate) use self::text::{Style, Text, Tone, code, name, text};

/// Of a [`Shape::Long`] table.
const MOST_OPEN_ROWS: usize = 12;

/// How much of a document is shown. A page is always [`Length::Full`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Length {
    Short,
    Full,
}

#[derive(Clone, Debug)]
pub(crate) enum Block {
    /// The verdict, as a rule.
    Title(Text),
    /// A terminal leaves out the heading, since tables and lines name themselves.
    Section(Text, Box<Block>),
    /// A heading and a paragraph. A terminal has them on one line.
    RunIn(Text, Text),
    /// A paragraph for each. A terminal has no blank line between them.
    Lines(Vec<Text>),
    /// A terminal shows no bullets.
    List(Vec<Text>),
    /// A list in which each item leads to the next.
    Chain(Vec<Text>),
    Table(Table),
    /// Lines to copy, or to read in columns.
    Code {
        language: &'static str,
        lines: Vec<String>,
    },
    Cards(Vec<Card>),
    /// One of several things of a kind. Only a page can close it.
    Entry(Fold),
    /// What few readers need. Short text leaves it out.
    Folded(Fold),
    /// A drawing, which only a page shows. `maud` has escaped its text.
    Figure(Markup),
    /// A file that lies beside the document.
    Image {
        description: &'static str,
        file: String,
    },
    /// Blocks in a row. A whole document is one of these.
    Many(Vec<Block>),
    /// A terminal has no blank lines within it.
    Tight(Box<Block>),
    Only(Length, Box<Block>),
}

#[derive(Clone, Debug)]
pub(crate) struct Table {
    heading: Vec<Text>,
    rows: Vec<Vec<Text>>,
    /// How many columns, from the left, hold words. The others hold numbers.
    labels: usize,
    note: Option<Text>,
    shape: Shape,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Shape {
    Plain,
    /// Its numbers line up with those of the other tables of this shape.
    Counts,
    /// On a phone, each row takes several lines.
    Wide,
    /// It is wide too, and only its first rows are shown at once.
    Long,
}

/// For what would be a row of sentences, which cannot be read side by side.
#[derive(Clone, Debug)]
pub(crate) struct Card {
    pub(crate) tone: Option<Tone>,
    pub(crate) title: Text,
    pub(crate) lines: Vec<Text>,
}

#[derive(Clone, Debug)]
pub(crate) struct Fold {
    title: Text,
    body: Box<Block>,
    is_open: bool,
    /// A link to `#anchor` opens it.
    anchor: Option<String>,
}

/// Blocks in a row, of anything that makes one.
macro_rules! blocks {
    ($($block:expr),* $(,)?) => {
        $crate::document::Block::Many(vec![$($crate::document::Block::from($block)),*])
    };
}

/// A table's row, or any list of texts, of anything that makes a [`Text`].
macro_rules! row {
    ($($cell:expr),* $(,)?) => { vec![$($crate::document::Text::from($cell)),*] };
}

pub(crate) use {blocks, row};

fn texts(items: impl IntoIterator<Item: Into<Text>>) -> Vec<Text> {
    items.into_iter().map(Into::into).collect()
}

pub(crate) fn paragraph(text: impl Into<Text>) -> Block {
    Block::Lines(vec![text.into()])
}

pub(crate) fn lines(lines: impl IntoIterator<Item: Into<Text>>) -> Block {
    Block::Lines(texts(lines))
}

pub(crate) fn list(items: impl IntoIterator<Item: Into<Text>>) -> Block {
    Block::List(texts(items))
}

pub(crate) fn chain(items: impl IntoIterator<Item: Into<Text>>) -> Block {
    Block::Chain(texts(items))
}

pub(crate) fn listing(
    language: &'static str,
    lines: impl IntoIterator<Item: Into<String>>,
) -> Block {
    Block::Code { language, lines: lines.into_iter().map(Into::into).collect() }
}

pub(crate) fn section(heading: &'static str, body: impl Into<Block>) -> Block {
    Block::Section(heading.into(), Box::new(body.into()))
}

pub(crate) fn folded(title: impl Into<Text>, body: impl Into<Block>) -> Block {
    Block::Folded(Fold::new(title, body))
}

pub(crate) fn tight(body: impl Into<Block>) -> Block {
    Block::Tight(Box::new(body.into()))
}

/// What the short outputs leave out.
pub(crate) fn detail(body: impl Into<Block>) -> Block {
    Block::Only(Length::Full, Box::new(body.into()))
}

/// What the short outputs have in place of a [`detail`].
pub(crate) fn gist(body: impl Into<Block>) -> Block {
    Block::Only(Length::Short, Box::new(body.into()))
}

/// A verdict, with what else must be read before it is acted on.
pub(crate) struct Headline {
    pub(crate) word: &'static str,
    pub(crate) tone: Tone,
    pub(crate) sentence: Text,
    pub(crate) more: Vec<Text>,
}

impl From<Headline> for Block {
    fn from(Headline { word, tone, sentence, more }: Headline) -> Self {
        tight(blocks![Self::Title(text!("{}: {}", tone.of(word), sentence)), lines(more)])
    }
}

impl Block {
    /// With ANSI styles, for a stream that strips them where they are unwanted.
    pub(crate) fn text(&self, length: Length) -> String {
        terminal::render(self, length)
    }

    pub(crate) fn markdown(&self, length: Length) -> String {
        markdown::render(self, length)
    }

    /// One file, with no script and nothing to fetch.
    pub(crate) fn page(&self, title: &str) -> String {
        html::render(self, title)
    }

    fn is_empty(&self, length: Length) -> bool {
        match self {
            Self::Title(_) | Self::RunIn(..) | Self::Entry(_) | Self::Image { .. } => false,
            Self::Lines(items) | Self::List(items) | Self::Chain(items) => items.is_empty(),
            Self::Table(table) => table.rows.is_empty(),
            Self::Code { lines, .. } => lines.is_empty(),
            Self::Cards(cards) => cards.is_empty(),
            Self::Figure(_) => length == Length::Short,
            Self::Section(_, body) | Self::Tight(body) | Self::Folded(Fold { body, .. }) => {
                body.is_empty(length)
            }
            Self::Many(blocks) => blocks.iter().all(|block| block.is_empty(length)),
            Self::Only(own, body) => *own != length || body.is_empty(length),
        }
    }
}

impl From<Table> for Block {
    fn from(table: Table) -> Self {
        Self::Table(table)
    }
}

impl<T: Into<Self>> From<Option<T>> for Block {
    fn from(block: Option<T>) -> Self {
        block.into_iter().collect()
    }
}

impl<T: Into<Self>> FromIterator<T> for Block {
    fn from_iter<I: IntoIterator<Item = T>>(blocks: I) -> Self {
        Self::Many(blocks.into_iter().map(Into::into).collect())
    }
}

impl Table {
    /// The first `labels` columns hold words, and the others numbers.
    pub(crate) fn new(
        heading: Vec<Text>,
        labels: usize,
        rows: impl IntoIterator<Item = Vec<Text>>,
    ) -> Self {
        Self { heading, rows: rows.into_iter().collect(), labels, note: None, shape: Shape::Plain }
    }

    pub(crate) fn shaped(self, shape: Shape) -> Self {
        Self { shape, ..self }
    }

    pub(crate) fn with_note(self, note: impl Into<Option<Text>>) -> Self {
        Self { note: note.into(), ..self }
    }

    /// Leaves out the columns in which no row has anything.
    pub(crate) fn without_empty_columns(mut self) -> Self {
        for column in (0..self.heading.len()).rev() {
            if self.rows.iter().all(|row| row[column].is_empty()) {
                for row in self.rows.iter_mut().chain([&mut self.heading]) {
                    row.remove(column);
                }
                self.labels -= usize::from(column < self.labels);
            }
        }
        self
    }

    /// The rows that are shown at once, and the rest.
    fn split(&self) -> (&[Vec<Text>], &[Vec<Text>]) {
        let most = if self.shape == Shape::Long { MOST_OPEN_ROWS } else { usize::MAX };
        self.rows.split_at(self.rows.len().min(most))
    }
}

impl Fold {
    pub(crate) fn new(title: impl Into<Text>, body: impl Into<Block>) -> Self {
        Self { title: title.into(), body: Box::new(body.into()), is_open: false, anchor: None }
    }

    pub(crate) fn open_if(self, is_open: bool) -> Self {
        Self { is_open, ..self }
    }

    pub(crate) fn anchored(self, anchor: String) -> Self {
        Self { anchor: Some(anchor), ..self }
    }
}
