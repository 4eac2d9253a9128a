use tollpost_events::{
    Decision, Digest, RecordId,
    account::{AccountRefusal::*, AgentCredential::*, Role},
    grant::AgentMethod,
};

use crate::given::*;

const KEYS: RecordId = record(1);

#[test]
fn a_credential_names_its_method_and_the_vault_records_that_it_needs() {
    let workload = |keys| Workload { identity: IDENTITY, keys };
    for (credential, method, records) in [
        (Secret(Digest::of("secret")), AgentMethod::Secret, vec![]),
        (Keys(KEYS), AgentMethod::Key, vec![KEYS]),
        (workload(None), AgentMethod::Workload, vec![IDENTITY]),
        (workload(Some(KEYS)), AgentMethod::Workload, vec![IDENTITY, KEYS]),
    ] {
        assert_eq!(credential.method(), method);
        assert_eq!(Vec::from_iter(credential.records()), records);
    }
}

#[test]
fn a_rotation_replaces_the_credential_and_is_counted() {
    let mut account = agent(Keys(KEYS));
    let secret = Secret(Digest::of("secret"));
    assert_eq!(account.run(|account| account.rotate(secret)), Ok(Keys(KEYS)));
    assert_eq!(account.rotations, 1);
    assert_eq!(account.agent.unwrap().credential, secret);
}

#[test]
fn a_person_has_no_credential_to_rotate() {
    assert_eq!(member().rotate(Keys(KEYS)), Decision::answer(Err(NotAnAgent)));
}

#[test]
fn only_an_agent_has_an_owner() {
    assert_eq!(agent(Keys(KEYS)).owner(), Some(id(1)));
    assert_eq!(member().owner(), None);
}

#[test]
fn an_agent_gets_no_password_link_role_or_place_in_the_directory() {
    let account = agent(Keys(KEYS));
    assert_eq!(account.set_password(PASSWORD), Decision::answer(Err(IsAgent)));
    assert_eq!(account.reset_password(link("secret")), Decision::answer(Err(IsAgent)));
    assert_eq!(account.set_role(Role::Operator), Decision::answer(Err(IsAgent)));
    assert_eq!(account.provision(Some(record(2)), None), Decision::answer(Err(IsAgent)));
}
