//! Arguments that a server might read in another way than a rule does.

use tollpost_policy::*;

use crate::support::*;

fn misspelt(key: &str) -> Outcome {
    ambiguous(&format!("the key {key:?} could be taken for another, in another letter case"))
}

fn with_schema<'a>(properties: &str, arguments: &'a str) -> Call<'a> {
    let definition = format!(
        r#"{{"inputSchema": {{
            "properties": {properties},
            "$defs": {{"file": {{"properties": {{"path": {{"type": "string"}}}}}}}}
        }}}}"#
    );
    Call { facts: Some(unmarked().with_definition(raw(&definition))), ..Call::with(arguments) }
}

#[test]
fn unclear_arguments_are_denied_where_a_rule_reads_them_or_asks() {
    let repeated = r#"the key "B" is repeated, in this or another letter case"#;
    let misplaced = "params must be a small object, with arguments once and in lower case";
    for (call, why) in [
        (Call::with(r#"{"list": [{"b": 1, "a": 2, "B": 3}]}"#), repeated),
        (Call::with("[]"), "the arguments are not an object"),
        (Call { arguments: Arguments::Misplaced, ..Call::of("push") }, misplaced),
    ] {
        assert_eq!(call.when("has(arguments.force)"), ambiguous(why));
        assert_eq!(call.under(&policy(&[ask("")])), ambiguous(why));
        assert_eq!(call.when("tool.read_only"), ALLOWED);
    }
}

#[test]
fn a_key_that_differs_only_by_case_from_the_conditions_is_denied() {
    for (condition, arguments, key) in [
        ("has(arguments.force)", r#"{"Force": true}"#, "Force"),
        ("has(arguments.dryRun)", r#"{"dryrun": true}"#, "dryrun"),
        ("'force' in arguments", r#"{"a": 1, "b": 2, "c": 3, "FORCE": 4, "z": 5}"#, "FORCE"),
        ("has(arguments.files[0].path)", r#"{"files": [{"Path": "/"}]}"#, "Path"),
        ("arguments.exists(key, key == 'force')", r#"{"Force": true}"#, "Force"),
    ] {
        assert_eq!(Call::with(arguments).when(condition), misspelt(key), "{condition}");
    }
}

#[test]
fn a_key_with_capitals_passes_if_it_is_spelt_as_in_the_condition() {
    let call = Call::with(r#"{"dryRun": true, "remoteName": "origin"}"#);
    assert_eq!(call.when("!arguments.dryRun || arguments.remoteName == 'DRYRUN'"), ALLOWED);
}

#[test]
fn a_misspelt_key_is_denied_rather_than_held_for_approval() {
    let policy = policy(&[ask("when = 'has(arguments.force)'")]);
    assert_eq!(Call::with(r#"{"Force": true}"#).under(&policy), misspelt("Force"));
}

#[test]
fn a_key_that_differs_only_by_case_from_the_schemas_is_denied() {
    let properties = r##"{"files": {"items": {"$ref": "#/$defs/file"}}}"##;
    let outcome = |arguments| with_schema(properties, arguments).when("size(arguments) > 9");
    assert_eq!(outcome(r#"{"files": [{"path": "/"}]}"#), ALLOWED);
    assert_eq!(outcome(r#"{"files": [{"Path": "/"}]}"#), misspelt("Path"));
}

#[test]
fn a_value_that_a_condition_names_must_be_null_or_of_the_schemas_type() {
    let mistyped = || ambiguous(r#""force" is not of the type in the tool's schema"#);
    for (schema, value, expected) in [
        (r#"{"type": "boolean"}"#, "false", ALLOWED),
        (r#"{"type": "boolean"}"#, "null", ALLOWED),
        (r#"{"type": "boolean"}"#, r#""true""#, mistyped()),
        (r#"{"type": ["boolean", "integer"]}"#, "0", ALLOWED),
        (r#"{"enum": ["yes", "no"]}"#, "1", mistyped()),
        ("{}", r#""true""#, ALLOWED),
    ] {
        let arguments = format!(r#"{{"force": {value}}}"#);
        let call = with_schema(&format!(r#"{{"force": {schema}}}"#), &arguments);
        assert_eq!(call.when("arguments.force == true"), expected, "{schema} and {value}");
    }
}
