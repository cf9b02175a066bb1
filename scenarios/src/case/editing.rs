//! Writes a case without losing what a user has added to its file.

use std::collections::BTreeMap;

use toml_edit::{DocumentMut, Item, Table, Value};
use toml_parser::lexer::TokenKind;

use super::Case;
use crate::file_kind::CASE_HEADING;
use crate::limits;

/// The keys of `[case]` that tell one run of a schedule from another.
const KEYS_OF_THE_RUN: [&str; 4] = ["seed", "engine", "digest", "version"];

impl Case {
    /// `text` is the file of this case with another seed or engine. The rest of it stays as it is,
    /// unless its format is older. Then it keeps only its comments.
    pub fn written_into(&self, text: &str) -> String {
        let (mut old, mut new) = (parse(text), parse(&self.to_string()));
        if old["format"].as_integer() != Some(limits::FORMAT.into()) {
            move_comments_of_steps(&mut old, &mut new);
            return with_comments(old, new);
        }
        for key in KEYS_OF_THE_RUN {
            let own = old["case"][key].as_value_mut().expect("a case has the key");
            let fresh = new["case"][key].as_str().expect("the key takes text");
            if own.as_str() != Some(fresh) {
                let decor = own.decor().clone();
                *own = Value::from(fresh);
                *own.decor_mut() = decor;
            }
        }
        old.to_string()
    }

    /// The text of this case, with the comments of the file that it was made from. Each stays with
    /// its key or table. Those of a step or of something that is gone move to the top.
    pub fn with_comments_of(&self, text: &str) -> String {
        with_comments(parse(text), parse(&self.to_string()))
    }
}

fn with_comments(mut old: DocumentMut, mut new: DocumentMut) -> String {
    move_comments(old.as_table_mut(), new.as_table_mut());
    let unplaced: String = comments(&old.to_string()).map(|own| format!("{own}\n")).collect();
    unplaced + &new.to_string()
}

/// The two have the same steps.
fn move_comments_of_steps(old: &mut DocumentMut, new: &mut DocumentMut) {
    let steps = [old, new].map(|document| document["schedule"]["steps"].as_array_mut());
    let [Some(old), Some(new)] = steps else { return };
    for (old, new) in old.iter_mut().zip(new.iter_mut()) {
        *new.decor_mut() = std::mem::take(old.decor_mut());
    }
    new.set_trailing_comma(old.trailing_comma());
    new.set_trailing(old.trailing().clone());
    old.set_trailing("");
}

/// Whether a case's file has a comment that shardstorm does not write.
pub fn has_comments(text: &str) -> bool {
    comments(text).any(|comment| comment != CASE_HEADING)
}

fn parse(text: &str) -> DocumentMut {
    text.parse().expect("the text has been read as a case, or written as one")
}

fn comments(text: &str) -> impl Iterator<Item = &str> {
    let tokens = toml_parser::Source::new(text).lex();
    let spans = tokens.filter(|token| token.kind() == TokenKind::Comment).map(|token| token.span());
    spans.map(|span| &text[span.start()..span.end()])
}

fn move_comments(old: &mut Table, new: &mut Table) {
    if !old.is_implicit() && !old.is_dotted() {
        *new.decor_mut() = std::mem::take(old.decor_mut());
    }
    for (mut old_key, old_item) in old.iter_mut() {
        let Some((mut new_key, new_item)) = new.get_key_value_mut(old_key.get()) else { continue };
        match (old_item, new_item) {
            (Item::Value(old), Item::Value(new)) => {
                *new_key.leaf_decor_mut() = std::mem::take(old_key.leaf_decor_mut());
                *new.decor_mut() = std::mem::take(old.decor_mut());
            }
            (Item::Table(old), Item::Table(new)) => move_comments(old, new),
            (Item::ArrayOfTables(old), Item::ArrayOfTables(new)) => {
                let name = |table: &Table| table.get("name")?.as_str().map(str::to_owned);
                let mut named: BTreeMap<_, _> =
                    old.iter_mut().map(|old| (name(old), old)).collect();
                for new in new.iter_mut() {
                    if let Some(old) = named.remove(&name(new)) {
                        move_comments(old, new);
                    }
                }
            }
            _ => {}
        }
    }
}
