//! Data that the balancer moves away and back again.

use std::collections::BTreeSet;

use shardstorm_summary::diagnosis::{Certainty, Circle, Incident, LongId};

use super::Findings;
use crate::episode::{Episode, grouped, period};
use crate::sign::{Detail, Kind, Sign};

/// In seconds. A segment that rests for this long may move back for a good reason.
const REST: f64 = 600.0;
/// A move that is put right once is no churn.
const FEWEST_MOVES: usize = 3;

pub(super) fn find(findings: &mut Findings<'_>) {
    let evidence = findings.evidence;
    let moves = grouped(evidence.of(Kind::Moved), |sign| {
        Some((sign.ids.segment, sign.channel.as_ref().filter(|_| sign.ids.segment.is_none())))
    });
    // In a rolling restart, data leaves each node in turn.
    let is_calm = |chain: &Vec<&Sign>| {
        let seconds = chain[chain.len() - 1].seconds_after(chain[1]);
        let changes = [Kind::NodeUp, Kind::NodeStopping, Kind::NodeDown];
        seconds > REST
            || changes
                .into_iter()
                .all(|kind| evidence.near(kind, chain[1], -5.0, seconds).is_empty())
    };
    let circles = moves.values().flat_map(|moves| chains(moves)).filter(|chain| {
        chain.len() >= FEWEST_MOVES && nodes_in(chain).len() < chain.len() && is_calm(chain)
    });
    let Some(chain) = circles.max_by_key(Vec::len) else { return };
    let first = chain[0];
    let cause = Incident::BalanceChurn(Circle {
        collection: first.ids.collection.map(LongId),
        segment: first.ids.segment.map(LongId),
        channel: first.channel.as_deref().map(str::to_owned),
        nodes_involved: nodes_in(&chain).into_iter().collect(),
        moves: chain.len() as u64,
        period_seconds: period(&chain),
    });
    let proof = chain.iter().copied().take(4).collect();
    findings.add(cause, Certainty::Inferred, Episode::of(chain).expect("it has moves"), proof);
}

fn ends(sign: &Sign) -> [u64; 2] {
    match sign.detail {
        Detail::Move { from, to } => [from, to],
        _ => unreachable!("each move has its nodes"),
    }
}

fn nodes_in(chain: &[&Sign]) -> BTreeSet<u64> {
    chain.iter().flat_map(|sign| ends(sign)).collect()
}

/// Moves of which each begins where the last has ended. Each replica's copy makes a chain of its
/// own, and a move that is logged twice or tried again counts once.
fn chains<'a>(moves: &[&'a Sign]) -> Vec<Vec<&'a Sign>> {
    const MOST_OPEN: usize = 16;
    let mut chains = Vec::<Vec<&Sign>>::new();
    for &sign in moves {
        let open = chains.iter_mut().rev().take(MOST_OPEN);
        let mut open = open.filter(|chain| sign.seconds_after(chain[chain.len() - 1]) <= REST);
        let own = open.find(|chain| {
            let last = ends(chain[chain.len() - 1]);
            last == ends(sign) || last[1] == ends(sign)[0]
        });
        match own {
            Some(chain) if ends(chain[chain.len() - 1]) == ends(sign) => {}
            Some(chain) => chain.push(sign),
            None => chains.push(vec![sign]),
        }
    }
    chains
}
