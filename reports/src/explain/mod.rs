//! Tells how a failure came about and what cures it: as text, as a comment for GitHub, as JSON, or
//! on a sweep's page.

mod case_story;
mod cures;
mod document;
mod facts;
pub(crate) mod go;

pub use self::case_story::{CaseStory, RecordedRuns};
pub(crate) use self::cures::Trust;
pub use self::cures::trust;
pub use self::document::MOST_CASE_BYTES;
pub use self::facts::{Explanation, Invocation, timeline_svg};
