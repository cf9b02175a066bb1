//! The document of a run, a comparison or a night: the verdict, the findings, and then the numbers.

mod brief;
mod clients;
mod comparison;
mod figures;
mod findings;
mod fix;
mod headline;
mod night;
pub(crate) mod phrases;
#[cfg(test)]
mod tests;
mod warnings;

use std::path::Path;

use shardstorm_summary::Summary;

pub(crate) use self::brief::{brief, next};
pub use self::findings::{Rerun, Stories, reruns};
use self::headline::headline;
use crate::command::command_line;
use crate::document::{
    Block, Length, blocks, detail, folded, gist, lines, listing, paragraph, section,
};
use crate::evidence;

/// `folder` is the path by which a reader reaches its cases, if they were saved.
pub(crate) fn document(summary: &Summary, folder: Option<&Path>, stories: &Stories) -> Block {
    let findings = findings::section(summary, folder, stories);
    let warnings = warnings::section(summary);
    let results = summary.named_results();
    match (&summary.night, &summary.judgement) {
        (Some(own), _) => blocks![
            night::opening(summary, own, headline(summary)),
            findings,
            warnings,
            night::baseline(summary, own),
            figures::by_scenario(summary),
            night::saved_cases(&own.cases),
            provenance(summary),
        ],
        (_, Some(judgement)) => blocks![
            brief(summary),
            findings,
            figures::by_scenario(summary),
            gist(fix::in_full(summary, judgement)),
            detail(folded("Every finding and cost", fix::in_full(summary, judgement))),
            detail(folded(
                "The comment for GitHub",
                listing("markdown", comment(summary).markdown(Length::Short).lines())
            )),
            provenance(summary),
        ],
        _ => blocks![
            headline(summary),
            detail(clients::table(&results, |own| own.profile.clone())),
            comparison::opening(summary),
            findings,
            warnings,
            figures::section(summary, gist(comparison::differences(summary))),
            provenance(summary),
        ],
    }
}

pub(crate) fn comment(summary: &Summary) -> Block {
    let command = listing("sh", [command_line(&summary.origin.command)]);
    blocks![brief(summary), command]
}

/// `summary.md`, for a CI job's page, and `report.html`. They lie beside the cases.
pub(crate) fn markdown_and_page(summary: &Summary, stories: &Stories) -> (String, String) {
    let document = document(summary, Some(Path::new("")), stories);
    let title = format!("{}: shardstorm {}", headline(summary).word, summary.request.kind);
    (document.markdown(Length::Short), document.page(&title))
}

fn provenance(summary: &Summary) -> Block {
    let mut origin = format!("shardstorm {}, build {}", summary.version, summary.origin.build);
    if let parts @ 2.. = summary.request.parts.held.len() {
        origin += &format!(", merged from {parts} parts, of which this is the first's command");
    }
    let night = summary.date().map(|date| format!("This is the night of {date}."));
    let work =
        [phrases::work_done(summary), evidence::of_summary(summary), evidence::limits(summary)];
    let command = blocks![
        listing("sh", [command_line(&summary.origin.command)]),
        paragraph(origin + ". Each case holds its cluster and its Milvus settings in full."),
    ];
    section("Where this comes from", blocks![lines(night.into_iter().chain(work)), detail(command)])
}
