//! Picks the few lines of a story that there is room for.

use std::collections::BTreeMap;

use shardstorm_types::{Timestamp, Version};

const MOST_LINES: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Relevance {
    /// It happened to the segment, shard or task at fault.
    Direct,
    /// A fault, an operator's step, or a process that ended.
    Disturbance,
    Background,
}

impl Relevance {
    /// The lines reserved for each. Those that one does not use go to the others, in this order.
    const SHARES: [(Self, usize); 3] =
        [(Self::Direct, 10), (Self::Disturbance, 4), (Self::Background, 2)];
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Line {
    pub(super) at: Timestamp,
    pub(super) relevance: Relevance,
    pub(super) text: String,
    pub(super) versions: Vec<Version>,
    /// Whether a node loaded, released or changed the subject's segment.
    pub(super) is_of_segment: bool,
}

/// The latest lines of each relevance, in order of time.
pub(super) fn select(lines: Vec<Line>) -> Vec<Line> {
    let lines = without_repeats(lines);
    let mut is_chosen = vec![false; lines.len()];
    let mut room = MOST_LINES;
    let rest = Relevance::SHARES.map(|(relevance, _)| (relevance, MOST_LINES));
    for (relevance, share) in Relevance::SHARES.into_iter().chain(rest) {
        let open = lines.iter().zip(&mut is_chosen).rev();
        let open = open.filter(|(line, is_chosen)| line.relevance == relevance && !**is_chosen);
        for (_, is_chosen) in open.take(share.min(room)) {
            *is_chosen = true;
            room -= 1;
        }
    }
    lines.into_iter().zip(is_chosen).filter_map(|(line, keep)| keep.then_some(line)).collect()
}

/// Keeps only the first and the last of a line that repeats often. The last one gives the count.
fn without_repeats(lines: Vec<Line>) -> Vec<Line> {
    let mut counts = BTreeMap::<String, (usize, usize)>::new();
    lines.iter().for_each(|line| counts.entry(line.text.clone()).or_default().1 += 1);
    let kept = lines.into_iter().filter_map(|mut line| {
        let (seen, total) = counts.get_mut(&line.text)?;
        *seen += 1;
        // Lines that differ in their versions each say something.
        let few = if line.versions.is_empty() { 3 } else { 6 };
        if *total > few && *seen == *total {
            line.text += &format!(" (the last of {total} such)");
        }
        (*total <= few || *seen == 1 || *seen == *total).then_some(line)
    });
    kept.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn line(at: u64, relevance: Relevance, text: impl ToString) -> Line {
        Line {
            at: Timestamp(at),
            relevance,
            text: text.to_string(),
            versions: Vec::new(),
            is_of_segment: false,
        }
    }

    #[test]
    fn a_loop_is_told_by_its_ends() {
        let told = select((0..50).map(|at| line(at, Relevance::Direct, "refused")).collect());
        let last = line(49, Relevance::Direct, "refused (the last of 50 such)");
        assert_eq!(told, [line(0, Relevance::Direct, "refused"), last]);
    }

    #[test]
    fn an_early_fault_outlasts_any_number_of_later_events() {
        let fault = line(0, Relevance::Disturbance, "crash");
        let events = (1..100).map(|at| line(at, Relevance::Direct, at));
        let told = select([fault.clone()].into_iter().chain(events).collect());
        assert_eq!((told.len(), &told[0], told[1].at), (MOST_LINES, &fault, Timestamp(85)));
    }
}
