//! The states that the examples start from, and a way to move them on.

use std::time::Duration;

use tollpost_events::{
    Decision, Digest, DocumentId, Presented, RecordId, Scope, Timestamp,
    account::{Account, AccountEvent, Agent, AgentCredential, Founding, Link, Role},
    checkpoint::{CheckpointEvent, Checkpoints},
    client::{Client, ClientEvent},
    configuration::{ConfigurationEvent, Configurations},
    directory::{Directory, DirectoryEvent},
    library::{Body, Editor, Library, LibraryEvent, Quota},
    pins::{PinEvent, Pins},
};
use uuid::Uuid;

/// 2027-01-15T08:00:00Z.
pub const NOW: Timestamp = Timestamp::from_millis(1_800_000_000_000);
pub const MILLISECOND: Duration = Duration::from_millis(1);
pub const HOUR: Duration = Duration::from_secs(3600);

pub const PASSWORD: RecordId = record(100);
pub const IDENTITY: RecordId = record(101);
pub const DOCUMENT: DocumentId = DocumentId(Uuid::from_u128(102));
pub const TITLE: RecordId = record(103);
pub const BODY: RecordId = record(104);
pub const QUOTA: Quota = Quota { documents: 2, bytes: 100 };

pub const fn record(number: u128) -> RecordId {
    RecordId(Uuid::from_u128(number))
}

pub fn id<Id: From<Uuid>>(number: u128) -> Id {
    Uuid::from_u128(number).into()
}

/// It works for an hour.
pub fn link(secret: &str) -> Link {
    Link { link: Digest::of(secret), expires_at: NOW + HOUR }
}

pub fn founding(password: Option<RecordId>) -> Founding {
    Founding { email: record(200), origin_key: record(201), password, role: Role::Member }
}

/// Someone with [`PASSWORD`].
pub fn member() -> Account {
    Account::new(&founding(Some(PASSWORD)), NOW)
}

pub fn invited() -> Account {
    Account::new(&founding(None), NOW)
}

/// Someone who has no password, and signs in with [`IDENTITY`].
pub fn provider_user() -> Account {
    invited().after(AccountEvent::ProviderLinked { identity: IDENTITY })
}

/// Account 1 owns it.
pub fn agent(credential: AgentCredential) -> Account {
    let agent = Agent { scope: Scope::parse("wiki:read"), owner: Some(id(1)), credential };
    invited().after(AccountEvent::AgentAdded(agent))
}

pub fn sign_in_until(account: &mut Account, expires_at: Timestamp) -> Presented {
    let proof = account.password.unwrap_or(IDENTITY);
    let digest = Digest::of(account.version.to_string());
    account.run(|account| account.sign_in(proof, digest, expires_at)).unwrap();
    Presented { version: account.version, digest }
}

/// It lasts for an hour.
pub fn sign_in(account: &mut Account) -> Presented {
    sign_in_until(account, NOW + HOUR)
}

/// It has only [`DOCUMENT`], of 30 bytes.
pub fn library() -> Library {
    let mut library = Library::default();
    let body = Body { record: BODY, bytes: 30 };
    library.run(|library| library.save(DOCUMENT, TITLE, body, QUOTA)).unwrap();
    library
}

pub trait Aggregate: Sized {
    type Event;

    fn apply(&mut self, event: &Self::Event, at: Timestamp);

    fn after(mut self, event: Self::Event) -> Self {
        self.apply(&event, NOW);
        self
    }

    /// Decides, applies the events and gives the outcome.
    fn run<O>(&mut self, decide: impl FnOnce(&Self) -> Decision<Self::Event, O>) -> O {
        let decision = decide(self);
        decision.events.iter().for_each(|event| self.apply(event, NOW));
        decision.outcome
    }
}

impl Aggregate for Account {
    type Event = AccountEvent;

    fn apply(&mut self, event: &AccountEvent, at: Timestamp) {
        self.evolve(event, at);
    }
}

impl Aggregate for Checkpoints {
    type Event = CheckpointEvent;

    fn apply(&mut self, event: &CheckpointEvent, _: Timestamp) {
        self.evolve(event);
    }
}

impl Aggregate for Client {
    type Event = ClientEvent;

    fn apply(&mut self, event: &ClientEvent, _: Timestamp) {
        self.evolve(event);
    }
}

impl Aggregate for Configurations {
    type Event = ConfigurationEvent;

    fn apply(&mut self, event: &ConfigurationEvent, _: Timestamp) {
        self.evolve(event);
    }
}

impl Aggregate for Directory {
    type Event = DirectoryEvent;

    fn apply(&mut self, event: &DirectoryEvent, _: Timestamp) {
        self.evolve(event);
    }
}

impl Aggregate for Library {
    type Event = LibraryEvent;

    fn apply(&mut self, event: &LibraryEvent, at: Timestamp) {
        self.evolve(event, at, Editor::Person);
    }
}

impl Aggregate for Pins {
    type Event = PinEvent;

    fn apply(&mut self, event: &PinEvent, at: Timestamp) {
        self.evolve(event, at);
    }
}
