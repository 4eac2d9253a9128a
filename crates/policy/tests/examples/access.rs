//! What the scope, a delegation and an upstream's lists of tools allow.

use tollpost_policy::*;

use crate::support::*;

const NEEDS_WRITE: Verdict = Verdict::Deny(Denial::InsufficientScope);
const DENIED_TOOL: Verdict = Verdict::Deny(Denial::DeniedTool);
const NOT_DELEGATED: Verdict = Verdict::Deny(Denial::NotDelegated);

fn with_lists() -> Policy {
    Policy::new("git", &texts(&["log"]), &texts(&["reset_*"]))
}

#[test]
fn a_reader_may_do_what_only_reads_and_steer_its_own_tasks() {
    let marked = Action::CallTool { name: "diff".into(), is_marked_read_only: true };
    let others = [Action::Routine, Action::Browse, Action::Read, Action::SteerOwnTask];
    for action in [marked, calling("log")].iter().chain(&others) {
        assert_eq!(with_lists().decide(reader(), action), Verdict::Allow, "{action:?}");
    }
}

#[test]
fn an_unmarked_tool_or_an_unknown_method_needs_the_write_scope() {
    for action in [calling("push"), Action::Unknown] {
        assert_eq!(with_lists().decide(reader(), &action), NEEDS_WRITE, "{action:?}");
        assert_eq!(with_lists().decide(writer(), &action), Verdict::Allow, "{action:?}");
    }
}

#[test]
fn a_denied_tool_is_refused_even_to_a_writer() {
    assert_eq!(with_lists().decide(writer(), &calling("reset_hard")), DENIED_TOOL);
}

#[test]
fn a_list_of_the_only_tools_denies_every_other() {
    let policy = policy(&[]).with_only(Some(texts(&["push"])));
    assert_eq!(policy.decide(writer(), &calling("push")), Verdict::Allow);
    assert_eq!(policy.decide(writer(), &calling("pull")), DENIED_TOOL);
}

#[test]
fn a_delegate_may_call_its_tools_and_use_nothing_else() {
    for action in [calling("push"), Action::Routine, Action::SteerOwnTask] {
        assert_eq!(policy(&[]).decide(delegate(), &action), Verdict::Allow, "{action:?}");
    }
    for action in [calling("pull"), Action::Browse, Action::Read, Action::Unknown] {
        assert_eq!(policy(&[]).decide(delegate(), &action), NOT_DELEGATED, "{action:?}");
    }
}

#[test]
fn a_delegated_name_opens_no_tool_of_another_upstream() {
    assert_eq!(Policy::new("wiki", &[], &[]).decide(delegate(), &calling("push")), NOT_DELEGATED);
}

#[test]
fn only_a_tool_that_the_lists_cover_has_a_setting() {
    let has_setting = ["log", "reset_hard", "push"].map(|tool| with_lists().has_setting_for(tool));
    assert_eq!(has_setting, [true, true, false]);
}

#[test]
fn a_tool_leads_back_to_the_entry_that_matches_it() {
    let policy = with_lists();
    let entries = |tool| {
        let settings = policy.settings_for(tool).map(|(place, _)| &policy.tool_settings()[place]);
        Vec::from_iter(settings.map(|setting| (setting.key(), setting.written.as_str())))
    };
    assert_eq!(entries("log"), [("read_tools", "log")]);
    assert_eq!(entries("RESET_hard"), [("denied_tools", "reset_*")]);
}
