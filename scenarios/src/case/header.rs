//! The `[case]` table.

use shardstorm_types::{EngineKind, Probe, Seed, Signature};

use super::CaseStatus;
use crate::document::{Node, Value};
use crate::keys::forms::{form, label, name, signature, text};
use crate::keys::{Form, keys};
use crate::schedule::WarmUp;
use crate::syntax::word;

keys! {
    pub(crate) struct Header {
        scenario: String = text().required(),
        finding: Option<Signature> = signature().optional(),
        probe: Option<Probe> = name::<Probe>("probe").optional(),
        status: CaseStatus = name::<CaseStatus>("status").required(),
        seed: Seed = seed().required(),
        digest: u64 = digest().required(),
        engine: EngineKind = name::<EngineKind>("engine").required(),
        warm_up: WarmUp = name::<WarmUp>("warm-up").required(),
        version: String = label().required(),
    }
}

/// It is written as text, because TOML's integers are signed.
fn seed() -> impl Form<Value = Seed> {
    /// From here on, a bare number may have been rounded when it was parsed.
    const INEXACT: f64 = (1u64 << 53) as f64;
    let read = |node: &Node| {
        let seed = match &node.value {
            Value::Text(text) => text.trim().parse().ok(),
            Value::Number(number) if number.abs() < INEXACT => number.to_string().parse().ok(),
            _ => None,
        };
        seed.map(Seed).ok_or_else(|| node.expected("a seed in quotes, such as \"17\""))
    };
    form(read, |seed| word(seed), || text().schema())
}

fn digest() -> impl Form<Value = u64> {
    let read = |node: &Node| {
        let digits = node.text().ok().filter(|text| text.len() == 16);
        let digest = digits.and_then(|digits| u64::from_str_radix(digits, 16).ok());
        digest.ok_or_else(|| node.expected("16 hex digits in quotes"))
    };
    form(read, |digest| word(format_args!("{digest:016x}")), || text().schema())
}
