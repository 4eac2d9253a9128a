//! The life of one approval.

use tollpost_events::{
    Decision, Digest,
    approval::{Approval, ApprovalDecision, Choice, LIFETIME, Moment, Request, Status},
};

use crate::{scenario::refused, values::*};

const NOW: Moment = Moment { now: START, is_grant_open: true };

fn pending() -> Approval {
    let request = Request {
        grant: id("grant"),
        account: id("ada"),
        server: "wiki".into(),
        tool: Some("delete".into()),
        rule: "careful".into(),
        approvers: Vec::new(),
        call: Digest::of("call"),
        details: id("details"),
        expires_at: START + LIFETIME,
    };
    Approval::new(request, START)
}

fn granted() -> Approval {
    let mut approval = pending();
    apply(&mut approval, |approval| approval.decide(Choice::Approve, NOW)).unwrap();
    approval
}

fn apply<T>(approval: &mut Approval, decide: impl FnOnce(&Approval) -> ApprovalDecision<T>) -> T {
    let decision = decide(approval);
    decision.events.iter().for_each(|event| approval.evolve(event, Some(id("bob"))));
    decision.outcome
}

#[test]
fn an_approval_lapses_after_an_hour_or_with_its_grant() {
    let moments = [
        Moment { now: START + HOUR - MILLISECOND, ..NOW },
        Moment { now: START + HOUR, ..NOW },
        Moment { is_grant_open: false, ..NOW },
    ];
    for (approval, before) in [(pending(), Status::Pending), (granted(), Status::Approved)] {
        let statuses = moments.map(|moment| approval.status(moment));
        assert_eq!(statuses, [before, Status::Expired, Status::Expired]);
    }
}

#[test]
fn an_approved_call_runs_once_and_can_then_no_longer_be_refused() {
    let mut approval = granted();
    assert!(apply(&mut approval, |approval| approval.spend(None, NOW)));
    assert_eq!(approval.spend(None, NOW), Decision::answer(false));
    assert_eq!(approval.decide(Choice::Refuse { reason: None }, NOW), refused(Status::Used));
}

#[test]
fn refusing_an_unused_approval_is_its_third_event_and_says_who_and_why() {
    let mut approval = granted();
    let reason = Some(id("reason"));
    apply(&mut approval, |approval| approval.decide(Choice::Refuse { reason }, NOW)).unwrap();
    assert_eq!((approval.version, approval.status(NOW)), (3, Status::Refused));
    assert_eq!((approval.decided_by, approval.reason), (Some(id("bob")), reason));
}
