//! What is taken from a tool's definition, and when it is needed.

use tollpost_events::{Digest, activity::Hints};

use crate::support::*;

fn digest(definition: &str) -> Option<Digest> {
    unmarked().with_definition(raw(definition)).digest
}

#[test]
fn a_missing_hint_means_the_worst() {
    let worst = Hints { read_only: false, destructive: true, open_world: true };
    for (annotations, expected) in [
        ("{}", worst),
        (r#"{"readOnlyHint": "true"}"#, worst),
        (r#"{"destructiveHint": false}"#, Hints { destructive: false, ..worst }),
        (r#"{"openWorldHint": false}"#, Hints { open_world: false, ..worst }),
        (r#"{"readOnlyHint": true}"#, Hints { read_only: true, destructive: false, ..worst }),
    ] {
        assert_eq!(annotated(annotations).hints, expected, "{annotations}");
    }
}

#[test]
fn a_definitions_digest_ignores_key_order_and_spacing() {
    assert_eq!(
        digest(r#"{ "title": "Push", "name": "push" }"#),
        Some(Digest::of(r#"{"name":"push","title":"Push"}"#))
    );
}

#[test]
fn a_definition_that_cannot_be_read_has_the_digest_of_its_text() {
    let definition = r#"{ "title": "\ud800" }"#;
    assert_eq!(digest(definition), Some(Digest::of(definition)));
}

#[test]
fn pins_conditions_and_approvals_need_definitions() {
    for policy in [pinning(), policy(&[deny_when("tool.destructive")]), policy(&[ask("")])] {
        assert!(policy.reads_definitions());
        assert!(policy.needs_definition(writer(), "push"));
    }
}

#[test]
fn a_plain_denial_needs_no_definition() {
    let policy = policy(&[deny("tools = ['push']")]);
    assert!(!policy.reads_definitions());
    assert!(!policy.needs_definition(writer(), "push"));
}

#[test]
fn a_call_needs_no_definition_for_a_rule_about_other_tools() {
    assert!(!policy(&[ask("tools = ['push']")]).needs_definition(writer(), "pull"));
}
