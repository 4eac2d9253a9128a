//! What the state knows of accounts and clients.

use tollpost_events::{
    Event, StreamId,
    account::{AccountEvent, AgentCredential, Provisioning},
    client::ClientEvent,
    directory::{Claim, DirectoryEvent},
    upstream::{Revocation, UpstreamEvent},
};

use crate::{events::*, log::Log};

#[test]
fn neither_agents_nor_erased_people_count_as_accounts() {
    let mut log = Log::new();
    assert!(!log.state.has_accounts());
    log.create_agent(AgentCredential::Keys(CREDENTIAL));
    assert!(!log.state.has_accounts());
    log.create(ADA);
    assert!(log.state.has_accounts());
    log.account(ADA, AccountEvent::AccountErased {});
    assert!(!log.state.has_accounts());
}

#[test]
fn erasing_an_agent_leaves_the_people_counted() {
    let mut log = Log::new();
    log.create(ADA);
    log.create_agent(AgentCredential::Keys(CREDENTIAL));
    log.account(AGENT, AccountEvent::AccountErased {});
    assert!(log.state.agents.is_empty());
    assert!(log.state.has_accounts());
}

#[test]
fn an_erased_account_stays_known_without_its_address() {
    let mut log = Log::new();
    log.create(ADA);
    assert!(!log.state.is_erased(ADA));
    assert_eq!(log.state.email(ADA), Some(EMAIL));

    log.account(ADA, AccountEvent::AccountErased {});
    assert!(log.state.is_erased(ADA) && log.state.accounts.contains_key(&ADA));
    assert_eq!(log.state.email(ADA), None);
}

#[test]
fn an_address_is_known_from_its_claim_before_the_account_exists() {
    let mut log = Log::new();
    let claim = Claim { account: ADA, email: EMAIL };
    log.append(Event::Directory(DirectoryEvent::EmailClaimed(claim)));
    assert!(!log.state.accounts.contains_key(&ADA));
    assert_eq!(log.state.email(ADA), Some(EMAIL));
    assert_eq!(log.state.email(BOB), None);
}

#[test]
fn only_an_agent_has_an_owner() {
    let mut log = Log::new();
    log.create(ADA);
    log.create_agent(AgentCredential::Keys(CREDENTIAL));
    assert_eq!(log.state.owner_of_agent(AGENT), Some(ADA));
    assert_eq!(log.state.owner_of_agent(ADA), None);
}

#[test]
fn every_workload_identity_of_an_agent_is_listed_in_order() {
    let workload = |number| AgentCredential::Workload { identity: record(number), keys: None };
    let mut log = Log::new();
    log.create_agent(workload(21));
    log.account(AGENT, AccountEvent::AgentRotated { credential: workload(22) });
    assert_eq!(log.state.workloads, [(AGENT, record(21)), (AGENT, record(22))]);
}

#[test]
fn an_identity_stays_listed_after_it_is_unlinked() {
    let identity = record(21);
    let mut log = Log::new();
    log.create(ADA);
    log.account(ADA, AccountEvent::ProviderLinked { identity });
    log.account(ADA, AccountEvent::ProviderUnlinked { identity, kept_sign_in: 1 });
    assert_eq!(log.state.identities, [(ADA, identity)]);
}

#[test]
fn every_version_of_the_attributes_from_the_directory_is_listed_in_order() {
    let mut log = Log::new();
    log.create(ADA);
    for attributes in [Some(record(21)), Some(record(22)), None] {
        let provisioning = Provisioning { attributes, ..Provisioning::default() };
        log.account(ADA, AccountEvent::AccountProvisioned(provisioning));
    }
    assert_eq!(log.state.provisionings, [(ADA, record(21)), (ADA, record(22))]);
}

#[test]
fn a_disable_retires_credentials_for_upstreams_until_they_are_erased() {
    let mut log = Log::new();
    log.create(ADA);
    log.append(Event::Upstream(ADA, upstream_linked()));
    assert!(log.state.upstream_links(ADA).to(SERVER).is_some());
    assert!(log.state.with_retired_credentials.is_empty());

    log.account(ADA, AccountEvent::AccountDisabled {});
    assert!(log.state.upstream_links(ADA).to(SERVER).is_none());
    assert!(log.state.with_retired_credentials.contains(&ADA));

    let erased = UpstreamEvent::UpstreamCredentialErased {
        server: SERVER.into(),
        credential: CREDENTIAL,
        revocation: Revocation::Revoked,
    };
    log.append(Event::Upstream(ADA, erased));
    assert!(log.state.with_retired_credentials.is_empty());
}

#[test]
fn a_link_to_an_upstream_that_lands_after_a_disable_is_retired_at_once() {
    let mut log = Log::new();
    log.create(ADA);
    log.account(ADA, AccountEvent::AccountDisabled {});
    log.append(Event::Upstream(ADA, upstream_linked()));
    assert!(log.state.upstream_links(ADA).to(SERVER).is_none());
    assert!(log.state.with_retired_credentials.contains(&ADA));
}

#[test]
fn a_blocked_client_is_listed_as_blocked() {
    let mut log = Log::new();
    log.admit_client();
    log.client(ClientEvent::ClientBlocked { client_id: CLIENT.into() });
    let listed = log.state.clients().map(|client| (client.id.as_str(), client.blocked));
    assert_eq!(Vec::from_iter(listed), [(CLIENT, true)]);
}

#[test]
fn a_stream_belongs_to_the_account_that_it_is_about() {
    let mut log = Log::connected();
    let approval = log.request_approval(GRANT);
    for (stream, owner) in [
        (StreamId::Grant(GRANT), Some(ADA)),
        (StreamId::Activity(GRANT), Some(ADA)),
        (StreamId::Approval(approval), Some(ADA)),
        (StreamId::Library(BOB), Some(BOB)),
        (StreamId::Grant(OTHER_GRANT), None),
        (StreamId::Directory, None),
    ] {
        assert_eq!(log.state.owner(stream), owner, "{stream:?}");
    }
}
