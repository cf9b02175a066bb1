//! Joins the outputs of several machines into the one that a single machine would have made,
//! and lets a command go on with its own stored output.

use shardstorm_types::Seed;

use crate::{Kind, Request, Seeds, Summary, SweepOutput, SweepResult, night};

/// Why two summaries do not come from the same command.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Mismatch {
    #[error("one is from `{0}` and one from `{1}`")]
    Kind(Kind, Kind),
    #[error("they come from different builds, {0} and {1}; use one binary for all")]
    Build(String, String),
    #[error("they ran different scenarios, profiles, overrides or engines: {0}, and {1}")]
    Subjects(String, String),
    #[error("they ran different versions of the scenario `{0}`")]
    Text(String),
    #[error("one is of {0} and one of {1}")]
    Seeds(Seeds, Seeds),
    #[error("their --part differs")]
    Part,
    #[error("their {0} differs")]
    Option(&'static str),
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum MergeError {
    #[error("`{0}` and `{1}` cannot be merged: {2}")]
    Mismatch(String, String, Mismatch),
    #[error("`{0}` and `{1}` overlap: both hold part {2}")]
    SamePart(String, String, u32),
    #[error("`{0}` and `{1}` overlap: both ran seed {2}")]
    SameSeed(String, String, Seed),
    #[error("`{0}` is from a replay or a run with --until, which has no parts")]
    Indivisible(String),
}

#[derive(Debug)]
pub struct Merged {
    /// It is partial if a part is missing or unfinished.
    pub output: SweepOutput,
    pub unfinished: Vec<String>,
}

impl SweepOutput {
    /// Continues stored work, if `fresh` is the empty output of the same command.
    pub fn resume(mut self, fresh: Self) -> Result<Self, Mismatch> {
        let fresh = fresh.summary;
        check_same_work(&self.summary, &fresh)?;
        check_same_seeds(&self.summary.request, &fresh.request)?;
        if self.summary.request.parts != fresh.request.parts {
            return Err(Mismatch::Part);
        }
        self.summary.request = fresh.request;
        self.summary.partial = true;
        self.conclude(|_, _| None);
        Ok(self)
    }
}

fn check_same_work(one: &Summary, other: &Summary) -> Result<(), Mismatch> {
    let (asked, also_asked) = (&one.request, &other.request);
    let build = |summary: &Summary| format!("{} {}", summary.version, summary.origin.build);
    if asked.kind != also_asked.kind {
        return Err(Mismatch::Kind(asked.kind, also_asked.kind));
    }
    if build(one) != build(other) {
        return Err(Mismatch::Build(build(one), build(other)));
    }
    for index in 0..one.results.len().max(other.results.len()) {
        let pair = [one, other].map(|summary| summary.results.get(index));
        let (mine, theirs) = match pair {
            [Some(a), Some(b)] if a.identity() == b.identity() && a.engine == b.engine => (a, b),
            _ => {
                let [mine, theirs] =
                    pair.map(|result| result.map_or("nothing more".to_owned(), SweepResult::title));
                return Err(Mismatch::Subjects(mine, theirs));
            }
        };
        if asked.subjects[index] != also_asked.subjects[index]
            || mine.tables.len() != theirs.tables.len()
        {
            return Err(Mismatch::Text(mine.scenario.clone()));
        }
        if mine.turmoil_net_runs.is_some() != theirs.turmoil_net_runs.is_some() {
            return Err(Mismatch::Option("--engine"));
        }
    }
    if one.fixes != other.fixes {
        return Err(Mismatch::Option("--each-fix"));
    }
    if asked.fix != also_asked.fix {
        return Err(Mismatch::Option("--fix"));
    }
    if asked.until != also_asked.until {
        return Err(Mismatch::Option("--until"));
    }
    Ok(())
}

fn check_same_seeds(one: &Request, other: &Request) -> Result<(), Mismatch> {
    if one.parts.of != other.parts.of {
        return Err(Mismatch::Part);
    }
    if one.seeds != other.seeds {
        return Err(Mismatch::Seeds(one.seeds, other.seeds));
    }
    Ok(())
}

fn check_pair(
    (name, one): (&str, &Summary),
    (other_name, other): (&str, &Summary),
) -> Result<(), MergeError> {
    let names = || (name.to_owned(), other_name.to_owned());
    let mismatch = |why| MergeError::Mismatch(names().0, names().1, why);
    let (asked, also_asked) = (&one.request, &other.request);
    check_same_work(one, other).map_err(mismatch)?;
    // Their budgets and dates may differ.
    if let Some((rules, others)) = asked.rules.as_ref().zip(also_asked.rules.as_ref()) {
        if rules.known != others.known {
            return Err(mismatch(Mismatch::Option("--known")));
        }
        if rules.fail_on != others.fail_on {
            return Err(mismatch(Mismatch::Option("--fail-on")));
        }
    }
    // Whole sweeps over different seeds can be joined as well as parts can.
    if asked.parts.of > 1 || also_asked.parts.of > 1 {
        check_same_seeds(asked, also_asked).map_err(mismatch)?;
        if let Some(&part) = asked.parts.held.iter().find(|n| also_asked.parts.held.contains(n)) {
            return Err(MergeError::SamePart(names().0, names().1, part));
        }
    }
    let shared = one.results.iter().zip(&other.results).find_map(|(mine, theirs)| {
        mine.seeds.iter().find_map(|&range| theirs.seeds.iter().find_map(|r| r.overlap(range)))
    });
    shared.map_or(Ok(()), |seeds| Err(MergeError::SameSeed(names().0, names().1, seeds.first)))
}

/// Each part comes with a name for messages. There must be one, and their order does not matter.
pub fn merge(mut parts: Vec<(String, SweepOutput)>) -> Result<Merged, MergeError> {
    parts.sort_by_key(|(_, SweepOutput { summary, .. })| {
        (summary.request.parts.held.clone(), summary.request.seeds.first)
    });
    for (index, (name, SweepOutput { summary, .. })) in parts.iter().enumerate() {
        if summary.request.kind == Kind::Replay || summary.request.until.is_some() {
            return Err(MergeError::Indivisible(name.clone()));
        }
        for (earlier_name, earlier) in &parts[..index] {
            check_pair((earlier_name, &earlier.summary), (name, summary))?;
        }
    }
    let unfinished = parts.iter().filter(|(_, part)| part.summary.partial);
    let unfinished = unfinished.map(|(name, _)| name.clone()).collect::<Vec<_>>();
    let parts = parts.into_iter().map(|(_, part)| part).collect::<Vec<_>>();
    let mut output = parts.first().expect("there is a part").clone();
    for part in &parts[1..] {
        add(&mut output.summary, &part.summary);
    }
    let summary = &mut output.summary;
    summary.partial = !unfinished.is_empty() || !summary.request.parts.missing().is_empty();
    output.conclude(|_, saved| {
        let mut copies = parts.iter().filter_map(|part| part.cases.get(saved.path));
        copies.find(|case| saved.is_in(case)).cloned()
    });
    night::take_shrunk_cases(&mut output, &parts);
    Ok(Merged { output, unfinished })
}

fn add(sum: &mut Summary, part: &Summary) {
    let (request, seeds) = (&mut sum.request, part.request.seeds);
    request.seeds.first = request.seeds.first.min(seeds.first);
    request.seeds.last = request.seeds.last.max(seeds.last);
    request.parts.held.extend(&part.request.parts.held);
    request.parts.held.sort();
    request.parts.held.dedup();
    sum.results.iter_mut().zip(&part.results).for_each(|(sum, part)| sum.merge(part));
    sum.differences.iter_mut().zip(&part.differences).for_each(|(sum, part)| sum.merge(part));
    // The parts ran side by side.
    sum.timing.wall_s = sum.timing.wall_s.max(part.timing.wall_s);
    sum.timing.cpu_s += part.timing.cpu_s;
}
