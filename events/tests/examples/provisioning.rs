//! What a company's directory may do to an account over SCIM.

use tollpost_events::{
    Decision, RecordId,
    account::{Account, AccountEvent::*, AccountRefusal::*, Provisioning},
};

use crate::given::*;

const ATTRIBUTES: RecordId = record(1);

fn set_active(mut account: Account, is_active: bool) -> Account {
    account.run(|account| account.provision(Some(ATTRIBUTES), Some(is_active))).unwrap();
    account
}

fn deleted(account: Account) -> Account {
    let mut account = set_active(account, true);
    account.run(|account| account.provision(None, Some(false))).unwrap();
    account
}

fn created_by_directory() -> Account {
    invited().after(AccountProvisioned(Provisioning {
        attributes: Some(ATTRIBUTES),
        created_account: true,
        disabled_account: false,
    }))
}

#[test]
fn new_attributes_replace_the_old_record() {
    let mut account = created_by_directory();
    let replaced = account.run(|account| account.provision(Some(record(2)), None));
    assert_eq!(replaced, Ok(Some(ATTRIBUTES)));
    assert_eq!(account.provisioning.unwrap().attributes, Some(record(2)));
}

#[test]
fn the_directory_enables_an_account_that_it_alone_disabled() {
    let account = set_active(member(), false);
    assert!(account.disabled);
    assert!(!set_active(account, true).disabled);
}

#[test]
fn the_directory_cannot_enable_an_account_that_an_operator_disabled_first() {
    let account = set_active(member().after(AccountDisabled {}), false);
    assert!(set_active(account, true).disabled);
}

#[test]
fn the_directory_cannot_enable_an_account_that_an_operator_disabled_after_it() {
    let mut account = set_active(member(), false);
    account.run(|account| account.disable()).unwrap();
    assert!(set_active(account, true).disabled);
}

#[test]
fn only_a_user_whom_the_directory_had_can_be_deleted_there() {
    assert!(deleted(member()).is_deleted_in_directory());
    assert!(!set_active(member(), false).is_deleted_in_directory());
    assert!(!member().is_deleted_in_directory());
}

#[test]
fn the_directory_adopts_an_account_once() {
    assert!(member().can_be_adopted());
    assert!(!set_active(member(), true).can_be_adopted());
}

#[test]
fn a_leavers_account_is_not_adopted_until_an_operator_enables_it() {
    let account = deleted(member());
    assert!(!account.can_be_adopted());
    assert!(account.after(AccountEnabled {}).can_be_adopted());
}

#[test]
fn a_deleted_user_who_never_signed_in_can_be_added_again() {
    assert!(deleted(created_by_directory()).can_be_adopted());
}

#[test]
fn only_the_first_sign_in_is_linked_by_its_address() {
    let mut account = created_by_directory();
    account.run(|account| account.link_by_address(IDENTITY)).unwrap();
    assert_eq!(account.identities, [IDENTITY]);
    assert_eq!(account.link_by_address(record(2)), Decision::answer(Err(Exists)));
}

#[test]
fn an_address_does_not_open_an_account_that_the_directory_only_adopted() {
    let account = set_active(invited(), true);
    assert_eq!(account.link_by_address(IDENTITY), Decision::answer(Err(Exists)));
}

#[test]
fn an_address_does_not_open_a_disabled_account() {
    let account = set_active(created_by_directory(), false);
    assert_eq!(account.link_by_address(IDENTITY), Decision::answer(Err(Disabled)));
}
