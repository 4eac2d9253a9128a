//! What is listed to whom.

use tollpost_policy::*;

use crate::support::*;

fn lists_push(rule: RuleSettings) -> bool {
    policy(&[rule]).lists(writer(), "push", &unmarked())
}

#[test]
fn a_reader_sees_only_the_tools_that_read() {
    assert!(policy(&[]).lists(reader(), "diff", &annotated(r#"{"readOnlyHint": true}"#)));
    assert!(!policy(&[]).lists(reader(), "push", &unmarked()));
}

#[test]
fn a_tool_that_is_denied_whatever_its_arguments_is_hidden() {
    assert!(!lists_push(deny("tools = ['push']")));
    assert!(!lists_push(deny_when("arguments.force || tool.destructive")));
}

#[test]
fn a_tool_that_some_call_or_an_approval_could_run_is_listed() {
    assert!(lists_push(deny_when("arguments.force")));
    assert!(lists_push(ask("tools = ['push']")));
}

#[test]
fn resources_are_hidden_by_a_rule_that_names_no_tools() {
    assert!(!policy(&[deny("")]).lists_others(writer(), "resources/read"));
    assert!(policy(&[deny("tools = ['*']")]).lists_others(writer(), "resources/read"));
}

#[test]
fn prompts_are_hidden_from_a_delegate() {
    assert!(!policy(&[]).lists_others(delegate(), "prompts/get"));
}

#[test]
fn a_list_passes_unread_if_nothing_could_hide_a_tool() {
    for policy in [policy(&[]), policy(&[ask("")]), Policy::new("git", &texts(&["log"]), &[])] {
        assert!(policy.lists_everything(writer()));
    }
}

#[test]
fn a_list_is_filtered_if_anything_could_hide_a_tool() {
    for (what, policy, caller) in [
        ("the scope", policy(&[]), reader()),
        ("a delegation", policy(&[]), delegate()),
        ("the only tools", policy(&[]).with_only(Some(texts(&["push"]))), writer()),
        ("a pin", pinning(), writer()),
        ("a denied tool", Policy::new("git", &[], &texts(&["push"])), writer()),
        ("a rule", policy(&[deny("tools = ['push']")]), writer()),
    ] {
        assert!(!policy.lists_everything(caller), "{what}");
    }
}
