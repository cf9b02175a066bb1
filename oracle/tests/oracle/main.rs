//! Scripted events in, verdicts out. Each check and cause has a story in which it fires, and a
//! near miss that differs from it in one respect.

mod causes;
mod checks;
mod excuses;
mod goals;
mod metrics;
mod nodes;
mod script;
