//! `compare --fix`: the scenarios that bear on a change, each without it and with it.

use std::collections::BTreeSet;

use shardstorm_scenarios::{Change, Error, Override, Scenario, Setup, everyday_names};
use shardstorm_summary::Kind;
use shardstorm_types::settings::Key;
use shardstorm_types::{Behavior, Bug};

use super::{Scope, Sweep, Variant};

/// It draws a cluster and a mix of faults for each seed, so it bears on every change.
const SWARM: &str = "chaos";

impl Sweep {
    /// `before` is the first side in every scenario. Fails if the changes leave it as it is.
    pub fn of_fix(
        named: &Scenario,
        before: &Setup,
        changes: &[Change],
        scope: Scope,
    ) -> Result<Self, Error> {
        let [first, second] = sides(named, before, changes)?;
        let difference = Difference::between(&first, &second);
        if difference.paths.is_empty() && difference.bugs.is_empty() {
            let help = "`--profiles` names another first side";
            return Err(Error::new(&format!("--fix changes nothing in {before}"), Some(help)));
        }
        let mut variants = vec![first, second];
        let others = everyday_names().filter(|&name| name != SWARM).chain([SWARM]);
        for name in others.filter(|&name| name != named.name()) {
            let other = Scenario::built_in(name)?;
            if name == SWARM || difference.bears_on(&other) {
                variants.extend(sides(&other.on(named.engine())?, before, changes)?);
            }
        }
        let fix = changes.iter().map(Change::to_string).collect();
        Ok(Self { kind: Kind::Compare, variants, scope, fixes: Vec::new(), fix })
    }
}

fn sides(scenario: &Scenario, before: &Setup, changes: &[Change]) -> Result<[Variant; 2], Error> {
    let unchanged = (scenario.clone(), before.behavior);
    let (changed, behavior) = changes
        .iter()
        .try_fold(unchanged, |(scenario, own), change| change.apply(scenario, own))?;
    let after = Variant::new(&changed, before.clone()).changed_to(behavior);
    Ok([Variant::new(scenario, before.clone()), after])
}

struct Difference {
    /// Of the switches and settings, as an override spells them.
    paths: BTreeSet<String>,
    bugs: Vec<Bug>,
}

impl Difference {
    fn between(before: &Variant, after: &Variant) -> Self {
        let [old, new] = [before, after].map(|side| side.setup.behavior);
        let switches = new.changes_from(&old).into_iter().map(|(own, _)| format!("behavior.{own}"));
        let added = &after.scenario.overrides()[before.scenario.overrides().len()..];
        let settings =
            new.settings_from(&old).map(|(path, _)| path).chain(added.iter().map(path_of));
        let toggled = |one: Behavior, other: Behavior| {
            one.bugs.iter().filter(move |&bug| !other.bugs.has(bug))
        };
        Self {
            paths: switches.chain(settings).collect(),
            bugs: toggled(old, new).chain(toggled(new, old)).collect(),
        }
    }

    /// Each bug has a scenario of its own name.
    fn bears_on(&self, scenario: &Scenario) -> bool {
        let mut set = scenario.expects().iter().flat_map(|expect| &expect.set);
        set.any(|own| self.paths.contains(&path_of(own)))
            || self.bugs.iter().any(|bug| bug.to_string() == scenario.name())
    }
}

/// A key of Milvus has several spellings.
fn path_of(change: &Override) -> String {
    let key = change.path().strip_prefix("milvus.").and_then(Key::find);
    key.map_or(change.path().to_owned(), |key| format!("milvus.{}", key.name))
}
