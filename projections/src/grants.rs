use std::{
    collections::{BTreeSet, HashSet},
    hash::Hash,
    ops::Range,
    time::Duration,
};

use serde::{Deserialize, Serialize};
use tollpost_events::{
    AccountId, Actor, ClientId, Envelope, GrantId, Resource, Scope, Timestamp,
    activity::Activity,
    grant::{Basis, Ending, Grant, GrantEvent},
};
use uuid::Uuid;

use crate::Shards;

/// How long a request that never connected is remembered, to explain a late form or code.
const KEEP_UNCONNECTED: Duration = Duration::from_secs(60 * 60);
/// The same for the grants of agents and sub-agents, which come in great numbers.
const KEEP_SHORT_LIVED: Duration = Duration::from_secs(24 * 60 * 60);
/// While a snapshot is written, each shard that changes is copied. With this many, most are not.
pub(crate) const GRANT_SHARDS: usize = 4096;

/// A grant, and how it has been used.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Connection {
    pub grant: Grant,
    pub activity: Activity,
    newest_used_token: u64,
}

/// Leaves out `newest_used_token`, which an archived call may have raised. It matters only in the
/// moments after a refresh.
impl PartialEq for Connection {
    fn eq(&self, other: &Self) -> bool {
        self.grant == other.grant && self.activity == other.activity
    }
}

impl Connection {
    fn new(grant: Grant) -> Self {
        Self { grant, activity: Activity::default(), newest_used_token: 0 }
    }

    /// Whether it ended so long before `now` that only the log needs to know of it.
    pub fn is_forgettable(&self, now: Timestamp) -> bool {
        now >= match self.grant.basis.as_deref() {
            Some(Basis::Agent { .. } | Basis::Delegation(_)) => {
                self.grant.ends_at() + KEEP_SHORT_LIVED
            }
            _ if self.grant.connected => self.grant.remembered_until(),
            _ => self.grant.ends_at() + KEEP_UNCONNECTED,
        }
    }

    /// Whether the tokens that replaced what `spent` issued are the newest, and show no use.
    pub fn has_unused_successor(&self, spent: &GrantEvent) -> bool {
        self.grant.current_successor(spent).is_some_and(|token| self.newest_used_token < token)
    }

    /// A refresh counts too, since read-only calls may go unrecorded.
    pub fn last_used_at(&self) -> Option<Timestamp> {
        let called = self.activity.last_used_at?;
        Some(self.grant.refreshed_at().map_or(called, |refreshed| refreshed.max(called)))
    }
}

/// Every grant that is live, or ended lately.
#[derive(Clone, Debug, Default)]
pub struct Grants {
    by_id: Shards<GrantId, Connection, GRANT_SHARDS>,
    /// Kept, since counting would visit every shard.
    len: usize,
    by_account: Shards<AccountId, BTreeSet<GrantId>>,
    /// The grants of each person's agents, without those delegated from them.
    by_owner: Shards<AccountId, BTreeSet<GrantId>>,
    /// Each with its expiry first, so that those which have run out can be skipped.
    by_parent: Shards<GrantId, BTreeSet<(Option<Timestamp>, GrantId)>>,
    texts: Texts,
}

impl PartialEq for Grants {
    fn eq(&self, other: &Self) -> bool {
        self.by_id == other.by_id && self.by_account == other.by_account
    }
}

/// One copy of each text that many grants have.
#[derive(Debug, Default)]
struct Texts {
    client_ids: HashSet<ClientId>,
    resources: HashSet<Resource>,
    scopes: HashSet<Scope>,
}

/// A clone starts empty, to keep cloning the state cheap: that happens under its lock, and the copy
/// is only read. The grants keep the texts that they have.
impl Clone for Texts {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl Texts {
    fn share(&mut self, grant: &mut Grant) {
        fn share<T: Clone + Eq + Hash>(known: &mut HashSet<T>, text: &mut T) {
            match known.get(text) {
                Some(first) => text.clone_from(first),
                None => _ = known.insert(text.clone()),
            }
        }
        share(&mut self.client_ids, &mut grant.client_id);
        share(&mut self.resources, &mut grant.resource);
        share(&mut self.scopes, &mut grant.scope);
    }
}

impl Grants {
    #[expect(clippy::len_without_is_empty, reason = "nothing asks")]
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn connection(&self, id: GrantId) -> Option<&Connection> {
        self.by_id.get(&id)
    }

    pub fn get(&self, id: GrantId) -> Option<&Grant> {
        self.connection(id).map(|connection| &connection.grant)
    }

    pub fn all(&self) -> impl Iterator<Item = (GrantId, &Connection)> {
        self.by_id.iter().map(|(id, connection)| (*id, connection))
    }

    pub fn of_account(&self, account: AccountId) -> impl Iterator<Item = (GrantId, &Connection)> {
        let ids = self.by_account.get(&account).into_iter().flatten();
        ids.filter_map(|&id| Some((id, self.connection(id)?)))
    }

    /// Adds a new grant, or one that is loaded from a snapshot.
    pub fn insert(&mut self, id: GrantId, mut connection: Connection) {
        self.texts.share(&mut connection.grant);
        let grant = &connection.grant;
        self.by_account.update(grant.account, |ids| _ = ids.insert(id));
        if let Some(owner) = grant.basis.as_deref().and_then(Basis::owner) {
            self.by_owner.update(owner, |ids| _ = ids.insert(id));
        }
        if let Some(delegation) = grant.delegation() {
            self.by_parent.update(delegation.parent, |ids| _ = ids.insert((grant.max_expiry, id)));
        }
        self.len += usize::from(!self.by_id.contains_key(&id));
        self.by_id.insert(id, connection);
    }

    /// How many grants that descend from `id` still work.
    pub fn count_descendants(&self, id: GrantId, now: Timestamp) -> usize {
        let soonest = (Some(now + Duration::from_millis(1)), GrantId(Uuid::nil()));
        let unexpired = self.by_parent.get(&id).into_iter().flat_map(|ids| ids.range(soonest..));
        let live = unexpired.filter(|(_, child)| self.get(*child).is_some_and(Grant::is_open));
        live.map(|(_, child)| 1 + self.count_descendants(*child, now)).sum()
    }

    /// The first time that a token of `id`, or of a grant that descends from it, came without its key,
    /// and whose it was.
    pub fn first_misuse(&self, id: GrantId) -> Option<(Timestamp, GrantId)> {
        let children = self.by_parent.get(&id).into_iter().flatten();
        let own = self.get(id).and_then(Grant::misused_at).map(|at| (at, id));
        children.filter_map(|(_, child)| self.first_misuse(*child)).chain(own).min()
    }

    pub(crate) fn apply(&mut self, id: GrantId, event: &GrantEvent, envelope: &Envelope) {
        let &Envelope { origin, at, .. } = envelope;
        if let GrantEvent::ConsentShown(request) = event {
            self.insert(id, Connection::new(Grant::new(request)));
        } else if let GrantEvent::GrantStarted(start) = event {
            self.insert(id, Connection::new(Grant::started(start, origin, at)));
            // An exchange is a use of the parent's token.
            if let Some(delegation) = start.basis.delegation()
                && let Some(parent) = self.by_id.get_mut(&delegation.parent)
            {
                parent.newest_used_token = parent.newest_used_token.max(delegation.token);
                parent.activity.last_used_at.iter_mut().for_each(|time| *time = at);
            }
        } else if let Some(connection) = self.by_id.get_mut(&id) {
            let was_open = connection.grant.is_open();
            connection.grant.evolve(event, origin, at);
            if let GrantEvent::CodeIssued(_) = event {
                self.texts.share(&mut connection.grant);
            }
            if was_open && !connection.grant.is_open() {
                self.end_descendants(id, at);
            }
        }
    }

    /// Ends a grant and its descendants. Answers whether it was open.
    pub(crate) fn end(&mut self, id: GrantId, ending: Ending, at: Timestamp) -> bool {
        let was_open = self.by_id.get_mut(&id).is_some_and(|found| found.grant.end(ending, at));
        if was_open {
            self.end_descendants(id, at);
        }
        was_open
    }

    fn end_descendants(&mut self, id: GrantId, at: Timestamp) {
        let children = self.by_parent.get(&id).into_iter().flatten().map(|(_, child)| *child);
        for child in Vec::from_iter(children) {
            self.end(child, Ending::ParentEnded, at);
        }
    }

    /// Answers how many were still open.
    pub(crate) fn end_of_agents_owned_by(&mut self, owner: AccountId, at: Timestamp) -> usize {
        let ids = self.by_owner.get(&owner).cloned().unwrap_or_default();
        ids.into_iter().filter(|id| self.end(*id, Ending::AccountDisabled, at)).count()
    }

    /// For a past state, in which nothing else of a call matters.
    pub fn add_use(&mut self, id: GrantId, at: Timestamp) {
        if let Some(Connection { activity, .. }) = self.by_id.get_mut(&id) {
            activity.last_used_at = activity.last_used_at.max(Some(at));
        }
    }

    pub(crate) fn apply_activity(&mut self, id: GrantId, envelope: &Envelope) {
        if let Some(connection) = self.by_id.get_mut(&id) {
            connection.activity.evolve(envelope.version, envelope.at);
            if let Actor::AccessToken { token, .. } = envelope.actor {
                connection.newest_used_token = connection.newest_used_token.max(token);
            }
        }
    }

    /// Answers how many were still open. A tree has one account and one client, so this and
    /// [`Self::end_of_client`] reach every descendant themselves.
    pub(crate) fn end_of_account(
        &mut self,
        account: AccountId,
        ending: Ending,
        at: Timestamp,
    ) -> usize {
        let ids = self.by_account.get(&account).into_iter().flatten();
        ids.filter(|id| {
            self.by_id.get_mut(id).is_some_and(|connection| connection.grant.end(ending, at))
        })
        .count()
    }

    pub(crate) fn end_of_client(
        &mut self,
        client: &ClientId,
        ending: Ending,
        at: Timestamp,
    ) -> usize {
        let own = Vec::from_iter(
            self.all()
                .filter(|(_, connection)| connection.grant.client_id == *client)
                .map(|(id, _)| id),
        );
        own.iter()
            .filter(|id| {
                self.by_id.get_mut(id).is_some_and(|connection| connection.grant.end(ending, at))
            })
            .count()
    }

    pub(crate) fn forget_ended(&mut self, now: Timestamp, shards: Range<usize>) {
        let all = self.by_id.iter_in(shards.clone());
        let idle = all.filter(|(_, kept)| kept.grant.has_forgettable_token(now));
        for id in Vec::from_iter(idle.map(|(id, _)| *id)) {
            if let Some(Connection { grant, .. }) = self.by_id.get_mut(&id) {
                grant.forget_expired_tokens(now);
            }
        }

        let old = self.by_id.iter_in(shards).filter(|(_, kept)| kept.is_forgettable(now));
        let places = old.map(|(id, Connection { grant, .. })| {
            (*id, grant.account, grant.basis.clone(), grant.max_expiry)
        });
        for (id, account, basis, expiry) in Vec::from_iter(places) {
            self.by_id.remove(&id);
            self.len -= 1;
            self.by_account.remove_from_set(account, &id);
            if let Some(owner) = basis.as_deref().and_then(Basis::owner) {
                self.by_owner.remove_from_set(owner, &id);
            }
            if let Some(delegation) = basis.as_deref().and_then(Basis::delegation) {
                self.by_parent.remove_from_set(delegation.parent, &(expiry, id));
            }
        }
    }
}
