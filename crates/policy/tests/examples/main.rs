//! Examples of what the policy decides, through its public interface.
#![cfg(test)]

mod access;
mod ambiguity;
mod conditions;
mod definitions;
mod json;
mod kept;
mod lists;
mod mistakes;
mod names;
mod rulings;
mod support;
