//! Examples of the rules that this crate decides, one scenario a test. Grants, approvals and
//! credentials for upstreams have tests of their own.
#![cfg(test)]

mod accounts;
mod activity;
mod agents;
mod api_keys;
mod archives;
mod checkpoints;
mod clients;
mod configuration;
mod digests;
mod directory;
mod envelopes;
mod event_types;
mod given;
mod library;
mod passwords;
mod pins;
mod providers;
mod provisioning;
mod refusals;
mod scopes;
mod sharing;
mod sign_ins;
mod timestamps;
