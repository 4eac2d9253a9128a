//! Which access tokens work, what they reach, and when they are forgotten.

use tollpost_events::{
    Decision, Resource, Scope,
    grant::{Access, Grant, GrantEvent, Suspicion, UnusualKind},
};

use crate::{scenario::*, values::*};

fn suspicion(pair: Pair) -> Suspicion {
    let kind = UnusualKind::Shared;
    Suspicion { kind, token: pair.version, usual: id("laptop"), unusual: id("phone") }
}

#[test]
fn an_access_token_works_until_it_expires() {
    let (Scenario { grant, .. }, first) = Scenario::connected();
    let access =
        Access { scope: &Scope::parse(READ_WRITE), issued_at: START, expires_at: START + HOUR };
    assert_eq!(grant.access(first.access, START + HOUR - MILLISECOND), Some(access));
    assert_eq!(grant.access(first.access, START + HOUR), None);
}

#[test]
fn a_refresh_token_is_no_access_token() {
    let (scenario, first) = Scenario::connected();
    assert_eq!(scenario.grant.access(first.refresh, START), None);
}

#[test]
fn each_token_is_listed_as_live_until_its_own_expiry() {
    let (scenario, Pair { version, .. }) = Scenario::connected();
    let live_at = |time| scenario.grant.live_tokens(START + time);
    assert_eq!(live_at(HOUR - MILLISECOND), (vec![version], vec![version]));
    assert_eq!(live_at(HOUR), (vec![], vec![version]));
    assert_eq!(live_at(DAY), (vec![], vec![]));
}

#[test]
fn the_newest_thirty_two_access_tokens_survive_rotations() {
    let (mut scenario, first) = Scenario::connected();
    let newest = (1..32).fold(first, |pair, _| scenario.rotate(&refresh(pair)));
    assert!(scenario.accepts(first));
    scenario.rotate(&refresh(newest));
    assert!(!scenario.accepts(first));
    assert_eq!(scenario.grant.live_tokens(START).0.len(), 32);
}

#[test]
fn an_access_token_can_be_forgotten_once_it_has_expired() {
    let (mut scenario, first) = Scenario::connected();
    let second = scenario.at(MILLISECOND).rotate(&refresh(first));
    let expiry = START + HOUR;
    assert!(!scenario.grant.has_forgettable_token(expiry - MILLISECOND));
    assert!(scenario.grant.has_forgettable_token(expiry));
    scenario.grant.forget_expired_tokens(expiry);
    assert!(!scenario.grant.has_forgettable_token(expiry));
    assert!(scenario.at(HOUR).accepts(second));
}

#[test]
fn a_rotation_forgets_expired_access_tokens() {
    let (mut scenario, first) = Scenario::connected();
    scenario.at(HOUR).rotate(&refresh(first));
    assert!(!scenario.grant.has_forgettable_token(scenario.now));
}

#[test]
fn forgetting_tokens_does_not_move_the_end_of_a_grant() {
    let mut scenario = Scenario::approved();
    scenario.lifetimes.refresh = MINUTE;
    scenario.redeem(&exchange());
    scenario.grant.forget_expired_tokens(START + DAY);
    assert_eq!(scenario.grant.ends_at(), START + HOUR);
}

#[test]
fn the_snapshot_of_an_ended_grant_keeps_no_access_token() {
    let (mut scenario, first) = Scenario::connected();
    let keeps_it = |grant: &Grant| {
        serde_json::to_string(grant).unwrap().contains(&first.access.digest.to_string())
    };
    assert!(keeps_it(&scenario.grant));
    _ = scenario.revoke();
    assert!(!keeps_it(&scenario.grant));
}

#[test]
fn a_grant_opens_its_own_server_or_those_of_its_scope_at_the_merged_address() {
    let opened_by = |resource| {
        let grant = Grant::started(&agent_start(resource, "wiki:read mail:read"), None, START);
        ["wiki", "mail", "chat"].map(|server| grant.opens(server))
    };
    assert_eq!(opened_by("wiki"), [true, false, false]);
    assert_eq!(opened_by(Resource::MERGED), [true, true, false]);
}

#[test]
fn unusual_use_is_recorded_once_and_the_token_still_works() {
    let (mut scenario, first) = Scenario::connected();
    let decision = scenario.commit(scenario.grant.report_unusual_use(suspicion(first)));
    assert_eq!(decision.events, [GrantEvent::UnusualUse(suspicion(first))]);
    assert_eq!(scenario.grant.report_unusual_use(suspicion(first)), Decision::answer(()));
    assert!(scenario.accepts(first));
}

#[test]
fn unusual_use_of_an_ended_grant_is_not_recorded() {
    let (mut scenario, first) = Scenario::connected();
    _ = scenario.revoke();
    assert_eq!(scenario.grant.report_unusual_use(suspicion(first)), Decision::answer(()));
}
