//! Which grants an event ends, also when their first event lands after it.

use tollpost_events::{
    Digest,
    account::{AccountEvent, AgentCredential},
    client::ClientEvent,
    grant::{Ending, GrantEvent, Request},
};

use crate::{events::*, log::Log};

fn with_agent() -> Log {
    let mut log = Log::new();
    log.create(ADA);
    log.create_agent(AgentCredential::Secret(Digest::of("secret")));
    log
}

#[test]
fn descendants_outlive_a_refresh_and_end_with_a_revocation() {
    let mut log = Log::connected();
    log.delegate(GRANT, CHILD);
    log.delegate(CHILD, GRANDCHILD);
    log.refresh(FIRST_TOKEN, 2);
    assert_eq!([CHILD, GRANDCHILD].map(|id| log.ending(id)), [None; 2]);
    log.grant(GRANT, REVOKED);
    assert_eq!([CHILD, GRANDCHILD].map(|id| log.ending(id)), [Some(Ending::ParentEnded); 2]);
}

#[test]
fn a_disable_ends_the_grants_of_the_persons_agents_and_nobody_elses() {
    let mut log = with_agent();
    log.start(GRANT, AGENT, agent_of_ada(0));
    log.delegate(GRANT, CHILD);
    log.connect(OTHER_GRANT, BOB);
    log.account(ADA, AccountEvent::AccountDisabled {});
    assert_eq!(
        [GRANT, CHILD, OTHER_GRANT].map(|id| log.ending(id)),
        [Some(Ending::AccountDisabled), Some(Ending::ParentEnded), None]
    );
}

#[test]
fn a_block_ends_the_grants_of_that_client_only() {
    let mut log = Log::connected();
    let request = Request { client_id: "editor".into(), ..request(ADA, log.now) };
    log.grant(OTHER_GRANT, GrantEvent::ConsentShown(request));
    log.client(ClientEvent::ClientBlocked { client_id: CLIENT.into() });
    assert_eq!([GRANT, OTHER_GRANT].map(|id| log.ending(id)), [Some(Ending::ClientBlocked), None]);
}

#[test]
fn a_grant_that_lands_after_its_agent_or_the_owner_was_disabled_never_works() {
    for disabled in [AGENT, ADA] {
        let mut log = with_agent();
        log.account(disabled, AccountEvent::AccountDisabled {});
        log.start(GRANT, AGENT, agent_of_ada(0));
        assert_eq!(log.ending(GRANT), Some(Ending::AccountDisabled));
    }
}

#[test]
fn a_grant_that_lands_after_its_client_was_blocked_never_works() {
    let mut log = Log::new();
    log.admit_client();
    log.client(ClientEvent::ClientBlocked { client_id: CLIENT.into() });
    log.connect(GRANT, ADA);
    assert_eq!(log.ending(GRANT), Some(Ending::ClientBlocked));
}

#[test]
fn after_a_rotation_only_a_grant_for_the_new_credential_works() {
    let mut log = with_agent();
    let credential = AgentCredential::Secret(Digest::of("new secret"));
    log.account(AGENT, AccountEvent::AgentRotated { credential });
    log.start(GRANT, AGENT, agent_of_ada(0));
    log.start(OTHER_GRANT, AGENT, agent_of_ada(1));
    assert_eq!([GRANT, OTHER_GRANT].map(|id| log.ending(id)), [Some(Ending::RevokedInBulk), None]);
}
