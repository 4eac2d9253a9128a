//! Grace windows, and the siblings that they give.

use std::time::Duration;

use tollpost_events::grant::{
    MAX_GRACE, Status,
    refresh::{Refresh, RefreshRefusal},
};

use crate::{scenario::*, values::*};

const WINDOW: Duration = Duration::from_secs(30);

/// The pair has just been retired, and its window is open to all.
fn in_grace() -> (Scenario, Pair) {
    let (mut scenario, first) = Scenario::connected();
    scenario.lifetimes.grace = WINDOW;
    scenario.rotate(&refresh(first));
    (scenario, first)
}

fn with_same_origin_grace(pair: Pair) -> Refresh {
    Refresh { same_origin_grace: WINDOW, ..refresh(pair) }
}

#[test]
fn a_window_can_be_set_to_an_hour_at_most() {
    assert_eq!(MAX_GRACE, HOUR);
}

#[test]
fn a_retired_token_gets_a_sibling_from_any_origin() {
    let (mut scenario, first) = in_grace();
    scenario.origin = Some(id("phone"));
    let sibling = scenario.rotate(&refresh(first));
    assert!(scenario.accepts(sibling));
    assert_eq!(scenario.grant.live_tokens(START).1, [first.version + 1, sibling.version]);
}

#[test]
fn a_sibling_extends_neither_the_refresh_tokens_lifetime_nor_the_window() {
    let (mut scenario, first) = in_grace();
    let sibling = scenario.at(WINDOW - MILLISECOND).refresh(&refresh(first)).outcome.unwrap();
    assert_eq!((sibling.generation, sibling.refresh_expires_at), (2, START + DAY));
    assert_eq!(scenario.at(WINDOW).refresh(&refresh(first)).outcome, Err(RefreshRefusal::Reused));
}

#[test]
fn using_a_sibling_retires_all_of_them() {
    let (mut scenario, first) = in_grace();
    let sibling = scenario.rotate(&refresh(first));
    let third = scenario.rotate(&refresh(sibling));
    assert_eq!(scenario.grant.live_tokens(START).1, [third.version]);
}

#[test]
fn a_sixteenth_sibling_is_refused_and_the_grant_lives_on() {
    let (mut scenario, first) = in_grace();
    for _ in 0..15 {
        scenario.rotate(&refresh(first));
    }
    assert_eq!(scenario.refresh(&refresh(first)), refused(RefreshRefusal::TooManySiblings));
    assert_eq!(scenario.status(), Status::Active);
}

#[test]
fn a_window_covers_only_the_generation_that_it_retired() {
    let (mut scenario, first) = Scenario::connected();
    let second = scenario.rotate(&refresh(first));
    scenario.lifetimes.grace = WINDOW;
    scenario.rotate(&refresh(second));
    assert_eq!(scenario.refresh(&refresh(first)).outcome, Err(RefreshRefusal::Reused));
}

#[test]
fn a_clients_own_window_is_open_only_to_the_origin_that_rotated() {
    let (mut scenario, first) = Scenario::connected();
    scenario.rotate(&with_same_origin_grace(first));
    assert!(scenario.refresh(&refresh(first)).outcome.is_ok());
    scenario.origin = Some(id("phone"));
    assert_eq!(scenario.refresh(&refresh(first)).outcome, Err(RefreshRefusal::Reused));
}

#[test]
fn two_unknown_origins_are_not_the_same_origin() {
    let (mut scenario, first) = Scenario::connected();
    scenario.origin = None;
    scenario.rotate(&with_same_origin_grace(first));
    assert_eq!(scenario.refresh(&refresh(first)).outcome, Err(RefreshRefusal::Reused));
}

#[test]
fn the_end_of_a_grant_closes_its_windows_to_other_origins() {
    let (mut scenario, first) = in_grace();
    _ = scenario.revoke();
    assert_eq!(scenario.refresh(&refresh(first)), refused(RefreshRefusal::Unknown));
    scenario.origin = Some(id("phone"));
    assert_eq!(scenario.refresh(&refresh(first)).events, reuse_report(first, true));
}

#[test]
fn the_next_rotation_leaves_nothing_of_a_window_that_has_closed() {
    let after_a_window_of = |grace| {
        let (mut scenario, first) = Scenario::connected();
        scenario.lifetimes.grace = grace;
        let second = scenario.rotate(&refresh(first));
        scenario.lifetimes.grace = Duration::ZERO;
        scenario.at(WINDOW).rotate(&refresh(second));
        scenario.grant
    };
    assert_eq!(after_a_window_of(WINDOW), after_a_window_of(Duration::ZERO));
}
