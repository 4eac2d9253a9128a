//! The arguments that are kept of a call.

use tollpost_policy::*;

use crate::support::raw;

fn of_length(bytes: usize) -> String {
    format!(r#"{{"a":"{}"}}"#, "x".repeat(bytes - r#"{"a":""}"#.len()))
}

#[test]
fn arguments_of_16_kib_are_kept_whole() {
    let sent = of_length(16 * 1024);
    let kept = KeptArguments::of(Some(raw(&sent)));
    assert!(!kept.is_cut);
    assert_eq!(kept.json().unwrap().get(), sent);
}

#[test]
fn one_byte_more_is_cut() {
    assert!(KeptArguments::of(Some(raw(&of_length(16 * 1024 + 1)))).is_cut);
}

#[test]
fn cutting_shortens_only_the_texts_of_more_than_500_characters() {
    let short = "é".repeat(500);
    let sent = format!(r#"{{"long":["{}"],"short":"{short}"}}"#, "é".repeat(10_000));
    let kept = KeptArguments::of(Some(raw(&sent)));
    assert_eq!(kept.text, format!(r#"{{"long":["{short}…"],"short":"{short}"}}"#));
}
