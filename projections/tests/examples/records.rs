//! The vault records that the sweep must keep.

use std::collections::HashMap;

use tollpost_events::{
    Event, RecordId, RecordKind,
    account::{AccountEvent, AgentCredential, Provisioning},
    library::LibraryEvent,
};

use crate::{events::*, log::Log};

const IDENTITY: RecordId = record(21);
const GROUPS: RecordId = record(22);
const ATTRIBUTES: RecordId = record(23);
const RECIPIENTS: RecordId = record(24);

fn with_every_kind_of_record() -> Log {
    let provisioning = Provisioning { attributes: Some(ATTRIBUTES), ..Provisioning::default() };
    let mut log = Log::new();
    log.create(ADA);
    log.account(ADA, AccountEvent::ProviderLinked { identity: IDENTITY });
    log.account(ADA, AccountEvent::GroupsClaimed { identity: IDENTITY, groups: Some(GROUPS) });
    log.account(ADA, AccountEvent::AccountProvisioned(provisioning));
    log.library(LibraryEvent::DocumentSaved(revision()));
    log.library(shared_with(Some(RECIPIENTS)));
    log.append(Event::Upstream(ADA, upstream_linked()));
    log
}

#[test]
fn every_record_that_a_person_points_to_is_in_use() {
    let expected = HashMap::from([
        (EMAIL, RecordKind::Email),
        (ORIGIN_KEY, RecordKind::OriginKey),
        (PASSWORD, RecordKind::Password),
        (IDENTITY, RecordKind::Identity),
        (GROUPS, RecordKind::GroupClaim),
        (ATTRIBUTES, RecordKind::ScimUser),
        (TITLE, RecordKind::Title),
        (BODY, RecordKind::Body),
        (SHARE_SECRET, RecordKind::ShareLink),
        (RECIPIENTS, RecordKind::Recipients),
        (CREDENTIAL, RecordKind::UpstreamCredential),
    ]);
    assert_eq!(with_every_kind_of_record().state.records_in_use(ADA), expected);
}

#[test]
fn the_keys_of_an_agent_are_in_use() {
    let mut log = Log::new();
    log.create_agent(AgentCredential::Keys(CREDENTIAL));
    assert_eq!(log.state.records_in_use(AGENT)[&CREDENTIAL], RecordKind::AgentCredential);
}

#[test]
fn a_credential_that_waits_to_be_revoked_is_still_in_use() {
    let mut log = with_every_kind_of_record();
    log.account(ADA, AccountEvent::AccountDisabled {});
    assert_eq!(log.state.records_in_use(ADA)[&CREDENTIAL], RecordKind::UpstreamCredential);
}

#[test]
fn an_erased_account_has_no_record_in_use() {
    let mut log = with_every_kind_of_record();
    log.account(ADA, AccountEvent::AccountErased {});
    assert_eq!(log.state.records_in_use(ADA), HashMap::new());
}
