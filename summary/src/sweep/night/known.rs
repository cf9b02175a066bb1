//! Helps a team keep its file of known findings.

use shardstorm_scenarios::{Known, quoted};
use shardstorm_types::Signature;

use super::Group;
use crate::{ResultSpec, Status, Summary, SweepResult};

/// For how many days a suggested entry holds.
const GRACE_DAYS: u64 = 30;

impl Summary {
    /// The narrowest entry that accepts a new group, with room for its rate to vary by chance.
    pub fn entry_accepting(&self, group: &Group) -> Option<Known> {
        if group.status != Status::New || group.signature == Signature::RIG_PANIC {
            return None;
        }
        let date = self.date()?;
        let results = || group.results.iter().map(|&index| &self.results[index]);
        let shared = |name: fn(&SweepResult) -> &String| {
            let first = name(results().next()?);
            results().all(|result| name(result) == first).then(|| first.clone())
        };
        let rates = results().map(|result| result.rate_of(group.signature).upper_bound(0.05));
        Some(Known {
            signature: group.signature,
            reason: format!("Seen on {date}, and not yet looked into."),
            expires: date.days_later(GRACE_DAYS)?,
            max_rate: (rates.fold(0.0, f64::max) * 100.0).ceil() / 100.0,
            scenario: shared(|result| &result.scenario),
            profile: shared(|result| &result.profile),
        })
    }
}

/// Why no run of this night could have a finding that the entry accepts, if that is so.
pub(super) fn why_idle(
    known: &Known,
    results: &[SweepResult],
    specs: &[ResultSpec],
) -> Option<String> {
    let Known { signature, scenario, profile, .. } = known;
    let mut covered = (results.iter().zip(specs))
        .filter(|(result, _)| known.applies_to(*signature, &result.scenario, &result.profile))
        .peekable();
    if covered.peek().is_none() {
        let scenario = scenario.as_ref().map(|name| format!(" of the scenario {}", quoted(name)));
        let profile = profile.as_ref().map(|name| format!(" under the profile {}", quoted(name)));
        let limits: String = scenario.into_iter().chain(profile).collect();
        return Some(format!("the night has no run{limits}"));
    }
    // A finding with a cap turns new when it passes that, and an entry can then accept it.
    let is_expected = |(_, spec): (_, &ResultSpec)| {
        spec.expects.iter().any(|expectation| {
            expectation.allows(*signature)
                && !expectation.caps().any(|(pattern, _)| pattern.covers(*signature))
        })
    };
    covered
        .all(is_expected)
        .then(|| "every run that it covers expects that finding already".to_owned())
}
