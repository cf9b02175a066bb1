//! Which release wrote the logs, and whether it has a known defect.

use shardstorm_logs::{Message, Phrase, Record};
use shardstorm_summary::diagnosis::{Incident, KnownIssue, LoadReason};
use shardstorm_types::{IndexOrder, MilvusVersion};

/// A line of releases, as in `(2, 6)`.
type Line = (u16, u16);

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Clues {
    /// The newest, if the logs span an upgrade.
    pub(crate) stated: Option<MilvusVersion>,
    at_least: Option<Line>,
    at_most: Option<Line>,
}

impl Clues {
    pub(crate) fn state(&mut self, version: MilvusVersion) {
        self.stated = self.stated.into_iter().chain([version]).max_by_key(|own| own.modelled());
    }

    pub(crate) fn note(&mut self, record: &Record<'_>) {
        let (least, most) = match (record.message, record.words) {
            (Some(Message::IndexDropSent), _) => (Some((2, 6)), Some((2, 6))),
            (Some(Message::NodePenalised | Message::ServiceabilityChanged), _)
            | (_, "Update channel query view" | "resourceType=Memory" | "resourceType=Disk") => {
                (Some((2, 6)), None)
            }
            (Some(Message::DelegatorChecked), _) if record.value("newTargetVersion").is_some() => {
                (Some((2, 6)), None)
            }
            (Some(Message::RefreshForced), _) => (Some((2, 4)), None),
            (Some(Message::LeaseLost), _) => (None, Some((2, 5))),
            (_, "segment not ready") => (None, Some((2, 3))),
            _ if record.phrase == Some(Phrase::MemoryRefused)
                && record.error.contains("concurrency =") =>
            {
                (None, Some((2, 3)))
            }
            _ => return,
        };
        self.at_least = self.at_least.max(least);
        self.at_most = self.at_most.into_iter().chain(most).min();
    }

    pub(crate) fn range(self) -> Option<String> {
        let name = |(major, minor): Line| format!("{major}.{minor}");
        match (self.at_least, self.at_most) {
            (Some(least), Some(most)) if least == most => Some(name(least)),
            (Some(least), Some(most)) if least < most => {
                Some(format!("{} to {}", name(least), name(most)))
            }
            (Some(least), None) => Some(format!("{} or later", name(least))),
            (None, Some(most)) => Some(format!("{} or earlier", name(most))),
            _ => None,
        }
    }

    /// What a scenario assumes, if nothing states the release.
    pub(crate) fn likely(self) -> MilvusVersion {
        let line = self.at_most.filter(|&most| Some(most) >= self.at_least);
        line.map_or(MilvusVersion::default(), |(major, minor)| MilvusVersion::Line(major, minor))
    }
}

/// Of a release that has not been read, the nearest one that has is taken.
pub(crate) fn known_issue(cause: &Incident, version: Option<MilvusVersion>) -> Option<KnownIssue> {
    let (number, has_it): (_, fn(MilvusVersion) -> bool) = match cause {
        // Before 2.4, no delegator is synced until all are ready, so none gets ahead.
        Incident::EarlyRelease(_) => {
            (51564, |own| own.modelled() >= MilvusVersion::Line(2, 4).modelled())
        }
        Incident::TargetStuck(stuck) if stuck.replacements > 0 => (51564, |_| true),
        Incident::MemoryRefusal(refusal) if refusal.during == Some(LoadReason::Compaction) => {
            (51564, |_| true)
        }
        Incident::IndexStarvation { .. } => {
            (53536, |own| own.behavior().index_order == IndexOrder::LoadFirst)
        }
        _ => return None,
    };
    Some(KnownIssue { number, is_in_release: version.map(has_it) })
}
