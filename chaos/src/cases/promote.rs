//! Makes a case fit to be filed: one that `regress` passes today.

use shardstorm_scenarios::{Case, CaseStatus, Claim};

use super::{Bench, CaseError, ShrinkWatch, Shrunken};

impl Bench {
    /// A fixed case must pass, so one that still fails takes its cure for its behaviour.
    pub fn promote(
        &self,
        case: &Case,
        status: CaseStatus,
        watch: impl ShrinkWatch,
    ) -> Result<Shrunken, CaseError> {
        if status == CaseStatus::Open {
            return self.shrink(&Case { status, ..case.clone() }, watch);
        }
        let claim = Claim::Finding(case.claim.finding().ok_or(CaseError::NothingToFix)?);
        let fixed = match self.shrink(&Case { claim, ..case.clone() }, watch) {
            Ok(cut_short @ Shrunken { is_minimal: false, .. }) => return Ok(cut_short),
            Ok(Shrunken { case: small, .. }) => {
                Case { setup: small.passes_with.clone().ok_or(CaseError::NoCure)?, ..small }
            }
            // With no failure to hold on to, nothing says which steps matter.
            Err(CaseError::NotShown { instead, .. }) if instead.is_empty() => case.clone(),
            Err(error) => return Err(error),
        };
        let digest = self.run(&fixed.schedule, &fixed.setup).digest;
        let case = Case { status, claim, passes_with: None, ..fixed }.stamped(digest);
        Ok(Shrunken { case, is_minimal: true })
    }
}
