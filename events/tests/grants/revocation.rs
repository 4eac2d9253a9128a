//! Handing a token back to `/revoke`.

use tollpost_events::{
    Decision,
    grant::{GrantEvent, Revocation, RevokeReason, Status},
};

use crate::{scenario::*, values::*};

const OWN_CLIENT: SignOut =
    SignOut { client_id: Some(CLIENT), key: None, has_unused_successor: false };
const OTHER_CLIENT: SignOut = SignOut { client_id: Some("other"), ..OWN_CLIENT };
const RACING: SignOut = SignOut { has_unused_successor: true, ..OWN_CLIENT };

fn revoked() -> GrantDecision<Revocation> {
    let event = GrantEvent::GrantRevoked { reason: RevokeReason::Client };
    Decision::record([event], Revocation::Revoked)
}

#[test]
fn either_live_token_ends_the_whole_grant() {
    let (_, first) = Scenario::connected();
    for token in [first.access, first.refresh] {
        let (mut scenario, _) = Scenario::connected();
        assert_eq!(scenario.sign_out(token, OWN_CLIENT), revoked());
        assert_eq!(scenario.status(), Status::Revoked);
    }
}

#[test]
fn an_expired_access_token_or_a_made_up_token_ends_nothing() {
    let (mut scenario, first) = Scenario::connected();
    for token in [first.access, made_up(first.refresh)] {
        let decision = scenario.at(HOUR).sign_out(token, OWN_CLIENT);
        assert_eq!(decision, Decision::answer(Revocation::Unknown));
    }
}

#[test]
fn another_client_cannot_end_the_grant() {
    let (mut scenario, first) = Scenario::connected();
    let decision = scenario.sign_out(first.refresh, OTHER_CLIENT);
    assert_eq!(decision, Decision::answer(Revocation::WrongClient));
}

#[test]
fn the_token_of_an_ended_grant_is_unknown() {
    let (mut scenario, first) = Scenario::connected();
    _ = scenario.revoke();
    assert_eq!(scenario.sign_out(first.refresh, OWN_CLIENT), Decision::answer(Revocation::Unknown));
}

#[test]
fn a_retired_token_whose_successor_was_used_is_a_reuse() {
    let (mut scenario, first) = Scenario::connected();
    scenario.rotate(&refresh(first));
    assert_eq!(
        scenario.sign_out(first.refresh, OWN_CLIENT),
        Decision::record(reuse_report(first, false), Revocation::Revoked)
    );
}

#[test]
fn a_sign_out_can_cross_a_refresh_for_thirty_seconds() {
    let (_, first) = Scenario::connected();
    let sign_out_after = |delay| {
        let (mut scenario, _) = Scenario::connected();
        scenario.at(HOUR).rotate(&refresh(first));
        scenario.at(HOUR + delay).sign_out(first.refresh, RACING)
    };
    assert_eq!(sign_out_after(30 * SECOND - MILLISECOND), revoked());
    assert_eq!(sign_out_after(30 * SECOND).events, reuse_report(first, false));
}

#[test]
fn a_retired_token_from_another_client_is_never_a_race() {
    let (mut scenario, first) = Scenario::connected();
    scenario.rotate(&refresh(first));
    assert_eq!(
        scenario.sign_out(first.refresh, SignOut { has_unused_successor: true, ..OTHER_CLIENT }),
        Decision::record(reuse_report(first, false), Revocation::WrongClient)
    );
}
