use anstream::adapter::strip_str;
use maud::html;

use super::*;

/// It has every kind of block and span, with `words` wherever a value can stand.
fn example(words: &str) -> Block {
    let sentence = || text!("Try `--runs` on {}, {} or {}.", words, name(words), code(words));
    let table = |rows| Table::new(row![words, "runs"], 1, (1..=rows).map(|n| row![sentence(), n]));
    let badge = text!("{} {}", Style::Badge(Tone::Good).of(words), Style::Faint.of(words));
    let link = Text::link("https://example.com/a b", words);
    blocks![
        Headline { word: "FAIL", tone: Tone::Bad, sentence: sentence(), more: row![words] },
        section("Lists", blocks![list([link, Text::link("#lists", words)]), chain([words, words])]),
        section("Nothing", blocks![list([""; 0]), folded(words, table(0))]),
        Block::RunIn("Tables".into(), Style::Strong.of(words)),
        table(2).with_note(sentence()),
        Block::Cards(vec![Card { tone: Some(Tone::Good), title: badge, lines: row![words] }]),
        Block::Entry(Fold::new(words, blocks![paragraph(words), listing("sh", [words])])),
        folded(words, paragraph("Folded.")),
        gist(paragraph("Only the gist.")),
        detail(paragraph("Only in detail.")),
        Block::Figure(html! { svg {} }),
        Block::Image { description: "A chart", file: words.to_owned() },
    ]
}

fn body(document: &Block) -> String {
    document.page("Title").split_once("</head>").unwrap().1.to_owned()
}

#[test]
fn as_text() {
    insta::assert_snapshot!(strip_str(&example("ours").text(Length::Short)));
}

#[test]
fn as_markdown() {
    insta::assert_snapshot!(example("ours").markdown(Length::Short));
}

#[test]
fn as_html() {
    insta::assert_snapshot!(body(&example("ours")).replace("><", ">\n<"));
}

#[test]
fn at_full_length_the_detail_takes_the_place_of_the_gist() {
    let document = example("ours");
    for form in [document.text(Length::Full), document.markdown(Length::Full)] {
        assert!(form.contains("Only in detail.") && form.contains("Folded."), "{form}");
        assert!(!form.contains("Only the gist."), "{form}");
    }
}

#[test]
fn each_form_says_how_many_rows_of_a_long_table_it_puts_aside() {
    let table = Table::new(row!["n"], 0, (1..=300).map(|n| row![n])).shaped(Shape::Long);
    let document = Block::from(table);
    let text = document.text(Length::Short);
    assert!(text.contains(" 12\n") && text.ends_with("  report.html has 288 more.\n"), "{text}");
    assert!(document.text(Length::Full).ends_with(" 300\n"));
    let markdown = document.markdown(Length::Short);
    assert!(markdown.contains("| 12 |\n\n<details>\n<summary>288 more"), "{markdown}");
    assert!(markdown.contains("| 212 |\n\nreport.html has 88 more."), "{markdown}");
    let page = body(&document);
    assert!(page.contains("<summary>288 more") && page.contains(">300<"));
}

#[test]
fn a_users_text_cannot_steer_the_terminal_or_begin_a_line() {
    let text = example("\x1b[2J\x07\u{202e}\nPASS").text(Length::Full);
    assert!(!text.contains("\x1b[2J") && !text.contains(['\x07', '\u{202e}']), "{text}");
    assert_eq!(text.lines().count(), example("ours").text(Length::Full).lines().count());
}

#[test]
fn a_users_text_makes_no_element_or_attribute() {
    let hostile = body(&example("\"'><script>`a`\n"));
    let escaped = "&quot;'&gt;&lt;script&gt;`a`\\n";
    assert_eq!(hostile.replace(escaped, "ours"), body(&example("ours")));
}

#[test]
fn a_users_text_makes_no_markdown() {
    let markdown = |block: Block| block.markdown(Length::Full);
    for (words, escaped) in [
        ("- <b>[a](b)|\n#", r"\- \<b\>\[a\](b)\|\\n\#"),
        ("1. www.a.b at 4:02.5.", r"1\. www\.a\.b at 4:02.5."),
        ("    `a` *b* http://c :d:", r"\`a\` \*b\* http\://c \:d:"),
        ("www.1a.b", r"www\.1a\.b"),
        ("ask @alice about #12", r"ask \@<!-- -->alice about \#<!-- -->12"),
    ] {
        assert_eq!(markdown(paragraph(words)), format!("{escaped}\n"));
    }
    assert_eq!(markdown(paragraph(text!("{}{}", "www.", "a"))), "www\\.a\n");
    let table = Table::new(row!["a|"], 1, [row![code("`|\n")]]);
    assert_eq!(markdown(table.into()), "| a\\| |\n|---|\n| `` `\\|\\n `` |\n");
    assert_eq!(markdown(listing("text", ["```\n"])), "````text\n```\\n\n````\n");
    let fold = markdown(folded("</summary>@alice", paragraph("a")));
    assert!(fold.contains("<summary>&lt;/summary&gt;@<!-- -->alice</summary>"), "{fold}");
    let image = Block::Image { description: "a", file: "b) [c](//d".to_owned() };
    assert_eq!(markdown(image), "![a](b%29%20%5Bc%5D%28%2F%2Fd)\n");
}

#[test]
fn a_value_is_never_read_as_a_template() {
    assert_eq!(text!("{} and {}", "`{}`", 7), Text::from("`{}` and 7"));
}
