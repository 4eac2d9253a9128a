use tollpost_events::{
    Decision, Digest, Presented, Scope, Timestamp,
    account::{Account, AccountEvent::ApiKeyCreated, AccountRefusal::*, NewKey},
};

use crate::given::*;

fn new_key(expires_at: Option<Timestamp>) -> NewKey {
    let scope = Scope::parse("documents:read");
    NewKey { key: Digest::of("key"), name: record(1), scope, expires_at }
}

fn add_key(account: &mut Account, expires_at: Option<Timestamp>) -> Presented {
    account.evolve(&ApiKeyCreated(new_key(expires_at)), NOW);
    Presented { version: account.version, digest: Digest::of("key") }
}

#[test]
fn a_key_works_until_the_moment_that_it_expires() {
    let mut account = member();
    let key = add_key(&mut account, Some(NOW + HOUR));
    let found = account.key(key, NOW + HOUR - MILLISECOND).unwrap();
    assert_eq!(found.scope.as_str(), "documents:read");
    assert_eq!(account.key(key, NOW + HOUR), None);
}

#[test]
fn a_guessed_secret_is_no_key() {
    let mut account = member();
    let key = add_key(&mut account, None);
    assert_eq!(account.key(Presented { digest: Digest::of("guess"), ..key }, NOW), None);
}

#[test]
fn an_ended_sign_in_creates_no_key() {
    let mut account = member();
    let session = sign_in(&mut account);
    let decision = account.create_key(session, new_key(None), NOW + HOUR);
    assert_eq!(decision, Decision::answer(Err(NotSignedIn)));
}

#[test]
fn an_account_has_at_most_fifty_keys() {
    let mut account = member();
    let session = sign_in(&mut account);
    for _ in 0..50 {
        account.run(|account| account.create_key(session, new_key(None), NOW)).unwrap();
    }
    assert_eq!(account.create_key(session, new_key(None), NOW), Decision::answer(Err(TooManyKeys)));
}

#[test]
fn revoking_a_key_ends_only_that_key_and_is_recorded_once() {
    let mut account = member();
    let revoked = add_key(&mut account, None);
    let kept = add_key(&mut account, None);
    account.run(|account| account.revoke_key(revoked.version)).unwrap();
    assert_eq!(account.key(revoked, NOW), None);
    assert!(account.key(kept, NOW).is_some());
    assert_eq!(account.revoke_key(revoked.version), Decision::answer(Ok(())));
}
