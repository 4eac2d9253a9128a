use tollpost_events::{
    Decision, Digest, Presented,
    account::{AccountEvent::SignedIn, AccountRefusal},
};

use crate::given::*;

#[test]
fn a_sign_in_works_until_the_moment_that_it_expires() {
    let mut account = member();
    let session = sign_in(&mut account);
    assert!(account.is_signed_in(session, NOW + HOUR - MILLISECOND));
    assert!(!account.is_signed_in(session, NOW + HOUR));
}

#[test]
fn a_cookie_needs_both_the_secret_and_the_version_of_its_sign_in() {
    let mut account = member();
    let session = sign_in(&mut account);
    assert!(!account.is_signed_in(Presented { digest: Digest::of("guess"), ..session }, NOW));
    assert!(!account.is_signed_in(Presented { version: 1, ..session }, NOW));
}

#[test]
fn an_identity_that_is_not_linked_signs_nobody_in() {
    let decision = provider_user().sign_in(record(1), Digest::of("session"), NOW + HOUR);
    assert_eq!(decision, Decision::answer(Err(AccountRefusal::ProofChanged)));
}

#[test]
fn signing_out_leaves_the_other_sign_ins() {
    let mut account = member();
    let laptop = sign_in(&mut account);
    let phone = sign_in(&mut account);
    account.run(|account| account.sign_out(laptop, NOW)).unwrap();
    assert!(!account.is_signed_in(laptop, NOW));
    assert!(account.is_signed_in(phone, NOW));
}

#[test]
fn only_the_newest_hundred_sign_ins_work() {
    let mut account = member();
    let oldest = sign_in(&mut account);
    let newest = Vec::from_iter((0..100).map(|_| sign_in(&mut account)));
    assert!(!account.is_signed_in(oldest, NOW));
    assert!(newest.iter().all(|session| account.is_signed_in(*session, NOW)));
}

#[test]
fn expired_sign_ins_do_not_push_out_a_live_one() {
    let mut account = member();
    let lasting = sign_in_until(&mut account, NOW + 2 * HOUR);
    for _ in 0..99 {
        sign_in_until(&mut account, NOW + HOUR);
    }
    let next = SignedIn { session: Digest::of("next"), expires_at: NOW + 2 * HOUR };
    account.evolve(&next, NOW + HOUR);
    assert!(account.is_signed_in(lasting, NOW + HOUR));
}
