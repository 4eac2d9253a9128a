//! Taking back tokens that were stored but never sent.

use tollpost_events::grant::{
    Ending, GrantEvent,
    exchange::ExchangeRefusal,
    refresh::{Refresh, RefreshRefusal},
};

use crate::{scenario::*, values::*};

fn rotate_and_withdraw(scenario: &mut Scenario, asked: &Refresh) -> Pair {
    let withdrawal = scenario.grant.withdrawal_of_next();
    let unsent = scenario.rotate(asked);
    scenario.append(GrantEvent::TokensWithdrawn(withdrawal));
    unsent
}

#[test]
fn withdrawing_a_rotation_restores_the_tokens_that_came_before() {
    let (mut scenario, first) = Scenario::connected();
    rotate_and_withdraw(scenario.at(MINUTE), &refresh(first));
    let live = scenario.grant.live_tokens(scenario.now);
    assert_eq!(live, (vec![first.version], vec![first.version]));
    assert_eq!(scenario.grant.ends_at(), START + DAY);
}

#[test]
fn the_retry_succeeds_and_the_withdrawn_token_is_unknown() {
    let (mut scenario, first) = Scenario::connected();
    let unsent = rotate_and_withdraw(&mut scenario, &refresh(first));
    assert_eq!(scenario.refresh(&refresh(first)).outcome.unwrap().generation, 2);
    assert_eq!(scenario.refresh(&refresh(unsent)), refused(RefreshRefusal::Unknown));
}

#[test]
fn a_withdrawal_closes_the_window_that_its_rotation_opened() {
    let (mut scenario, first) = Scenario::connected();
    rotate_and_withdraw(&mut scenario, &Refresh { same_origin_grace: MINUTE, ..refresh(first) });
    scenario.rotate(&refresh(first));
    assert_eq!(scenario.refresh(&refresh(first)).outcome, Err(RefreshRefusal::Reused));
}

#[test]
fn a_withdrawal_leaves_earlier_windows_open() {
    let (mut scenario, first) = Scenario::connected();
    scenario.lifetimes.grace = MINUTE;
    let second = scenario.rotate(&refresh(first));
    rotate_and_withdraw(&mut scenario, &refresh(second));
    assert!(scenario.refresh(&refresh(first)).outcome.is_ok());
}

#[test]
fn withdrawing_the_first_tokens_ends_the_grant_and_the_retry_compromises_nothing() {
    let mut scenario = Scenario::approved();
    let withdrawal = scenario.grant.withdrawal_of_next();
    scenario.redeem(&exchange());
    scenario.append(GrantEvent::TokensWithdrawn(withdrawal));
    assert_eq!(scenario.grant.ending(), Some(Ending::CodeBurned));
    let retry = scenario.exchange(&exchange());
    assert_eq!(retry.outcome, Err(ExchangeRefusal::Replayed { compromised: false }));
}

#[test]
fn only_the_newest_tokens_can_be_withdrawn_now_and_their_siblings_later() {
    let (mut scenario, first) = Scenario::connected();
    scenario.lifetimes.grace = MINUTE;
    let second = scenario.rotate(&refresh(first));
    let sibling = scenario.rotate(&refresh(first));
    let tokens = [first.refresh, second.refresh, sibling.refresh];
    assert_eq!(tokens.map(|token| scenario.grant.can_withdraw(token)), [false, false, true]);
    assert_eq!(tokens.map(|token| scenario.grant.may_withdraw_later(token)), [false, true, true]);
}

#[test]
fn tokens_may_still_land_until_another_event_takes_their_version() {
    let (mut scenario, _) = Scenario::connected();
    let unsent = scenario.next_pair();
    assert!(scenario.grant.may_withdraw_later(unsent.refresh));
    _ = scenario.revoke();
    assert!(!scenario.grant.may_withdraw_later(unsent.refresh));
}

#[test]
fn nothing_is_withdrawn_from_a_compromised_grant() {
    let (mut scenario, first) = Scenario::connected();
    let second = scenario.rotate(&refresh(first));
    _ = scenario.refresh(&refresh(first));
    assert!(!scenario.grant.can_withdraw(second.refresh));
}

#[test]
fn the_newest_tokens_date_from_the_last_refresh_or_from_the_five_minutes_of_the_code() {
    let (mut scenario, first) = Scenario::connected();
    assert_eq!(scenario.grant.last_issued_by(), Some(START + 5 * MINUTE));
    scenario.at(MINUTE).rotate(&refresh(first));
    assert_eq!(scenario.grant.last_issued_by(), Some(START + MINUTE));
}

#[test]
fn a_spent_secret_has_a_current_successor_until_that_is_retired_too() {
    let (mut scenario, first) = Scenario::connected();
    let successors = |scenario: &Scenario| {
        [code().version, first.version]
            .map(|spent| scenario.grant.current_successor(scenario.event(spent)))
    };
    assert_eq!(successors(&scenario), [Some(first.version), None]);
    let second = scenario.rotate(&refresh(first));
    assert_eq!(successors(&scenario), [None, Some(second.version)]);
}
