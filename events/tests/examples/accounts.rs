//! Creating, promoting, disabling and erasing an account.

use tollpost_events::{
    Decision, Digest,
    account::{self, AccountEvent::*, AccountRefusal, Role},
};

use crate::given::*;

#[test]
fn an_account_is_created_together_with_its_way_in() {
    let invitation = [PasswordLinkIssued(link("invitation"))];
    let events = [AccountCreated(founding(None)), PasswordLinkIssued(link("invitation"))];
    assert_eq!(
        account::create(None, founding(None), &invitation),
        Decision::record(events, Ok(()))
    );
}

#[test]
fn an_account_is_not_created_twice() {
    let decision = account::create(Some(&member()), founding(None), &[]);
    assert_eq!(decision, Decision::answer(Err(AccountRefusal::Exists)));
}

#[test]
fn a_promotion_is_recorded_once() {
    let mut account = member();
    for _ in 0..2 {
        account.run(|account| account.set_role(Role::Operator)).unwrap();
        assert_eq!((account.role, account.version), (Role::Operator, 2));
    }
}

#[test]
fn disabling_is_recorded_once() {
    assert_eq!(member().disable().events, [AccountDisabled {}]);
    assert_eq!(member().after(AccountDisabled {}).disable(), Decision::answer(Ok(())));
}

#[test]
fn a_disabled_account_cannot_sign_in() {
    let account = member().after(AccountDisabled {});
    let decision = account.sign_in(PASSWORD, Digest::of("session"), NOW + HOUR);
    assert_eq!(decision, Decision::answer(Err(AccountRefusal::Disabled)));
}

#[test]
fn enabling_allows_new_sign_ins_and_brings_no_old_one_back() {
    let mut account = member();
    let old = sign_in(&mut account);
    account.run(|account| account.disable()).unwrap();
    account.run(|account| account.enable()).unwrap();
    let new = sign_in(&mut account);
    assert!(account.is_signed_in(new, NOW));
    assert!(!account.is_signed_in(old, NOW));
}

#[test]
fn erasing_is_recorded_once() {
    assert_eq!(member().erase().events, [AccountErased {}]);
    assert_eq!(member().after(AccountErased {}).erase(), Decision::answer(Ok(())));
}

#[test]
fn an_erased_account_stays_disabled_for_good() {
    let account = member().after(AccountErased {}).after(AccountDisabled {});
    let account = account.after(AccountEnabled {});
    assert!(account.erased && account.disabled);
}
