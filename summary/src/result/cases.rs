//! The runs of a result that are saved as cases.

use shardstorm_scenarios::{Case, Claim};
use shardstorm_types::{EngineKind, Seed};
use xxhash_rust::xxh3::xxh3_64;

use super::{Reached, SweepResult};
use crate::{CASES_FOLDER, CONFIRMING_ENGINE, Confirmation};

/// A run that a result names as a case.
#[derive(Clone, Copy, Debug)]
pub struct SavedRun<'a> {
    pub path: &'a str,
    pub claim: Claim,
    pub engine: EngineKind,
    /// The seed from which its cluster and its steps are drawn.
    pub drawn_from: Seed,
    /// The seed of its timing. It differs from `drawn_from` if the run was retimed.
    pub seed: Seed,
    pub digest: u64,
}

impl SavedRun<'_> {
    pub(crate) fn is_in(&self, case: &Case) -> bool {
        let schedule = &case.schedule;
        (schedule.engine, schedule.seed, case.digest) == (self.engine, self.seed, self.digest)
    }
}

impl SweepResult {
    /// Paths hold a hash of the result, because names that a user chose must not be part of a path.
    pub(super) fn name_cases(&mut self) {
        let identity = postcard::to_allocvec(&self.identity()).expect("text encodes");
        let hash = xxh3_64(&identity) as u32;
        let path = |claim: Claim| Some(format!("{CASES_FOLDER}/{}-{hash:08x}.toml", claim.slug()));
        for finding in &mut self.findings {
            finding.case = path(Claim::Finding(finding.signature));
        }
        if let Some(until) = &mut self.until
            && let Some(reached) = &mut until.reached
        {
            reached.case = path(Claim::Probe(until.probe));
        }
    }

    /// The case of a confirmed finding is the run on `turmoil-net` that confirmed it.
    pub fn saved_cases(&self) -> impl Iterator<Item = SavedRun<'_>> {
        let findings = self.findings.iter().filter_map(|found| {
            let (path, claim) = (found.case.as_deref()?, Claim::Finding(found.signature));
            let first = found.first_seed;
            let (engine, drawn_from, seed, digest) = match found.confirmation {
                Some(Confirmation::Seen { seed, digest }) => {
                    (CONFIRMING_ENGINE, seed, seed, digest)
                }
                Some(Confirmation::Reproduced { seed, digest }) => {
                    (CONFIRMING_ENGINE, first, seed, digest)
                }
                Some(Confirmation::NotReproduced { .. }) | None => {
                    (self.main_engine(), first, first, found.first_digest)
                }
            };
            Some(SavedRun { path, claim, engine, drawn_from, seed, digest })
        });
        let probe = self.until.as_ref().and_then(|until| {
            let Reached { seed, digest, ref case } = *until.reached.as_ref()?;
            let path = case.as_deref()?;
            let claim = Claim::Probe(until.probe);
            let engine = self.engine_of(seed);
            Some(SavedRun { path, claim, engine, drawn_from: seed, seed, digest })
        });
        findings.chain(probe)
    }
}
