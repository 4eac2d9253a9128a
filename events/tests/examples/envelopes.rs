//! The text that the log stores, and the names of its streams.

use tollpost_events::{Actor, DecodeError, Envelope, Event, StreamId, account::AccountEvent};

use crate::given::*;

const SIGNED_OUT: &str = concat!(
    r#"{"id":"00000000-0000-0000-0000-000000000001","#,
    r#""stream":"account-00000000-0000-0000-0000-000000000002","version":4,"#,
    r#""at":"2027-01-15T08:00:00.000Z","schema":1,"actor":{"kind":"server"},"origin":null,"#,
    r#""type":"SignedOut","data":{"sign_in":3}}"#,
);

#[test]
fn an_event_is_stored_as_one_json_text() {
    let event = Event::Account(id(2), AccountEvent::SignedOut { sign_in: 3 });
    let envelope =
        Envelope { id: id(1), version: 4, at: NOW, actor: Actor::Server, origin: None, event };
    assert_eq!(envelope.encode().unwrap(), SIGNED_OUT);
    assert_eq!(Envelope::decode(SIGNED_OUT).unwrap(), envelope);
}

#[test]
fn an_unknown_type_or_schema_is_left_to_a_newer_release() {
    for (known, unknown) in [("SignedOut", "SignedAway"), (r#""schema":1"#, r#""schema":2"#)] {
        let decoded = Envelope::decode(&SIGNED_OUT.replace(known, unknown));
        assert!(matches!(decoded, Err(DecodeError::Newer { .. })), "{decoded:?}");
    }
}

#[test]
fn an_event_in_another_kind_of_stream_is_damaged() {
    let decoded = Envelope::decode(&SIGNED_OUT.replace("account-", "library-"));
    assert!(matches!(decoded, Err(DecodeError::Malformed(_))), "{decoded:?}");
}

#[test]
fn every_stream_is_written_and_read_by_its_documented_name() {
    for (stream, name) in [
        (StreamId::Grant(id(1)), "grant-ID"),
        (StreamId::Activity(id(1)), "activity-ID"),
        (StreamId::Approval(id(1)), "approval-ID"),
        (StreamId::Account(id(1)), "account-ID"),
        (StreamId::Library(id(1)), "library-ID"),
        (StreamId::Upstream(id(1)), "upstreams-ID"),
        (StreamId::Client(id(1)), "client-ID"),
        (StreamId::Directory, "directory"),
        (StreamId::ScimGroups, "groups"),
        (StreamId::Checkpoints, "checkpoints"),
        (StreamId::Configuration, "configuration"),
        (StreamId::Pins, "tools"),
    ] {
        let name = name.replace("ID", "00000000-0000-0000-0000-000000000001");
        assert_eq!(stream.to_string(), name);
        assert_eq!(name.parse(), Ok(stream));
    }
}

#[test]
fn no_other_name_is_a_stream() {
    for name in ["", "grant", "grant-1", "tools-00000000-0000-0000-0000-000000000001"] {
        assert_eq!(name.parse::<StreamId>(), Err(format!("unknown stream {name:?}")));
    }
}
