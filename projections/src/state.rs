use std::collections::{BTreeSet, HashMap};

use serde::{Deserialize, Serialize};
use strum::IntoEnumIterator;
use tollpost_events::{
    AccountId, Actor, ClientId, ClientKey, Digest, DocumentId, Envelope, Event, LiveRecord,
    RecordId, RecordKind, Retention, StreamId, Timestamp,
    account::{Account, AccountEvent, Agent},
    approval::{Approval, Moment},
    checkpoint::Checkpoints,
    client::{Client, ClientEvent},
    configuration::Configurations,
    directory::Directory,
    grant::{Basis, Ending, Grant, GrantEvent},
    library::{Document, Editor, Library, LibraryEvent},
    pins::Pins,
    upstream::UpstreamLinks,
};

use crate::{Grants, ScimGroups, Shards, approvals::Approvals, grants::GRANT_SHARDS};

static EMPTY_LIBRARY: Library = Library::EMPTY;
static NO_LINKS: UpstreamLinks = UpstreamLinks::EMPTY;

/// Everything that requests are answered from. It holds ids, never a name or a secret.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct State {
    pub directory: Directory,
    pub accounts: Shards<AccountId, Account>,
    /// Skipped here because a snapshot writes the grants separately, in batches.
    #[serde(skip)]
    pub grants: Grants,
    pub checkpoints: Checkpoints,
    pub configurations: Configurations,
    pub approvals: Approvals,
    pub pins: Pins,
    pub scim_groups: ScimGroups,
    /// Those that have not been erased.
    pub agents: BTreeSet<AccountId>,
    /// Every workload identity that an agent ever had, in order.
    pub workloads: Vec<(AccountId, RecordId)>,
    /// Every version of a person's attributes from the directory, in order.
    pub provisionings: Vec<(AccountId, RecordId)>,
    /// How many accounts have been erased.
    pub erasures: u64,
    /// Every identity that was ever linked, in order. Its account says whether it still is.
    pub identities: Vec<(AccountId, RecordId)>,
    /// The accounts with credentials for upstreams that wait to be revoked and erased.
    pub with_retired_credentials: BTreeSet<AccountId>,
    upstream_links: Shards<AccountId, UpstreamLinks>,
    clients: Shards<ClientKey, Client>,
    libraries: Shards<AccountId, Library>,
    /// The owners of shared documents.
    sharers: HashMap<DocumentId, AccountId>,
}

impl State {
    pub fn apply(&mut self, envelope: &Envelope) {
        let at = envelope.at;
        match &envelope.event {
            Event::Grant(id, event) => self.grants.apply(*id, event, envelope),
            Event::Activity(id, _) => self.grants.apply_activity(*id, envelope),
            Event::Approval(id, event) => self.approvals.apply(*id, event, envelope),
            Event::Pins(event) => self.pins.evolve(event, at),
            Event::ScimGroup(event) => self.scim_groups.apply(event, at),
            Event::Directory(event) => self.directory.evolve(event),
            Event::Account(id, event) => self.apply_account(*id, event, at),
            Event::Library(id, event) => self.apply_library(*id, event, envelope),
            Event::Upstream(id, event) => {
                self.upstream_links.update(*id, |links| links.evolve(event, at));
                self.settle_upstream_links(*id, at);
            }
            Event::Client(key, event) => self.apply_client(*key, event),
            Event::Checkpoint(event) => self.checkpoints.evolve(event),
            Event::Configuration(event) => self.configurations.evolve(event),
        }
        self.cascade(envelope);
    }

    fn apply_account(&mut self, id: AccountId, event: &AccountEvent, at: Timestamp) {
        if let Some(account) = self.accounts.get_mut(&id) {
            account.evolve(event, at);
        } else if let AccountEvent::AccountCreated(founding) = event {
            self.accounts.insert(id, Account::new(founding, at));
        }
        let entry = |record| (id, record);
        match event {
            AccountEvent::ProviderLinked { identity } => self.identities.push(entry(*identity)),
            AccountEvent::AgentAdded(Agent { credential, .. })
            | AccountEvent::AgentRotated { credential } => {
                self.agents.insert(id);
                self.workloads.extend(credential.workload().map(entry));
            }
            AccountEvent::AccountProvisioned(provisioning) => match provisioning.attributes {
                Some(attributes) => self.provisionings.push(entry(attributes)),
                None => self.scim_groups.leave_all(id),
            },
            AccountEvent::AccountErased {} => {
                self.erasures += 1;
                self.agents.remove(&id);
                self.scim_groups.leave_all(id);
            }
            _ => {}
        }
        self.close_library_if_disabled(id);
        self.settle_upstream_links(id, at);
    }

    /// A link can be decided just before a disable, and land just after.
    fn settle_upstream_links(&mut self, id: AccountId, at: Timestamp) {
        let Some(links) = self.upstream_links.get_mut(&id) else { return };
        if self.accounts.get(&id).is_some_and(|account| account.disabled) {
            links.retire_all(at);
        }
        if links.retired.is_empty() {
            self.with_retired_credentials.remove(&id);
        } else {
            self.with_retired_credentials.insert(id);
        }
    }

    fn apply_library(&mut self, id: AccountId, event: &LibraryEvent, envelope: &Envelope) {
        let editor = match envelope.actor {
            // What a delegated grant shares counts as its root's, so that it is found there.
            Actor::AccessToken { grant, .. } => self
                .grants
                .get(grant)
                .map(|found| Editor::Assistant(found.root(grant), found.client_id.clone())),
            Actor::ApiKey { .. } => Some(Editor::Key),
            _ => None,
        };
        self.libraries.update(id, |library| {
            library.evolve(event, envelope.at, editor.unwrap_or(Editor::Person))
        });
        match event {
            LibraryEvent::DocumentShared(_) => _ = self.sharers.insert(event.document(), id),
            LibraryEvent::DocumentUnshared { .. } | LibraryEvent::DocumentDeleted { .. } => {
                _ = self.sharers.remove(&event.document())
            }
            LibraryEvent::DocumentSaved(_) | LibraryEvent::DocumentUpdated(_) => {}
        }
        // A change can be decided just before a disable, and land just after.
        self.close_library_if_disabled(id);
    }

    fn close_library_if_disabled(&mut self, id: AccountId) {
        let Some(account) = self.accounts.get(&id).filter(|account| account.disabled) else {
            return;
        };
        let Some(library) = self.libraries.get_mut(&id) else { return };
        library.documents.keys().for_each(|document| _ = self.sharers.remove(document));
        if account.erased { library.empty() } else { library.end_shares() }
    }

    fn apply_client(&mut self, key: ClientKey, event: &ClientEvent) {
        if let Some(client) = self.clients.get_mut(&key) {
            client.evolve(event);
        } else if let ClientEvent::ClientAdmitted { client_id, metadata } = event {
            self.clients.insert(key, Client::new(client_id, metadata));
        }
    }

    /// Ends the grants that an event about a whole account or client ends, and counts them.
    pub(crate) fn cascade(&mut self, Envelope { event, at, .. }: &Envelope) -> usize {
        let grants = &mut self.grants;
        match event {
            Event::Account(id, event) => match event {
                AccountEvent::AccountDisabled {} | AccountEvent::AccountErased {} => {
                    grants.end_of_account(*id, Ending::AccountDisabled, *at)
                        + grants.end_of_agents_owned_by(*id, *at)
                }
                AccountEvent::AccountGrantsRevoked {} | AccountEvent::AgentRotated { .. } => {
                    grants.end_of_account(*id, Ending::RevokedInBulk, *at)
                }
                AccountEvent::AccountCreated(_)
                | AccountEvent::AgentAdded(_)
                | AccountEvent::AccountProvisioned(_)
                | AccountEvent::SignedIn { .. }
                | AccountEvent::SignInFailed {}
                | AccountEvent::AdmissionRefused { .. }
                | AccountEvent::SignedOut { .. }
                | AccountEvent::PasswordChanged { .. }
                | AccountEvent::PasswordRemoved {}
                | AccountEvent::PasswordLinkIssued(_)
                | AccountEvent::ProviderLinked { .. }
                | AccountEvent::ProviderUnlinked { .. }
                | AccountEvent::GroupsClaimed { .. }
                | AccountEvent::ApiKeyCreated(_)
                | AccountEvent::ApiKeyRevoked { .. }
                | AccountEvent::RoleChanged { .. }
                | AccountEvent::AccountEnabled {} => 0,
            },
            Event::Client(_, event) => match event {
                ClientEvent::ClientBlocked { client_id } => {
                    grants.end_of_client(client_id, Ending::ClientBlocked, *at)
                }
                ClientEvent::ClientGrantsRevoked { client_id } => {
                    grants.end_of_client(client_id, Ending::RevokedInBulk, *at)
                }
                ClientEvent::ClientAdmitted { .. }
                | ClientEvent::ClientMetadataChanged { .. }
                | ClientEvent::ClientUnblocked { .. } => 0,
            },
            Event::Grant(id, GrantEvent::ConsentShown(_) | GrantEvent::GrantStarted(_)) => {
                let ending = self.grants.get(*id).and_then(|grant| self.why_too_late(grant));
                ending.map_or(0, |ending| usize::from(self.grants.end(*id, ending, *at)))
            }
            Event::Grant(..)
            | Event::Activity(..)
            | Event::Approval(..)
            | Event::Pins(_)
            | Event::ScimGroup(_)
            | Event::Directory(_)
            | Event::Library(..)
            | Event::Upstream(..)
            | Event::Checkpoint(_)
            | Event::Configuration(_) => 0,
        }
    }

    /// A grant's first event can be decided just before something that would have ended the grant,
    /// and land just after.
    fn why_too_late(&self, grant: &Grant) -> Option<Ending> {
        let basis = grant.basis.as_deref();
        let account = self.accounts.get(&grant.account);
        if self.is_disabled(grant.account)
            || basis.and_then(Basis::owner).is_some_and(|owner| self.is_disabled(owner))
        {
            return Some(Ending::AccountDisabled);
        }
        if self.client(&grant.client_id).is_some_and(|client| client.blocked) {
            return Some(Ending::ClientBlocked);
        }
        match basis? {
            Basis::Agent { rotations, .. } => {
                (*rotations < account?.rotations).then_some(Ending::RevokedInBulk)
            }
            Basis::Delegation(delegation) => {
                let parent = self.grants.get(delegation.parent);
                (!parent.is_some_and(Grant::is_open)).then_some(Ending::ParentEnded)
            }
            Basis::ConnectionToken { .. } => None,
        }
    }

    pub fn is_disabled(&self, id: AccountId) -> bool {
        self.accounts.get(&id).is_some_and(|account| account.disabled)
    }

    /// The person who answers for an account, if it is an agent's and has one.
    pub fn owner_of_agent(&self, id: AccountId) -> Option<AccountId> {
        self.accounts.get(&id)?.owner()
    }

    /// Drops expired access tokens, and grants that ended long before `now`, so that memory follows
    /// what is live. No answer about a credential depends on whether this has run.
    pub fn forget_ended(&mut self, now: Timestamp) {
        self.grants.forget_ended(now, 0..GRANT_SHARDS);
    }

    pub fn moment_for(&self, approval: &Approval, now: Timestamp) -> Moment {
        let grant = self.grants.get(approval.request.grant);
        Moment { now, is_grant_open: grant.is_some_and(|grant| grant.is_open()) }
    }

    pub fn client(&self, id: &ClientId) -> Option<&Client> {
        self.clients.get(&id.key())
    }

    pub fn clients(&self) -> impl Iterator<Item = &Client> {
        self.clients.iter().map(|(_, client)| client)
    }

    /// Agents do not count.
    pub fn has_accounts(&self) -> bool {
        self.accounts.len() as u64 > self.erasures + self.agents.len() as u64
    }

    pub fn is_erased(&self, id: AccountId) -> bool {
        self.accounts.get(&id).is_some_and(|account| account.erased)
    }

    /// The vault record of an account's address, also while it is only claimed.
    pub fn email(&self, id: AccountId) -> Option<RecordId> {
        match self.accounts.get(&id) {
            Some(account) => (!account.erased).then_some(account.email),
            None => self
                .directory
                .claims
                .iter()
                .rfind(|claim| claim.account == id)
                .map(|claim| claim.email),
        }
    }

    pub fn library(&self, account: AccountId) -> &Library {
        self.libraries.get(&account).unwrap_or(&EMPTY_LIBRARY)
    }

    pub fn upstream_links(&self, account: AccountId) -> &UpstreamLinks {
        self.upstream_links.get(&account).unwrap_or(&NO_LINKS)
    }

    /// The document that a share's link opens, and its owner.
    pub fn shared(&self, id: DocumentId, link: Digest) -> Option<(AccountId, &Document)> {
        let owner = *self.sharers.get(&id)?;
        let document = self.library(owner).documents.get(&id)?;
        (document.share.as_ref()?.link.digest == link).then_some((owner, document))
    }

    /// The version that an append to `stream` must expect.
    pub fn version(&self, stream: StreamId) -> u64 {
        let version = match stream {
            StreamId::Grant(id) => self.grants.get(id).map(|grant| grant.version),
            StreamId::Activity(id) => {
                self.grants.connection(id).map(|connection| connection.activity.version)
            }
            StreamId::Approval(id) => self.approvals.get(id).map(|approval| approval.version),
            StreamId::Pins => Some(self.pins.version),
            StreamId::ScimGroups => Some(self.scim_groups.version),
            StreamId::Directory => Some(self.directory.version),
            StreamId::Checkpoints => Some(self.checkpoints.version),
            StreamId::Configuration => Some(self.configurations.version),
            StreamId::Account(id) => self.accounts.get(&id).map(|account| account.version),
            StreamId::Library(id) => Some(self.library(id).version),
            StreamId::Upstream(id) => Some(self.upstream_links(id).version),
            StreamId::Client(key) => self.clients.get(&key).map(|client| client.version),
        };
        version.unwrap_or(0)
    }

    /// The account that a stream is about.
    pub fn owner(&self, stream: StreamId) -> Option<AccountId> {
        match stream {
            StreamId::Grant(id) | StreamId::Activity(id) => {
                self.grants.get(id).map(|grant| grant.account)
            }
            StreamId::Account(id) | StreamId::Library(id) | StreamId::Upstream(id) => Some(id),
            StreamId::Approval(id) => {
                self.approvals.get(id).map(|approval| approval.request.account)
            }
            StreamId::Directory
            | StreamId::Pins
            | StreamId::ScimGroups
            | StreamId::Client(_)
            | StreamId::Checkpoints
            | StreamId::Configuration => None,
        }
    }

    /// The vault records of `account` that the state points to. The sweep erases any other record
    /// that is kept only while it is in use.
    pub fn records_in_use(&self, id: AccountId) -> HashMap<RecordId, RecordKind> {
        let account = self.accounts.get(&id).filter(|account| !account.erased);
        let documents = || self.library(id).documents.values();
        let shares = || documents().filter_map(|document| document.share.as_deref());
        let of_kind = |kind: RecordKind| -> Vec<RecordId> {
            let Retention::WhileInUse(live) = kind.retention() else { return Vec::new() };
            match live {
                LiveRecord::Email => Vec::from_iter(self.email(id)),
                LiveRecord::OriginKey => Vec::from_iter(account.map(|account| account.origin_key)),
                LiveRecord::Password => {
                    Vec::from_iter(account.and_then(|account| account.password))
                }
                LiveRecord::Identity => {
                    account.map(|account| account.identities.clone()).unwrap_or_default()
                }
                LiveRecord::GroupClaim => account
                    .iter()
                    .flat_map(|account| account.group_claims.values())
                    .copied()
                    .collect(),
                LiveRecord::AgentCredential => {
                    let agent = account.and_then(|account| account.agent.as_ref());
                    agent.iter().flat_map(|agent| agent.credential.records()).collect()
                }
                LiveRecord::ScimUser => {
                    Vec::from_iter(account.and_then(|account| account.provisioning?.attributes))
                }
                LiveRecord::Title => documents().map(|document| document.revision.title).collect(),
                LiveRecord::Body => documents().map(|document| document.revision.body).collect(),
                LiveRecord::ShareLink => shares().map(|share| share.link.secret).collect(),
                LiveRecord::Recipients => shares().filter_map(|share| share.recipients).collect(),
                LiveRecord::UpstreamCredential => {
                    let links = account.map_or(&NO_LINKS, |_| self.upstream_links(id));
                    let retired = links.retired.iter().map(|retired| retired.credential);
                    links.links.iter().map(|link| link.credential).chain(retired).collect()
                }
            }
        };
        RecordKind::iter()
            .flat_map(|kind| of_kind(kind).into_iter().map(move |record| (record, kind)))
            .collect()
    }
}
