//! A log to write examples in.

use std::{mem, time::Duration};

use tollpost_events::{
    AccountId, Actor, ApprovalId, Envelope, Event, EventId, GrantId, RecordId, Scope, Timestamp,
    account::{AccountEvent, Agent, AgentCredential},
    activity::{ActivityEvent, Call},
    client::{ClientEvent, Metadata},
    grant::{Basis, Delegation, Ending, GrantEvent},
    library::LibraryEvent,
};
use tollpost_projections::{Connection, Lineage, Occurrence, State};
use uuid::Uuid;

use crate::events::*;

pub struct Log {
    pub state: State,
    pub envelopes: Vec<Envelope>,
    pub now: Timestamp,
    origin: RecordId,
    actor: Actor,
}

impl Log {
    pub fn new() -> Self {
        Self {
            state: State::default(),
            envelopes: Vec::new(),
            now: START,
            origin: HOME,
            actor: Actor::Server,
        }
    }

    /// Ada has connected `GRANT`, in the first three events.
    pub fn connected() -> Self {
        let mut log = Self::new();
        log.connect(GRANT, ADA);
        log
    }

    pub fn after(&mut self, time: Duration) -> &mut Self {
        self.now = self.now + time;
        self
    }

    /// Holds for all later events.
    pub fn sent_from(&mut self, origin: RecordId) -> &mut Self {
        self.origin = origin;
        self
    }

    /// Holds for the next event only.
    pub fn by(&mut self, actor: Actor) -> &mut Self {
        self.actor = actor;
        self
    }

    pub fn append(&mut self, event: Event) -> Occurrence {
        let origin = Some(self.origin);
        let envelope = Envelope {
            id: EventId(Uuid::nil()),
            version: self.state.version(event.stream()) + 1,
            at: self.now,
            actor: mem::replace(&mut self.actor, Actor::Server),
            origin,
            event,
        };
        self.state.apply(&envelope);
        self.envelopes.push(envelope);
        Occurrence { position: self.envelopes.len() as u64, at: self.now, origin }
    }

    pub fn account(&mut self, id: AccountId, event: AccountEvent) -> Occurrence {
        self.append(Event::Account(id, event))
    }

    pub fn client(&mut self, event: ClientEvent) -> Occurrence {
        self.append(Event::Client(event.client_id().key(), event))
    }

    pub fn grant(&mut self, id: GrantId, event: GrantEvent) -> Occurrence {
        self.append(Event::Grant(id, event))
    }

    pub fn activity(&mut self, id: GrantId, event: ActivityEvent) -> Occurrence {
        self.append(Event::Activity(id, event))
    }

    pub fn library(&mut self, event: LibraryEvent) -> Occurrence {
        self.append(Event::Library(ADA, event))
    }

    pub fn create(&mut self, id: AccountId) {
        self.account(id, AccountEvent::AccountCreated(founding()));
    }

    pub fn create_agent(&mut self, credential: AgentCredential) {
        let agent = Agent { scope: Scope::parse("read"), owner: Some(ADA), credential };
        self.create(AGENT);
        self.account(AGENT, AccountEvent::AgentAdded(agent));
    }

    pub fn admit_client(&mut self) {
        let metadata = Metadata { name: None, redirect_uris: Vec::new() };
        self.client(ClientEvent::ClientAdmitted { client_id: CLIENT.into(), metadata });
    }

    pub fn show(&mut self, id: GrantId, account: AccountId) {
        self.grant(id, GrantEvent::ConsentShown(request(account, self.now)));
    }

    pub fn approve(&mut self, id: GrantId, account: AccountId) {
        self.show(id, account);
        self.grant(id, code_issued(self.now));
    }

    pub fn connect(&mut self, id: GrantId, account: AccountId) -> Occurrence {
        self.approve(id, account);
        self.grant(id, GrantEvent::CodeExchanged(issue(1, self.now)))
    }

    /// Spends the token `parent` of `GRANT`.
    pub fn refresh(&mut self, parent: u64, generation: u64) -> Occurrence {
        self.grant(GRANT, GrantEvent::RefreshRotated(rotation(parent, generation, self.now)))
    }

    pub fn start(&mut self, id: GrantId, account: AccountId, basis: Basis) -> Occurrence {
        self.grant(id, GrantEvent::GrantStarted(start(account, basis, self.now)))
    }

    /// Exchanges the parent's newest token.
    pub fn delegate(&mut self, parent: GrantId, child: GrantId) -> Occurrence {
        let grant = &self.connection(parent).grant;
        let account = grant.account;
        let delegation = Delegation {
            parent,
            token: grant.version,
            root: grant.root(parent),
            depth: grant.delegation().map_or(1, |above| above.depth + 1),
            tools: None,
        };
        self.by(access_token(parent, delegation.token));
        self.start(child, account, Basis::Delegation(delegation))
    }

    pub fn call(&mut self, id: GrantId, call: Call) -> Occurrence {
        self.activity(id, ActivityEvent::ToolCalled(call))
    }

    pub fn request_approval(&mut self, grant: GrantId) -> ApprovalId {
        let id = self.state.approvals.next_id(grant);
        self.append(Event::Approval(id, approval_requested(grant, self.now)));
        id
    }

    pub fn with_positions(&self) -> impl Iterator<Item = (u64, &Envelope)> {
        (1..).zip(&self.envelopes)
    }

    pub fn last(&self) -> &Envelope {
        self.envelopes.last().unwrap()
    }

    pub fn connection(&self, id: GrantId) -> &Connection {
        self.state.grants.connection(id).unwrap()
    }

    pub fn ending(&self, id: GrantId) -> Option<Ending> {
        self.connection(id).grant.ending()
    }

    pub fn lineage(&self, id: GrantId) -> Lineage {
        let mut lineage = Lineage::new(id);
        self.with_positions().for_each(|(position, envelope)| lineage.apply(position, envelope));
        lineage
    }
}
