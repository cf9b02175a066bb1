//! Opens a `summary.json` of any format.

use serde::Deserialize;

use crate::stored::StoredKind;
use crate::{FORMAT, ReadError, Stored, format1, parse_json};

#[derive(Deserialize)]
struct Format {
    format: u32,
}

#[derive(Deserialize)]
struct Kind {
    kind: StoredKind,
}

pub fn read(text: &str) -> Result<Stored, ReadError> {
    let mut stored = match parse_json::<Format>(text)?.format {
        FORMAT => read_current(text)?,
        1 => format1::upgrade(parse_json(text)?)?,
        0 => return Err(ReadError::Inconsistent("there is no format 0")),
        newer => return Err(ReadError::Newer(newer)),
    };
    if let Stored::Sweep(summary) = &mut stored {
        for finding in summary.results.iter_mut().flat_map(|result| &mut result.findings) {
            finding.class = finding.signature.class();
        }
    }
    let inconsistency = match &stored {
        Stored::Sweep(summary) => summary.inconsistency(),
        Stored::Plan(plan) => plan.inconsistency(),
        Stored::Diagnosis(diagnosis) => diagnosis.inconsistency(),
        Stored::Regression(_) | Stored::Trend(_) => None,
    };
    inconsistency.map_or(Ok(stored), |why| Err(ReadError::Inconsistent(why)))
}

/// The tag is read first, because serde loses the line of an error inside a tagged enum.
fn read_current(text: &str) -> Result<Stored, ReadError> {
    Ok(match parse_json::<Kind>(text)?.kind {
        StoredKind::Sweep => Stored::Sweep(parse_json(text)?),
        StoredKind::Regression => Stored::Regression(parse_json(text)?),
        StoredKind::Trend => Stored::Trend(parse_json(text)?),
        StoredKind::Diagnosis => Stored::Diagnosis(parse_json(text)?),
        StoredKind::Plan => Stored::Plan(parse_json(text)?),
    })
}
