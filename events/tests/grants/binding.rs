//! Grants that are bound to a DPoP key.

use tollpost_events::{
    Decision, Digest,
    grant::{
        CodeFault, GrantEvent, Revocation, Status,
        exchange::{Exchange, ExchangeRefusal},
        refresh::{Refresh, RefreshRefusal},
    },
};

use crate::{scenario::*, values::*};

fn bound() -> (Scenario, Pair) {
    let mut scenario = Scenario::approved();
    let first = scenario.redeem(&Exchange { key: key("owner"), ..exchange() });
    (scenario, first)
}

fn with_key(holder: &str, pair: Pair) -> Refresh {
    Refresh { key: key(holder), ..refresh(pair) }
}

fn misuse(pair: Pair) -> [GrantEvent; 1] {
    [GrantEvent::BoundTokenMisused { token: pair.version }]
}

#[test]
fn a_proof_with_the_code_binds_the_grant_to_that_key() {
    let (scenario, _) = bound();
    assert_eq!(scenario.grant.key(), key("owner"));
    let proofs = [key("owner"), key("thief"), None];
    assert_eq!(proofs.map(|proof| scenario.grant.lacks_key(proof)), [false, true, true]);
}

#[test]
fn a_bound_code_is_burned_by_another_key() {
    let mut scenario = Scenario::approved();
    scenario.append(GrantEvent::GrantBound { key: Digest::of("owner") });
    let decision = scenario.exchange(&Exchange { key: key("thief"), ..exchange() });
    assert_eq!(decision.outcome, Err(ExchangeRefusal::Burned(CodeFault::WrongKey)));
}

#[test]
fn a_refresh_never_binds_a_grant() {
    let (mut scenario, first) = Scenario::connected();
    let second = scenario.rotate(&with_key("thief", first));
    assert_eq!(scenario.grant.key(), None);
    assert_eq!(scenario.grant.report_misuse(second.access), None);
}

#[test]
fn a_token_without_its_key_is_refused_and_reported_once() {
    let (mut scenario, first) = bound();
    assert_eq!(
        scenario.at(MINUTE).refresh(&with_key("thief", first)),
        Decision::record(misuse(first), Err(RefreshRefusal::WithoutKey))
    );
    assert_eq!(scenario.at(HOUR).refresh(&refresh(first)), refused(RefreshRefusal::WithoutKey));
    assert_eq!(scenario.grant.misused_at(), Some(START + MINUTE));
}

#[test]
fn a_retired_token_is_a_reuse_only_with_the_key() {
    let (mut scenario, first) = bound();
    scenario.rotate(&with_key("owner", first));
    assert_eq!(scenario.refresh(&refresh(first)).events, misuse(first));
    assert_eq!(scenario.status(), Status::Active);
    assert_eq!(scenario.refresh(&with_key("owner", first)).events, reuse_report(first, false));
}

#[test]
fn revoking_needs_the_key() {
    let (mut scenario, first) = bound();
    assert_eq!(
        scenario.sign_out(first.access, SignOut::default()),
        Decision::record(misuse(first), Revocation::WithoutKey)
    );
    let proven = SignOut { key: key("owner"), ..SignOut::default() };
    assert_eq!(scenario.sign_out(first.access, proven).outcome, Revocation::Revoked);
}

#[test]
fn where_dpop_is_required_only_bound_grants_refresh() {
    let refusal = |(mut scenario, first): (Scenario, Pair)| {
        let asked = Refresh { only_bound_grants: true, ..with_key("owner", first) };
        scenario.refresh(&asked).outcome.err()
    };
    assert_eq!(refusal(bound()), None);
    assert_eq!(refusal(Scenario::connected()), Some(RefreshRefusal::NotBound));
}
