//! Which definitions of its tools an upstream may serve.

use std::collections::BTreeMap;

use tollpost_events::{
    Decision, Digest,
    pins::{PinEvent, PinStatus, Pins},
};

use crate::given::*;

/// From the names and definitions of tools.
fn listing(tools: &[(&str, &str)]) -> BTreeMap<String, Digest> {
    tools.iter().map(|(name, definition)| (name.to_string(), Digest::of(definition))).collect()
}

fn list(pins: &mut Pins, tools: &[(&str, &str)]) {
    pins.run(|pins| pins.note_listed("git", &listing(tools), NOW));
}

/// The server `git` has first listed one tool.
fn pinned() -> Pins {
    let mut pins = Pins::default();
    list(&mut pins, &[("push", "original")]);
    pins
}

fn serves(pins: &Pins, tool: &str, definition: &str) -> bool {
    pins.of("git").unwrap().accepts(tool, Digest::of(definition))
}

fn status(pins: &Pins, tool: &str) -> PinStatus {
    pins.of("git").unwrap().tools[tool].status()
}

#[test]
fn the_first_list_with_a_tool_in_it_is_trusted() {
    let mut pins = Pins::default();
    list(&mut pins, &[]);
    list(&mut pins, &[("push", "original")]);
    assert!(serves(&pins, "push", "original"));
    assert_eq!(pins.of("wiki"), None);
}

#[test]
fn a_new_or_changed_tool_waits_for_an_operator() {
    let mut pins = pinned();
    list(&mut pins, &[("push", "changed"), ("pull", "new")]);
    assert!(!serves(&pins, "push", "changed") && !serves(&pins, "pull", "new"));
    assert_eq!(status(&pins, "push"), PinStatus::Changed);
    assert_eq!(status(&pins, "pull"), PinStatus::New);
}

#[test]
fn a_definition_that_is_listed_again_is_not_recorded_again() {
    let mut pins = pinned();
    let versions = ["original", "changed", "changed"].map(|definition| {
        list(&mut pins, &[("push", definition)]);
        pins.version
    });
    assert_eq!(versions, [1, 2, 2]);
}

#[test]
fn a_tool_that_changes_back_no_longer_waits() {
    let mut pins = pinned();
    list(&mut pins, &[("push", "changed")]);
    list(&mut pins, &[("push", "original")]);
    assert_eq!(status(&pins, "push"), PinStatus::Accepted);
    assert_eq!(pins.accept("git", |_, _| true), Decision::answer(vec![]));
}

#[test]
fn an_operator_accepts_only_the_chosen_tools() {
    let mut pins = pinned();
    list(&mut pins, &[("push", "changed"), ("pull", "new")]);
    assert_eq!(pins.run(|pins| pins.accept("git", |tool, _| tool == "push")), ["push"]);
    assert!(serves(&pins, "push", "changed"));
    assert!(!serves(&pins, "pull", "new"));
    assert_eq!(pins.acceptances, 1);
}

#[test]
fn the_last_eight_accepted_definitions_stay_accepted() {
    let mut pins = pinned();
    let definitions = ["1", "2", "3", "4", "5", "6", "7", "8"];
    for definition in definitions {
        list(&mut pins, &[("push", definition)]);
        pins.run(|pins| pins.accept("git", |_, _| true));
    }
    assert!(!serves(&pins, "push", "original"));
    assert!(definitions.iter().all(|definition| serves(&pins, "push", definition)));
}

#[test]
fn after_eight_changes_that_nobody_accepted_the_next_is_noted_an_hour_later() {
    let mut pins = pinned();
    for change in 1..=8 {
        list(&mut pins, &[("push", &change.to_string())]);
        assert_eq!(pins.version, 1 + change);
    }
    let noted = |now| pins.note_listed("git", &listing(&[("push", "ninth")]), now).events;
    assert_eq!(noted(NOW + HOUR - MILLISECOND), []);
    assert!(matches!(noted(NOW + HOUR)[..], [PinEvent::ToolsChanged(_)]));
}
