//! How a grant starts, what its status is, and how it ends.

use tollpost_events::{
    Decision, Digest,
    grant::{Basis, Ending, Grant, GrantEvent, RevokeReason, Status},
};

use crate::{scenario::*, values::*};

#[test]
fn left_alone_a_grant_expires_with_its_page_its_code_or_its_last_token() {
    for (mut scenario, status, lifetime) in [
        (Scenario::shown(), Status::Pending, 30 * MINUTE),
        (Scenario::approved(), Status::Pending, 5 * MINUTE),
        (Scenario::connected().0, Status::Active, DAY),
    ] {
        assert_eq!(scenario.at(lifetime - MILLISECOND).status(), status);
        assert_eq!(scenario.at(lifetime).status(), Status::Expired);
    }
}

#[test]
fn a_grant_is_revoked_once() {
    let (mut scenario, first) = Scenario::connected();
    let revoked = GrantEvent::GrantRevoked { reason: RevokeReason::Person };
    assert_eq!(scenario.revoke(), Decision::record([revoked], true));
    assert_eq!(scenario.revoke(), Decision::answer(false));
    assert!(!scenario.accepts(first));
}

#[test]
fn the_first_ending_stands() {
    let mut grant = Scenario::connected().0.grant;
    assert!(grant.end(Ending::AccountDisabled, START + MINUTE));
    assert!(!grant.end(Ending::ClientBlocked, START + HOUR));
    assert_eq!((grant.ending(), grant.ends_at()), (Some(Ending::AccountDisabled), START + MINUTE));
    assert_eq!(grant.status(START + 2 * DAY), Status::Revoked);
}

#[test]
fn revoking_a_grant_that_has_expired_leaves_it_expired() {
    for time in [DAY, 2 * DAY] {
        let (mut scenario, _) = Scenario::connected();
        _ = scenario.at(time).revoke();
        assert_eq!((scenario.status(), scenario.grant.ends_at()), (Status::Expired, START + DAY));
    }
}

#[test]
fn a_request_is_recognised_by_its_client_and_its_challenge() {
    let grant = Scenario::connected().0.grant;
    let answers =
        |client: &str, verifier| grant.answers(&client.into(), Digest::of(verifier), START);
    assert!(answers(CLIENT, "verifier"));
    assert!(!answers(CLIENT, "other"));
    assert!(!answers("other", "verifier"));
}

#[test]
fn a_request_counts_as_answered_from_its_approval_to_the_end_of_its_grant() {
    let is_answered = |scenario: &Scenario| {
        scenario.grant.answers(&CLIENT.into(), request().challenge, scenario.now)
    };
    assert!(!is_answered(&Scenario::shown()));
    assert!(is_answered(&Scenario::approved()));
    assert!(!is_answered(Scenario::approved().at(5 * MINUTE)));
}

#[test]
fn a_grant_without_consent_answers_no_request() {
    let grant = Grant::started(&agent_start("wiki", READ), None, START);
    assert!(!grant.answers(&CLIENT.into(), [0; 32].into(), START));
}

#[test]
fn a_grant_without_consent_has_one_access_token_and_ends_with_it() {
    let grant = Grant::started(&agent_start("wiki", READ), None, START);
    assert_eq!(grant.live_tokens(START), (vec![1], vec![]));
    assert_eq!(grant.ends_at(), START + HOUR);
}

#[test]
fn only_an_agent_has_an_owner_and_only_a_connection_token_has_a_name() {
    let agent = agent_start("wiki", READ).basis;
    let token = Basis::ConnectionToken { name: id("name") };
    assert_eq!((agent.owner(), agent.token_name()), (Some(id("ada")), None));
    assert_eq!((token.owner(), token.token_name()), (None, Some(id("name"))));
}
