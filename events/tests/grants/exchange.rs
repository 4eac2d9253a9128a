//! Exchanging a code, for the first time and again.

use tollpost_events::{
    Decision, Digest, Scope,
    grant::{
        CodeFault, Ending, GrantEvent, Issue, Spent, Status,
        exchange::{Exchange, ExchangeRefusal, Target},
    },
};

use crate::{scenario::*, values::*};

const DETECTED: GrantEvent = GrantEvent::ReplayDetected { kind: Spent::Code, token: 2 };
const HARMLESS: ExchangeRefusal = ExchangeRefusal::Replayed { compromised: false };

fn burned(reason: CodeFault) -> GrantDecision<Result<Issue, ExchangeRefusal>> {
    Decision::record([GrantEvent::CodeBurned { reason }], Err(ExchangeRefusal::Burned(reason)))
}

fn without_verifier() -> Exchange {
    Exchange { verifier: None, ..exchange() }
}

#[test]
fn a_code_yields_the_first_pair_of_tokens() {
    let mut scenario = Scenario::approved();
    let pair = scenario.next_pair();
    let issued = Issue {
        generation: 1,
        access: pair.access.digest,
        scope: Scope::parse(READ_WRITE),
        access_expires_at: START + MINUTE + HOUR,
        refresh: pair.refresh.digest,
        refresh_expires_at: START + MINUTE + DAY,
    };
    assert_eq!(
        scenario.at(MINUTE).exchange(&exchange()),
        Decision::record([GrantEvent::CodeExchanged(issued.clone())], Ok(issued))
    );
    assert!(scenario.accepts(pair));
}

#[test]
fn the_redirect_uri_and_the_resource_may_be_left_out() {
    let bare = Exchange { redirect_uri: None, target: Target::Unspecified, ..exchange() };
    assert!(Scenario::approved().exchange(&bare).outcome.is_ok());
}

#[test]
fn any_wrong_parameter_burns_the_code() {
    use CodeFault::*;
    for (asked, fault) in [
        (Exchange { repeats_a_parameter: true, ..exchange() }, RepeatedParameter),
        (Exchange { client_id: None, ..exchange() }, MissingClient),
        (Exchange { client_id: Some("other".into()), ..exchange() }, WrongClient),
        (without_verifier(), MissingVerifier),
        (Exchange { verifier: Some(Digest::of("other")), ..exchange() }, WrongVerifier),
        (Exchange { redirect_uri: Some("other".into()), ..exchange() }, WrongRedirectUri),
        (Exchange { target: Target::Named("mail".into()), ..exchange() }, WrongResource),
        (Exchange { target: Target::Foreign, ..exchange() }, WrongResource),
    ] {
        let mut scenario = Scenario::approved();
        assert_eq!(scenario.exchange(&asked), burned(fault));
        assert_eq!(scenario.grant.ending(), Some(Ending::CodeBurned));
    }
}

#[test]
fn a_code_lives_five_minutes() {
    let exchange_at = |time| Scenario::approved().at(time).exchange(&exchange());
    assert!(exchange_at(5 * MINUTE - MILLISECOND).outcome.is_ok());
    assert_eq!(exchange_at(5 * MINUTE), burned(CodeFault::Expired));
}

#[test]
fn a_made_up_code_changes_nothing_before_or_after_the_real_one() {
    let guess = Exchange { code: made_up(code()), ..exchange() };
    let mut scenario = Scenario::approved();
    assert_eq!(scenario.exchange(&guess), refused(ExchangeRefusal::Unknown));
    scenario.redeem(&exchange());
    assert_eq!(scenario.exchange(&guess), refused(ExchangeRefusal::Unknown));
}

#[test]
fn a_replay_with_the_verifier_ends_the_grant() {
    let (mut scenario, first) = Scenario::connected();
    let report =
        [DETECTED, GrantEvent::GrantCompromised { kind: Spent::Code, already_ended: false }];
    assert_eq!(
        scenario.exchange(&exchange()),
        Decision::record(report, Err(ExchangeRefusal::Replayed { compromised: true }))
    );
    assert!(!scenario.accepts(first));
}

#[test]
fn replays_without_the_verifier_end_nothing_and_only_ten_are_recorded() {
    let (mut scenario, _) = Scenario::connected();
    let replay = without_verifier();
    for _ in 0..10 {
        assert_eq!(scenario.exchange(&replay), Decision::record([DETECTED], Err(HARMLESS)));
    }
    assert_eq!(scenario.exchange(&replay), refused(HARMLESS));
    assert_eq!(scenario.status(), Status::Active);
}

#[test]
fn a_burned_code_stays_spent_but_compromises_nothing() {
    let mut scenario = Scenario::approved();
    _ = scenario.exchange(&without_verifier());
    assert_eq!(scenario.exchange(&exchange()), Decision::record([DETECTED], Err(HARMLESS)));
}

#[test]
fn the_code_of_a_grant_that_was_revoked_before_its_exchange_is_unknown() {
    let mut scenario = Scenario::approved();
    _ = scenario.revoke();
    assert_eq!(scenario.exchange(&exchange()), refused(ExchangeRefusal::Unknown));
}
