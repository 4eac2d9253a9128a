//! The approvals of the last day.

use tollpost_events::{
    Actor, ApprovalId, Event,
    approval::{ApprovalEvent, Status, id_of},
};

use crate::{events::*, log::Log};

fn listed(log: &Log) -> Vec<ApprovalId> {
    log.state.approvals.newest_first().map(|(id, _)| id).collect()
}

fn status(log: &Log, id: ApprovalId) -> Status {
    let approval = log.state.approvals.get(id).unwrap();
    approval.status(log.state.moment_for(approval, log.now))
}

#[test]
fn each_grant_numbers_its_approvals_from_zero() {
    let mut log = Log::new();
    let ids = [GRANT, OTHER_GRANT, GRANT].map(|grant| log.request_approval(grant));
    assert_eq!(ids, [id_of(GRANT, 0), id_of(OTHER_GRANT, 0), id_of(GRANT, 1)]);
}

#[test]
fn approvals_are_listed_newest_first() {
    let mut log = Log::new();
    let [first, other, last] = [GRANT, OTHER_GRANT, GRANT].map(|grant| log.request_approval(grant));
    assert_eq!(listed(&log), [last, other, first]);
    let of_grant = log.state.approvals.of_grant(GRANT).map(|(id, _)| id);
    assert_eq!(Vec::from_iter(of_grant), [last, first]);
}

#[test]
fn an_approval_is_kept_for_a_day() {
    let mut log = Log::new();
    let first = log.request_approval(GRANT);
    let second = log.after(DAY - MILLISECOND).request_approval(GRANT);
    assert_eq!(listed(&log), [second, first]);
    let third = log.after(MILLISECOND).request_approval(GRANT);
    assert_eq!(listed(&log), [third, second]);
    assert_eq!(log.state.approvals.get(first), None);
}

#[test]
fn a_decision_names_the_person_who_made_it_if_one_did() {
    let bob = Actor::Person { account: BOB, sign_in: 1 };
    for (actor, decided_by) in [(bob, Some(BOB)), (Actor::CommandLine, None)] {
        let mut log = Log::connected();
        let id = log.request_approval(GRANT);
        log.by(actor).append(Event::Approval(id, ApprovalEvent::ApprovalGranted { grant: GRANT }));
        assert_eq!(status(&log, id), Status::Approved);
        assert_eq!(log.state.approvals.get(id).unwrap().decided_by, decided_by);
    }
}

#[test]
fn an_approval_lapses_with_its_grant() {
    let mut log = Log::connected();
    let id = log.request_approval(GRANT);
    assert_eq!(status(&log, id), Status::Pending);
    log.grant(GRANT, REVOKED);
    assert_eq!(status(&log, id), Status::Expired);
}
