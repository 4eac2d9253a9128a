//! How far a client's requests get, and when it has stalled.

use std::collections::BTreeMap;

use tollpost_events::grant::{CodeFault, FormFault, GrantEvent};
use tollpost_projections::{Funnel, Stages, Stall};

use crate::{events::*, log::Log};

const NULL_ORIGIN: GrantEvent = GrantEvent::ConsentRefused { reason: FormFault::NullOrigin };
const WRONG_VERIFIER: GrantEvent = GrantEvent::CodeBurned { reason: CodeFault::WrongVerifier };

fn funnel(log: &Log) -> Funnel {
    let mut funnel = Funnel::default();
    log.envelopes.iter().for_each(|envelope| funnel.apply(envelope));
    funnel
}

fn stages(log: &Log) -> Stages {
    funnel(log).clients.remove(&CLIENT.into()).unwrap()
}

fn stall(log: &Log) -> Option<Stall> {
    stages(log).stall(log.now).map(|(stall, _)| stall)
}

fn cause(log: &Log) -> Option<&'static str> {
    stages(log).stall(log.now).unwrap().1.latest_failure()
}

#[test]
fn each_stage_counts_the_requests_that_reached_it() {
    let mut log = Log::connected();
    log.activity(GRANT, FIRST_USED);
    log.connect(grant_id(11), ADA);
    log.approve(grant_id(12), ADA);
    log.show(grant_id(13), ADA);
    let Stages { shown, approved, exchanged, used, .. } = stages(&log);
    assert_eq!([shown, approved, exchanged, used], [4, 3, 2, 1]);
}

#[test]
fn a_grant_that_starts_without_consent_is_not_counted() {
    let mut log = Log::new();
    log.start(GRANT, AGENT, agent_of_ada(0));
    log.activity(GRANT, FIRST_USED);
    assert!(funnel(&log).clients.is_empty());
}

#[test]
fn refusals_are_counted_by_reason() {
    let mut log = Log::new();
    log.show(GRANT, ADA);
    log.grant(GRANT, NULL_ORIGIN);
    log.grant(GRANT, NULL_ORIGIN);
    log.grant(GRANT, GrantEvent::ConsentDenied {});
    log.approve(OTHER_GRANT, ADA);
    log.grant(OTHER_GRANT, WRONG_VERIFIER);
    let stages = stages(&log);
    assert_eq!(stages.form_refusals, BTreeMap::from([("cancelled", 1), ("null_origin", 2)]));
    assert_eq!(stages.code_refusals, BTreeMap::from([("wrong_verifier", 1)]));
}

#[test]
fn a_new_client_has_five_minutes_for_each_stage() {
    let mut log = Log::new();
    for (event, expected) in [
        (GrantEvent::ConsentShown(request(ADA, START)), Stall::NoneApproved),
        (code_issued(START), Stall::NoneExchanged),
        (GrantEvent::CodeExchanged(issue(1, START)), Stall::NoneUsed),
    ] {
        log.grant(GRANT, event);
        assert_eq!(stall(log.after(5 * MINUTE - MILLISECOND)), None);
        assert_eq!(stall(log.after(MILLISECOND)), Some(expected));
    }
    log.activity(GRANT, FIRST_USED);
    assert_eq!(stall(log.after(DAY)), None);
}

#[test]
fn a_failure_marks_a_new_client_at_once() {
    let mut log = Log::new();
    log.approve(GRANT, ADA);
    log.grant(GRANT, WRONG_VERIFIER);
    assert_eq!(stall(&log), Some(Stall::NoneExchanged));
    assert_eq!(cause(&log), Some("wrong_verifier"));
}

#[test]
fn a_person_who_cancels_does_not_mark_the_client_at_once() {
    let mut log = Log::new();
    log.show(GRANT, ADA);
    log.grant(GRANT, GrantEvent::ConsentDenied {});
    assert_eq!(stall(&log), None);
}

#[test]
fn a_client_that_used_to_work_stalls_at_the_fifth_request_in_a_row() {
    let mut log = Log::connected();
    log.activity(GRANT, FIRST_USED);
    (11..=14).for_each(|number| log.show(grant_id(number), ADA));
    assert_eq!(stall(log.after(HOUR)), None);

    log.show(grant_id(15), ADA);
    let (stall, run) = stages(&log).stall(log.now).unwrap();
    assert_eq!((stall, run.length, run.began_at), (Stall::NoneApproved, 5, Some(START)));
}

#[test]
fn the_cause_is_the_last_failure_among_the_latest_three_requests() {
    let mut log = Log::new();
    log.show(GRANT, ADA);
    log.grant(GRANT, NULL_ORIGIN);
    log.after(HOUR).show(grant_id(11), ADA);
    log.show(grant_id(12), ADA);
    assert_eq!(cause(&log), Some("null_origin"));
    log.show(grant_id(13), ADA);
    assert_eq!(cause(&log), None);
}
