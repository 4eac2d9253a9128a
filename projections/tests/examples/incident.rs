//! What the log says about a spent secret that came back, and the verdict on it.

use std::time::Duration;

use tollpost_events::{
    activity::Outcome,
    grant::{Ending, GrantEvent, RevokeReason, Rotation, Spent},
};
use tollpost_projections::{Incident, Similarity, Verdict};

use crate::{events::*, log::Log};

fn replay(log: &mut Log, kind: Spent, token: u64) -> Incident {
    let already_ended = log.ending(GRANT).is_some();
    log.grant(GRANT, GrantEvent::ReplayDetected { kind, token });
    log.grant(GRANT, GrantEvent::GrantCompromised { kind, already_ended });
    Incident::of(&log.lineage(GRANT)).unwrap()
}

/// The first refresh token is spent, and comes back after `gap` and whatever happens `meanwhile`.
fn reuse_after(gap: Duration, meanwhile: fn(&mut Log)) -> Incident {
    let mut log = Log::connected();
    log.refresh(FIRST_TOKEN, 2);
    meanwhile(&mut log);
    replay(log.after(gap), Spent::RefreshToken, FIRST_TOKEN)
}

fn use_successor(log: &mut Log) {
    log.by(access_token(GRANT, SECOND_TOKEN)).call(GRANT, call("search", Outcome::Ok));
}

#[test]
fn a_revocation_alone_is_no_incident() {
    let mut log = Log::connected();
    log.grant(GRANT, REVOKED);
    assert_eq!(Incident::of(&log.lineage(GRANT)), None);
}

#[test]
fn an_incident_follows_the_token_from_its_issue_to_its_replay() {
    let mut log = Log::new();
    let connected = log.connect(GRANT, ADA);
    let issued = log.after(MINUTE).refresh(FIRST_TOKEN, 2);
    let redeemed = log.after(MINUTE).sent_from(ABROAD).refresh(SECOND_TOKEN, 3);
    let incident = replay(log.after(HOUR).sent_from(HOME), Spent::RefreshToken, SECOND_TOKEN);

    assert_eq!((incident.kind, incident.token), (Spent::RefreshToken, SECOND_TOKEN));
    assert_eq!([incident.connected, incident.issued], [connected, issued]);
    assert_eq!((incident.redeemed, incident.retired_by_sibling), (redeemed, false));
    assert_eq!((incident.replayed.origin, incident.gap()), (Some(HOME), HOUR));
    assert_eq!(incident.earlier_ending, None);
    let window = incident.window();
    assert_eq!((window.start, window.ended), (redeemed.position, Some(redeemed.position + 2)));
    assert_eq!(window.connected_from, Some(HOME));
}

#[test]
fn a_code_is_redeemed_by_its_exchange() {
    let mut log = Log::new();
    let exchanged = log.connect(GRANT, ADA);
    let incident = replay(&mut log, Spent::Code, CODE);
    assert_eq!((incident.kind, incident.token), (Spent::Code, CODE));
    assert_eq!((incident.redeemed, incident.retired_by_sibling), (exchanged, false));
}

#[test]
fn a_token_may_have_been_retired_by_the_use_of_its_sibling() {
    let mut log = Log::connected();
    log.refresh(FIRST_TOKEN, 2);
    let sibling = Rotation { sibling: true, ..rotation(FIRST_TOKEN, 2, START) };
    log.grant(GRANT, GrantEvent::RefreshRotated(sibling));
    let sibling_used = log.refresh(SECOND_TOKEN + 1, 3);
    let incident = replay(&mut log, Spent::RefreshToken, SECOND_TOKEN);
    assert_eq!((incident.redeemed, incident.retired_by_sibling), (sibling_used, true));
}

#[test]
fn a_replay_after_a_revocation_shows_that_earlier_end() {
    let incident = reuse_after(HOUR, |log| _ = log.grant(GRANT, REVOKED));
    assert_eq!(incident.earlier_ending, Some(Ending::Revoked(RevokeReason::Person)));
    assert_eq!(incident.ended.at, START);
}

#[test]
fn a_call_or_a_further_refresh_is_a_use_of_the_successors() {
    assert!(!reuse_after(HOUR, |_| {}).successors_used);
    assert!(reuse_after(HOUR, use_successor).successors_used);
    assert!(reuse_after(HOUR, |log| _ = log.refresh(SECOND_TOKEN, 3)).successors_used);
}

#[test]
fn the_first_rule_that_fits_gives_the_verdict() {
    let close = reuse_after(10 * MINUTE, use_successor);
    let late = reuse_after(10 * MINUTE + MILLISECOND, use_successor);
    let late_and_unused = reuse_after(10 * MINUTE + MILLISECOND, |_| {});

    assert_eq!(close.verdict(Similarity::Different, true), Verdict::LikelyTheft);
    assert_eq!(close.verdict(Similarity::Unknown, false), Verdict::Unclear);
    assert_eq!(close.verdict(Similarity::Same, true), Verdict::Unclear);
    assert_eq!(close.verdict(Similarity::Same, false), Verdict::LikelyRace);
    assert_eq!(late_and_unused.verdict(Similarity::Same, false), Verdict::LikelyLostReply);
    assert_eq!(late.verdict(Similarity::Same, false), Verdict::Unclear);
}
