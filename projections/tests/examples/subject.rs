//! Whom an event is about, and what it can be searched for by.

use std::collections::BTreeMap;

use tollpost_events::{
    Event, Resource,
    account::AccountEvent,
    activity::{ActivityEvent, Call, Outcome},
    approval::id_of,
    library::LibraryEvent,
    pins::{Definitions, PinEvent},
    upstream::{UnlinkReason, UpstreamEvent},
};
use tollpost_projections::{Subject, Topic};

use crate::{events::*, log::Log};

/// The server, tool and rule of an event whose grant opens `SERVER`.
#[track_caller]
fn assert_topic(event: Event, expected: (&str, Option<&str>, Option<&str>)) {
    let subject = Subject { resource: Some(SERVER.into()), ..Subject::default() };
    let Topic { server, tool, rule } = Topic::of(&event, &subject);
    assert_eq!((server.unwrap(), tool, rule), expected);
}

#[test]
fn the_first_event_of_a_child_states_its_whole_subject() {
    let mut log = Log::connected();
    log.delegate(GRANT, CHILD);
    let subject = Subject::stated_in(log.last());
    let expected = Subject {
        account: Some(ADA),
        grant: Some(CHILD),
        root: Some(GRANT),
        client_id: Some(CLIENT.into()),
        resource: Some(SERVER.into()),
    };
    assert_eq!(subject, expected);
    assert_eq!(subject.incomplete_grant(), None);
}

#[test]
fn a_later_event_names_only_its_grant() {
    let subject = Subject::stated_in(Log::connected().last());
    assert_eq!(subject, Subject { grant: Some(GRANT), ..Subject::default() });
    assert_eq!(subject.incomplete_grant(), Some(GRANT));
}

#[test]
fn a_change_to_a_document_is_about_its_owner_and_the_grant_that_made_it() {
    let mut log = Log::connected();
    log.by(access_token(GRANT, FIRST_TOKEN)).library(LibraryEvent::DocumentSaved(revision()));
    let expected = Subject { account: Some(ADA), grant: Some(GRANT), ..Subject::default() };
    assert_eq!(Subject::stated_in(log.last()), expected);
}

#[test]
fn an_event_of_a_client_is_about_that_client_alone() {
    let mut log = Log::new();
    log.admit_client();
    let expected = Subject { client_id: Some(CLIENT.into()), ..Subject::default() };
    assert_eq!(Subject::stated_in(log.last()), expected);
}

#[test]
fn a_call_is_found_by_its_own_server_tool_and_rule() {
    let denied = Call {
        server: Some("wiki".into()),
        rule: Some("no-deletes".into()),
        ..call("delete", Outcome::Denied)
    };
    let called = Event::Activity(GRANT, ActivityEvent::ToolCalled(denied));
    assert_topic(called, ("wiki", Some("delete"), Some("no-deletes")));
}

#[test]
fn an_event_that_names_no_server_is_found_by_that_of_its_grant() {
    assert_topic(Event::Activity(GRANT, finished(1, Outcome::Ok)), (SERVER, Some("search"), None));
    assert_topic(Event::Grant(GRANT, REVOKED), (SERVER, None, None));
}

#[test]
fn a_request_for_approval_is_found_like_the_call_that_it_holds() {
    let requested = Event::Approval(id_of(GRANT, 0), approval_requested(GRANT, START));
    assert_topic(requested, ("payments", Some("refund"), Some("large-refunds")));
}

#[test]
fn admissions_credentials_and_pins_are_found_by_their_server() {
    let wiki = || Resource::from("wiki");
    let unlinked =
        UpstreamEvent::UpstreamUnlinked { server: wiki(), reason: UnlinkReason::Refused };
    for event in [
        Event::Account(ADA, AccountEvent::AdmissionRefused { servers: vec![wiki()] }),
        Event::Upstream(ADA, unlinked),
        Event::Pins(PinEvent::ToolsChanged(Definitions { server: wiki(), tools: BTreeMap::new() })),
    ] {
        assert_topic(event, ("wiki", None, None));
    }
}

#[test]
fn a_change_to_a_document_is_found_under_documents() {
    assert_topic(Event::Library(ADA, shared_with(None)), (Resource::DOCUMENTS, None, None));
}
