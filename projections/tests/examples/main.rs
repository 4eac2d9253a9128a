//! Examples of each fold: given a short log, what it answers.
#![cfg(test)]

mod accounts;
mod approvals;
mod calls;
mod endings;
mod events;
mod evidence;
mod exposure;
mod forgetting;
mod funnel;
mod gaps;
mod grants;
mod incident;
mod libraries;
mod lineage;
mod log;
mod merkle;
mod records;
mod scim_groups;
mod subject;
mod unusual_use;
mod usage;
