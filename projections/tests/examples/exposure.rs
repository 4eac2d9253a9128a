//! What each origin did with a grant that is in doubt.

use std::collections::{BTreeMap, BTreeSet};

use tollpost_events::{
    activity::{Call, Outcome},
    library::LibraryEvent,
};
use tollpost_projections::{DocumentAction, Exposure, READING_TOOL, Window};

use crate::{calls::labels, events::*, log::Log};

fn exposure(log: &Log, start: u64, ended: Option<u64>) -> Exposure {
    let mut exposure = Exposure::new(Window { start, ended, connected_from: Some(HOME) });
    log.with_positions().for_each(|(position, envelope)| exposure.apply(position, envelope));
    exposure
}

#[test]
fn each_origin_has_its_own_refreshes_children_and_calls() {
    let mut log = Log::connected();
    let first = log.sent_from(ABROAD).refresh(FIRST_TOKEN, 2);
    log.refresh(SECOND_TOKEN, 3);
    log.delegate(GRANT, CHILD);
    let last = log.after(MINUTE).call(CHILD, call("delete", Outcome::Ok));
    log.after(MINUTE).sent_from(HOME).call(GRANT, call("search", Outcome::Ok));

    let in_window = exposure(&log, first.position, None).in_window;
    let abroad = &in_window[&Some(ABROAD)];
    assert_eq!((abroad.first, abroad.last_at), (first, last.at));
    assert_eq!((abroad.refreshes, abroad.delegations, abroad.in_flight), (2, 1, 0));
    assert_eq!(labels(&abroad.calls), [("delete", 1)]);
    let home = &in_window[&Some(HOME)];
    assert_eq!((home.refreshes, home.delegations, home.in_flight), (0, 0, 0));
    assert_eq!(labels(&home.calls), [("search", 1)]);
}

#[test]
fn before_the_window_only_other_origins_than_the_first_are_listed() {
    let mut log = Log::connected();
    log.call(GRANT, call("search", Outcome::Ok));
    log.sent_from(ABROAD).call(GRANT, call("delete", Outcome::Ok));
    let start = log.sent_from(HOME).refresh(FIRST_TOKEN, 2).position;

    let exposure = exposure(&log, start, None);
    assert_eq!(Vec::from_iter(exposure.earlier.into_keys()), [Some(ABROAD)]);
    assert_eq!(Vec::from_iter(exposure.in_window.into_keys()), [Some(HOME)]);
}

#[test]
fn the_outcome_of_an_earlier_call_does_not_put_its_origin_in_the_window() {
    let mut log = Log::connected();
    log.sent_from(ABROAD).call(GRANT, forwarded(1));
    let start = log.sent_from(HOME).refresh(FIRST_TOKEN, 2).position;
    log.sent_from(ABROAD).activity(GRANT, finished(1, Outcome::Failed));

    let exposure = exposure(&log, start, None);
    assert_eq!(labels(&exposure.earlier[&Some(ABROAD)].calls), [("search (failed)", 1)]);
    assert!(!exposure.in_window.contains_key(&Some(ABROAD)));
}

#[test]
fn a_call_that_is_over_only_after_the_end_is_in_flight_once() {
    let mut log = Log::connected();
    log.call(GRANT, forwarded(1));
    let ended = log.call(GRANT, call("search", Outcome::Ok)).position;
    let in_flight = |log: &Log| exposure(log, 1, Some(ended)).in_window[&Some(HOME)].in_flight;
    assert_eq!(in_flight(&log), 0);

    log.activity(GRANT, finished(1, Outcome::Ok));
    assert_eq!(in_flight(&log), 1);
    log.call(GRANT, forwarded(2));
    log.activity(GRANT, finished(2, Outcome::Ok));
    assert_eq!(in_flight(&log), 2);
    log.library(LibraryEvent::DocumentSaved(revision()));
    log.call(GRANT, call("save", Outcome::Ok));
    assert_eq!(in_flight(&log), 3);
}

#[test]
fn a_document_counts_as_read_only_if_its_text_was_given_out() {
    for (tool, outcome, is_read) in [
        (READING_TOOL, Outcome::Ok, true),
        (READING_TOOL, Outcome::Denied, false),
        ("tp_share_document", Outcome::Ok, false),
    ] {
        let mut log = Log::connected();
        log.call(GRANT, Call { document: Some(DOCUMENT), ..call(tool, outcome) });
        let read = is_read.then(|| (DOCUMENT, BTreeSet::from([DocumentAction::Read])));
        let documents = &exposure(&log, 1, None).in_window[&Some(HOME)].documents;
        assert_eq!(*documents, BTreeMap::from_iter(read), "{tool}, {outcome:?}");
    }
}

#[test]
fn a_change_to_a_document_is_listed_even_without_its_call() {
    for (event, action) in [
        (LibraryEvent::DocumentSaved(revision()), DocumentAction::Saved),
        (LibraryEvent::DocumentUpdated(revision()), DocumentAction::Changed),
        (shared_with(None), DocumentAction::Shared),
        (LibraryEvent::DocumentUnshared { document: DOCUMENT }, DocumentAction::Unshared),
        (LibraryEvent::DocumentDeleted { document: DOCUMENT }, DocumentAction::Deleted),
    ] {
        let mut log = Log::connected();
        log.library(event);
        let documents = &exposure(&log, 1, None).in_window[&Some(HOME)].documents;
        assert_eq!(documents[&DOCUMENT], BTreeSet::from([action]));
    }
}

#[test]
fn the_first_hundred_calls_with_arguments_are_shown() {
    let mut log = Log::connected();
    log.call(GRANT, call("search", Outcome::Ok));
    for number in 1..=101 {
        log.call(GRANT, Call { arguments: Some(record(number)), ..call("search", Outcome::Ok) });
    }
    let shown = &exposure(&log, 1, None).in_window[&Some(HOME)].with_arguments;
    let arguments = Vec::from_iter(shown.iter().map(|(_, call)| call.arguments));
    assert_eq!(arguments, Vec::from_iter((1..=100).map(record).map(Some)));
}

#[test]
fn a_target_is_listed_only_if_its_call_was_forwarded() {
    let mut log = Log::connected();
    log.call(GRANT, Call { target: Some(record(21)), ..forwarded(1) });
    log.call(GRANT, Call { target: Some(record(22)), ..call("search", Outcome::Denied) });
    let targets = &exposure(&log, 1, None).in_window[&Some(HOME)].targets;
    assert_eq!(*targets, BTreeSet::from([record(21)]));
}

#[test]
fn calls_with_the_persons_own_credential_are_also_counted_apart() {
    let mut log = Log::connected();
    log.call(GRANT, forwarded(1));
    log.call(GRANT, Call { own_credential: true, ..forwarded(2) });
    log.activity(GRANT, finished(2, Outcome::TimedOut));
    let home = &exposure(&log, 1, None).in_window[&Some(HOME)];
    assert_eq!(labels(&home.calls), [("search", 1), ("search (no answer)", 1)]);
    assert_eq!(labels(&home.with_own_credential), [("search (no answer)", 1)]);
}
