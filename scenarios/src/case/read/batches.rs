//! Parses a long list of steps a batch at a time, since a tree of TOML takes thirty times its text.
//!
//! A batch ends only where one of our own lines follows another, so steps that a user has laid out
//! otherwise are never cut. The last batch stays in the document.

use std::ops::Range;

use crate::document::Node;
use crate::error::Result;

const LIST_BEGINS: &str = "\n[schedule]\nsteps = [\n";
const STEP_ENDS: &str = "},\n";
const BETWEEN_STEPS: &str = "},\n  { at = ";
const BATCH_BYTES: usize = 64 << 10;

pub(crate) struct Batches<'a> {
    text: &'a str,
    /// Side by side, and without the last.
    early: Vec<Range<usize>>,
}

impl<'a> Batches<'a> {
    pub(crate) fn of(text: &'a str) -> Self {
        let after = |start: usize| {
            let from = text.ceil_char_boundary(start + BATCH_BYTES);
            Some(start..from + text[from..].find(BETWEEN_STEPS)? + STEP_ENDS.len())
        };
        let first = text.find(LIST_BEGINS).and_then(|at| after(at + LIST_BEGINS.len()));
        Self { text, early: std::iter::successors(first, |last| after(last.end)).collect() }
    }

    /// The whole file but for [`Self::early_steps`].
    pub(crate) fn document(&self) -> Result<Node> {
        let Some((first, last)) = self.early.first().zip(self.early.last()) else {
            return Node::parse_file(self.text);
        };
        let rest = [&self.text[..first.start], &self.text[last.end..]].concat();
        Node::parse_part(
            &rest,
            |at| if at < first.start { at } else { at - first.start + last.end },
        )
    }

    pub(super) fn early_steps(&self) -> impl Iterator<Item = Result<Vec<Node>>> {
        const OPENING: &str = "steps = [";
        self.early.iter().map(|batch| {
            let list = [OPENING, &self.text[batch.clone()], "]"].concat();
            let in_file = |at: usize| batch.start + at.saturating_sub(OPENING.len());
            let steps = Node::parse_part(&list, in_file)?.take("steps");
            steps.expect("it begins with that key").into_list()
        })
    }
}
