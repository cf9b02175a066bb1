//! The findings that a team knows of, and does not want to be paged for yet.

use std::fmt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use shardstorm_types::{Check, Signature};

use crate::document::Node;
use crate::keys::fields::tables;
use crate::keys::forms::{checked, form, label, positive_share, signature, text};
use crate::keys::{Fields, Form, Format, Keys, keys};
use crate::source::Source;
use crate::{Error, FileKind, error, quoted, read};

keys! {
    /// One `[[known]]`.
    #[derive(Serialize, Deserialize)]
    pub struct Known {
        /// Never a pattern, which would hide the other kinds of its check.
        signature: Signature = checked(signature(), check_is_whole).required(),
        reason: String = reason().required(),
        /// The last day on which it holds.
        expires: Date = date().required(),
        /// The highest share of one result's runs.
        max_rate: f64 = positive_share().required(),
        /// If not given, any scenario.
        scenario: Option<String> = label().optional(),
        /// If not given, any profile.
        profile: Option<String> = label().optional(),
    }
}

fn check_is_whole(&given: &Signature, node: &Node) -> error::Result<()> {
    if given == Signature::RIG_PANIC {
        return Err(node.origin.problem("a failure of the rig itself cannot be accepted"));
    }
    let kinds = Signature::all().filter(|&kind| kind != given && given.covers(kind));
    let kinds: Vec<_> = kinds.map(|kind| format!("`{kind}`")).collect();
    // A service's panic has no mechanism, so there the bare name is a whole signature.
    if kinds.is_empty() || given.check == Check::Panic {
        return Ok(());
    }
    let problem = node.origin.problem(format!("`{given}` would hide every kind of that check"));
    Err(problem.help(format!("name one: {}", kinds.join(", "))))
}

fn reason() -> impl Form<Value = String> {
    let read = |node: &Node| match node.text()?.trim() {
        "" => Err(node.expected("a reason")),
        reason => Ok(reason.to_owned()),
    };
    form(read, |reason| text().write(reason), || text().schema())
}

fn date() -> impl Form<Value = Date> {
    let read = |node: &Node| {
        let date = node.text().ok().and_then(Date::parse);
        date.ok_or_else(|| node.expected("a date such as 2027-03-01"))
    };
    form(read, Date::to_string, || text().schema())
}

fn entries(document: &Node) -> error::Result<Vec<Known>> {
    read::check_format(document)?;
    let format = Format::Scenario;
    Fields::with_keys(document, "a file of known findings", format, &["format", "known"])?;
    let entry = |table| Fields::new(table, "[[known]]", format, Known::describe)?.read();
    tables(document, "known")?.iter().map(entry).collect()
}

impl Known {
    pub fn open_all(path: &Path) -> Result<Vec<Self>, Error> {
        Self::read(&Source::read(path, FileKind::Known)?)
    }

    pub(crate) fn read(source: &Source) -> Result<Vec<Self>, Error> {
        let entries = Node::parse_file(&source.text).and_then(|document| entries(&document));
        entries.map_err(|problem| source.refusal(problem, FileKind::Known))
    }

    pub fn applies_to(&self, signature: Signature, scenario: &str, profile: &str) -> bool {
        self.signature == signature
            && self.scenario.as_ref().is_none_or(|name| name == scenario)
            && self.profile.as_ref().is_none_or(|name| name == profile)
    }
}

/// As a table of its file.
impl fmt::Display for Known {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[[known]]\n{}", self.pairs())
    }
}

/// A day in UTC, as `2026-03-01`, a form in which text order is date order.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Date(String);

impl Date {
    pub fn of(time: SystemTime) -> Self {
        let stamp = humantime::format_rfc3339(time.max(SystemTime::UNIX_EPOCH)).to_string();
        Self(stamp[.."2026-03-01".len()].to_owned())
    }

    pub fn parse(text: &str) -> Option<Self> {
        humantime::parse_rfc3339(&format!("{}T00:00:00Z", text.trim())).ok().map(Self::of)
    }

    /// `None` in the last year that has four digits.
    pub fn days_later(&self, days: u64) -> Option<Self> {
        let time = humantime::parse_rfc3339(&format!("{}T00:00:00Z", self.0)).ok()?;
        (self.number() < 9999_0000).then(|| Self::of(time + Duration::from_secs(days * 86_400)))
    }

    /// As 20260301.
    pub fn number(&self) -> u64 {
        self.0.replace('-', "").parse().unwrap_or_default()
    }
}

impl TryFrom<String> for Date {
    type Error = String;
    fn try_from(text: String) -> Result<Self, String> {
        Self::parse(&text)
            .ok_or_else(|| format!("{} is not a date such as 2027-03-01", quoted(&text)))
    }
}

impl fmt::Display for Date {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FILE: &str = "[[known]]\nsignature = 'needless-outage/read-failed'\nreason = 'filed'\n\
        expires = 2027-02-28\nmax_rate = 0.1\nprofile = 'proposed'\n";

    fn parse(text: &str) -> Result<Vec<Known>, Error> {
        Known::read(&Source::decode("known.toml", text.as_bytes(), FileKind::Known)?)
    }

    #[test]
    fn an_entry_applies_to_its_own_signature_and_profile_only() {
        let known = &parse(FILE).unwrap()[0];
        assert_eq!((known.expires.number(), known.max_rate), (20270228, 0.1));
        assert!(known.applies_to(known.signature, "any", "proposed"));
        assert!(!known.applies_to(known.signature, "any", "upstream"));
        let other = "needless-outage/unserviceable".parse().unwrap();
        assert!(!known.applies_to(other, "", "proposed"));
    }

    #[test]
    fn an_entry_reads_back_as_it_is_written() {
        let mut known = parse(FILE).unwrap().remove(0);
        known.scenario = Some("a \"b\" \u{202e}".to_owned());
        known.expires = known.expires.days_later(30).unwrap();
        assert_eq!(known.expires.number(), 20270330);
        assert_eq!(parse(&known.to_string()).unwrap(), [known]);
    }

    #[test]
    fn a_stored_date_that_would_sort_wrongly_is_refused() {
        let read = serde_json::from_str::<Date>;
        let stored = "\"2026-12-31\"";
        assert_eq!(serde_json::to_string(&read(stored).unwrap()).unwrap(), stored);
        assert!(read("\"31/12/2026\"").unwrap_err().to_string().contains("is not a date"));
    }

    #[test]
    fn a_date_may_be_quoted() {
        assert_eq!(parse(&FILE.replace("2027-02-28", "'2027-02-28'")), parse(FILE));
    }

    #[test]
    fn an_entry_that_would_hide_too_much_is_refused() {
        for (old, new, message) in [
            ("/read-failed", "", "would hide every kind"),
            ("reason = 'filed'", "", "has no `reason`"),
            ("'filed'", "' '", "a reason"),
            ("expires = 2027-02-28", "", "has no `expires`"),
            ("2027-02-28", "'2027-02-30'", "a date such as"),
            ("max_rate = 0.1", "", "has no `max_rate`"),
            ("0.1", "10", "from 0 to 1"),
            ("needless-outage/read-failed", "panic/rig", "the rig itself"),
        ] {
            let error = parse(&FILE.replace(old, new)).unwrap_err().to_string();
            assert!(error.contains(message) && error.contains("known.toml:"), "{error}");
        }
    }
}
