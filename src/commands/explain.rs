use std::path::PathBuf;

use clap::{Args, ValueEnum};
use shardstorm_chaos::Runner;
use shardstorm_chaos::cases::{CaseError, Investigation, is_stale};
use shardstorm_reports::{
    Content, Explanation, Guard, Invocation, MOST_CASE_BYTES, NamedFile, json, timeline_svg,
};
use shardstorm_scenarios::{Case, CaseFile, Override};

use crate::console;
use crate::exit::{Exit, Failure};
use crate::options::RunOptions;
use crate::signals::unless_interrupted;

/// Tell how a case's failure came about, and what cures it; exit 1 if the run does not fail
#[derive(Args)]
#[command(after_help = "Example:\n  shardstorm explain 51564 --format markdown -o comment.md")]
pub(crate) struct Explain {
    /// The path of a case file, or a built-in case's name
    case: PathBuf,
    /// Explain the same schedule under this profile, in place of the saved behaviour
    #[arg(long, value_name = "P")]
    profile: Option<String>,
    /// Change a switch or another value of the case; may be repeated
    #[arg(long, value_name = "PATH=VALUE")]
    set: Vec<Override>,
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    /// Write to this file [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    run: RunOptions,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Format {
    Text,
    /// A whole comment for GitHub, with its timeline as an SVG file beside it
    Markdown,
    /// The same facts as the comment
    Json,
}

impl Format {
    fn content(self) -> Content {
        match self {
            Self::Text => Content::ExplanationText,
            Self::Markdown => Content::ExplanationMarkdown,
            Self::Json => Content::ExplanationJson,
        }
    }
}

impl Explain {
    pub(crate) fn execute(self) -> Result<Exit, Failure> {
        let file = self.run.repeatable_case(&self.case)?;
        let case = file.varied(self.profile.as_deref(), &self.set)?;
        let image = (self.format == Format::Markdown).then(|| self.image_path(&case));
        if let Some(path) = self.output.as_ref().filter(|_| self.output == image) {
            let why = "is the name that the timeline would get; end it in .md";
            return Err(Failure::bad_input(format!("`{}` {why}", path.display())));
        }
        let (guard, runner) = (Guard::reading(file.path()), self.run.jobs.start_runner()?);
        let claim = |path, content| NamedFile::claim(path, content, &guard);
        let output =
            self.output.as_deref().map(|path| claim(path, self.format.content())).transpose()?;
        let image = image.as_deref().map(|path| claim(path, Content::Timeline)).transpose()?;
        let mut found = Investigation::begin(&runner, file.case(), &case)?;
        if found.failing.is_none() && is_stale(&runner, &file)? {
            return Err(CaseError::Stale.into());
        }
        let exit = if found.cured.is_some() { Exit::Finding } else { Exit::Success };
        let invocation = self.invocation(&file, &found);
        let explain = move |found: &Investigation| Explanation::of(found, &invocation);
        let mut text = String::new();
        if self.format == Format::Text {
            let explain = explain.clone();
            (found, text) = tell(&runner, found, move |found| explain(found).story_text())?;
            // The search for cures is long, so the story does not wait for it.
            if self.output.is_none() {
                console::print(&std::mem::take(&mut text))?;
            }
        }
        found.finish(&runner).map_err(|_| {
            Failure::new(Exit::Interrupted, "interrupted before every switch had been tried")
        })?;
        let (found, explanation) = tell(&runner, found, explain)?;
        text += &match (image, self.format) {
            (Some(image), _) => {
                write_comment(&explanation, &tell(&runner, found, timeline_svg)?.1, &image)?
            }
            (None, Format::Json) => json(&explanation),
            (None, _) => explanation.conclusion_text(),
        };
        match output {
            None => console::print(&text)?,
            Some(file) => {
                file.write(|out| out.write_all(text.as_bytes()))?;
                console::wrote(file.path());
            }
        }
        Ok(unless_interrupted(exit))
    }

    fn image_path(&self, case: &Case) -> PathBuf {
        match &self.output {
            Some(path) => path.with_extension("svg"),
            None => format!("{}-{:08x}.svg", case.claim.slug(), case.digest as u32).into(),
        }
    }

    fn invocation(&self, file: &CaseFile, found: &Investigation) -> Invocation {
        let own = found.case();
        let saved = file.case();
        let is_as_saved = self.run.engine.is_none()
            && (&own.setup, &own.schedule) == (&saved.setup, &saved.schedule);
        let profile = self.profile.iter().flat_map(|name| ["--profile".to_owned(), name.clone()]);
        let changes = self.set.iter().flat_map(|change| ["--set".to_owned(), change.to_string()]);
        Invocation {
            built_in: (file.path().is_none() && is_as_saved).then(|| file.name().to_owned()),
            options: profile.chain(changes).collect(),
        }
    }
}

/// Going through a run's events takes about as long as the run, so it too can be interrupted.
fn tell<T: Send + 'static>(
    runner: &Runner,
    found: Investigation,
    teller: impl FnOnce(&Investigation) -> T + Send + 'static,
) -> Result<(Investigation, T), Failure> {
    Ok(runner.interrupt().abandonable(move || {
        let told = teller(&found);
        (found, told)
    })?)
}

/// Writes the timeline, and returns the comment.
fn write_comment(
    explanation: &Explanation,
    timeline: &str,
    image: &NamedFile<'_>,
) -> Result<String, Failure> {
    image.write(|out| out.write_all(timeline.as_bytes()))?;
    console::wrote(image.path());
    console::note(
        "After you paste the comment, drag that image onto its line that begins with `![`.",
    );
    if explanation.case_bytes() > MOST_CASE_BYTES {
        console::note(
            "warning: the case is too large for a comment; `shrink` it first, or attach it",
        );
    }
    Ok(explanation.comment(&image.path().file_name().unwrap_or_default().to_string_lossy()))
}
