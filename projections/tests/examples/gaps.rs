//! Noticing calls that are missing from a reading of the log.

use std::collections::HashSet;

use tollpost_events::activity::Outcome;
use tollpost_projections::Gaps;

use crate::{events::*, log::Log};

/// Reads a log that has a call at each position from 4 to 9, without those that are `archived`.
fn gaps_without(archived: &[u64]) -> Gaps {
    let mut log = Log::connected();
    (4..=9).for_each(|_| _ = log.call(GRANT, call("search", Outcome::Ok)));
    let mut gaps = Gaps::default();
    let stored = log.with_positions().filter(|(position, _)| !archived.contains(position));
    stored.for_each(|(position, envelope)| gaps.apply(position, envelope));
    gaps
}

#[test]
fn a_whole_log_has_no_gaps() {
    let gaps = gaps_without(&[]);
    assert_eq!((gaps.events, gaps.span, gaps.grants), (0, None, HashSet::new()));
}

#[test]
fn missing_calls_are_counted_and_lie_between_the_calls_around_them() {
    let gaps = gaps_without(&[5, 7, 8]);
    assert_eq!((gaps.events, gaps.span, gaps.grants), (3, Some((4, 9)), HashSet::from([GRANT])));
}

#[test]
fn a_missing_first_call_may_lie_anywhere_before_the_next() {
    let gaps = gaps_without(&[4]);
    assert_eq!((gaps.events, gaps.span), (1, Some((0, 5))));
}
