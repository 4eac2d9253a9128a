//! Passwords, and the links that set them.

use tollpost_events::{
    Decision, Digest, RecordId,
    account::{Account, AccountEvent::*, AccountRefusal::*},
};

use crate::given::*;

const NEW_PASSWORD: RecordId = record(1);

fn invited_by(secret: &str) -> Account {
    invited().after(PasswordLinkIssued(link(secret)))
}

#[test]
fn changing_the_password_ends_every_other_sign_in() {
    let mut account = member();
    let own = sign_in(&mut account);
    let other = sign_in(&mut account);
    account.run(|account| account.change_password(own, PASSWORD, NEW_PASSWORD, NOW)).unwrap();
    assert_eq!(account.password, Some(NEW_PASSWORD));
    assert!(account.is_signed_in(own, NOW));
    assert!(!account.is_signed_in(other, NOW));
}

#[test]
fn changing_the_password_takes_a_live_sign_in_and_the_present_password() {
    let mut account = member();
    let session = sign_in(&mut account);
    let late = account.change_password(session, PASSWORD, NEW_PASSWORD, NOW + HOUR);
    assert_eq!(late, Decision::answer(Err(NotSignedIn)));
    let outdated = account.change_password(session, record(2), NEW_PASSWORD, NOW);
    assert_eq!(outdated, Decision::answer(Err(ProofChanged)));
}

#[test]
fn a_link_opens_until_the_moment_that_it_expires() {
    let account = invited_by("secret");
    assert!(account.link_opens(Digest::of("secret"), NOW + HOUR - MILLISECOND));
    assert!(!account.link_opens(Digest::of("secret"), NOW + HOUR));
}

#[test]
fn a_link_sets_the_password_once() {
    let mut account = invited_by("secret");
    let secret = Digest::of("secret");
    account.run(|account| account.set_password_by_link(secret, NEW_PASSWORD, NOW)).unwrap();
    assert_eq!(account.password, Some(NEW_PASSWORD));
    let again = account.set_password_by_link(secret, record(2), NOW);
    assert_eq!(again, Decision::answer(Err(DeadLink)));
}

#[test]
fn a_new_invitation_replaces_the_earlier_one() {
    let mut account = invited_by("first");
    account.run(|account| account.invite_again(link("second"))).unwrap();
    assert!(!account.link_opens(Digest::of("first"), NOW));
    assert!(account.link_opens(Digest::of("second"), NOW));
}

#[test]
fn an_account_that_has_been_used_cannot_be_invited_again() {
    for account in [member(), member().after(PasswordRemoved {}), provider_user()] {
        assert_eq!(account.invite_again(link("secret")), Decision::answer(Err(InvitationAccepted)));
    }
}

#[test]
fn a_reset_stops_the_old_password_at_once() {
    let events = member().reset_password(link("secret")).events;
    assert_eq!(events, [PasswordRemoved {}, PasswordLinkIssued(link("secret"))]);
}

#[test]
fn a_reset_ends_the_sign_ins_of_an_account_without_a_password() {
    let mut account = provider_user();
    let session = sign_in(&mut account);
    account.run(|account| account.reset_password(link("secret"))).unwrap();
    assert!(!account.is_signed_in(session, NOW));
}

#[test]
fn a_disabled_account_loses_its_link_and_gets_no_other() {
    let account = invited_by("first").after(AccountDisabled {});
    assert!(!account.link_opens(Digest::of("first"), NOW));
    assert_eq!(account.reset_password(link("second")), Decision::answer(Err(Disabled)));
}
