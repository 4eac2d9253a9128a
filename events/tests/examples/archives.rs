//! The statement that calls have been moved to a file.

use tollpost_events::{
    Decision, Digest, Event,
    checkpoint::{Archive, CheckpointEvent::*, Checkpoints, Overtaken, Positions},
};

use crate::{
    checkpoints::{checkpoint, rotated, rotation, signed},
    given::*,
};

fn positions() -> Positions {
    let mut positions = Positions::default();
    [12, 13, 14, 17].into_iter().for_each(|position| positions.push(position));
    positions
}

fn archive(key: &str) -> Archive {
    Archive {
        positions: positions(),
        root: Digest::from([0xcd; 32]),
        from: NOW - HOUR,
        to: NOW,
        log: checkpoint(key, 20).head(),
        key: key.into(),
        signature: "signature".into(),
    }
}

#[test]
fn an_archive_signs_its_runs_root_times_and_checkpoint() {
    let lines = [
        "tollpost archive 1",
        "12-14,17-17",
        &"cd".repeat(32),
        "2027-01-15T07:00:00.000Z",
        "2027-01-15T08:00:00.000Z",
        "20",
        &"ab".repeat(32),
    ];
    assert_eq!(archive("old").message(), lines.join("\n") + "\n");
}

#[test]
fn a_file_is_named_for_its_first_and_last_positions_and_its_root() {
    assert_eq!(archive("old").file_name(), "calls-000000000012-000000000017-cdcdcdcd.jsonl.zst");
}

#[test]
fn an_archive_has_at_most_four_thousand_runs() {
    let runs = |count: u64| Vec::from_iter((1..=count).map(|run| [2 * run, 2 * run]));
    assert_eq!(Positions::try_from(runs(4000)).unwrap().count(), 4000);
    assert_eq!(Positions::try_from(runs(4001)), Err("an archive has too many positions"));
}

#[test]
fn calls_that_were_chosen_before_another_archive_must_be_chosen_again() {
    let mut checkpoints = signed();
    checkpoints.run(|checkpoints| checkpoints.archive(&archive("old"), 0, 1)).unwrap();
    assert_eq!(checkpoints.archive(&archive("old"), 0, 1), Decision::answer(Err(Overtaken)));
    assert_eq!(checkpoints.archive(&archive("old"), 1, 1).events, [CallsArchived(archive("old"))]);
}

#[test]
fn an_archive_names_one_of_the_last_thousand_checkpoints() {
    let checkpoints = Checkpoints { version: 1500, ..signed() };
    assert_eq!(checkpoints.archive(&archive("old"), 0, 501).outcome, Ok(()));
    assert_eq!(checkpoints.archive(&archive("old"), 0, 500).outcome, Err(Overtaken));
}

#[test]
fn only_the_key_that_signs_now_can_archive() {
    assert_eq!(rotated().archive(&archive("new"), 0, 3).outcome, Ok(()));
    assert_eq!(rotated().archive(&archive("old"), 0, 1).outcome, Err(Overtaken));
    assert_eq!(rotated().archive(&archive("other"), 0, 3).outcome, Err(Overtaken));
}

#[test]
fn only_the_event_of_an_archive_has_an_archive() {
    assert_eq!(Event::Checkpoint(CallsArchived(archive("old"))).archive(), Some(&archive("old")));
    assert_eq!(Event::Checkpoint(KeyRotated(rotation())).archive(), None);
}
