//! What an operator is told about a mistake in a rule.

use std::thread;

use crate::support::*;

fn fault_in(condition: &str) -> Option<String> {
    let fault = load(&[deny_when(condition)]).err()?;
    Some(fault.strip_prefix(r#"rule "rule": when, "#).unwrap().to_owned())
}

#[test]
fn an_unknown_upstream_or_group_in_a_list_is_refused() {
    for (lines, why) in [
        ("upstreams = ['git', 'gti']", r#"upstreams: there is no upstream "gti""#),
        ("groups = ['stuff']", r#"groups: there is no group "stuff""#),
        ("except_groups = ['stuff']", r#"except_groups: there is no group "stuff""#),
        ("approvers = ['stuff']", r#"approvers: there is no group "stuff""#),
    ] {
        assert_eq!(load(&[ask(lines)]).err(), Some(format!(r#"rule "rule": {why}"#)));
    }
}

#[test]
fn a_mistake_in_a_condition_is_refused_with_its_reason() {
    for (condition, why) in [
        ("upstream.name == 'git'", "upstream has no name"),
        ("client.title == 'x'", "client has no title, only id, name"),
        ("client == 'x'", "name a field of client after a dot: id, name"),
        ("has(tool.name)", "leave has() out, since tool always has its fields"),
        ("'stuff' in person.groups", r#"there is no group "stuff""#),
        ("'gti' != upstream", r#"there is no upstream "gti""#),
        ("upstream in ['git', 'gti']", r#"there is no upstream "gti""#),
        ("tool.name.matches(client.name)", "the pattern of matches must be written out, as text"),
        ("tool.name.matches('(')", "the pattern cannot be used: error: unclosed group"),
    ] {
        let fault = fault_in(condition).expect(condition);
        assert_eq!(fault.split_once(": ").unwrap().1, why);
    }
}

#[test]
fn an_unknown_variable_or_function_is_refused_with_its_line_and_column() {
    for (condition, start) in [
        ("args.force", "line 1, column 1: there is no variable args;"),
        ("true &&\n  [1].all(one, two)", "line 2, column 16: there is no variable two;"),
        ("length(arguments) > 1", "line 1, column 7: there is no function length;"),
    ] {
        let fault = fault_in(condition).expect(condition);
        assert!(fault.starts_with(start), "{fault}");
    }
}

#[test]
fn what_only_resembles_a_group_or_an_upstream_need_not_exist() {
    for condition in [
        "'stuff' in arguments.groups",
        "'stuff' in person.email",
        "arguments.remotes.exists(upstream, upstream == 'origin')",
        "arguments.people.exists(person, has(person.groups) && 'stuff' in person.groups)",
    ] {
        assert_eq!(fault_in(condition), None, "{condition}");
    }
}

#[test]
fn a_condition_may_be_nested_32_deep_and_no_more() {
    let fault_around = |core| {
        let condition = format!("{}{core}{}", "[true || ".repeat(32), "]".repeat(32));
        // Unoptimised, the parser needs more stack than a test's thread has.
        let thread = thread::Builder::new().stack_size(32 << 20);
        thread.spawn(move || fault_in(&condition)).unwrap().join().unwrap()
    };
    assert_eq!(fault_around("true"), None);
    assert!(fault_around("!true").unwrap().ends_with("it is nested too deeply"));
}

fn warnings(lines: &str, wiki_tools: Option<Vec<String>>) -> Vec<String> {
    let listed = [("git", Some(texts(&["Push", "log"]))), ("wiki", wiki_tools)];
    load(&[deny(lines)]).unwrap().unmatched(&listed)
}

#[test]
fn a_name_that_matches_no_tool_of_the_rules_upstreams_gets_a_warning() {
    for (lines, name) in [
        ("tools = ['push', 'search', 'pul*']", "pul*"),
        ("except_tools = ['log', 'push']", "push"),
        ("upstreams = ['git']\ntools = ['search']", "search"),
    ] {
        let expected = format!(r#"{name:?} in the rule "rule" matches no tool"#);
        assert_eq!(warnings(lines, Some(texts(&["search"]))), [expected]);
    }
}

#[test]
fn a_warning_waits_until_the_rules_upstreams_have_listed_their_tools() {
    assert_eq!(warnings("tools = ['search']", None), texts(&[]));
}
