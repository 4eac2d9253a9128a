//! What a posted consent form does.

use tollpost_events::{
    Decision, Digest, Scope,
    grant::{
        Code, FormFault, GrantEvent, RevokeReason, Status,
        consent::{Answer, Submission},
    },
};

use crate::{scenario::*, values::*};

const CHOICE_CHANGED: GrantEvent = GrantEvent::GrantRevoked { reason: RevokeReason::ChoiceChanged };

fn denied() -> Answer {
    Answer::Denied { redirect_uri: REDIRECT_URI.into() }
}

fn recorded_refusal(reason: FormFault) -> GrantDecision<Answer> {
    Decision::record([GrantEvent::ConsentRefused { reason }], Answer::Refused(reason))
}

fn from_another_site() -> Submission {
    Submission { sender: Err(FormFault::ForeignOrigin), ..cancel() }
}

#[test]
fn connecting_issues_a_code_for_what_was_both_offered_and_chosen() {
    let mut scenario = Scenario::shown();
    let issued = Code {
        code: code().digest,
        challenge: request().challenge,
        scope: Scope::parse(READ),
        expires_at: START + 6 * MINUTE,
        grant_expires_at: None,
    };
    assert_eq!(
        scenario.at(MINUTE).submit(&connect("wiki:read mail:read")),
        Decision::record([GrantEvent::CodeIssued(issued)], approved())
    );
    assert_eq!(scenario.grant.scope.as_str(), READ);
    assert_eq!(scenario.grant.approved_at, Some(START + MINUTE));
    assert_eq!(scenario.grant.approved_from, Some(id("laptop")));
}

#[test]
fn a_code_does_not_outlive_its_grant() {
    let mut scenario = Scenario::shown();
    scenario.approve(&connect_for(READ, Some(MINUTE)));
    assert_eq!(scenario.grant.ends_at(), START + MINUTE);
}

#[test]
fn a_code_names_the_event_that_issues_it_even_after_refused_forms() {
    let mut scenario = Scenario::shown();
    _ = scenario.submit(&from_another_site());
    assert_eq!(scenario.grant.code_version(), 3);
    scenario.approve(&connect(READ));
    _ = scenario.submit(&from_another_site());
    assert_eq!(scenario.grant.code_version(), 3);
}

#[test]
fn choosing_nothing_that_was_offered_asks_again() {
    assert_eq!(Scenario::shown().submit(&connect("mail:read")), Decision::answer(Answer::AskAgain));
}

#[test]
fn a_double_click_gets_the_same_answer_until_the_code_expires() {
    let mut scenario = Scenario::approved();
    let click = connect(READ_WRITE);
    assert_eq!(scenario.at(5 * MINUTE - MILLISECOND).submit(&click), Decision::answer(approved()));
    assert_eq!(scenario.at(5 * MINUTE).submit(&click), Decision::answer(Answer::AskAgain));
}

#[test]
fn choosing_another_scope_after_approving_ends_the_grant() {
    assert_eq!(
        Scenario::approved().submit(&connect(READ)),
        Decision::record([CHOICE_CHANGED], Answer::AskAgain)
    );
}

#[test]
fn cancelling_after_approving_ends_the_grant() {
    assert_eq!(
        Scenario::approved().submit(&cancel()),
        Decision::record([CHOICE_CHANGED], denied())
    );
}

#[test]
fn cancelling_is_recorded_once_and_cannot_be_taken_back() {
    let mut scenario = Scenario::shown();
    let first = scenario.submit(&cancel());
    assert_eq!(first, Decision::record([GrantEvent::ConsentDenied {}], denied()));
    assert_eq!(scenario.submit(&cancel()), Decision::answer(denied()));
    assert_eq!(scenario.submit(&connect(READ)), Decision::answer(Answer::AskAgain));
    assert_eq!(scenario.status(), Status::Denied);
}

#[test]
fn the_form_of_another_page_is_unknown() {
    let other = Submission { form: Digest::of("other"), ..connect(READ) };
    assert_eq!(Scenario::shown().submit(&other), Decision::answer(Answer::UnknownForm));
}

#[test]
fn only_the_sign_in_that_saw_the_page_can_answer_it() {
    let mut scenario = Scenario::shown();
    for sender in [(id("ada"), 8), (id("bob"), 7)] {
        let submission = Submission { sender: Ok(sender), ..connect(READ) };
        assert_eq!(scenario.submit(&submission), recorded_refusal(FormFault::OtherSignIn));
    }
    assert_eq!(scenario.submit(&connect(READ)).outcome, approved());
}

#[test]
fn a_page_can_be_answered_until_it_expires() {
    let submit_at = |time| Scenario::shown().at(time).submit(&connect(READ));
    assert_eq!(submit_at(30 * MINUTE - MILLISECOND).outcome, approved());
    assert_eq!(submit_at(30 * MINUTE), recorded_refusal(FormFault::Expired));
}

#[test]
fn only_ten_refused_forms_are_recorded() {
    let mut scenario = Scenario::shown();
    let fault = FormFault::ForeignOrigin;
    for _ in 0..10 {
        assert_eq!(scenario.submit(&from_another_site()), recorded_refusal(fault));
    }
    assert_eq!(scenario.submit(&from_another_site()), Decision::answer(Answer::Refused(fault)));
}

#[test]
fn only_its_owner_learns_that_a_form_has_already_connected() {
    let (mut scenario, _) = Scenario::connected();
    let from = |account| Submission { sender: Ok((id(account), 9)), ..cancel() };
    assert_eq!(scenario.submit(&from("ada")), Decision::answer(Answer::AlreadyConnected));
    assert_eq!(scenario.submit(&from("bob")), Decision::answer(Answer::UnknownForm));
}
