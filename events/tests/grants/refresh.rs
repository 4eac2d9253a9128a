//! Refreshing with a current token.

use tollpost_events::{
    Decision, Scope,
    grant::{
        GrantEvent, Issue, Request, Rotation,
        exchange::Target,
        refresh::{Refresh, RefreshRefusal},
    },
};

use crate::{scenario::*, values::*};

fn asking_for(scope: &str, pair: Pair) -> Refresh {
    Refresh { scope: Some(Scope::parse(scope)), ..refresh(pair) }
}

#[test]
fn a_refresh_issues_the_next_generation_with_new_lifetimes() {
    let (mut scenario, first) = Scenario::connected();
    let second = scenario.next_pair();
    let issued = Issue {
        generation: 2,
        access: second.access.digest,
        scope: Scope::parse(READ_WRITE),
        access_expires_at: START + MINUTE + HOUR,
        refresh: second.refresh.digest,
        refresh_expires_at: START + MINUTE + DAY,
    };
    let rotation = Rotation {
        parent: first.version,
        sibling: false,
        grace_until: None,
        same_origin_grace_until: None,
        issued: issued.clone(),
    };
    assert_eq!(
        scenario.at(MINUTE).refresh(&refresh(first)),
        Decision::record([GrantEvent::RefreshRotated(rotation)], Ok(issued))
    );
    assert_eq!(scenario.grant.refreshed_at(), Some(START + MINUTE));
}

#[test]
fn a_refresh_token_works_until_it_expires() {
    let refresh_at = |time| {
        let (mut scenario, first) = Scenario::connected();
        scenario.at(time).refresh(&refresh(first))
    };
    assert!(refresh_at(DAY - MILLISECOND).outcome.is_ok());
    assert_eq!(refresh_at(DAY), refused(RefreshRefusal::Expired));
}

#[test]
fn a_wrong_parameter_is_refused_and_the_token_still_works() {
    use RefreshRefusal::*;
    let (mut scenario, first) = Scenario::connected();
    for (asked, refusal) in [
        (Refresh { token: made_up(first.refresh), ..refresh(first) }, Unknown),
        (Refresh { token: first.access, ..refresh(first) }, Unknown),
        (Refresh { client_id: Some("other".into()), ..refresh(first) }, WrongClient),
        (Refresh { target: Target::Named("mail".into()), ..refresh(first) }, WrongResource),
        (asking_for("wiki:read mail:read", first), WrongScope),
    ] {
        assert_eq!(scenario.refresh(&asked), refused(refusal));
    }
    assert!(scenario.refresh(&refresh(first)).outcome.is_ok());
}

#[test]
fn asking_for_less_scope_narrows_only_the_new_access_token() {
    let (mut scenario, first) = Scenario::connected();
    let second = scenario.rotate(&asking_for(READ, first));
    let third = scenario.rotate(&refresh(second));
    let scope_of = |pair: Pair| scenario.grant.access(pair.access, START).unwrap().scope.as_str();
    assert_eq!([first, second, third].map(scope_of), [READ_WRITE, READ, READ_WRITE]);
}

#[test]
fn openid_connect_scopes_are_ignored() {
    for (asked, granted) in
        [("openid email profile", READ_WRITE), ("offline_access wiki:read", READ)]
    {
        let (mut scenario, first) = Scenario::connected();
        let issued = scenario.refresh(&asking_for(asked, first)).outcome.unwrap();
        assert_eq!(issued.scope.as_str(), granted);
    }
}

#[test]
fn repeating_the_first_requests_scope_gives_what_the_person_granted() {
    let asked_scope = Some(Scope::parse(READ_WRITE).fingerprint());
    let mut scenario = Scenario::new(Request { asked_scope, ..request() });
    scenario.approve(&connect(READ));
    let first = scenario.redeem(&exchange());
    let issued = scenario.refresh(&asking_for(READ_WRITE, first)).outcome.unwrap();
    assert_eq!(issued.scope.as_str(), READ);
}

#[test]
fn no_token_outlives_the_grants_maximum_age() {
    let mut scenario = Scenario::shown();
    scenario.approve(&connect_for(READ, Some(3 * HOUR)));
    let first = scenario.redeem(&exchange());
    let issued = scenario.at(HOUR).refresh(&refresh(first)).outcome.unwrap();
    assert_eq!(issued.access_expires_at, START + 2 * HOUR);
    assert_eq!(issued.refresh_expires_at, START + 3 * HOUR);
}
