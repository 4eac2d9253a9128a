//! Identities at OpenID providers, and the groups that they claim.

use tollpost_events::{
    Decision, RecordId,
    account::{AccountEvent::*, AccountRefusal::*},
};

use crate::given::*;

const OTHER_IDENTITY: RecordId = record(1);
const GROUPS: RecordId = record(2);

#[test]
fn an_ended_sign_in_neither_links_nor_unlinks() {
    let mut account = member().after(ProviderLinked { identity: IDENTITY });
    let session = sign_in(&mut account);
    let linking = account.link_provider(session, OTHER_IDENTITY, NOW + HOUR);
    assert_eq!(linking, Decision::answer(Err(NotSignedIn)));
    let unlinking = account.unlink_provider(session, IDENTITY, true, NOW + HOUR);
    assert_eq!(unlinking, Decision::answer(Err(NotSignedIn)));
}

#[test]
fn an_account_has_at_most_ten_identities() {
    let mut account = member();
    let session = sign_in(&mut account);
    for number in 0..10 {
        account.run(|account| account.link_provider(session, record(number), NOW)).unwrap();
    }
    let decision = account.link_provider(session, IDENTITY, NOW);
    assert_eq!(decision, Decision::answer(Err(TooManyProviders)));
}

#[test]
fn unlinking_ends_that_identity_its_groups_and_every_other_sign_in() {
    let mut account = provider_user()
        .after(GroupsClaimed { identity: IDENTITY, groups: Some(GROUPS) })
        .after(ProviderLinked { identity: OTHER_IDENTITY });
    let own = sign_in(&mut account);
    let other = sign_in(&mut account);
    assert_eq!(account.run(|account| account.unlink_provider(own, IDENTITY, true, NOW)), Ok(true));
    assert_eq!(account.identities, [OTHER_IDENTITY]);
    assert!(account.group_claims.is_empty());
    assert!(account.is_signed_in(own, NOW));
    assert!(!account.is_signed_in(other, NOW));
}

#[test]
fn unlinking_an_identity_that_is_not_linked_changes_nothing() {
    let mut account = provider_user();
    let session = sign_in(&mut account);
    let decision = account.unlink_provider(session, OTHER_IDENTITY, true, NOW);
    assert_eq!(decision, Decision::answer(Ok(false)));
}

#[test]
fn the_last_identity_stays_unless_a_password_can_sign_in() {
    for (account, passwords_work, outcome) in [
        (member(), true, Ok(true)),
        (member(), false, Err(LastWayIn)),
        (invited(), true, Err(LastWayIn)),
    ] {
        let mut account = account.after(ProviderLinked { identity: IDENTITY });
        let session = sign_in(&mut account);
        assert_eq!(
            account.unlink_provider(session, IDENTITY, passwords_work, NOW).outcome,
            outcome
        );
    }
}

#[test]
fn the_same_groups_are_not_recorded_again() {
    let mut account = provider_user();
    assert_eq!(account.run(|account| account.claim_groups(IDENTITY, Some(GROUPS))), Ok(None));
    assert_eq!(account.claim_groups(IDENTITY, Some(GROUPS)), Decision::answer(Ok(Some(GROUPS))));
}

#[test]
fn a_provider_that_stops_naming_groups_takes_them_away() {
    let mut account =
        provider_user().after(GroupsClaimed { identity: IDENTITY, groups: Some(GROUPS) });
    assert_eq!(account.run(|account| account.claim_groups(IDENTITY, None)), Ok(Some(GROUPS)));
    assert!(account.group_claims.is_empty());
}

#[test]
fn an_identity_that_is_not_linked_claims_no_groups() {
    let decision = provider_user().claim_groups(OTHER_IDENTITY, Some(GROUPS));
    assert_eq!(decision, Decision::answer(Err(ProofChanged)));
}
