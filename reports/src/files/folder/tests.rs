use tempfile::TempDir;

use super::layout::MARKDOWN;
use super::*;
use crate::fixture::{clean, summary};

fn claim(path: &Path) -> Result<OutputFolder, FileError> {
    OutputFolder::claim(path, Guard::default())
}

fn output(partial: bool) -> SweepOutput {
    let mut output = SweepOutput { summary: summary(vec![clean("proposed")]), cases: [].into() };
    output.summary.partial = partial;
    output
}

fn with_result(partial: bool) -> TempDir {
    let place = tempfile::tempdir().unwrap();
    let mut folder = claim(place.path()).unwrap();
    folder.save(&output(partial)).unwrap();
    folder.render(&output(partial), &Stories::new()).unwrap();
    assert!(matches!(claim(place.path()), Err(FileError::InUse(_))));
    place
}

#[test]
fn a_finished_result_gives_way_before_the_work_starts() {
    let place = with_result(false);
    assert_eq!(claim(place.path()).unwrap().names().unwrap(), [""; 0]);
}

#[test]
fn unfinished_work_can_only_be_resumed() {
    let place = with_result(true);
    assert!(matches!(claim(place.path()), Err(FileError::Unfinished(_))));
    let resumed = OutputFolder::resume(place.path(), Guard::default());
    assert!(resumed.unwrap().1.is_some());
}

#[test]
fn other_files_are_left_alone_even_under_our_names() {
    let empty = || tempfile::tempdir().unwrap();
    for (place, name) in [
        (empty(), SUMMARY),
        (empty(), REPORT),
        (empty(), CHECKSUMS),
        (with_result(false), "notes.txt"),
        (with_result(false), "cases/mine.toml"),
    ] {
        fs::write(place.path().join(name), "{}").unwrap();
        let refusal = claim(place.path());
        assert!(
            matches!(&refusal, Err(FileError::Foreign(at)) if at.ends_with(name)),
            "{refusal:?}"
        );
        assert_eq!(fs::read_to_string(place.path().join(name)).unwrap(), "{}");
    }
}

#[test]
fn a_file_that_is_edited_during_the_work_is_not_replaced_by_a_checkpoint() {
    let place = tempfile::tempdir().unwrap();
    let mut folder = claim(place.path()).unwrap();
    folder.save(&output(true)).unwrap();
    fs::write(place.path().join(SUMMARY), "mine").unwrap();
    assert!(matches!(folder.save(&output(false)), Err(FileError::Edited(_))));
    assert_eq!(fs::read_to_string(place.path().join(SUMMARY)).unwrap(), "mine");
}

#[test]
fn a_crash_between_the_checksums_and_their_file_makes_nothing_look_edited() {
    let place = tempfile::tempdir().unwrap();
    let mut folder = claim(place.path()).unwrap();
    folder.save(&output(false)).unwrap();
    assert!(!folder.checksums.expect(place.path(), SUMMARY, b"never written").unwrap());
    folder.save_checksums().unwrap();
    drop(folder);
    claim(place.path()).unwrap();
}

#[test]
fn without_checksums_the_markdown_is_ours_until_it_is_edited() {
    let place = with_result(false);
    assert!(unlisted::files(place.path())[MARKDOWN]);
    let path = place.path().join(MARKDOWN);
    fs::write(&path, fs::read_to_string(&path).unwrap() + "My note.\n").unwrap();
    assert!(!unlisted::files(place.path())[MARKDOWN]);
}

#[test]
fn json_spells_out_what_could_steer_a_terminal_and_reads_back_the_same() {
    let name = "a\u{202e}b\u{9b}\x1b\n\u{e9}";
    assert_eq!(json(&name), "\"a\\u202eb\\u009b\\u001b\\n\u{e9}\"\n");
    assert_eq!(serde_json::from_str::<String>(&json(&name)).unwrap(), name);
}

#[test]
fn new_folders_count_on_from_the_highest() {
    let parent = tempfile::tempdir().unwrap();
    fs::create_dir(parent.path().join("0041")).unwrap();
    let folder = OutputFolder::create_under(parent.path(), Guard::default());
    let path = folder.unwrap().path;
    assert_eq!(path, parent.path().join("0042"));
    assert_eq!(OutputFolder::newest_under(parent.path()), Some(path));
}
