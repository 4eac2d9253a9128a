//! What an event adds to the operator's charts.

use tollpost_events::activity::{Call, Outcome};
use tollpost_projections::{Measure, Subject, measures};

use crate::{events::*, log::Log};

fn measures_of_last(log: &Log) -> Vec<(Measure, Option<String>)> {
    let subject =
        Subject { account: Some(ADA), resource: Some(SERVER.into()), ..Subject::default() };
    measures(log.last(), &subject)
}

fn measures_of(call: Call) -> Vec<(Measure, Option<String>)> {
    let mut log = Log::connected();
    log.call(GRANT, call);
    measures_of_last(&log)
}

#[test]
fn an_exchange_counts_as_a_connection_and_a_refresh_as_nothing() {
    let mut log = Log::connected();
    assert_eq!(measures_of_last(&log), [(Measure::Connections, None)]);
    log.refresh(FIRST_TOKEN, 2);
    assert_eq!(measures_of_last(&log), []);
}

#[test]
fn a_call_counts_for_its_server_tool_and_account() {
    let expected = [
        (Measure::Calls, None),
        (Measure::CallsByServer, Some("wiki".into())),
        (Measure::CallsByTool, Some("wiki/search".into())),
        (Measure::CallsByAccount, Some(ADA.to_string())),
    ];
    assert_eq!(measures_of(Call { server: Some("wiki".into()), ..forwarded(1) }), expected);
}

#[test]
fn a_call_to_an_unknown_tool_is_a_refusal_and_counts_for_no_tool() {
    let expected = [
        (Measure::Calls, None),
        (Measure::Refusals, None),
        (Measure::CallsByServer, Some(SERVER.into())),
        (Measure::CallsByAccount, Some(ADA.to_string())),
    ];
    assert_eq!(measures_of(Call::new(None, Outcome::UnknownTool)), expected);
}
