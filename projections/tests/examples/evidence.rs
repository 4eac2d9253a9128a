//! Which events are evidence about a tree or a person.

use tollpost_events::{account::AccountEvent, activity::Outcome, client::ClientEvent};
use tollpost_projections::{About, Evidence};

use crate::{events::*, log::Log};

fn admitted_positions(log: &Log, about: About) -> Vec<u64> {
    let mut evidence = Evidence::new(about);
    let admitted = log.with_positions().filter(|(_, envelope)| evidence.admits(envelope));
    admitted.map(|(position, _)| position).collect()
}

#[test]
fn the_evidence_of_a_tree_has_its_descendants_and_no_other_grant() {
    let mut log = Log::connected();
    log.connect(OTHER_GRANT, ADA);
    log.call(OTHER_GRANT, call("search", Outcome::Ok));
    let delegated = log.delegate(GRANT, CHILD).position;
    let called = log.call(CHILD, call("search", Outcome::Ok)).position;
    assert_eq!(admitted_positions(&log, About::Tree(GRANT)), [1, 2, 3, delegated, called]);
}

#[test]
fn the_evidence_of_a_person_has_her_account_and_grants_and_nobody_elses() {
    let mut log = Log::connected();
    log.connect(OTHER_GRANT, BOB);
    log.account(BOB, AccountEvent::SignInFailed {});
    let failed = log.account(ADA, AccountEvent::SignInFailed {}).position;
    assert_eq!(admitted_positions(&log, About::Account(ADA)), [1, 2, 3, failed]);
}

#[test]
fn an_event_about_an_account_belongs_to_a_tree_only_if_it_ended_it() {
    let mut log = Log::connected();
    log.account(ADA, AccountEvent::SignInFailed {});
    log.account(BOB, AccountEvent::AccountDisabled {});
    let ended = log.account(ADA, AccountEvent::AccountDisabled {}).position;
    log.account(ADA, AccountEvent::AccountErased {});
    assert_eq!(admitted_positions(&log, About::Tree(GRANT)), [1, 2, 3, ended]);
}

#[test]
fn an_event_about_a_client_belongs_to_a_tree_only_if_it_ended_it() {
    let mut log = Log::connected();
    log.client(ClientEvent::ClientBlocked { client_id: "editor".into() });
    let ended = log.client(ClientEvent::ClientBlocked { client_id: CLIENT.into() }).position;
    assert_eq!(admitted_positions(&log, About::Tree(GRANT)), [1, 2, 3, ended]);
}

#[test]
fn the_evidence_of_an_agents_grant_has_the_disable_of_its_owner() {
    let mut log = Log::new();
    log.start(GRANT, AGENT, agent_of_ada(0));
    log.account(ADA, AccountEvent::AccountDisabled {});
    assert_eq!(admitted_positions(&log, About::Tree(GRANT)), [1, 2]);
}
