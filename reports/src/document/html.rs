//! A document as a page: one file, with no script and nothing to fetch.

use maud::{DOCTYPE, Markup, PreEscaped, html};
use shardstorm_scenarios::printable;

use super::text::Span;
use super::{Block, Fold, Length, Shape, Style, Table, Text, Tone};

/// Even if a user's text got through unescaped, it could not run or fetch anything.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; img-src data:";

pub(super) fn render(document: &Block, title: &str) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                link rel="icon" href="data:,";
                title { (printable(title)) }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body { (markup(document, false)) }
        }
    };
    page.into_string() + "\n"
}

/// `is_nested` is whether the block lies in a section.
fn markup(block: &Block, is_nested: bool) -> Markup {
    if block.is_empty(Length::Full) {
        return html! {};
    }
    let heading = |text: &Text| {
        html! {
            @if is_nested { h3 { (inline(text)) } }
            @else { h2 id=(text.plain().to_lowercase().replace(' ', "-")) { (inline(text)) } }
        }
    };
    let paragraphs = |lines: &[Text]| html! { @for line in lines { p { (inline(line)) } } };
    let items = |items: &[Text]| html! { @for item in items { li { (inline(item)) } } };
    match block {
        Block::Title(text) => html! { h1 { (inline(text)) } },
        Block::Section(title, body) => html! { (heading(title)) (markup(body, true)) },
        Block::RunIn(title, text) => html! { (heading(title)) p { (inline(text)) } },
        Block::Lines(lines) => paragraphs(lines),
        Block::List(own) => html! { ul { (items(own)) } },
        Block::Chain(own) => html! { ol { (items(own)) } },
        Block::Table(whole) => table(whole),
        Block::Code { lines, .. } => {
            html! { pre { @for line in lines { span { (printable(line)) } } } }
        }
        Block::Cards(cards) => html! {
            div.cards { @for card in cards {
                div.card.(card.tone.map_or("", Tone::class)) { b { (inline(&card.title)) } (paragraphs(&card.lines)) }
            } }
        },
        Block::Entry(Fold { title, body, is_open, anchor })
        | Block::Folded(Fold { title, body, is_open, anchor }) => html! {
            details open[*is_open] { summary { (inline(title)) } div id=[anchor] { (markup(body, true)) } }
        },
        Block::Figure(figure) => figure.clone(),
        // To show it, the page would have to fetch it.
        Block::Image { description, file } => {
            html! { p { (description) ": " code { (printable(file)) } } }
        }
        Block::Many(blocks) => html! { @for block in blocks { (markup(block, is_nested)) } },
        Block::Tight(body) | Block::Only(_, body) => markup(body, is_nested),
    }
}

fn table(whole: &Table) -> Markup {
    let rows = |rows: &[Vec<Text>]| {
        html! {
            div.scroll.stack[matches!(whole.shape, Shape::Wide | Shape::Long)] { table {
                tr { @for (column, cell) in whole.heading.iter().enumerate() {
                    th.label[column < whole.labels] { (inline(cell)) }
                } }
                @for row in rows { tr { @for (column, cell) in row.iter().enumerate() {
                    td.label[column < whole.labels] { (inline(cell)) }
                } } }
            } }
        }
    };
    let (first, rest) = whole.split();
    html! {
        (rows(first))
        @if !rest.is_empty() { details { summary { (rest.len()) " more" } (rows(rest)) } }
        @if let Some(note) = &whole.note { p.faint { (inline(note)) } }
    }
}

pub(crate) fn inline(text: &Text) -> Markup {
    html! {
        @for span in &text.0 { @match span {
            Span::Plain(text) => (printable(text)),
            Span::Code(code) | Span::Name(code) => code { (printable(code)) },
            Span::Styled(Style::Strong, text) => b { (inline(text)) },
            Span::Styled(Style::Faint, text) => small { (inline(text)) },
            Span::Styled(Style::Whole, text) => span.whole { (inline(text)) },
            Span::Styled(Style::Toned(tone), text) => span.(tone.class()) { (inline(text)) },
            Span::Styled(Style::Badge(tone), text) => span.status.(tone.class()) { (inline(text)) },
            Span::Link(address, text) => a href=(address) { (inline(text)) },
            Span::Swatch(colour) => i.swatch style={ "background:" (colour) } {},
        } }
    }
}
