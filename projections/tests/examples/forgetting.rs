//! When ended grants leave memory.

use std::iter::repeat_n;

use tollpost_events::{Envelope, Event, GrantId, Timestamp, directory::DirectoryEvent};
use tollpost_projections::{Fold, Grants};

use crate::{events::*, log::Log};

/// The first and the last grant that a scan meets.
const BOTH_ENDS: [GrantId; 2] = [grant_id(0), grant_id(u128::MAX)];

fn assert_forgotten_from(log: &Log, id: GrantId, time: Timestamp) {
    let mut state = log.state.clone();
    state.forget_ended(time - MILLISECOND);
    assert!(state.grants.get(id).is_some());
    state.forget_ended(time);
    assert!(state.grants.get(id).is_none());
}

/// A fold that has the requests, which nobody answered, and has counted no event yet.
fn fold_with_requests(ids: impl IntoIterator<Item = GrantId>) -> Fold {
    let mut log = Log::new();
    log.show(GRANT, ADA);
    let mut fold = Fold::default();
    ids.into_iter().for_each(|id| fold.state.grants.insert(id, log.connection(GRANT).clone()));
    fold
}

fn unrelated_event(at: Timestamp) -> Envelope {
    let mut log = Log::new();
    log.append(Event::Directory(DirectoryEvent::FirstRunLinkClaimed { account: BOB }));
    Envelope { at, ..log.last().clone() }
}

fn apply_events(fold: &mut Fold, count: usize, at: Timestamp) {
    fold.apply_page(repeat_n(&unrelated_event(at), count), at);
}

#[test]
fn a_request_that_never_connected_is_kept_for_an_hour_after_its_end() {
    let mut log = Log::new();
    log.show(GRANT, ADA);
    assert_forgotten_from(&log, GRANT, START + 5 * MINUTE + HOUR);
}

#[test]
fn the_grant_of_an_agent_or_a_child_is_kept_for_a_day_after_its_end() {
    let mut log = Log::new();
    log.start(GRANT, AGENT, agent_of_ada(0));
    log.delegate(GRANT, CHILD);
    assert_forgotten_from(&log, GRANT, START + HOUR + DAY);
    assert_forgotten_from(&log, CHILD, START + HOUR + DAY);
}

#[test]
fn a_connection_is_kept_for_thirty_days_after_its_end() {
    assert_forgotten_from(&Log::connected(), GRANT, START + DAY + 30 * DAY);
}

#[test]
fn a_forgotten_grant_leaves_no_trace() {
    let mut log = Log::connected();
    log.state.forget_ended(START + 31 * DAY);
    assert_eq!(log.state.grants, Grants::default());
}

#[test]
fn forgetting_a_grant_keeps_the_others_of_its_account_listed() {
    let mut log = Log::connected();
    log.show(OTHER_GRANT, ADA);
    log.state.forget_ended(START + DAY);
    assert_eq!(Vec::from_iter(log.state.grants.of_account(ADA).map(|(id, _)| id)), [GRANT]);
}

#[test]
fn a_fold_forgets_after_ten_thousand_events() {
    let mut fold = fold_with_requests(BOTH_ENDS);
    apply_events(&mut fold, 9_999, START + DAY);
    assert_eq!(fold.state.grants.len(), 2);
    apply_events(&mut fold, 1, START + DAY);
    assert_eq!(fold.state.grants.len(), 0);
}

#[test]
fn a_fold_forgets_at_most_once_an_hour() {
    let mut fold = fold_with_requests(BOTH_ENDS);
    let first_scan = START + HOUR;
    apply_events(&mut fold, 10_000, first_scan);
    apply_events(&mut fold, 10_000, first_scan + HOUR - MILLISECOND);
    assert_eq!(fold.state.grants.len(), 2);
    apply_events(&mut fold, 1, first_scan + HOUR);
    assert_eq!(fold.state.grants.len(), 0);
}

#[test]
fn a_fold_with_more_grants_waits_for_as_many_events_and_forgets_about_ten_thousand_a_page() {
    let mut fold = fold_with_requests((0..10_240).map(grant_id));
    apply_events(&mut fold, 10_239, START + DAY);
    assert_eq!(fold.state.grants.len(), 10_240);

    apply_events(&mut fold, 1, START + DAY);
    let forgotten = 10_240 - fold.state.grants.len();
    assert!((9_900..10_100).contains(&forgotten), "{forgotten}");
    apply_events(&mut fold, 1, START + DAY);
    assert_eq!(fold.state.grants.len(), 0);
}

#[test]
fn one_clock_that_is_ahead_makes_no_grant_look_old() {
    for (stamped, now) in [(START + DAY, START), (START, START + DAY)] {
        let mut fold = fold_with_requests(BOTH_ENDS);
        fold.apply_page(repeat_n(&unrelated_event(stamped), 10_000), now);
        assert_eq!(fold.state.grants.len(), 2);
    }
}

#[test]
fn the_state_of_a_log_has_its_ended_grants_until_it_is_ten_thousand_events_long() {
    for (length, kept) in [(9_999, 2), (10_000, 0)] {
        let state = fold_with_requests(BOTH_ENDS).into_state(length, START + DAY);
        assert_eq!(state.grants.len(), kept);
    }
}
