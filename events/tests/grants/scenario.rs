//! One grant with its log and its clock. Each decision is appended, as a node would append it.

use std::time::Duration;

use tollpost_events::{
    Decision, Digest, Presented, RecordId, Timestamp,
    grant::{
        Grant, GrantEvent, Issue, Lifetimes, Lookup, Minted, Request, Revocation, RevokeReason,
        Spent, Status,
        consent::{Answer, Submission},
        exchange::{Exchange, ExchangeRefusal},
        refresh::{Refresh, RefreshRefusal},
    },
};

use crate::values::*;

pub type GrantDecision<T> = Decision<GrantEvent, T>;

pub struct Scenario {
    pub grant: Grant,
    pub now: Timestamp,
    pub origin: Option<RecordId>,
    pub lifetimes: Lifetimes,
    log: Vec<GrantEvent>,
}

/// How a token is handed back to `/revoke`.
#[derive(Clone, Copy, Default)]
pub struct SignOut {
    pub client_id: Option<&'static str>,
    pub key: Option<Digest>,
    pub has_unused_successor: bool,
}

impl Scenario {
    pub fn new(request: Request) -> Self {
        Self {
            grant: Grant::new(&request),
            now: START,
            origin: Some(id("laptop")),
            lifetimes: Lifetimes { access: HOUR, refresh: DAY, grace: Duration::ZERO },
            log: vec![GrantEvent::ConsentShown(request)],
        }
    }

    pub fn shown() -> Self {
        Self::new(request())
    }

    pub fn approved() -> Self {
        let mut scenario = Self::shown();
        scenario.approve(&connect(READ_WRITE));
        scenario
    }

    pub fn connected() -> (Self, Pair) {
        let mut scenario = Self::approved();
        let first = scenario.redeem(&exchange());
        (scenario, first)
    }

    pub fn at(&mut self, since_start: Duration) -> &mut Self {
        self.now = START + since_start;
        self
    }

    pub fn status(&self) -> Status {
        self.grant.status(self.now)
    }

    pub fn accepts(&self, pair: Pair) -> bool {
        self.grant.access(pair.access, self.now).is_some()
    }

    pub fn next_pair(&self) -> Pair {
        Pair::issued_by(self.log.len() as u64 + 1)
    }

    pub fn event(&self, version: u64) -> &GrantEvent {
        &self.log[version as usize - 1]
    }

    pub fn append(&mut self, event: GrantEvent) {
        self.grant.evolve(&event, self.origin, self.now);
        self.log.push(event);
    }

    pub fn commit<T>(&mut self, decision: GrantDecision<T>) -> GrantDecision<T> {
        decision.events.iter().for_each(|event| self.append(event.clone()));
        decision
    }

    pub fn submit(&mut self, submission: &Submission) -> GrantDecision<Answer> {
        self.commit(self.grant.answer(submission, self.now))
    }

    pub fn approve(&mut self, submission: &Submission) {
        assert_eq!(self.submit(submission).outcome, approved());
    }

    pub fn exchange(&mut self, asked: &Exchange) -> GrantDecision<Result<Issue, ExchangeRefusal>> {
        self.decide(asked.code, Err(ExchangeRefusal::NotLive), |scenario, lookup| {
            let Self { grant, lifetimes, now, .. } = scenario;
            grant.exchange(asked, lookup, scenario.minted(), *lifetimes, *now)
        })
    }

    /// An exchange that must succeed.
    pub fn redeem(&mut self, asked: &Exchange) -> Pair {
        let pair = self.next_pair();
        self.exchange(asked).outcome.unwrap();
        pair
    }

    pub fn refresh(&mut self, asked: &Refresh) -> GrantDecision<Result<Issue, RefreshRefusal>> {
        self.decide(asked.token, Err(RefreshRefusal::NotLive), |scenario, lookup| {
            let Self { grant, lifetimes, now, .. } = scenario;
            grant.refresh(asked, lookup, scenario.minted(), *lifetimes, *now)
        })
    }

    /// A refresh that must succeed.
    pub fn rotate(&mut self, asked: &Refresh) -> Pair {
        let pair = self.next_pair();
        self.refresh(asked).outcome.unwrap();
        pair
    }

    pub fn revoke(&mut self) -> GrantDecision<bool> {
        self.commit(self.grant.revoke(RevokeReason::Person))
    }

    pub fn sign_out(&mut self, token: Presented, how: SignOut) -> GrantDecision<Revocation> {
        let client_id = how.client_id.map(Into::into);
        self.decide(token, Revocation::NotLive, |Self { grant, now, .. }, lookup| {
            let is_unused = how.has_unused_successor;
            grant.revoke_by_token(token, client_id.as_ref(), how.key, lookup, is_unused, *now)
        })
    }

    fn minted(&self) -> Minted {
        let pair = self.next_pair();
        Minted { access: pair.access.digest, refresh: pair.refresh.digest }
    }

    /// Reads the event that `secret` names only if the first answer asks for it.
    fn decide<T: PartialEq>(
        &mut self,
        secret: Presented,
        not_live: T,
        decide: impl Fn(&Self, Option<&Lookup>) -> GrantDecision<T>,
    ) -> GrantDecision<T> {
        let mut decision = decide(self, None);
        if decision.outcome == not_live {
            let lookup = Lookup { named: self.event(secret.version).clone(), origin: self.origin };
            decision = decide(self, Some(&lookup));
        }
        self.commit(decision)
    }
}

pub fn approved() -> Answer {
    Answer::Approved { redirect_uri: REDIRECT_URI.into() }
}

/// A refusal that leaves no event.
pub fn refused<E, T, R>(refusal: R) -> Decision<E, Result<T, R>> {
    Decision::answer(Err(refusal))
}

pub fn reuse_report(pair: Pair, already_ended: bool) -> [GrantEvent; 2] {
    let kind = Spent::RefreshToken;
    [
        GrantEvent::ReplayDetected { kind, token: pair.version },
        GrantEvent::GrantCompromised { kind, already_ended },
    ]
}
