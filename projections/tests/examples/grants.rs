//! What the state knows of a grant's use and of its tree.

use std::ptr;

use tollpost_events::{Digest, activity::Outcome, grant::GrantEvent};

use crate::{events::*, log::Log};

/// `GRANT` has been refreshed once.
fn refreshed() -> Log {
    let mut log = Log::connected();
    log.refresh(FIRST_TOKEN, 2);
    log
}

fn first_token_has_unused_successor(log: &Log) -> bool {
    log.connection(GRANT).has_unused_successor(&GrantEvent::CodeExchanged(issue(1, START)))
}

#[test]
fn a_successor_is_unused_until_a_call_comes_with_its_own_token() {
    let mut log = refreshed();
    log.by(access_token(GRANT, FIRST_TOKEN)).call(GRANT, call("search", Outcome::Ok));
    assert!(first_token_has_unused_successor(&log));
    log.by(access_token(GRANT, SECOND_TOKEN)).call(GRANT, call("search", Outcome::Ok));
    assert!(!first_token_has_unused_successor(&log));
}

#[test]
fn delegating_with_a_successor_is_a_use_of_it() {
    let mut log = refreshed();
    log.delegate(GRANT, CHILD);
    assert!(!first_token_has_unused_successor(&log));
}

#[test]
fn a_refresh_counts_as_a_use_once_the_grant_has_been_used() {
    let mut log = refreshed();
    assert_eq!(log.connection(GRANT).last_used_at(), None);
    let used = log.after(MINUTE).activity(GRANT, FIRST_USED);
    assert_eq!(log.connection(GRANT).last_used_at(), Some(used.at));
    let refreshed = log.after(MINUTE).refresh(SECOND_TOKEN, 3);
    assert_eq!(log.connection(GRANT).last_used_at(), Some(refreshed.at));
}

#[test]
fn a_past_state_keeps_the_latest_of_the_uses_that_are_added() {
    let mut log = Log::connected();
    log.state.grants.add_use(GRANT, START + HOUR);
    log.state.grants.add_use(GRANT, START + MINUTE);
    assert_eq!(log.connection(GRANT).last_used_at(), Some(START + HOUR));
}

#[test]
fn descendants_are_counted_until_they_expire() {
    let mut log = Log::connected();
    log.delegate(GRANT, CHILD);
    log.delegate(CHILD, GRANDCHILD);
    assert_eq!(log.state.grants.count_descendants(GRANT, START + HOUR - MILLISECOND), 2);
    assert_eq!(log.state.grants.count_descendants(GRANT, START + HOUR), 0);
}

#[test]
fn the_first_misuse_in_a_tree_may_be_a_childs() {
    let mut log = Log::connected();
    log.delegate(GRANT, CHILD);
    assert_eq!(log.state.grants.first_misuse(GRANT), None);
    for (id, token) in [(CHILD, 1), (GRANT, FIRST_TOKEN)] {
        log.grant(id, GrantEvent::GrantBound { key: Digest::of("key") });
        log.after(MINUTE).grant(id, GrantEvent::BoundTokenMisused { token });
    }
    assert_eq!(log.state.grants.first_misuse(GRANT), Some((START + MINUTE, CHILD)));
}

/// A snapshot is checked by comparing it with a replay.
#[test]
fn states_differ_if_a_grant_or_its_use_does() {
    let mut used = Log::connected();
    used.activity(GRANT, FIRST_USED);
    let connected = Log::connected().state;
    assert_eq!(connected, Log::connected().state);
    assert_ne!(connected, refreshed().state);
    assert_ne!(connected, used.state);
}

/// There can be millions of grants, and few such texts.
#[test]
fn grants_share_one_copy_of_their_client_resource_and_scope() {
    let mut log = Log::connected();
    log.connect(OTHER_GRANT, BOB);
    let [one, other] = [GRANT, OTHER_GRANT].map(|id| &log.connection(id).grant);
    assert!(ptr::eq(one.client_id.as_str(), other.client_id.as_str()));
    assert!(ptr::eq(one.resource.as_str(), other.resource.as_str()));
    assert!(ptr::eq(one.scope.as_str(), other.scope.as_str()));
}
