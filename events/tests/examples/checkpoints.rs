//! Checkpoints, and the handover to a new signing key.

use tollpost_events::{
    Decision, Digest,
    checkpoint::{Checkpoint, CheckpointEvent::*, Checkpoints, KeyRotation, Overtaken},
};

use crate::given::*;

pub fn checkpoint(key: &str, size: u64) -> Checkpoint {
    let root = Digest::from([0xab; 32]);
    Checkpoint { size, root, signed_at: NOW, key: key.into(), signature: "signature".into() }
}

pub fn rotation() -> KeyRotation {
    KeyRotation {
        old_key: "old".into(),
        new_key: "new".into(),
        signed_at: NOW,
        old_signature: "old signature".into(),
        new_signature: "new signature".into(),
    }
}

/// The key `old` has signed 20 events.
pub fn signed() -> Checkpoints {
    Checkpoints::default().after(CheckpointSigned(checkpoint("old", 20)))
}

/// The key `new` has taken over, and signed 21 events.
pub fn rotated() -> Checkpoints {
    signed().after(KeyRotated(rotation())).after(CheckpointSigned(checkpoint("new", 21)))
}

#[test]
fn a_checkpoint_signs_its_size_root_and_time() {
    let root = "ab".repeat(32);
    let message = format!("tollpost checkpoint 1\n20\n{root}\n2027-01-15T08:00:00.000Z\n");
    assert_eq!(checkpoint("old", 20).message(), message);
}

#[test]
fn a_rotation_signs_both_keys_and_its_time() {
    let message = "tollpost key rotation 1\nold\nnew\n2027-01-15T08:00:00.000Z\n";
    assert_eq!(rotation().message(), message);
}

#[test]
fn a_checkpoint_is_recorded_unless_its_key_has_signed_as_many_events() {
    for (key, size, is_recorded) in
        [("old", 19, false), ("old", 20, false), ("old", 21, true), ("other", 20, true)]
    {
        let offered = checkpoint(key, size);
        let recorded = is_recorded.then(|| CheckpointSigned(offered.clone()));
        assert_eq!(signed().add(&offered), Decision::record(recorded, ()));
    }
}

#[test]
fn a_rotation_is_recorded_with_the_new_keys_first_checkpoint() {
    let events = [KeyRotated(rotation()), CheckpointSigned(checkpoint("new", 21))];
    let decision = signed().rotate(&rotation(), &checkpoint("new", 21), 1);
    assert_eq!(decision, Decision::record(events, Ok(())));
}

#[test]
fn a_rotation_is_overtaken_by_a_checkpoint_that_it_does_not_cover() {
    let checkpoints = signed().after(CheckpointSigned(checkpoint("old", 22)));
    let decision = checkpoints.rotate(&rotation(), &checkpoint("new", 21), 1);
    assert_eq!(decision, Decision::answer(Err(Overtaken)));
}

#[test]
fn a_retired_key_adds_no_checkpoint() {
    assert_eq!(rotated().add(&checkpoint("old", 30)).events, []);
}

#[test]
fn a_retired_keys_checkpoint_in_the_log_is_never_the_latest() {
    let checkpoints = rotated().after(CheckpointSigned(checkpoint("old", 30)));
    assert_eq!(checkpoints.latest, Some(checkpoint("new", 21)));
}
