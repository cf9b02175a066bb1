//! A document as GitHub's Markdown. A user's text makes no tag, link, mention, cell or line.

use itertools::Itertools;
use shardstorm_scenarios::printable;

use super::text::Span;
use super::{Block, Length, Style, Table, Text, html, text};

/// Of a list or a table. GitHub drops a job summary that passes 1 MiB.
const MOST_LINES: usize = 200;
/// GitHub finds `@name` and `#12` in the rendered text, so a backslash does not stop it. This does.
const UNSEEN_BREAK: &str = "<!-- -->";

pub(super) fn render(block: &Block, length: Length) -> String {
    if block.is_empty(length) {
        return String::new();
    }
    let line = |text: &Text| inline(text) + "\n";
    match block {
        Block::Title(text) => format!("## {}", line(text)),
        Block::Section(heading, body) => format!("### {}\n{}", line(heading), render(body, length)),
        Block::RunIn(heading, text) => format!("### {}\n{}", line(heading), line(text)),
        Block::Lines(lines) => apart(lines.iter().map(line)),
        Block::List(items) => capped(items, |_, item| format!("- {}", line(item))),
        Block::Chain(items) => capped(items, |number, item| format!("{number}. {}", line(item))),
        Block::Table(whole) => table(whole),
        Block::Code { language, lines } => {
            let lines: String = lines.iter().map(|line| printable(line) + "\n").collect();
            let fence = backticks(&lines, 3);
            format!("{fence}{language}\n{lines}{fence}\n")
        }
        Block::Cards(cards) => apart(cards.iter().flat_map(|card| {
            let items = render(&Block::List(card.lines.clone()), length);
            [line(&Style::Strong.of(card.title.clone())), items]
        })),
        Block::Entry(fold) => apart([line(&fold.title), render(&fold.body, length)]),
        Block::Folded(fold) => details(&fold.title, &render(&fold.body, length)),
        Block::Figure(_) => String::new(),
        Block::Image { description, file } => format!("![{description}]({})\n", encoded(file, "")),
        Block::Many(blocks) => apart(blocks.iter().map(|block| render(block, length))),
        Block::Tight(body) | Block::Only(_, body) => render(body, length),
    }
}

fn apart(blocks: impl IntoIterator<Item = String>) -> String {
    blocks.into_iter().filter(|block| !block.is_empty()).join("\n")
}

/// `line` also gets the item's number.
fn capped<T>(items: &[T], line: impl Fn(usize, &T) -> String) -> String {
    let shown = (1..=MOST_LINES).zip(items).map(|(number, item)| line(number, item)).collect();
    match items.len().saturating_sub(MOST_LINES) {
        0 => shown,
        more => format!("{shown}\nreport.html has {more} more.\n"),
    }
}

/// The title stands in HTML, where Markdown's escapes mean nothing.
fn details(title: &Text, body: &str) -> String {
    let mut title = html::inline(title).into_string();
    for mark in ['@', '#'] {
        title = title.replace(mark, &format!("{mark}{UNSEEN_BREAK}"));
    }
    format!("<details>\n<summary>{title}</summary>\n\n{body}\n</details>\n")
}

fn table(whole: &Table) -> String {
    // A bar ends its cell even inside a code span.
    let cell = |cell: &Text| inline(cell).replace("\\|", "|").replace('|', "\\|");
    let line = |row: &[Text]| format!("| {} |\n", row.iter().map(cell).join(" | "));
    let top = format!("{}|{}\n", line(&whole.heading), "---|".repeat(whole.heading.len()));
    let rows = |rows: &[Vec<Text>]| top.clone() + &capped(rows, |_, row| line(row));
    let (first, rest) = whole.split();
    let mut parts = vec![rows(first)];
    if !rest.is_empty() {
        parts.push(details(&text!("{} more", rest.len()), &rows(rest)));
    }
    apart(parts.into_iter().chain(whole.note.iter().map(|note| inline(note) + "\n")))
}

fn inline(text: &Text) -> String {
    let mut line = String::new();
    append(text, &mut line);
    line
}

fn append(text: &Text, line: &mut String) {
    for span in &text.0 {
        match span {
            Span::Plain(text) => escape(text, line),
            Span::Code(code) | Span::Name(code) if !code.is_empty() => {
                let fence = backticks(code, 1);
                let pad = if code.contains('`') { " " } else { "" };
                *line += &format!("{fence}{pad}{}{pad}{fence}", printable(code));
            }
            Span::Styled(Style::Strong, text) => *line += &format!("**{}**", inline(text)),
            Span::Link(address, text) if !address.starts_with('#') => {
                *line += &format!("[{}]({})", inline(text), encoded(address, ":/"));
            }
            Span::Styled(_, text) | Span::Link(_, text) => append(text, line),
            Span::Code(_) | Span::Name(_) | Span::Swatch(_) => {}
        }
    }
}

/// Escapes ASCII punctuation with a backslash, except for marks that mean nothing where they stand.
fn escape(text: &str, line: &mut String) {
    let shown = printable(if line.is_empty() { text.trim_start() } else { text });
    let mut letters = shown.chars().peekable();
    while let Some(letter) = letters.next() {
        let next = letters.peek().copied();
        let is_before_digit = next.is_some_and(|next| next.is_ascii_digit());
        // Before a letter or a slash, these two could make an address or an emoji.
        let is_harmless = ",;'\"%=-()/".contains(letter)
            || ".:".contains(letter) && (is_before_digit || matches!(next, None | Some(' ' | '.')));
        // At the start of a line, digits and a mark could make a list.
        let is_first = line.is_empty()
            || ".)".contains(letter) && line.chars().all(|earlier| earlier.is_ascii_digit());
        let is_address = letter == '.' && line.ends_with("www");
        if letter.is_ascii_punctuation() && (is_first || is_address || !is_harmless) {
            line.push('\\');
        }
        line.push(letter);
        if letter == '@' || letter == '#' && is_before_digit {
            line.push_str(UNSEEN_BREAK);
        }
    }
}

/// More backticks than the text has in a row, and at least so many.
fn backticks(text: &str, least: usize) -> String {
    let longest = text.split(|letter| letter != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(least.max(longest + 1))
}

/// As the target of a link. The marks in `kept` stay as they are.
fn encoded(address: &str, kept: &str) -> String {
    let bytes = address.bytes().map(|byte| match char::from(byte) {
        own if own.is_ascii_alphanumeric() || "-._".contains(own) || kept.contains(own) => {
            own.to_string()
        }
        _ => format!("%{byte:02X}"),
    });
    bytes.collect()
}
