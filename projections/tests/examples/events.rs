//! The ids and events that the examples share.

use std::time::Duration;

use tollpost_events::{
    AccountId, Actor, CallId, Digest, DocumentId, GrantId, RecordId, Scope, Timestamp,
    account::{Founding, Role},
    activity::{ActivityEvent, Call, Outcome},
    approval::{self, ApprovalEvent},
    grant::{AgentMethod, Basis, Code, GrantEvent, Issue, Request, RevokeReason, Rotation, Start},
    library::{LibraryEvent, Revision, ShareLink, Sharing},
    upstream::{LinkMethod, UpstreamEvent},
};
use uuid::Uuid;

pub const MILLISECOND: Duration = Duration::from_millis(1);
pub const MINUTE: Duration = Duration::from_secs(60);
pub const HOUR: Duration = Duration::from_secs(60 * 60);
pub const DAY: Duration = Duration::from_secs(24 * 60 * 60);
pub const START: Timestamp = Timestamp::from_millis(1_800_000_000_000);

pub const ADA: AccountId = AccountId(Uuid::from_u128(1));
pub const BOB: AccountId = AccountId(Uuid::from_u128(2));
pub const AGENT: AccountId = AccountId(Uuid::from_u128(3));

pub const GRANT: GrantId = grant_id(1);
pub const CHILD: GrantId = grant_id(2);
pub const GRANDCHILD: GrantId = grant_id(3);
pub const OTHER_GRANT: GrantId = grant_id(4);

pub const CLIENT: &str = "assistant";
pub const SERVER: &str = "tickets";
pub const DOCUMENT: DocumentId = DocumentId(Uuid::from_u128(1));

/// Where the owner of a grant is.
pub const HOME: RecordId = record(1);
pub const ABROAD: RecordId = record(2);

pub const EMAIL: RecordId = record(10);
pub const ORIGIN_KEY: RecordId = record(11);
pub const PASSWORD: RecordId = record(12);
pub const TITLE: RecordId = record(13);
pub const BODY: RecordId = record(14);
pub const SHARE_SECRET: RecordId = record(15);
pub const CREDENTIAL: RecordId = record(16);

/// A secret is named by the version of the event that issued it, so these are the same for every
/// grant that starts with consent.
pub const CODE: u64 = 2;
pub const FIRST_TOKEN: u64 = 3;
pub const SECOND_TOKEN: u64 = 4;

pub const REVOKED: GrantEvent = GrantEvent::GrantRevoked { reason: RevokeReason::Person };
pub const FIRST_USED: ActivityEvent = ActivityEvent::GrantFirstUsed {};

pub const fn grant_id(number: u128) -> GrantId {
    GrantId(Uuid::from_u128(number))
}

pub const fn record(number: u128) -> RecordId {
    RecordId(Uuid::from_u128(number))
}

pub fn access_token(grant: GrantId, token: u64) -> Actor {
    Actor::AccessToken { grant, token }
}

pub fn founding() -> Founding {
    Founding { email: EMAIL, origin_key: ORIGIN_KEY, password: Some(PASSWORD), role: Role::Member }
}

pub fn request(account: AccountId, now: Timestamp) -> Request {
    Request {
        account,
        sign_in: 1,
        client_id: CLIENT.into(),
        redirect_uri: "https://assistant.example/".into(),
        resource: SERVER.into(),
        scope: Scope::parse("read write"),
        asked_scope: None,
        challenge: Digest::of("verifier"),
        form: Digest::of("form"),
        expires_at: now + 5 * MINUTE,
    }
}

pub fn code_issued(now: Timestamp) -> GrantEvent {
    GrantEvent::CodeIssued(Code {
        code: Digest::of("code"),
        challenge: Digest::of("verifier"),
        scope: Scope::parse("read"),
        expires_at: now + 5 * MINUTE,
        grant_expires_at: None,
    })
}

pub fn issue(generation: u64, now: Timestamp) -> Issue {
    Issue {
        generation,
        access: Digest::of("access"),
        scope: Scope::parse("read"),
        access_expires_at: now + HOUR,
        refresh: Digest::of("refresh"),
        refresh_expires_at: now + DAY,
    }
}

pub fn rotation(parent: u64, generation: u64, now: Timestamp) -> Rotation {
    Rotation {
        parent,
        sibling: false,
        grace_until: None,
        same_origin_grace_until: None,
        issued: issue(generation, now),
    }
}

/// Starts a grant that lasts an hour.
pub fn start(account: AccountId, basis: Basis, now: Timestamp) -> Start {
    Start {
        account,
        client_id: CLIENT.into(),
        resource: SERVER.into(),
        scope: Scope::parse("read"),
        basis,
        access: Digest::of("access"),
        expires_at: now + HOUR,
        key: None,
    }
}

pub fn agent_of_ada(rotations: u64) -> Basis {
    Basis::Agent { method: AgentMethod::Secret, rotations, owner: Some(ADA) }
}

pub fn call(tool: &str, outcome: Outcome) -> Call {
    Call::new(Some(tool.into()), outcome)
}

pub fn call_id(number: u128) -> CallId {
    CallId(Uuid::from_u128(number))
}

pub fn forwarded(number: u128) -> Call {
    Call { call: Some(call_id(number)), ..call("search", Outcome::Forwarded) }
}

pub fn finished(number: u128, outcome: Outcome) -> ActivityEvent {
    let tool = Some("search".into());
    ActivityEvent::ToolFinished { call: call_id(number), tool, outcome, server: None }
}

pub fn approval_requested(grant: GrantId, now: Timestamp) -> ApprovalEvent {
    ApprovalEvent::ApprovalRequested(approval::Request {
        grant,
        account: ADA,
        server: "payments".into(),
        tool: Some("refund".into()),
        rule: "large-refunds".into(),
        approvers: Vec::new(),
        call: Digest::of("call"),
        details: record(17),
        expires_at: now + HOUR,
    })
}

pub fn revision() -> Revision {
    Revision { document: DOCUMENT, version: 1, title: TITLE, body: BODY, bytes: 10 }
}

pub fn shared_with(recipients: Option<RecordId>) -> LibraryEvent {
    let link = ShareLink { digest: Digest::of("link"), secret: SHARE_SECRET };
    LibraryEvent::DocumentShared(Sharing { document: DOCUMENT, link, recipients })
}

pub fn upstream_linked() -> UpstreamEvent {
    let method = LinkMethod::OAuth;
    UpstreamEvent::UpstreamLinked { server: SERVER.into(), credential: CREDENTIAL, method }
}
