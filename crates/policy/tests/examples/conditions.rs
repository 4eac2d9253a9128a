//! What a condition sees, and how it fails.

use tollpost_policy::*;

use crate::support::*;

#[test]
fn a_condition_sees_the_upstream_the_tool_the_person_and_the_client() {
    for condition in [
        "upstream == 'git'",
        "tool.name == 'push' && !tool.read_only && tool.destructive && tool.open_world",
        "person.email == 'ann@acme.example' && person.groups == ['staff'] && !person.is_agent",
        "client.id == 'client-1' && client.name == 'Assistant'",
    ] {
        assert_eq!(Call::of("push").when(condition), DENIED, "{condition}");
    }
}

#[test]
fn a_number_gets_the_first_type_that_holds_it() {
    for (number, kind) in [("1", "int"), ("9223372036854775808", "uint"), ("1.5", "double")] {
        let arguments = format!(r#"{{"count": {number}}}"#);
        let condition = format!("type(arguments.count) == {kind}");
        assert_eq!(Call::with(&arguments).when(&condition), DENIED, "{number}");
    }
}

#[test]
fn an_optional_argument_is_tested_with_has() {
    let policy = policy(&[deny_when("has(arguments.force) && arguments.force != false")]);
    assert_eq!(Call::of("push").under(&policy), ALLOWED);
    assert_eq!(Call::with(r#"{"force": false}"#).under(&policy), ALLOWED);
    assert_eq!(Call::with(r#"{"force": "yes"}"#).under(&policy), DENIED);
}

#[test]
fn a_pattern_matches_anywhere_and_knows_unicode() {
    let policy = policy(&[deny_when(r"arguments.branch.matches(r'/\w$')")]);
    assert_eq!(Call::with(r#"{"branch": "team/é"}"#).under(&policy), DENIED);
    assert_eq!(Call::with(r#"{"branch": "team/-"}"#).under(&policy), ALLOWED);
}

#[test]
fn read_tools_overrides_all_hints_but_open_world() {
    let mut policy = Policy::new("git", &texts(&["log"]), &[]);
    policy.rules =
        load(&[deny_when("tool.read_only && !tool.destructive && tool.open_world")]).unwrap();
    assert_eq!(Call::of("log").under(&policy), DENIED);
}

#[test]
fn a_resource_is_named_by_its_method_and_only_reads() {
    let condition = "tool.name == 'resources/read' && tool.read_only && !tool.destructive";
    assert_eq!(Call::other("resources/read", Action::Read).when(condition), DENIED);
}

#[test]
fn an_unknown_method_has_the_worst_hints() {
    let condition = "!tool.read_only && tool.destructive && tool.open_world";
    assert_eq!(Call::other("acme/export", Action::Unknown).when(condition), DENIED);
}

#[test]
fn a_condition_that_fails_counts_as_true_and_says_why() {
    for (condition, why) in [
        ("arguments.force == tool.destructive", r#"there is no key "force""#),
        ("arguments.branch > 1", "a value is not of the type or in the range that it expects"),
        ("arguments.branch", "it gives neither true nor false"),
    ] {
        assert_eq!(Call::with(r#"{"branch": "main"}"#).when(condition), undecided(why));
    }
}

#[test]
fn an_unlisted_tool_is_blamed_only_by_a_condition_that_reads_it() {
    let call = Call { facts: None, ..Call::of("push") };
    assert_eq!(call.when("tool.read_only"), undecided("the server does not list that tool"));
    assert_eq!(call.when("arguments.by == client.name"), undecided(r#"there is no key "by""#));
}

#[test]
fn an_unknown_membership_fails_a_condition_that_depends_on_it() {
    let person = person(&["staff"], &["security"]);
    for condition in ["'security' in person.groups", "size(person.groups) > 1"] {
        let expected = undecided("it is not known whether the person is in security");
        assert_eq!(Call::by(&person).when(condition), expected, "{condition}");
    }
}

#[test]
fn an_unknown_membership_is_not_blamed_where_something_else_decides() {
    let person = person(&["staff"], &["security"]);
    for (condition, expected) in [
        ("!('staff' in person.groups) || person.is_agent", ALLOWED),
        ("'security' in person.groups && person.is_agent", ALLOWED),
        (
            "arguments.force == ('security' in person.groups)",
            undecided(r#"there is no key "force""#),
        ),
    ] {
        assert_eq!(Call::by(&person).when(condition), expected, "{condition}");
    }
}

/// A little over 1 MiB.
fn large_arguments(lines: usize) -> String {
    format!(r#"{{"content": "{}", "lines": {:?}}}"#, "x".repeat(1 << 20), vec![1; lines])
}

#[test]
fn a_loop_that_reads_the_arguments_again_gets_256_mib_divided_by_their_size_in_steps() {
    let policy = policy(&[deny_when("arguments.lines.exists(line, line > size(arguments))")]);
    assert_eq!(Call::with(&large_arguments(250)).under(&policy), ALLOWED);
    let too_many = large_arguments(256);
    assert_eq!(Call::with(&too_many).under(&policy), undecided("it takes too many steps"));
}

#[test]
fn a_loop_that_reads_only_its_items_is_not_limited_by_the_size_of_the_arguments() {
    let condition = "arguments.lines.exists(line, line > 2)";
    assert_eq!(Call::with(&large_arguments(300)).when(condition), ALLOWED);
}
