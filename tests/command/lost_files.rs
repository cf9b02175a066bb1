//! No command removes or replaces a file that is the user's, is unfinished, or is its own input.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::Path;
use std::time::{Duration, SystemTime};

use serde_json::Value;

use crate::signals::terminate_at;
use crate::test_dir::{TestDir, assert_has, printed};

const HEALTHY: &str = "run small.toml --runs 1 --engine direct";
const NIGHT: &str = "--runs 1 --profile milvus-2.6 --engine direct --skip-built-in-cases";
const INIT: &str = "init --rows 1M --dim 8 --index FLAT --nodes 2 --memory 8GiB";

/// Has `dropped.toml`, its failing result in `o`, and that result's case, also as `case.toml`.
fn with_failure() -> (TestDir, String) {
    let dir = TestDir::new();
    dir.write("dropped.toml", include_str!("../fixtures/78caeb3/dropped.toml"));
    dir.run("run dropped.toml --runs 1 --engine direct --out o", 1);
    let case = first_case(&dir, "o");
    dir.write("case.toml", &dir.read(&case));
    (dir, case)
}

fn first_case(dir: &TestDir, folder: &str) -> String {
    let summary = dir.summary(folder);
    format!("{folder}/{}", summary["results"][0]["findings"][0]["case"].as_str().unwrap())
}

#[track_caller]
fn assert_refused(dir: &TestDir, line: &str, named: &str) {
    let before = dir.files();
    assert_has(&dir.run(line, 2).stderr, named);
    assert!(dir.files() == before, "`{line}` changed a file");
}

/// Runs `check` while the file has one more line.
fn with_edit(dir: &TestDir, file: &str, check: impl FnOnce()) {
    let text = dir.read(file);
    dir.write(file, &format!("{text}# Keep this.\n"));
    check();
    dir.write(file, &text);
}

/// Runs `check` while the file has the time of an edit that was made ten minutes later.
fn with_later_time(dir: &TestDir, file: &str, check: impl FnOnce()) {
    let file = File::options().write(true).open(dir.path().join(file)).unwrap();
    let written = file.metadata().unwrap().modified().unwrap();
    file.set_modified(written + Duration::from_secs(600)).unwrap();
    check();
    file.set_modified(written).unwrap();
}

#[test]
fn no_command_changes_a_file_that_it_reads() {
    let (dir, case) = with_failure();
    dir.write("segments.csv", "size (MiB)\n100\n");
    dir.write("shapes.csv", "name,cpus,memory,price\nbig,8,64GiB,1\n");
    dir.write("known.toml", "format = 1\n");
    dir.write("refusal.log", "MilvusException: (code=1, message=OOM if load)\n");
    dir.run(&format!("nightly small.toml {NIGHT} --out n"), 0);
    dir.run("plan small.toml --estimate --out p", 0);
    let inputs = dir.files();
    let lines = [
        (format!("{HEALTHY} --out 1"), 0),
        ("compare small.toml --runs 1 --engine direct --out 2".to_owned(), 0),
        (
            format!(
                "nightly small.toml {NIGHT} --cases o/cases --known known.toml --baseline n --out 3"
            ),
            0,
        ),
        ("merge n --known known.toml --baseline n --out 4".to_owned(), 0),
        ("trend n --out 5".to_owned(), 0),
        ("report o".to_owned(), 0),
        ("report p".to_owned(), 0),
        (format!("replay {case} --trace 6.json --out 6"), 1),
        ("shrink case.toml".to_owned(), 0),
        (format!("explain {case} --format markdown -o 7.md"), 0),
        (format!("promote {case} --to 8"), 0),
        ("regress o/cases case.toml --refresh --out 9".to_owned(), 0),
        (format!("{INIT} -o 10.toml"), 0),
        ("plan small.toml --estimate --vary shape --shapes shapes.csv --out 11".to_owned(), 0),
        ("import segments.csv --base small.toml -o 12.toml".to_owned(), 0),
        ("diagnose refusal.log -o 13.toml --out 13".to_owned(), 1),
        // One needs real Milvus and the other never ends, so both are refused once they have their input.
        ("calibrate --milvus o".to_owned(), 2),
        ("serve coord --scenario small.toml --streaming".to_owned(), 2),
        ("list".to_owned(), 0),
        ("show small.toml".to_owned(), 0),
        ("validate small.toml case.toml".to_owned(), 0),
        ("schema".to_owned(), 0),
        ("completions bash".to_owned(), 0),
    ];
    let walked = lines.iter().map(|(line, _)| line.split(' ').next().unwrap().to_owned());
    assert_eq!(BTreeSet::from_iter(walked), BTreeSet::from_iter(dir.command_names()));
    for (line, code) in &lines {
        dir.run(line, *code);
        let now = dir.files();
        let changed = inputs.iter().find(|&(path, contents)| now.get(path) != Some(contents));
        assert_eq!(changed.map(|(path, _)| path), None, "{line}");
    }
}

#[test]
fn an_output_that_is_an_input_is_refused_by_any_spelling_or_link() {
    let (dir, case) = with_failure();
    dir.run(&format!("nightly small.toml {NIGHT} --out n"), 0);
    dir.run("shrink case.toml -o shrunk.toml", 0);
    dir.run(&format!("{INIT} -o ours.toml"), 0);
    dir.write("segments.csv", "size (MiB)\n100\n");
    let at = |name: &str| dir.path().join(name);
    fs::create_dir(at("linked")).unwrap();
    symlink(at(&case), at("linked/soft.toml")).unwrap();
    symlink("o", at("alias")).unwrap();
    symlink("shrunk.toml", at("soft.toml")).unwrap();
    fs::hard_link(at(&case), at("hard.toml")).unwrap();
    for line in [
        "regress o/cases --out o".to_owned(),
        "regress alias/cases --out ./o/../o/".to_owned(),
        "regress linked --out alias".to_owned(),
        "replay hard.toml --out o".to_owned(),
        format!("nightly small.toml {NIGHT} --cases o/cases --out o"),
        format!("nightly small.toml {NIGHT} --cases o/cases --baseline o --out o"),
        "merge n --baseline n --out n".to_owned(),
        "trend n --out ./n".to_owned(),
        "shrink shrunk.toml -o soft.toml".to_owned(),
        "replay soft.toml --trace shrunk.toml".to_owned(),
        "explain shrunk.toml -o ./shrunk.toml".to_owned(),
        "import segments.csv --base ours.toml -o ours.toml".to_owned(),
    ] {
        assert_refused(&dir, &line, "this command reads");
    }
}

#[test]
fn a_named_output_replaces_only_an_unedited_one_of_its_own_kind() {
    let (dir, _) = with_failure();
    dir.write("segments.csv", "size (MiB)\n100\n");
    let writers = [
        ("replay case.toml --trace", "trace.jsonl", 1),
        ("explain case.toml -o", "story.txt", 0),
        ("shrink case.toml -o", "shrunk.toml", 0),
        ("import segments.csv -o", "ours.toml", 0),
    ];
    for (command, own, code) in writers {
        // An empty file, as `mktemp` makes, holds nothing to lose.
        dir.write(own, "");
        let line = format!("{command} {own}");
        dir.run(&line, code);
        dir.run(&line, code);
        with_edit(&dir, own, || assert_refused(&dir, &line, own));
    }
    for (command, own, _) in writers {
        let others = writers.iter().map(|writer| writer.1).filter(|&other| other != own);
        for other in others.chain(["small.toml", "o/summary.json", "o/cases"]) {
            assert_refused(&dir, &format!("{command} {other}"), other);
        }
    }
    dir.write("trace.jsonl", &dir.read("trace.jsonl").replacen("\"at\":0", "\"at\":1", 1));
    assert_refused(&dir, "replay case.toml --out o --trace trace.jsonl", "has been edited");
}

#[test]
fn a_scenario_in_the_imported_folder_is_left_out_and_so_may_be_replaced() {
    let dir = TestDir::new();
    fs::create_dir(dir.path().join("dumps")).unwrap();
    dir.write("dumps/segments.csv", "size (MiB)\n100\n");
    let line = "import dumps -o dumps/ours.toml";
    dir.run(line, 0);
    assert_has(&dir.run(line, 0).stdout, "ours.toml: not recognised, and left out");
}

#[test]
fn a_seal_leaves_each_format_valid() {
    let (dir, _) = with_failure();
    dir.run("replay case.toml --trace trace.json", 1);
    dir.run("explain case.toml --format json -o facts", 0);
    let [trace, mut facts] =
        ["trace.json", "facts"].map(|file| serde_json::from_str::<Value>(&dir.read(file)).unwrap());
    assert!(trace["traceEvents"].is_array());
    facts.as_object_mut().unwrap().remove("checksum").unwrap();
    let printed = dir.run("explain case.toml --format json", 0).stdout;
    assert_eq!(facts, serde_json::from_str::<Value>(&printed).unwrap());
    for _ in 0..2 {
        dir.run("explain case.toml --format markdown -o facts", 0);
    }
    with_edit(&dir, "facts.svg", || {
        assert_refused(&dir, "explain case.toml --format markdown -o facts", "facts.svg");
    });
}

#[test]
fn writing_to_standard_output_adds_to_the_file_behind_it() {
    let (dir, _) = with_failure();
    dir.write("log", "Earlier lines.\n");
    let log = File::options().append(true).open(dir.path().join("log")).unwrap();
    printed(dir.command("replay case.toml --trace /dev/stdout").stdout(log), 1);
    let log = dir.read("log");
    assert!(log.starts_with("Earlier lines.\nIDENTICAL") && log.contains("\n{\"at\":"), "{log}");
}

#[test]
fn a_result_with_any_edited_file_stays_whole() {
    let (dir, case) = with_failure();
    let names = ["summary.json", "report.html", "junit.xml", "histograms.hlog", "summary.md"];
    for file in names.map(|name| format!("o/{name}")).iter().chain([&case]) {
        with_edit(&dir, file, || assert_refused(&dir, &format!("{HEALTHY} --out o"), file));
    }
    let resumed = "run dropped.toml --runs 1 --engine direct --out o --resume";
    with_edit(&dir, &case, || assert_refused(&dir, resumed, &case));
    dir.run(&format!("{HEALTHY} --out o"), 0);
    assert!(!dir.path().join(case).exists());
}

/// Checks each file of these folders, which have no checksums, and then replaces the folders.
fn assert_give_way_unless_edited(release: &str, folders: &[&str]) {
    for folder in folders {
        let dir = TestDir::new();
        dir.copy_fixtures(release);
        let line = format!("{HEALTHY} --out {folder}");
        let files: Vec<_> =
            dir.files().into_keys().filter(|path| path.starts_with(folder)).collect();
        assert!(files.len() > 1, "{folder}");
        // On a busy machine, these checks could take long enough to look like an edit's delay.
        let reset_times = || {
            for file in &files {
                let file = File::options().write(true).open(dir.path().join(file)).unwrap();
                file.set_modified(SystemTime::UNIX_EPOCH).unwrap();
            }
        };
        for file in files.iter().map(|path| path.to_str().unwrap()) {
            // Its shape alone gives an added line away, and its time alone a changed value.
            with_edit(&dir, file, || {
                reset_times();
                assert_refused(&dir, &line, file);
            });
            reset_times();
            with_later_time(&dir, file, || assert_refused(&dir, &line, file));
        }
        let notes = format!("{folder}/notes.txt");
        dir.write(&notes, "Mine.");
        assert_refused(&dir, &line, &notes);
        fs::remove_file(dir.path().join(notes)).unwrap();
        // An edit that neither gives away is still not lost, even after a second result.
        let before = dir.files();
        dir.run(&line, 0);
        dir.run(&line, 0);
        let (after, kept) = (dir.files(), Path::new(folder).join(".shardstorm-kept/1"));
        for file in &files {
            assert_eq!(after[&kept.join(file.strip_prefix(folder).unwrap())], before[file]);
        }
        assert_eq!(
            after.keys().filter(|path| path.starts_with(kept.with_file_name("2"))).count(),
            0
        );
    }
}

#[test]
fn the_last_releases_results_give_way_unless_they_are_edited() {
    assert_give_way_unless_edited("78caeb3", &["sweep", "night", "plan", "regression", "trend"]);
    let dir = TestDir::new();
    dir.copy_fixtures("78caeb3");
    let notes = "night/summary.md";
    with_edit(&dir, notes, || assert_refused(&dir, "report night", notes));
    let case = first_case(&dir, "sweep");
    for (file, old, new) in [
        (case.as_str(), "\"open\"", "\"fixed\""),
        ("sweep/summary.json", "\"verdict\"", "\"ticket\": 7, \"verdict\""),
    ] {
        let text = dir.read(file);
        dir.write(file, &text.replacen(old, new, 1));
        assert_refused(&dir, &format!("{HEALTHY} --out sweep"), file);
        dir.write(file, &text);
    }
}

#[test]
fn the_first_releases_files_give_way_unless_they_are_edited() {
    assert_give_way_unless_edited("format-1", &["next-night"]);
    let dir = TestDir::new();
    dir.copy_fixtures("format-1");
    // These two folders have only their summaries and cases.
    let (case, line) = (first_case(&dir, "night"), format!("{HEALTHY} --out night"));
    with_edit(&dir, &case, || assert_refused(&dir, &line, &case));
    with_later_time(&dir, &case, || assert_refused(&dir, &line, &case));
    dir.run(&line, 0);
    dir.run(&format!("{HEALTHY} --out plan"), 0);
    dir.run(&format!("{INIT} -o imported.toml"), 0);
}

#[test]
fn a_report_only_reads_the_summary_and_keeps_edited_settings() {
    let dir = TestDir::new();
    dir.write("throttled.toml", include_str!("../fixtures/78caeb3/throttled.toml"));
    dir.run("plan throttled.toml --tune --out p", 0);
    with_edit(&dir, "p/user.yaml", || assert_refused(&dir, "report p", "p/user.yaml"));
    let annotated = dir.read("p/summary.json").replacen('{', "{ \"ticket\": 7,", 1);
    dir.write("p/summary.json", &annotated);
    fs::remove_file(dir.path().join("p/report.html")).unwrap();
    dir.run("report p", 0);
    assert!(dir.path().join("p/report.html").exists());
    assert_eq!(dir.read("p/summary.json"), annotated);
}

#[test]
fn an_interrupted_plan_can_only_be_resumed() {
    let dir = TestDir::new();
    dir.write("idle.toml", dir.read("small.toml").split("[[workload]]").next().unwrap());
    terminate_at(&dir, "plan idle.toml --vary memory --runs 100000 --out p", "");
    assert!(dir.path().join("p/trials.json").exists());
    assert_refused(&dir, "plan small.toml --estimate --out p", "unfinished work");
    assert_refused(&dir, &format!("{HEALTHY} --out p"), "unfinished work");
}

#[test]
fn a_baseline_in_the_output_folder_goes_only_once_the_new_night_is_whole() {
    let (dir, _) = with_failure();
    fs::rename(dir.path().join("o"), dir.path().join("n")).unwrap();
    let (old_case, old_night) = (first_case(&dir, "n"), dir.files());
    let options = "--runs 40 --first-seed 0 --jobs 1 --profile milvus-2.6 --skip-built-in-cases";
    let line = format!("nightly small.toml {options} --baseline n --out ./n");
    terminate_at(&dir, &line, "seed=1");
    let now = dir.files();
    assert!(old_night.iter().all(|(path, contents)| now.get(path) == Some(contents)));
    assert_eq!(dir.summary("n/unfinished")["partial"], true);
    assert_refused(&dir, &line, "unfinished work");
    assert_refused(&dir, &format!("{HEALTHY} --out n"), "unfinished work");

    let night = dir.json(&format!("{line} --resume"), 0);
    assert_eq!(night, dir.summary("n"));
    assert!(night["night"]["baseline"].is_object() && night["partial"] == false);
    assert!(dir.path().join("n/report.html").exists());
    assert!(!dir.path().join("n/unfinished").exists() && !dir.path().join(old_case).exists());

    for part in 1..=2 {
        dir.run(&format!("nightly small.toml {options} --part {part}/2 --out p{part}"), 0);
    }
    assert_refused(&dir, "merge p1 --baseline n --out n", "the baseline stays");
    assert_eq!(dir.json("merge p1 p2 --baseline n --out n", 0), dir.summary("n"));
}

#[test]
fn a_refresh_changes_only_what_names_the_run_and_leaves_a_sound_case_alone() {
    let dir = TestDir::new();
    // A race, which the first seed has on `turmoil-net` and not on `direct`.
    let sound = include_str!("../fixtures/racy-case.toml").replace('\n', "\r\n");
    dir.write("case.toml", &sound);
    let report = dir.json("regress case.toml --refresh --engine direct", 1);
    assert_has(report["cases"][0]["detail"].as_str().unwrap(), "a case for turmoil-net");
    assert_eq!(dir.read("case.toml"), sound);

    let stale = sound.replace("engine = \"turmoil-net\"", "engine = 'direct' # It is quicker.");
    dir.write("case.toml", &stale);
    symlink("case.toml", dir.path().join("link.toml")).unwrap();
    dir.run("regress link.toml case.toml --refresh", 0);
    assert_eq!(dir.json("regress case.toml", 0)["cases"][0]["result"], "ok");
    let fresh = dir.read("case.toml");
    let changed = stale.split('\n').zip(fresh.split('\n')).filter(|(old, new)| old != new);
    let keys: Vec<_> = changed.map(|(old, _)| old.split(' ').next().unwrap()).collect();
    assert_eq!(keys, ["seed", "digest"]);
    assert_has(&fresh, "\" # The seed of the first report.\r\n");
}

#[test]
fn promote_keeps_the_comments_of_the_case_and_of_the_filed_one() {
    let (dir, _) = with_failure();
    let filed = "filed/false-drop-success.toml";
    dir.run("promote case.toml --to filed", 0);
    with_edit(&dir, filed, || {
        let before = dir.files();
        assert_has(&dir.run("promote case.toml --to filed", 0).stdout, "filed already");
        assert!(dir.files() == before);
    });
    let noted = dir
        .read("case.toml")
        .replace("format = 2", "# Ticket 12.\nformat = 2")
        .replace("\"open\"", "\"open\" # Until the fix ships.")
        .replace("steps = [\n", "steps = [\n  # The fault comes first.\n");
    dir.write("noted.toml", &noted);
    dir.run("promote noted.toml --to noted", 0);
    let text = dir.read("noted/false-drop-success.toml");
    for comment in
        ["# Ticket 12.\nformat", "\"open\" # Until the fix ships.", "# The fault comes first."]
    {
        assert_has(&text, comment);
    }
    dir.run("regress noted", 0);
}
