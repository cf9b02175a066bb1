//! From an incident's logs to its cause, and on to a scenario that shows it.
//!
//! Lines become signs, which [`Evidence`] holds. The rules in `causes` read those. `draft` writes
//! the first cause as a scenario, and `reproduce` runs it. Nothing but numbers and the words of
//! this crate reaches that scenario.
//!
//! This crate is internal to shardstorm and has no stable API.

mod causes;
mod draft;
mod episode;
mod evidence;
mod recognise;
mod release;
mod report;
mod reproduce;
mod sign;
mod site;

use shardstorm_import::{DEFAULT_BASE, Options, import, recognises};
use shardstorm_scenarios::{Error, Scenario};
use shardstorm_summary::diagnosis::Diagnosis;

pub use self::evidence::Evidence;
pub use self::reproduce::Incident;
pub use shardstorm_logs::ReadError;

use self::site::{Described, Site};

pub struct Examined {
    pub diagnosis: Diagnosis,
    /// `None` if nothing is wrong, or if no scenario can show the first cause.
    pub incident: Option<Incident>,
}

/// `options` win over the logs, and the logs over any files among them that `import` reads.
pub fn examine(evidence: &Evidence, options: &Options) -> Result<Examined, Error> {
    let mut imported = Vec::new();
    for path in evidence.other_files() {
        if recognises(path)? {
            imported.push(path.to_owned());
        }
    }
    let mut options =
        Options { version: options.version.or(evidence.clues.stated), ..options.clone() };
    let is_described = !imported.is_empty() || options.data.rows.is_some();
    let described = match is_described {
        true => {
            let text = import(&imported, &Scenario::built_in(DEFAULT_BASE)?, &options)?.text;
            Described::by(&Scenario::parse("the imported scenario", text)?, &options)
        }
        false => Described::by_options(&options),
    };
    let (findings, passed) = causes::find(evidence);
    let diagnosis = report::diagnosis(evidence, (&findings, passed), described.version);
    let site =
        findings.first().map(|first| Site::of(evidence, first, &findings, described, &options));
    let Some((site, draft)) =
        site.and_then(|site| Some((site, draft::of(&findings[0].cause, &site)?)))
    else {
        return Ok(Examined { diagnosis, incident: None });
    };
    let mut text = draft.text(&site);
    if is_described {
        options.fleet.memory = site.memory.known();
        text = import(&imported, &Scenario::parse("the incident", text)?, &options)?.text;
    }
    let incident = Incident::new(draft.heading() + &text, draft);
    Ok(Examined { diagnosis, incident: Some(incident) })
}
