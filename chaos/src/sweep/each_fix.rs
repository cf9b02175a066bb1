//! Takes the difference between a comparison's first and last profile apart.

use shardstorm_scenarios::Setup;
use shardstorm_summary::EachFix;
use shardstorm_types::{Behavior, Bug, Bugs};
use strum::IntoEnumIterator;

use super::{Sweep, Variant};

/// One thing in which two behaviours differ.
struct Difference {
    /// The first behaviour with the last one's value of it.
    alone: Behavior,
    /// The last with the first one's value.
    without: Behavior,
}

fn differences(first: Behavior, last: Behavior) -> Vec<Difference> {
    let apply = |behavior: Behavior, option: &String| {
        let (name, value) = option.split_once('=').expect("an option has a value");
        behavior.with_option(name, value).expect("this build wrote the option")
    };
    // Both lists name the same things in the same order. Bugs are taken one at a time, below.
    let (there, back) = (last.options_from(&first), first.options_from(&last));
    let options = there.iter().zip(&back).filter(|(option, _)| !option.starts_with(Bugs::KEY));
    let options = options
        .map(|(there, back)| Difference { alone: apply(first, there), without: apply(last, back) });
    let toggle = |behavior: Behavior, bug| {
        let bugs = Bug::iter().filter(|&each| behavior.bugs.has(each) != (each == bug));
        Behavior { bugs: bugs.collect(), ..behavior }
    };
    let bugs = Bug::iter().filter(|&bug| first.bugs.has(bug) != last.bugs.has(bug));
    let bugs = bugs.map(|bug| Difference { alone: toggle(first, bug), without: toggle(last, bug) });
    options.chain(bugs).collect()
}

impl Variant {
    /// The same profile on the same schedules, with another behaviour.
    pub(super) fn changed_to(&self, behavior: Behavior) -> Self {
        let changes = behavior.options_from(&self.setup.behavior);
        Self { changes, ..Self::new(&self.scenario, Setup { behavior, ..self.setup.clone() }) }
    }
}

impl Sweep {
    /// Adds the first profile with each difference alone, and the last one with all but each. They
    /// go before the last profile, which still decides the verdict. `None` if nothing differs.
    pub fn with_each_fix(mut self) -> Option<Self> {
        let last = self.variants.pop()?;
        let (first, named) = (self.variants.first()?.clone(), self.variants.len());
        let differences = differences(first.setup.behavior, last.setup.behavior);
        for Difference { alone, without } in &differences {
            for (base, behavior) in [(&first, *alone), (&last, *without)] {
                if !self.variants.iter().chain([&last]).any(|own| own.setup.behavior == behavior) {
                    self.variants.push(base.changed_to(behavior));
                }
            }
        }
        let added = named..self.variants.len();
        self.variants.push(last);
        let index_of = |behavior| {
            let found = self.variants.iter().position(|each| each.setup.behavior == behavior);
            found.expect("it was added if it was not there")
        };
        let fixes = differences.iter().map(|difference| {
            let [alone, without] = [difference.alone, difference.without].map(index_of);
            EachFix {
                fix: difference.alone.options_from(&first.setup.behavior).concat(),
                alone,
                without,
                added: [alone, without].into_iter().filter(|index| added.contains(index)).collect(),
            }
        });
        self.fixes = fixes.collect();
        (!self.fixes.is_empty()).then_some(self)
    }
}
