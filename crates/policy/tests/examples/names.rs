//! Names at the merged address, and names that a lenient server takes for the same.

use tollpost_events::Digest;
use tollpost_policy::*;

fn merged(server: &str, tool: &str) -> String {
    merged_name(server, tool, ["git", "git__lfs", "wikipedia"])
}

fn with_digest(start: &str, server_and_tool: &str) -> String {
    format!("{start}_{:.8}", Digest::of(server_and_tool).to_string())
}

#[test]
fn a_tool_gets_its_servers_name_as_a_prefix() {
    assert_eq!(merged("git", "force-push"), "git__force-push");
    assert_eq!(merged("git__lfs", "pull"), "git__lfs__pull");
}

#[test]
fn the_documents_tools_keep_their_names() {
    assert_eq!(merged("documents", "tp_get_document"), "tp_get_document");
}

#[test]
fn a_name_of_more_than_64_characters_is_cut_to_end_in_a_digest() {
    let longest = "t".repeat(59);
    assert_eq!(merged("git", &longest), format!("git__{longest}"));
    let too_long = "t".repeat(60);
    let start = format!("git__{}", "t".repeat(50));
    assert_eq!(merged("git", &too_long), with_digest(&start, &format!("git {too_long}")));
}

#[test]
fn a_name_with_other_characters_is_cleaned_and_ends_in_a_digest() {
    assert_eq!(merged("git", "tag.add"), with_digest("git__tag_add", "git tag.add"));
}

#[test]
fn a_name_that_could_be_another_servers_ends_in_a_digest() {
    assert_eq!(merged("git", "lfs__pull"), with_digest("git__lfs__pull", "git lfs__pull"));
}

#[test]
fn a_merged_name_is_looked_for_only_at_a_server_whose_prefix_it_has() {
    assert!(may_be_from("git", "git__push"));
    assert!(!may_be_from("git", "github__push"));
}

#[test]
fn a_merged_name_may_stand_for_a_tool_if_it_ends_in_its_name_or_a_digest() {
    for (merged, expected) in [
        ("git__push", true),
        ("git__pu_0123abcd", true),
        ("git__checkout", false),
        ("git__add", false),
    ] {
        assert_eq!(may_stand_for(merged, "push"), expected, "{merged}");
    }
}

#[test]
fn letter_case_and_blanks_at_the_ends_do_not_tell_names_apart() {
    for text in ["TASK", " task\0", "ta\u{17f}\u{212a}"] {
        assert!(resembles(text, "task"), "{text:?}");
    }
}

#[test]
fn any_other_difference_tells_names_apart() {
    for text in ["tasks", "ta sk", "täsk"] {
        assert!(!resembles(text, "task"), "{text:?}");
    }
}
