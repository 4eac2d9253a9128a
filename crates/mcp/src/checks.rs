//! Deciding on a batch, and recording it, before any of it runs.

use std::{cell::LazyCell, pin::pin};

use futures_util::FutureExt;
use tollpost_approvals::Approvals;
use tollpost_common::rates::Rate;
use tollpost_events::{
    AccountId,
    activity::{Call, Outcome},
};
use tollpost_identity::TokenError;
use tollpost_ledger::{ExpiringRecords, Unavailable};
use tollpost_policy::{Action, Denial, KeptArguments, Ruling, Verdict};

use crate::{
    approval::Hold,
    backend::{Cleared, Exchange, Placement, Refusal, Resolved},
    batch::Batch,
    call_log::CallNote,
    cancellations::Cancellations,
    context::RequestContext,
    elicitation::{Elicitations, Reaction},
    response::Response,
    ruling::{SentArguments, denial_by},
    sink::ResponseSink,
    wire::{Reply, RpcError, Status, message::Message},
};

pub struct Checks<'a, 'b> {
    pub context: &'a RequestContext<'a>,
    pub exchange: &'b (dyn Exchange<'a> + 'a),
    pub batch: &'b Batch,
    pub approvals: &'b Approvals,
    pub elicitations: &'b Elicitations,
    pub reaction: Option<Reaction>,
    pub cancellations: &'b Cancellations,
    pub kept_arguments: &'b ExpiringRecords,
    pub kept_kibibytes: &'b Rate<AccountId>,
}

impl<'a> Checks<'a, '_> {
    /// One refused message refuses its whole batch, before any of it has run. Asking for an approval
    /// may begin a stream on `sink`.
    pub async fn clear(&self, sink: &mut ResponseSink) -> Result<Vec<Cleared<'a>>, Response> {
        let messages = self.batch.messages();
        if let Err(error) = self.exchange.accept(self.batch) {
            return Err(self.refuse(0, error.into()).await);
        }
        let (decided, has_waited) = noting_waits(self.decide_all(sink)).await;
        let mut cleared = decided?;
        // A revocation can have come while the backend was asked.
        if has_waited && let Err(error) = self.context.tokens.confirm(self.context.credential).await
        {
            let refused = messages.iter().zip(cleared.iter().map(|allowed| Some(&allowed.note)));
            self.record_refusal(refused, Outcome::Denied, None).await.ok();
            return Err(Response::TokenRefused(error));
        }
        if self.exchange.placement() == Placement::Upstream {
            self.record_forwarding(&mut cleared)
                .await
                .map_err(|error| Response::of(&self.reply_to(messages.first(), error.into())))?;
        }
        Ok(cleared)
    }

    async fn decide_all(&self, sink: &mut ResponseSink) -> Result<Vec<Cleared<'a>>, Response> {
        let mut cleared = Vec::new();
        for (place, message) in self.batch.messages().iter().enumerate() {
            match self.decide(message, sink).await {
                Ok(allowed) => cleared.push(allowed),
                Err(refusal) => return Err(self.refuse(place, refusal).await),
            }
        }
        Ok(cleared)
    }

    async fn decide(
        &self,
        message: &Message<'_>,
        sink: &mut ResponseSink,
    ) -> Result<Cleared<'a>, Refusal> {
        let resolved = self.exchange.resolve(message).await?;
        let Resolved { era, action, policy, tool, .. } = &resolved;
        let arguments = LazyCell::new(|| SentArguments::of(message, resolved.own_name.as_deref()));
        let account = self.context.credential.account();
        let is_call = matches!(action, Action::CallTool { .. } | Action::Read | Action::Unknown);
        let to_keep = policy
            .keeps_arguments
            .filter(|_| is_call)
            .map(|lifetime| (lifetime, KeptArguments::of(arguments.json())));
        // Past its allowance a call is refused, or a flood would be a way to act without a trace.
        for _ in to_keep.iter().flat_map(|(_, kept)| kept.text.as_bytes().chunks(1024)) {
            self.kept_kibibytes.check(account).map_err(RpcError::from)?;
        }
        let mut decided = match self.check_scope(&resolved) {
            Ok(()) if policy.rules.is_empty() => Ok(CallNote::default()),
            Ok(()) => self.apply_rules(message, &resolved, &arguments, sink).await,
            Err(refusal) => Err(refusal),
        };
        let may_write = policy.may_write(action);
        let is_recorded = may_write
            || self.context.log.records_reads()
            || !decided.as_ref().is_ok_and(|note| note.rule.is_none());
        let note = decided.as_mut().unwrap_or_else(|refusal| &mut refusal.note);
        // The hints of a built-in tool are always at hand, and would only lengthen its events.
        if self.exchange.placement() == Placement::Upstream {
            note.hints = tool.as_ref().map(|facts| facts.hints);
        }
        if let Some((lifetime, kept)) = to_keep.filter(|_| is_recorded) {
            note.arguments = Some(self.kept_arguments.add(account, lifetime, &kept).await?);
        }
        decided.map(|note| Cleared { era: *era, may_write, call: None, note })
    }

    fn check_scope(
        &self,
        Resolved { action, server, policy, .. }: &Resolved,
    ) -> Result<(), Refusal> {
        match policy.decide(self.context.caller_at(server), action) {
            Verdict::Allow => Ok(()),
            Verdict::Deny(Denial::InsufficientScope) => {
                Err(Refusal::new(Outcome::InsufficientScope, RpcError::insufficient_scope()))
            }
            Verdict::Deny(Denial::NotDelegated) => {
                let why = "this token may use only the tools that it was delegated";
                Err(RpcError::server_error(Status::FORBIDDEN, why).into())
            }
            Verdict::Deny(Denial::DeniedTool) => {
                let why = format!("the operator of {server} does not allow that tool");
                Err(RpcError::server_error(Status::FORBIDDEN, why).into())
            }
        }
    }

    async fn apply_rules(
        &self,
        message: &Message<'_>,
        resolved: &Resolved<'a>,
        arguments: &SentArguments<'_>,
        sink: &mut ResponseSink,
    ) -> Result<CallNote, Refusal> {
        let Self { context, exchange, approvals, elicitations, cancellations, reaction, .. } =
            *self;
        let Resolved { action, server, policy, tool, .. } = resolved;
        let method = message.method().unwrap_or_default();
        let ruling = policy.judge(
            context.caller_at(server),
            (method, action),
            tool.as_deref(),
            arguments.for_rules(),
        );
        let asking = match ruling {
            Ruling::Allow => Vec::new(),
            Ruling::Ask(asking) => asking,
            Ruling::Deny(found) => {
                let mut refusal = denial_by(&found, method, "");
                if matches!(action, Action::Browse) {
                    let call = Call::new(Some(method.to_owned()), Outcome::Denied);
                    let server = context.log.server_to_name(server);
                    refusal.call = Some(Box::new(refusal.note.on(Call { server, ..call })));
                }
                return Err(refusal);
            }
        };
        let Some(first) = asking.first() else { return Ok(CallNote::default()) };
        if self.batch.is_array() {
            return Err(denial_by(
                first,
                method,
                "It needs approval, so send it on its own, and not in a batch.",
            ));
        }
        let hold = Hold {
            approvals,
            elicitations,
            cancellations,
            context,
            exchange,
            resolved,
            reaction,
            sink,
        };
        // Boxed, so that the many calls which never wait do not carry its state.
        let approvals = Box::pin(hold.until_approved(message, arguments, first, &asking)).await?;
        Ok(CallNote { rule: Some(first.rule.name().to_owned()), approvals, ..CallNote::default() })
    }

    /// `culprit` is the place of the message that is the cause.
    async fn refuse(&self, culprit: usize, refusal: Refusal) -> Response {
        let Refusal { outcome, error, call, note } = refusal;
        let RequestContext { tokens, credential, .. } = self.context;
        // The end of a grant or an account stops its sessions, which is not the upstream's fault.
        let has_token_ended = outcome == Outcome::UpstreamFailed
            && matches!(tokens.confirm(credential).await, Err(TokenError::Ended));
        let outcome = if has_token_ended { Outcome::Denied } else { outcome };
        let messages = self.batch.messages();
        // An upstream takes a batch as a whole, and a built-in backend one message at a time.
        let refused = messages
            .iter()
            .enumerate()
            .filter(|(place, _)| {
                *place == culprit || self.exchange.placement() == Placement::Upstream
            })
            .map(|(place, message)| (message, (place == culprit).then_some(&*note)));
        let recorded = self.record_refusal(refused, outcome, call.map(|call| *call)).await;
        if has_token_ended {
            return Response::TokenRefused(TokenError::Ended);
        }
        let is_for_each = recorded.is_ok() && self.batch.is_array() && note.rule.is_some();
        let reply =
            self.reply_to(messages.get(culprit), recorded.map_or_else(Into::into, |()| *error));
        if !is_for_each {
            return Response::of(&reply);
        }
        // With a status of 200, a client waits for an answer to every request.
        let others = messages
            .iter()
            .enumerate()
            .filter(|(place, message)| *place != culprit && message.id().is_some());
        let why = "a rule refused another call of this batch, so none of it has run";
        let others = others
            .map(|(_, other)| self.reply_to(Some(other), RpcError::server_error(Status::OK, why)));
        Response::of_batch(&Vec::from_iter([reply].into_iter().chain(others)))
    }

    async fn record_refusal<'m>(
        &self,
        refused: impl Iterator<Item = (&'m Message<'m>, Option<&'m CallNote>)>,
        outcome: Outcome,
        also: Option<Call>,
    ) -> Result<(), Unavailable> {
        let mut calls = Vec::from_iter(also);
        for (message, note) in refused {
            let call = self.exchange.describe(message, outcome).await?;
            calls.extend(call.map(|call| note.into_iter().fold(call, |call, note| note.on(call))));
        }
        self.context.log.record(calls).await
    }

    async fn record_forwarding(&self, cleared: &mut [Cleared<'a>]) -> Result<(), Unavailable> {
        let log = self.context.log;
        let mut calls = Vec::new();
        for (message, allowed) in self.batch.messages().iter().zip(&*cleared) {
            let call = match allowed.is_notable() || log.records_reads() {
                true => self.exchange.describe(message, Outcome::Forwarded).await?,
                false => None,
            };
            calls.push(call.map(|call| allowed.note.on(call)));
        }
        for (allowed, call) in cleared.iter_mut().zip(log.record_forwarding(calls).await?) {
            allowed.call = call;
        }
        Ok(())
    }

    fn reply_to<'m>(&self, message: Option<&Message<'m>>, error: RpcError) -> Reply<'m> {
        Reply::new(self.context.declared_era(), message.and_then(Message::id), Err(error))
    }
}

/// Also answers whether `work` had to wait.
pub async fn noting_waits<T>(work: impl Future<Output = T>) -> (T, bool) {
    let mut work = pin!(work);
    match work.as_mut().now_or_never() {
        Some(done) => (done, false),
        None => (work.await, true),
    }
}
