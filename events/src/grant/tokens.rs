//! The tokens of a connected grant that can still be used. Its size does not depend on history.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use thin_vec::{ThinVec, thin_vec};

use super::{Generation, GrantEvent, Issue, Rotation, Start};
use crate::{Digest, Presented, RecordId, Scope, Timestamp};

/// Past this many access tokens, the oldest stops working.
const MAX_ACCESS_TOKENS: usize = 32;
/// How many siblings one generation can have.
const MAX_SIBLINGS: usize = 15;
/// How many retired generations can be within their grace windows at once.
const MAX_GRACE_WINDOWS: usize = 1024;

#[derive(Clone, Copy, Debug)]
pub struct Lifetimes {
    pub access: Duration,
    pub refresh: Duration,
    pub grace: Duration,
}

/// Digests of the two tokens that the caller made, in case they are issued.
#[derive(Clone, Copy, Debug)]
pub struct Minted {
    pub access: Digest,
    pub refresh: Digest,
}

/// What must be read from the store to judge a secret that is not live.
#[derive(Clone, Debug)]
pub struct Lookup {
    /// The event at the version that the secret names.
    pub named: GrantEvent,
    /// The id of the origin that now presents it.
    pub origin: Option<RecordId>,
}

/// A live access token.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Access<'a> {
    pub scope: &'a Scope,
    pub issued_at: Timestamp,
    pub expires_at: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct AccessToken {
    token: Presented,
    issued_at: Timestamp,
    expires_at: Timestamp,
    /// Set only if the token's scope differs from the grant's.
    scope: Option<Scope>,
}

/// The time in which a retired generation may still ask for siblings.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct GraceWindow {
    generation: u64,
    until: Timestamp,
    /// The origin of the rotation that opened the window.
    origin: Option<RecordId>,
    is_open_to_all: bool,
}

impl GraceWindow {
    fn opened_by(rotation: &Rotation, generation: u64, origin: Option<RecordId>) -> Option<Self> {
        let until = rotation.grace_until.or(origin.and(rotation.same_origin_grace_until))?;
        Some(Self { generation, until, origin, is_open_to_all: rotation.grace_until.is_some() })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Tokens {
    pub generation: u64,
    pub refresh_expires_at: Timestamp,
    pub refreshed_at: Option<Timestamp>,
    /// The current generation: one token, and its siblings.
    refresh: Vec<Presented>,
    /// These two are empty in an idle grant, where each then takes a third of a `Vec`'s room.
    access: ThinVec<AccessToken>,
    grace: ThinVec<GraceWindow>,
}

impl Tokens {
    pub fn first(issued: &Issue, version: u64, granted: &Scope, at: Timestamp) -> Self {
        let mut tokens = Self {
            generation: issued.generation,
            refresh_expires_at: issued.refresh_expires_at,
            refreshed_at: None,
            refresh: Vec::with_capacity(1),
            access: ThinVec::new(),
            grace: ThinVec::new(),
        };
        tokens.add(issued, version, granted, at);
        tokens
    }

    pub fn access_only(start: &Start, at: Timestamp) -> Self {
        let token = Presented { version: 1, digest: start.access };
        Self {
            generation: 1,
            refresh_expires_at: start.expires_at,
            refreshed_at: None,
            refresh: Vec::new(),
            access: thin_vec![AccessToken {
                token,
                issued_at: at,
                expires_at: start.expires_at,
                scope: None,
            }],
            grace: ThinVec::new(),
        }
    }

    pub fn rotate(
        &mut self,
        rotation: &Rotation,
        version: u64,
        granted: &Scope,
        origin: Option<RecordId>,
        at: Timestamp,
    ) {
        self.access.retain(|token| at < token.expires_at);
        self.grace.retain(|window| at < window.until);
        if !rotation.sibling {
            if let Some(window) = GraceWindow::opened_by(rotation, self.generation, origin) {
                push_bounded(&mut self.grace, window, MAX_GRACE_WINDOWS);
            }
            self.refresh.clear();
            self.generation = rotation.issued.generation;
            self.refresh_expires_at = rotation.issued.refresh_expires_at;
        }
        self.refreshed_at = Some(at);
        self.add(&rotation.issued, version, granted, at);
    }

    pub fn has_forgettable(&self, now: Timestamp) -> bool {
        self.access.iter().any(|token| token.expires_at <= now.min(self.refresh_expires_at))
    }

    /// A token that outlived the refresh token stays, since it says when the grant ended.
    pub fn forget_expired(&mut self, now: Timestamp) {
        self.access.retain(|token| token.expires_at > now.min(self.refresh_expires_at));
        self.access.shrink_to_fit();
    }

    pub fn current(&self) -> Generation {
        Generation {
            generation: self.generation,
            refresh: self.refresh.clone(),
            refresh_expires_at: self.refresh_expires_at,
        }
    }

    /// Undoes the rotation at version `withdrawn`.
    pub fn restore(&mut self, earlier: &Generation, withdrawn: u64) {
        self.access.retain(|access| access.token.version != withdrawn);
        self.grace.retain(|window| window.generation < earlier.generation);
        self.generation = earlier.generation;
        self.refresh.clone_from(&earlier.refresh);
        self.refresh_expires_at = earlier.refresh_expires_at;
    }

    /// What an ended grant keeps: enough to tell a current refresh token from a retired one. Its
    /// grace windows close to other origins, because an ended grant issues no sibling whose use
    /// could reveal a theft later.
    pub fn after_end(&self) -> Self {
        let narrowed = |window: &GraceWindow| GraceWindow { is_open_to_all: false, ..*window };
        Self {
            access: ThinVec::new(),
            grace: self.grace.iter().map(narrowed).collect(),
            ..self.clone()
        }
    }

    /// The current generation's refresh tokens, oldest first.
    pub fn refresh_tokens(&self) -> &[Presented] {
        &self.refresh
    }

    fn add(&mut self, issued: &Issue, version: u64, granted: &Scope, at: Timestamp) {
        self.refresh.push(Presented { version, digest: issued.refresh });
        let token = AccessToken {
            token: Presented { version, digest: issued.access },
            issued_at: at,
            expires_at: issued.access_expires_at,
            scope: (issued.scope != *granted).then(|| issued.scope.clone()),
        };
        push_bounded(&mut self.access, token, MAX_ACCESS_TOKENS);
    }

    pub fn access<'a>(
        &'a self,
        presented: Presented,
        granted: &'a Scope,
        now: Timestamp,
    ) -> Option<Access<'a>> {
        let found = self
            .access
            .iter()
            .find(|access| access.token == presented && now < access.expires_at)?;
        Some(Access {
            scope: found.scope.as_ref().unwrap_or(granted),
            issued_at: found.issued_at,
            expires_at: found.expires_at,
        })
    }

    pub fn live(&self, now: Timestamp) -> (Vec<u64>, Vec<u64>) {
        let access = self
            .access
            .iter()
            .filter(|access| now < access.expires_at)
            .map(|access| access.token.version);
        let refresh = self
            .refresh
            .iter()
            .filter(|_| now < self.refresh_expires_at)
            .map(|token| token.version);
        (access.collect(), refresh.collect())
    }

    pub fn is_current(&self, refresh: Presented) -> bool {
        self.refresh.contains(&refresh)
    }

    pub fn in_grace(&self, generation: u64, origin: Option<RecordId>, now: Timestamp) -> bool {
        self.grace.iter().any(|window| {
            window.generation == generation
                && now < window.until
                && (window.is_open_to_all || window.origin == origin)
        })
    }

    pub fn has_room_for_sibling(&self) -> bool {
        self.refresh.len() <= MAX_SIBLINGS
    }

    /// When the last token stops working.
    pub fn expires_at(&self) -> Timestamp {
        self.access
            .iter()
            .map(|token| token.expires_at)
            .fold(self.refresh_expires_at, Timestamp::max)
    }
}

fn push_bounded<T>(newest: &mut ThinVec<T>, item: T, limit: usize) {
    if newest.len() >= limit {
        newest.remove(0);
    }
    // Most grants hold one or two, and there can be millions of grants.
    newest.reserve_exact(1);
    newest.push(item);
}
