//! How a command ends.

use std::fmt::Display;

use shardstorm_chaos::Interrupted;
use shardstorm_chaos::cases::CaseError;
use shardstorm_chaos::sweep::RigFailure;
use shardstorm_reports::FileError;
use shardstorm_scenarios::printable;
use shardstorm_summary::SweepVerdict;

use crate::console::{self, StdoutError};

/// Scripts depend on these numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    Success = 0,
    Finding = 1,
    BadInput = 2,
    RigFailed = 3,
    Interrupted = 130,
}

impl From<SweepVerdict> for Exit {
    fn from(verdict: SweepVerdict) -> Self {
        match verdict {
            SweepVerdict::Pass => Self::Success,
            SweepVerdict::Fail => Self::Finding,
        }
    }
}

/// An error that ends a command before it has a verdict.
#[derive(Debug)]
pub(crate) struct Failure {
    exit: Exit,
    diagnostic: String,
}

impl Failure {
    pub(crate) fn new(exit: Exit, message: impl Display) -> Self {
        let lines = message.to_string().lines().map(printable).collect::<Vec<_>>();
        Self { exit, diagnostic: format!("error: {}", lines.join("\n")) }
    }

    pub(crate) fn bad_input(message: impl Display) -> Self {
        Self::new(Exit::BadInput, message)
    }

    pub(crate) fn report(self) -> Exit {
        console::note(&self.diagnostic);
        self.exit
    }
}

impl From<shardstorm_scenarios::Error> for Failure {
    fn from(error: shardstorm_scenarios::Error) -> Self {
        Self { exit: Exit::BadInput, diagnostic: error.to_string() }
    }
}

impl From<StdoutError> for Failure {
    fn from(StdoutError(error): StdoutError) -> Self {
        Self::new(Exit::RigFailed, format!("cannot write to standard output: {error}"))
    }
}

impl From<RigFailure> for Failure {
    fn from(failure: RigFailure) -> Self {
        let message =
            format!("{failure}\nThis is a failure of shardstorm, and no verdict on the cluster.");
        Self::new(Exit::RigFailed, message)
    }
}

impl From<Interrupted> for Failure {
    fn from(interrupted: Interrupted) -> Self {
        Self::new(Exit::Interrupted, interrupted)
    }
}

impl From<FileError> for Failure {
    fn from(error: FileError) -> Self {
        match error {
            FileError::BadFile(error) => error.into(),
            FileError::Unwritable { .. } => Self::new(Exit::RigFailed, error),
            _ => Self::bad_input(error),
        }
    }
}

impl From<CaseError> for Failure {
    fn from(error: CaseError) -> Self {
        match error {
            CaseError::NotShown { .. } | CaseError::NoCure | CaseError::Stale => {
                Self::new(Exit::Finding, error)
            }
            CaseError::Interrupted(interrupted) => interrupted.into(),
            CaseError::NothingToFix => Self::bad_input(error),
        }
    }
}
