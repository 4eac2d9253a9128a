//! The history of one grant.

use tollpost_events::{
    account::AccountEvent,
    activity::Outcome,
    grant::{GrantEvent, Suspicion, UnusualKind},
};
use tollpost_projections::End;

use crate::{calls::labels, events::*, log::Log};

/// For the code and each token of `GRANT`: whether it was used, and for how many calls.
fn uses(log: &Log) -> Vec<(bool, u64)> {
    log.lineage(GRANT).issued.iter().map(|issued| (issued.used, issued.calls)).collect()
}

#[test]
fn each_token_descends_from_what_was_presented_for_it() {
    let mut log = Log::new();
    let connected = log.connect(GRANT, ADA);
    log.refresh(FIRST_TOKEN, 2);
    let lineage = log.lineage(GRANT);
    let issued =
        lineage.issued.iter().map(|issued| (issued.token, issued.parent, issued.generation));
    assert_eq!(
        Vec::from_iter(issued),
        [(CODE, None, 0), (FIRST_TOKEN, Some(CODE), 1), (SECOND_TOKEN, Some(FIRST_TOKEN), 2)]
    );
    assert_eq!(lineage.connected, Some(connected));
    assert_eq!(lineage.end, None);
}

#[test]
fn a_grant_without_consent_is_connected_from_its_start() {
    let mut log = Log::new();
    let started = log.start(GRANT, AGENT, agent_of_ada(0));
    assert_eq!(log.lineage(GRANT).connected, Some(started));
}

#[test]
fn withdrawn_tokens_are_left_out() {
    let mut log = Log::connected();
    let withdrawal = log.connection(GRANT).grant.withdrawal_of_next();
    log.refresh(FIRST_TOKEN, 2);
    log.grant(GRANT, GrantEvent::TokensWithdrawn(withdrawal));
    let tokens = log.lineage(GRANT).issued.into_iter().map(|issued| issued.token);
    assert_eq!(Vec::from_iter(tokens), [CODE, FIRST_TOKEN]);
}

#[test]
fn a_call_counts_once_and_for_the_token_that_made_it() {
    let mut log = Log::connected();
    log.by(access_token(GRANT, FIRST_TOKEN)).activity(GRANT, FIRST_USED);
    log.refresh(FIRST_TOKEN, 2);
    log.by(access_token(GRANT, SECOND_TOKEN)).call(GRANT, forwarded(1));
    log.by(access_token(GRANT, SECOND_TOKEN)).activity(GRANT, finished(1, Outcome::Ok));
    assert_eq!(uses(&log), [(false, 0), (true, 0), (true, 1)]);
}

#[test]
fn a_child_uses_the_token_that_started_it_and_has_its_own_calls() {
    let mut log = Log::connected();
    let started = log.delegate(GRANT, CHILD);
    log.by(access_token(CHILD, 1)).call(CHILD, call("search", Outcome::Ok));
    assert_eq!(uses(&log), [(false, 0), (true, 0)]);

    let lineage = log.lineage(GRANT);
    assert_eq!(lineage.grants().len(), 2);
    assert_eq!(lineage.tree[&CHILD].started, started);
    assert_eq!(labels(&lineage.tree[&CHILD].calls), [("search", 1)]);
    assert_eq!(labels(&lineage.tree[&GRANT].calls), []);
}

#[test]
fn the_end_is_the_first_event_that_closed_it_with_the_tokens_that_still_worked() {
    let mut log = Log::connected();
    log.after(30 * MINUTE).refresh(FIRST_TOKEN, 2);
    let seen = log.account(ADA, AccountEvent::AccountDisabled {});
    log.grant(GRANT, REVOKED);
    let end = End {
        seen,
        access_tokens: vec![FIRST_TOKEN, SECOND_TOKEN],
        refresh_tokens: vec![SECOND_TOKEN],
    };
    assert_eq!(log.lineage(GRANT).end, Some(end));
}

#[test]
fn misuse_and_unusual_use_are_noted_and_end_nothing() {
    let suspicion =
        Suspicion { kind: UnusualKind::Shared, token: FIRST_TOKEN, usual: HOME, unusual: ABROAD };
    let mut log = Log::connected();
    let misused = log.grant(GRANT, GrantEvent::BoundTokenMisused { token: FIRST_TOKEN });
    let suspected = log.grant(GRANT, GrantEvent::UnusualUse(suspicion));
    let lineage = log.lineage(GRANT);
    assert_eq!(lineage.misuse, Some(misused));
    assert_eq!(lineage.unusual_use, Some((suspicion, suspected)));
    assert_eq!(lineage.end, None);
}
