use shardstorm_summary::{Confirmation, ConfirmedOn, SweepResult};
use shardstorm_types::{EngineKind, Seed};

use super::*;
use crate::fixture::{churning, clean, named, summary};
use crate::junit;

fn styled(summary: &Summary) -> String {
    document(summary, Some(Path::new("out")), &Stories::new()).text(Length::Short)
}

fn files(summary: &Summary) -> (String, String) {
    markdown_and_page(summary, &Stories::new())
}

fn plain(summary: &Summary) -> String {
    anstream::adapter::strip_str(&styled(summary)).to_string()
}

#[test]
fn a_failing_run() {
    insta::assert_snapshot!(plain(&summary(vec![churning("milvus-2.6")])));
}

#[test]
fn a_comparison_that_the_last_profile_passes() {
    insta::assert_snapshot!(plain(&summary(vec![churning("milvus-2.6"), clean("proposed")])));
}

#[test]
fn an_interrupted_sweep_never_says_pass() {
    let text = plain(&Summary { partial: true, ..summary(vec![clean("proposed")]) });
    assert!(text.starts_with("PARTIAL: example under proposed has no finding in 4 runs."));
}

#[test]
fn comparing_equal_behaviours_gets_a_warning() {
    let twin = SweepResult { profile: "mine".to_owned(), ..clean("proposed") };
    let text = plain(&summary(vec![clean("proposed"), twin]));
    assert!(text.contains("warning: proposed and mine ran with the same switches"));
}

#[test]
fn a_users_text_cannot_steer_the_terminal_or_forge_a_line() {
    let text = styled(&named("\x1b[2J\x07\nPASS"));
    assert!(text.contains(r"\u{1b}[2J\u{7}\nPASS"));
    assert!(!text.contains("\x1b[2J") && !text.contains('\x07') && !text.contains("\nPASS"));
}

#[test]
fn warnings_of_one_kind_are_one_line_after_the_findings() {
    let mut result = churning("proposed");
    result.warnings =
        (1..=40).map(|n| format!("[[fault]] {n} never took effect: it is late")).collect();
    let text = plain(&summary(vec![result]));
    assert_eq!(text.matches("warning: ").count(), 1);
    assert!(text.find("target-churn").unwrap() < text.find("it is late (40 times").unwrap());
}

#[test]
fn every_format_names_the_engine_and_says_whether_a_finding_was_confirmed() {
    let retimed = Confirmation::Reproduced { seed: Seed(5), digest: 0 };
    let missed = Confirmation::NotReproduced { tries: 16 };
    for (confirmed_on, confirmation, words) in [
        (ConfirmedOn::TurmoilNet, Some(retimed), " confirmed on turmoil-net, retimed with seed 5"),
        (ConfirmedOn::Unconfirmed, Some(missed), "not confirmed on turmoil-net in 16 runs"),
        (ConfirmedOn::Unconfirmed, None, "not confirmed on turmoil-net, where it was not tried"),
    ] {
        let mut result = churning("proposed");
        result.engine = Some(EngineKind::Direct);
        result.turmoil_net_runs = Some(1);
        result.findings[0].confirmed_on = confirmed_on;
        result.findings[0].confirmation = confirmation;
        let summary = summary(vec![result]);
        let (markdown, page) = files(&summary);
        for text in [plain(&summary), markdown, page, junit::of_summary(&summary)] {
            for part in [words, "rests on the engine direct", "turmoil-net for 1 of the 4 runs"] {
                assert!(text.contains(part), "no {part:?} in:\n{text}");
            }
        }
    }
}

#[test]
fn a_figure_is_shown_only_if_it_has_samples() {
    let (_, page) = files(&named("a"));
    for shown in ["reads kept failing", "4m55s", "Tasks admitted", "90%"] {
        assert!(page.contains(shown), "{shown}");
    }
    assert!(!page.contains("to drain") && !page.contains("to recover"));
}

#[test]
fn a_users_text_is_no_markup() {
    let (markdown, page) = files(&named("\"><script>"));
    assert!(page.contains("&quot;&gt;&lt;script&gt;") && !page.contains("<script"));
    assert!(
        markdown.starts_with(r#"## FAIL: "\>\<script\> under "\>\<script\> has"#),
        "{markdown}"
    );
    // Within a fence, the commands hold it as it is.
    let prose: String = markdown.split("```").step_by(2).collect();
    assert!(prose.contains(r"\<script\>") && !prose.contains("<script>"), "{prose}");
}

#[test]
fn backticks_are_code_in_our_sentences_and_text_in_a_users() {
    let mut result = SweepResult { scenario: "a`b`".to_owned(), ..clean("proposed") };
    result.warnings = vec!["set `cluster.nodes`".to_owned()];
    let (_, page) = files(&summary(vec![result]));
    assert!(page.contains("set <code>cluster.nodes</code>") && page.contains("a`b` under"));
}
