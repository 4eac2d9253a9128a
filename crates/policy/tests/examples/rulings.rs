//! Which calls a rule is about, and what several rules make of one.

use tollpost_policy::*;

use crate::support::*;

#[test]
fn tools_match_in_any_letter_case_with_a_star_for_any_run() {
    for (pattern, matching, other) in [
        ("push", " PUSH", "push_tags"),
        ("Reset_*", "reset_hard", "reset"),
        ("*delete*", "undelete_tag", "remove"),
        ("a?*z", "a?-z", "ab-z"),
    ] {
        let policy = policy(&[deny(&format!("tools = ['{pattern}']"))]);
        assert_eq!(Call::of(matching).under(&policy), DENIED, "{pattern}");
        assert_eq!(Call::of(other).under(&policy), ALLOWED, "{pattern}");
    }
}

#[test]
fn an_exception_from_every_tool_holds_only_in_its_own_letter_case() {
    let policy = policy(&[deny("tools = ['*']\nexcept_tools = ['log']")]);
    assert_eq!(Call::of("log").under(&policy), ALLOWED);
    assert_eq!(Call::of("LOG").under(&policy), DENIED);
}

#[test]
fn a_rule_for_a_group_binds_whoever_may_be_in_it() {
    let policy = policy(&[deny("groups = ['staff']")]);
    assert_eq!(Call::by(&person(&["staff"], &[])).under(&policy), DENIED);
    assert_eq!(Call::by(&person(&[], &["staff"])).under(&policy), DENIED);
    assert_eq!(Call::by(&person(&["security"], &[])).under(&policy), ALLOWED);
}

#[test]
fn an_exception_for_a_group_frees_only_its_known_members() {
    let policy = policy(&[deny("except_groups = ['staff']")]);
    assert_eq!(Call::by(&person(&["staff"], &[])).under(&policy), ALLOWED);
    assert_eq!(Call::by(&person(&[], &["staff"])).under(&policy), DENIED);
}

#[test]
fn a_rule_without_tools_covers_all_but_routine_messages_and_own_tasks() {
    for (method, action, expected) in [
        ("resources/read", Action::Read, DENIED),
        ("completion/complete", Action::Browse, DENIED),
        ("acme/export", Action::Unknown, DENIED),
        ("ping", Action::Routine, ALLOWED),
        ("tasks/cancel", Action::SteerOwnTask, ALLOWED),
    ] {
        assert_eq!(Call::other(method, action).under(&policy(&[deny("")])), expected, "{method}");
    }
}

#[test]
fn completions_wait_for_no_approval() {
    let completion = Call::other("completion/complete", Action::Browse);
    assert_eq!(completion.under(&policy(&[ask("")])), ALLOWED);
}

#[test]
fn an_upstream_gets_the_rules_that_name_it_or_name_none() {
    let rules = load(&[
        named("here", deny("upstreams = ['git']")),
        named("elsewhere", deny("upstreams = ['wiki']")),
        named("everywhere", deny("")),
    ]);
    let at_git = rules.unwrap().at("git");
    assert_eq!(Vec::from_iter(at_git.iter().map(Rule::name)), ["here", "everywhere"]);
}

#[test]
fn every_rule_that_asks_holds_the_call() {
    let policy = policy(&[named("one", ask("")), named("two", ask("approvers = ['security']"))]);
    assert_eq!(Call::of("push").under(&policy), Outcome::Held(texts(&["one", "two"])));
}

#[test]
fn deny_beats_ask() {
    assert_eq!(Call::of("push").under(&policy(&[named("asks", ask("")), deny("")])), DENIED);
}

#[test]
fn a_replay_counts_each_rule_alone_and_says_which_need_the_arguments() {
    let policy = policy(&[
        named("always", deny("")),
        named("never", deny_when("tool.read_only")),
        named("forced", deny_when("arguments.force")),
    ]);
    let facts = unmarked();
    let met = policy.replay(writer(), policy.target("push", Some(&facts)), Arguments::Unknown);
    assert_eq!(
        Vec::from_iter(met.into_iter().map(|found| (found.rule.name(), found.cause))),
        [("always", Cause::Matched), ("forced", Cause::NeedsArguments)]
    );
}

#[test]
fn a_rule_depends_on_the_person_through_its_groups_or_its_condition() {
    for (lines, expected) in [
        ("groups = ['staff']", true),
        ("except_groups = ['staff']", true),
        ("when = 'person.is_agent'", true),
        ("when = 'tool.destructive'", false),
        ("", false),
    ] {
        let rules = load(&[deny(lines)]).unwrap();
        assert_eq!(rules.iter().any(Rule::depends_on_the_person), expected, "{lines}");
    }
}

#[test]
fn reloaded_rules_are_equal_unless_their_settings_changed() {
    let before = load(&[deny("tools = ['push']")]);
    assert!(before == load(&[deny("tools = ['push']")]));
    assert!(before != load(&[deny("tools = ['pull']")]));
}

#[test]
fn an_upstream_that_no_rule_is_about_has_none() {
    let rules = load(&[deny("upstreams = ['wiki']")]).unwrap();
    assert!(rules.at("git").is_empty());
    assert!(!rules.at("wiki").is_empty());
}
