//! A retired refresh token that comes back, and for how long that is reported.

use tollpost_events::{
    Decision,
    grant::{
        Compromise, Ending, Spent, Status,
        refresh::{Refresh, RefreshRefusal},
    },
};

use crate::{scenario::*, values::*};

fn with_retired_pair() -> (Scenario, Pair) {
    let (mut scenario, first) = Scenario::connected();
    scenario.rotate(&refresh(first));
    (scenario, first)
}

#[test]
fn a_reuse_ends_the_grant_and_all_its_tokens() {
    let (mut scenario, retired) = with_retired_pair();
    assert_eq!(
        scenario.at(MINUTE).refresh(&refresh(retired)),
        Decision::record(reuse_report(retired, false), Err(RefreshRefusal::Reused))
    );
    let compromise = Compromise { kind: Spent::RefreshToken, at: START + MINUTE };
    assert_eq!(scenario.grant.compromise(), Some(compromise));
    assert_eq!(scenario.status(), Status::Compromised);
    assert_eq!(scenario.grant.live_tokens(scenario.now), (vec![], vec![]));
}

#[test]
fn a_wrong_parameter_does_not_hide_a_reuse() {
    let (mut scenario, retired) = with_retired_pair();
    let asked = Refresh { client_id: Some("other".into()), ..refresh(retired) };
    assert_eq!(scenario.refresh(&asked).events, reuse_report(retired, false));
}

#[test]
fn only_the_first_reuse_is_reported() {
    let (mut scenario, retired) = with_retired_pair();
    _ = scenario.refresh(&refresh(retired));
    assert_eq!(scenario.refresh(&refresh(retired)), refused(RefreshRefusal::Unknown));
}

#[test]
fn a_made_up_token_that_names_a_retired_one_ends_nothing() {
    let (mut scenario, retired) = with_retired_pair();
    let guess = Refresh { token: made_up(retired.refresh), ..refresh(retired) };
    assert_eq!(scenario.refresh(&guess), refused(RefreshRefusal::Unknown));
}

#[test]
fn a_reuse_is_reported_until_thirty_days_after_the_last_token_would_have_expired() {
    let (_, retired) = with_retired_pair();
    let reuse_at = |time| {
        let (mut scenario, _) = with_retired_pair();
        _ = scenario.revoke();
        scenario.at(time).refresh(&refresh(retired))
    };
    assert_eq!(reuse_at(31 * DAY - MILLISECOND).events, reuse_report(retired, true));
    assert_eq!(reuse_at(31 * DAY), refused(RefreshRefusal::Unknown));
}

#[test]
fn a_grant_that_was_never_refreshed_is_remembered_for_thirty_days_from_its_end() {
    let (mut scenario, _) = Scenario::connected();
    _ = scenario.at(HOUR).revoke();
    assert_eq!(scenario.grant.remembered_until(), START + HOUR + 30 * DAY);
}

#[test]
fn a_compromised_grant_is_remembered_for_thirty_days_from_the_reuse() {
    let (mut scenario, retired) = with_retired_pair();
    _ = scenario.at(10 * DAY).refresh(&refresh(retired));
    assert_eq!(scenario.grant.remembered_until(), START + 40 * DAY);
}

#[test]
fn a_rotation_that_lands_just_after_a_bulk_revocation_gives_and_retires_nothing() {
    let (mut other_node, _) = Scenario::connected();
    let (mut scenario, first) = Scenario::connected();
    let late = other_node.rotate(&refresh(first));
    scenario.grant.end(Ending::RevokedInBulk, START);
    scenario.append(other_node.event(late.version).clone());
    for pair in [first, late] {
        assert!(!scenario.accepts(pair));
        assert_eq!(scenario.refresh(&refresh(pair)), refused(RefreshRefusal::Unknown));
    }
}
