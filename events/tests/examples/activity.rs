use tollpost_events::{
    Event,
    activity::{Activity, ActivityEvent::*, Call, Hints, Outcome},
};

use crate::given::*;

fn search() -> Call {
    Call::new(Some("search".into()), Outcome::Ok)
}

#[test]
fn the_first_use_of_a_grant_is_recorded_before_any_call() {
    let uses = [("listing", None), ("calling", Some(ToolCalled(search())))];
    let recorded = [("listing", GrantFirstUsed {}), ("calling", ToolCalled(search()))];
    assert_eq!(Activity::default().record(&uses), recorded);
}

#[test]
fn later_uses_record_only_their_calls() {
    let mut activity = Activity::default();
    activity.evolve(1, NOW);
    let uses = [("listing", None), ("calling", Some(ToolCalled(search())))];
    assert_eq!(activity.record(&uses), [("calling", ToolCalled(search()))]);
}

#[test]
fn a_label_names_the_tool_and_any_server() {
    assert_eq!(search().label(), "search");
    assert_eq!(Call { server: Some("wiki".into()), ..search() }.label(), "search at wiki");
    assert_eq!(Call::new(None, Outcome::UnknownTool).label(), "an unknown tool");
}

#[test]
fn hints_are_written_as_a_list_of_those_that_are_true() {
    let hints = Hints { read_only: true, destructive: false, open_world: true };
    let text = r#"["read_only","open_world"]"#;
    assert_eq!(serde_json::to_string(&hints).unwrap(), text);
    assert_eq!(serde_json::from_str::<Hints>(text).unwrap(), hints);
}

#[test]
fn only_the_event_of_a_call_has_a_call() {
    assert_eq!(Event::Activity(id(1), ToolCalled(search())).call(), Some(&search()));
    assert_eq!(Event::Activity(id(1), GrantFirstUsed {}).call(), None);
}
