//! The `shardstorm` command: arguments, progress and exit codes.

mod commands;
mod console;
mod description;
mod exit;
mod help;
mod history;
mod logging;
mod numbers;
mod options;
mod planning;
mod progress;
mod real_milvus;
mod reruns;
mod shrinking;
mod signals;
mod sweeping;

use std::process::ExitCode;

use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{CommandFactory, Parser, Subcommand};

use commands::{
    calibrate, compare, completions, diagnose, explain, import, init, list, merge, nightly, plan,
    promote, regress, replay, report, run, schema, serve, show, shrink, trend, validate,
};
use exit::{Exit, Failure};

/// A run makes and drops many small messages, on every core at once.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A deterministic chaos rig for Milvus-style query clusters
#[derive(Parser)]
#[command(version, help_template = help::template(), after_help = help::FOOTER)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Run(run::Run),
    Compare(compare::Compare),
    Nightly(nightly::Nightly),
    Merge(merge::Merge),
    Trend(trend::Trend),
    Report(report::Report),
    Diagnose(diagnose::Diagnose),
    Replay(replay::Replay),
    Shrink(shrink::Shrink),
    Explain(explain::Explain),
    Promote(promote::Promote),
    Regress(regress::Regress),
    Init(init::Init),
    Plan(plan::Plan),
    Import(import::Import),
    Calibrate(calibrate::Calibrate),
    Serve(serve::Serve),
    List(list::List),
    Show(show::Show),
    Validate(validate::Validate),
    Schema(schema::Schema),
    Completions(completions::Completions),
}

/// clap quotes what it refuses, and a `--set` with no `=` may hold any of Milvus's settings.
fn without_override(mut error: clap::Error) -> clap::Error {
    if error
        .get(ContextKind::InvalidArg)
        .is_some_and(|option| option.to_string().starts_with("--set "))
        && error.kind() == ErrorKind::ValueValidation
    {
        error.insert(ContextKind::InvalidValue, ContextValue::String("...".to_owned()));
    }
    error
}

fn main() -> ExitCode {
    // It is no command for users, so neither the help nor the completions name it.
    if std::env::args_os().nth(1).is_some_and(|first| first == shardstorm_live::AGENT_COMMAND) {
        shardstorm_live::serve_agent();
    }
    let command =
        Arguments::try_parse().unwrap_or_else(|error| without_override(error).exit()).command;
    logging::install();
    let ended = std::panic::catch_unwind(|| match command {
        Command::Run(command) => command.execute(),
        Command::Compare(command) => command.execute(),
        Command::Nightly(command) => command.execute(),
        Command::Merge(command) => command.execute(),
        Command::Trend(command) => command.execute(),
        Command::Report(command) => command.execute(),
        Command::Diagnose(command) => command.execute(),
        Command::Replay(command) => command.execute(),
        Command::Shrink(command) => command.execute(),
        Command::Explain(command) => command.execute(),
        Command::Promote(command) => command.execute(),
        Command::Regress(command) => command.execute(),
        Command::Init(command) => command.execute(),
        Command::Plan(command) => command.execute(),
        Command::Import(command) => command.execute(),
        Command::Calibrate(command) => command.execute(),
        Command::Serve(command) => command.execute(),
        Command::List(command) => command.execute(),
        Command::Show(command) => command.execute(),
        Command::Validate(command) => command.execute(),
        Command::Schema(command) => command.execute(),
        Command::Completions(command) => command.execute(Arguments::command()),
    });
    let ended = ended.unwrap_or_else(|_| Err(Failure::new(Exit::RigFailed, "shardstorm panicked")));
    ExitCode::from(ended.unwrap_or_else(Failure::report) as u8)
}
