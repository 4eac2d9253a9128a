//! Times, ids and valid requests. A test changes only the field that it is about.

use std::time::Duration;

use tollpost_events::{
    Digest, Presented, Scope, Timestamp,
    grant::{
        AgentMethod, Basis, Request, Start,
        consent::{Choice, Submission},
        exchange::{Exchange, Target},
        refresh::Refresh,
    },
};
use uuid::Uuid;

pub const START: Timestamp = Timestamp::from_millis(1_800_000_000_000);
pub const MILLISECOND: Duration = Duration::from_millis(1);
pub const SECOND: Duration = Duration::from_secs(1);
pub const MINUTE: Duration = Duration::from_secs(60);
pub const HOUR: Duration = Duration::from_secs(3600);
pub const DAY: Duration = Duration::from_secs(86_400);

pub const CLIENT: &str = "assistant";
pub const REDIRECT_URI: &str = "https://assistant.example/callback";
pub const READ: &str = "wiki:read";
pub const READ_WRITE: &str = "wiki:read wiki:write";

pub fn id<Id: From<Uuid>>(name: &str) -> Id {
    Uuid::from_bytes(Digest::of(name).prefix()).into()
}

pub fn key(holder: &str) -> Option<Digest> {
    Some(Digest::of(holder))
}

/// A secret that names the same event as `real`, but was never issued.
pub fn made_up(real: Presented) -> Presented {
    Presented { digest: Digest::of("made up"), ..real }
}

#[derive(Clone, Copy)]
pub struct Pair {
    pub version: u64,
    pub access: Presented,
    pub refresh: Presented,
}

impl Pair {
    pub fn issued_by(version: u64) -> Self {
        let token = |kind| Presented { version, digest: Digest::of(format!("{kind} {version}")) };
        Self { version, access: token("access"), refresh: token("refresh") }
    }
}

pub fn request() -> Request {
    Request {
        account: id("ada"),
        sign_in: 7,
        client_id: CLIENT.into(),
        redirect_uri: REDIRECT_URI.into(),
        resource: "wiki".into(),
        scope: Scope::parse(READ_WRITE),
        asked_scope: None,
        challenge: Digest::of("verifier"),
        form: Digest::of("form"),
        expires_at: START + 30 * MINUTE,
    }
}

pub fn cancel() -> Submission {
    Submission { form: Digest::of("form"), sender: Ok((id("ada"), 7)), choice: Choice::Cancel }
}

pub fn connect(scope: &str) -> Submission {
    connect_for(scope, None)
}

pub fn connect_for(scope: &str, max_age: Option<Duration>) -> Submission {
    let choice = Choice::Connect {
        scope: Scope::parse(scope),
        code: code().digest,
        code_lifetime: 5 * MINUTE,
        max_age,
    };
    Submission { choice, ..cancel() }
}

pub fn code() -> Presented {
    Presented { version: 2, digest: Digest::of("code") }
}

pub fn exchange() -> Exchange {
    Exchange {
        code: code(),
        client_id: Some(CLIENT.into()),
        verifier: Some(Digest::of("verifier")),
        redirect_uri: Some(REDIRECT_URI.into()),
        target: Target::Named("wiki".into()),
        repeats_a_parameter: false,
        key: None,
    }
}

pub fn refresh(pair: Pair) -> Refresh {
    Refresh {
        token: pair.refresh,
        client_id: Some(CLIENT.into()),
        scope: None,
        target: Target::Unspecified,
        same_origin_grace: Duration::ZERO,
        key: None,
        only_bound_grants: false,
    }
}

pub fn agent_start(resource: &str, scope: &str) -> Start {
    Start {
        account: id("agent"),
        client_id: CLIENT.into(),
        resource: resource.into(),
        scope: Scope::parse(scope),
        basis: Basis::Agent { method: AgentMethod::Secret, rotations: 0, owner: Some(id("ada")) },
        access: Pair::issued_by(1).access.digest,
        expires_at: START + HOUR,
        key: None,
    }
}
