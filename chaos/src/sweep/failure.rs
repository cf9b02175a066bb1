//! Ways in which the rig itself fails. None of them says anything about the cluster.

use std::any::Any;
use std::{fmt, io};

use shardstorm_proto::{Record, Seed};

use crate::Outcome;

#[derive(Debug)]
pub enum RigFailure {
    /// Outside the services, where a panic would have been a finding.
    Panicked {
        seed: Seed,
        profile: String,
        message: String,
    },
    /// A seed that ran twice gave two outcomes.
    Nondeterministic {
        seed: Seed,
        profile: String,
        difference: Difference,
    },
    NoThread(io::Error),
}

impl RigFailure {
    pub(super) fn panicked(seed: Seed, profile: &str, panic: &(dyn Any + Send)) -> Self {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let message =
            text.or_else(|| panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
        Self::Panicked { seed, profile: profile.to_owned(), message: message.to_owned() }
    }

    pub fn seed(&self) -> Option<Seed> {
        match self {
            Self::Panicked { seed, .. } | Self::Nondeterministic { seed, .. } => Some(*seed),
            Self::NoThread(_) => None,
        }
    }
}

impl fmt::Display for RigFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Panicked { seed, profile, message } => {
                write!(f, "the rig panicked on seed {seed} under {profile}: {message}")
            }
            Self::Nondeterministic { seed, profile, difference } => {
                write!(f, "seed {seed} under {profile} gave two different runs. {difference}")
            }
            Self::NoThread(error) => write!(f, "cannot start a worker thread: {error}"),
        }
    }
}

impl std::error::Error for RigFailure {}

/// What two more runs, with recording on, showed.
#[derive(Clone, Debug, PartialEq)]
pub enum Difference {
    /// The first events that differ. `number` counts from 1, and a run that had ended has none.
    Event {
        number: usize,
        events: Box<[Option<Record>; 2]>,
    },
    /// The events were equal, and what was made of them was not.
    Outcome,
    Agreed,
}

impl Difference {
    pub(super) fn between(first: &Outcome, second: &Outcome) -> Self {
        let longest = first.events.len().max(second.events.len());
        match (0..longest).find(|&index| first.events.get(index) != second.events.get(index)) {
            Some(index) => Self::Event {
                number: index + 1,
                events: Box::new([first, second].map(|run| run.events.get(index).cloned())),
            },
            None if first != second => Self::Outcome,
            None => Self::Agreed,
        }
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Event { number, events } => {
                write!(f, "Two recorded runs first differ at event {number}:")?;
                events.iter().try_for_each(|record| match record {
                    Some(Record { at, host, event }) => write!(f, "\n  {at} {host} {event:?}"),
                    None => write!(f, "\n  the run had ended"),
                })
            }
            Self::Outcome => {
                f.write_str("Two recorded runs had equal events and unequal outcomes.")
            }
            Self::Agreed => f.write_str("Two recorded runs then agreed, so no event can be named."),
        }
    }
}
