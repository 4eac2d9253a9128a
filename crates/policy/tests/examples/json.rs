//! Reading JSON as a tree.

use tollpost_policy::*;

use crate::support::raw;

fn parsed(text: &str) -> Json<'_> {
    Json::parse(raw(text)).unwrap()
}

#[test]
fn keys_are_sorted_in_any_letter_case_and_numbers_stay_as_written() {
    let json = parsed(r#"{"B": [1.0, 1e3], "\u0063": null, "a": "\u0078"}"#);
    assert_eq!(json.to_compact(), r#"{"a":"x","B":[1.0,1e3],"c":null}"#);
}

#[test]
fn every_key_of_a_large_object_is_found_in_its_own_letter_case() {
    let members = (0..50).map(|place| format!(r#""key{place}": {place}, "KEY{place}": null"#));
    let text = format!("{{{}}}", Vec::from_iter(members).join(","));
    let json = parsed(&text);
    for place in 0..50 {
        let found = json.get(&format!("key{place}"));
        assert_eq!(found.map(Json::to_compact), Some(place.to_string()));
    }
    assert!(json.get("Key1").is_none());
}

#[test]
fn types_have_the_names_of_json_schema() {
    let json = parsed(r#"[null, true, false, 1, "", [], {}]"#);
    assert_eq!(
        Vec::from_iter(json.items().iter().map(Json::type_name)),
        ["null", "boolean", "boolean", "number", "string", "array", "object"]
    );
}

#[test]
fn the_weight_is_that_of_the_texts_and_keys_with_64_bytes_for_each_value() {
    assert_eq!(parsed(r#"{"tags": ["new", 1]}"#).weight(), "tags".len() + "new".len() + 4 * 64);
}

#[test]
fn a_value_may_be_nested_32_deep_and_no_more() {
    let fault_at = |depth| {
        let text = format!("{}1{}", "[".repeat(depth), "]".repeat(depth));
        Json::parse(raw(&text)).err()
    };
    assert_eq!(fault_at(32), None);
    assert_eq!(fault_at(33), Some(Unreadable::TooLarge));
}

#[test]
fn half_a_surrogate_pair_is_not_unicode() {
    assert_eq!(Json::parse(raw(r#"["\ud800"]"#)).err(), Some(Unreadable::NotUnicode));
}

#[test]
fn json_is_indented_for_people_and_other_text_is_left_alone() {
    assert_eq!(indented(r#"{"a":1.0}"#), "{\n  \"a\": 1.0\n}");
    assert_eq!(indented(r#"{"a":1."#), r#"{"a":1."#);
}
