//! The names that a user can write, each with its meaning.

use std::fmt::Display;

use itertools::Itertools;
use shardstorm_scenarios::{CaseFile, Error, Scenario, built_in_names};
use shardstorm_types::{
    Bug, Cause, Check, EngineKind, FaultKind, MilvusVersion, Probe, Profile, Switch, WorkloadKind,
};
use strum::{EnumMessage, IntoEnumIterator};

use crate::document::{Block, Length, Table, row};

/// Fails only if a built-in file is broken.
pub fn catalogue() -> Result<String, Error> {
    let describe =
        |name: &str| Ok((name.to_owned(), Scenario::built_in(name)?.description().to_owned()));
    let scenarios = built_in_names().map(describe).collect::<Result<Vec<_>, Error>>()?;
    let (of_bugs, scenarios): (Vec<_>, Vec<_>) =
        scenarios.into_iter().partition(|(name, _)| name.parse::<Bug>().is_ok());
    let (small, scenarios): (Vec<_>, Vec<_>) =
        scenarios.into_iter().partition(|(name, _)| name.starts_with("small-"));
    let cases = CaseFile::built_in()?.into_iter().map(|file| {
        let case = file.case();
        (file.name().to_owned(), format!("{} under {}", case.status, case.setup))
    });
    let switches = Switch::iter().flat_map(|switch| {
        [(switch.to_string(), about(&switch)), (String::new(), switch.values().join(" | "))]
    });
    let bugs = Bug::iter().flat_map(|bug| {
        let source = bug.source().map(|source| (String::new(), source));
        [(bug.to_string(), about(&bug))].into_iter().chain(source)
    });
    let sections = [
        section("Scenarios", scenarios),
        section("Scenarios that each put one bug in", of_bugs),
        section("Scenarios that fit real Milvus", small),
        section("Cases", cases),
        section("Profiles", profiles()),
        section("Switches", switches),
        section("Bugs", bugs),
        section("Workloads", names::<WorkloadKind>()),
        section("Faults", names::<FaultKind>()),
        section("Checks", names::<Check>()),
        section("Causes of not-converged", names::<Cause>()),
        section("Probes", names::<Probe>()),
        section("Engines", names::<EngineKind>()),
    ];
    Ok(Block::from_iter(sections).text(Length::Short))
}

fn profiles() -> impl Iterator<Item = (String, String)> {
    let forms = [
        ("milvus-X.Y.Z", format!("That release: {}.", MilvusVersion::known_in_brief())),
        ("milvus-X.Y.Z+proposed", "Patches on that release, and not the scenario's.".to_owned()),
    ];
    let main = Profile::MAIN.map(|profile| (profile.to_string(), profile.meaning()));
    main.into_iter().chain(forms.map(|(name, about)| (name.to_owned(), about)))
}

fn names<T: IntoEnumIterator + EnumMessage + Display>() -> impl Iterator<Item = (String, String)> {
    T::iter().map(|name| (name.to_string(), about(&name)))
}

fn about(name: &impl EnumMessage) -> String {
    name.get_documentation().unwrap_or_default().to_owned()
}

fn section(heading: &str, entries: impl IntoIterator<Item = (String, String)>) -> Table {
    let rows =
        entries.into_iter().map(|(name, about)| row![name, about.split_whitespace().join(" ")]);
    Table::new(row![heading, ""], 2, rows)
}
