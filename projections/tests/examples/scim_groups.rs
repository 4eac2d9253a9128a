//! Who is in the directory's groups.

use std::collections::BTreeSet;

use tollpost_events::{
    AccountId, Event, RecordId, ScimGroupId, StreamId,
    account::{AccountEvent, Provisioning},
    scim_group::{GroupChange, ScimGroupEvent},
};
use uuid::Uuid;

use crate::{events::*, log::Log};

const GROUP: ScimGroupId = ScimGroupId(Uuid::from_u128(1));
const LABEL: RecordId = record(21);

fn provision(log: &mut Log, label: RecordId, added: Vec<AccountId>, removed: Vec<AccountId>) {
    let change = GroupChange { group: GROUP, label, added, removed };
    log.append(Event::ScimGroup(ScimGroupEvent::GroupProvisioned(change)));
}

fn with_ada_and_bob_in_a_group() -> Log {
    let mut log = Log::new();
    provision(&mut log, LABEL, vec![ADA, BOB], vec![]);
    log
}

fn members(log: &Log) -> &BTreeSet<AccountId> {
    &log.state.scim_groups.by_id.get(&GROUP).unwrap().members
}

#[test]
fn a_change_renames_a_group_and_removes_only_those_that_it_names() {
    let renamed = record(22);
    let mut log = with_ada_and_bob_in_a_group();
    provision(&mut log, renamed, vec![], vec![BOB]);
    assert_eq!(*members(&log), BTreeSet::from([ADA]));
    assert_eq!(log.state.scim_groups.labels_of(ADA), [renamed]);
    assert_eq!(log.state.scim_groups.labels_of(BOB), []);
    assert_eq!(log.state.version(StreamId::ScimGroups), 2);
}

#[test]
fn a_deleted_group_is_gone_for_its_members_too() {
    let mut log = with_ada_and_bob_in_a_group();
    log.append(Event::ScimGroup(ScimGroupEvent::GroupDeleted { group: GROUP, label: LABEL }));
    assert_eq!(log.state.scim_groups.by_id.len(), 0);
    assert_eq!(log.state.scim_groups.labels_of(ADA), []);
}

#[test]
fn a_person_who_is_erased_or_deleted_in_the_directory_leaves_her_groups() {
    let deleted = AccountEvent::AccountProvisioned(Provisioning::default());
    for event in [AccountEvent::AccountErased {}, deleted] {
        let mut log = with_ada_and_bob_in_a_group();
        log.account(ADA, event);
        assert_eq!(*members(&log), BTreeSet::from([BOB]));
        assert_eq!(log.state.scim_groups.labels_of(ADA), []);
    }
}
