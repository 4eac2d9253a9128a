//! Counting calls by tool and outcome.

use tollpost_events::activity::Outcome;
use tollpost_projections::CallCounts;

use crate::events::*;

pub fn labels(counts: &CallCounts) -> Vec<(&str, u64)> {
    counts.by_label.iter().map(|(label, count)| (label.as_str(), *count)).collect()
}

#[test]
fn a_call_that_is_not_known_to_have_run_is_counted_apart() {
    for (outcome, label, without_effect) in [
        (Outcome::Ok, "search", 0),
        (Outcome::Denied, "search (refused)", 1),
        (Outcome::Held, "search (held)", 1),
        (Outcome::Failed, "search (failed)", 1),
        (Outcome::NotSent, "search (not sent)", 1),
        (Outcome::TimedOut, "search (no answer)", 0),
    ] {
        let mut counts = CallCounts::default();
        counts.called(&call("search", outcome));
        assert_eq!(labels(&counts), [(label, 1)]);
        assert_eq!(counts.without_effect, without_effect, "{label}");
    }
}

#[test]
fn a_forwarded_call_moves_to_the_label_of_its_outcome() {
    let mut counts = CallCounts::default();
    counts.called(&forwarded(1));
    counts.called(&forwarded(2));
    counts.finished(call_id(1), Outcome::Failed);
    assert_eq!(labels(&counts), [("search", 1), ("search (failed)", 1)]);
    counts.finished(call_id(2), Outcome::Failed);
    assert_eq!(labels(&counts), [("search (failed)", 2)]);
}

#[test]
fn an_outcome_without_its_call_counts_for_nothing() {
    let mut counts = CallCounts::default();
    counts.finished(call_id(1), Outcome::Failed);
    assert_eq!(counts, CallCounts::default());
}
