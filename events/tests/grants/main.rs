//! Examples of the rules for grants, for approvals of their calls, and for links to upstreams.
#![cfg(test)]

mod access;
mod approvals;
mod binding;
mod consent;
mod delegation;
mod exchange;
mod grace;
mod lifecycle;
mod refresh;
mod reuse;
mod revocation;
mod scenario;
mod upstream_links;
mod values;
mod withdrawal;
