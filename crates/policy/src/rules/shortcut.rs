//! Most conditions are false for most calls, and the library takes a microsecond or more to find that
//! out. This sees it at once for the usual forms. It answers `None` to everything else, an error too,
//! and the library then decides. A property test holds the two together.

use std::borrow::Cow;

use cel::{
    IdedExpr,
    common::ast::{CallExpr, ComprehensionExpr, Expr, LiteralValue, SelectExpr, operators},
};
use tollpost_events::activity::Hints;

use super::condition::{Condition, is_match};
use crate::{caller::Caller, json::Json};

/// Longer loops are left to the library, which counts their steps.
const MAX_ITEMS: usize = 100;

#[derive(Clone, Copy)]
pub struct Shortcut<'a> {
    server: &'a str,
    caller: Caller<'a>,
    tool: Option<(&'a str, Hints)>,
    arguments: Option<&'a Json<'a>>,
    loop_variable: Option<(&'a str, &'a Json<'a>)>,
}

enum Value<'a> {
    Flag(bool),
    Whole(i64),
    Text(Cow<'a, str>),
    Names(&'a [String]),
    ListOrMap(&'a Json<'a>),
}

impl<'a> Value<'a> {
    fn text(text: &'a str) -> Self {
        Self::Text(text.into())
    }

    fn of(json: &'a Json) -> Option<Self> {
        Some(match json {
            Json::Text(text) => Self::text(text),
            Json::List(_) | Json::Map(_) => Self::ListOrMap(json),
            Json::Scalar(written) => match written.get() {
                "true" => Self::Flag(true),
                "false" => Self::Flag(false),
                number => Self::Whole(number.parse().ok()?),
            },
        })
    }

    fn equals(&self, other: &Self) -> Option<bool> {
        match (self, other) {
            (Self::Flag(one), Self::Flag(other)) => Some(one == other),
            (Self::Whole(one), Self::Whole(other)) => Some(one == other),
            (Self::Text(one), Self::Text(other)) => Some(one == other),
            _ => None,
        }
    }
}

impl<'a> Shortcut<'a> {
    pub fn new(
        server: &'a str,
        caller: Caller<'a>,
        tool: Option<(&'a str, Hints)>,
        arguments: Option<&'a Json<'a>>,
    ) -> Self {
        Self { server, caller, tool, arguments, loop_variable: None }
    }

    pub fn answer(&self, condition: &'a Condition) -> Option<bool> {
        if condition.reads.arguments_in_a_loop { None } else { self.flag(&condition.expression) }
    }

    fn flag(&self, node: &'a IdedExpr) -> Option<bool> {
        if let Value::Flag(flag) = self.value(node)? { Some(flag) } else { None }
    }

    fn value(&self, node: &'a IdedExpr) -> Option<Value<'a>> {
        match &node.expr {
            Expr::Literal(LiteralValue::Boolean(flag)) => Some(Value::Flag(*flag.inner())),
            Expr::Literal(LiteralValue::Int(whole)) => Some(Value::Whole(*whole.inner())),
            Expr::Literal(LiteralValue::String(text)) => Some(Value::text(text.inner())),
            Expr::Ident(name) => match (name.as_str(), self.loop_variable) {
                (name, Some((own, item))) if name == own => Value::of(item),
                ("arguments", _) => Value::of(self.arguments?),
                ("upstream", _) => Some(Value::text(self.server)),
                _ => None,
            },
            Expr::Select(select) => self.select(select),
            Expr::Call(call) => self.call(call),
            Expr::Comprehension(comprehension) => self.any_or_all(comprehension).map(Value::Flag),
            _ => None,
        }
    }

    fn select(&self, SelectExpr { operand, field, test }: &'a SelectExpr) -> Option<Value<'a>> {
        if let Some(Value::ListOrMap(map @ Json::Map(_))) = self.value(operand) {
            let found = map.get(field);
            return if *test { Some(Value::Flag(found.is_some())) } else { Value::of(found?) };
        }
        let Expr::Ident(name) = &operand.expr else { return None };
        let Caller { person, client, .. } = self.caller;
        Some(match (name.as_str(), field.as_str()) {
            _ if self.loop_variable.is_some_and(|(own, _)| own == name) => return None,
            ("tool", "name") => Value::text(self.tool?.0),
            ("tool", "read_only") => Value::Flag(self.tool?.1.read_only),
            ("tool", "destructive") => Value::Flag(self.tool?.1.destructive),
            ("tool", "open_world") => Value::Flag(self.tool?.1.open_world),
            ("person", "email") => Value::text(&person.email),
            ("person", "groups") if person.unknown_groups.is_empty() => {
                Value::Names(&person.groups)
            }
            ("person", "is_agent") => Value::Flag(person.is_agent),
            ("client", "id") => Value::text(&client.id),
            ("client", "name") => Value::text(&client.name),
            _ => return None,
        })
    }

    fn call(&self, call: &'a CallExpr) -> Option<Value<'a>> {
        let name = call.func_name.as_str();
        let flag = match (name, call.target.as_deref(), call.args.as_slice()) {
            (operators::LOGICAL_AND, _, [left, right]) => self.flag(left)? && self.flag(right)?,
            (operators::LOGICAL_OR, _, [left, right]) => self.flag(left)? || self.flag(right)?,
            (operators::LOGICAL_NOT, _, [only]) => !self.flag(only)?,
            (operators::IN, _, [left, right]) => self.is_in(&self.value(left)?, right)?,
            ("size", None, [only]) | ("size", Some(only), []) => {
                let size = match self.value(only)? {
                    Value::Text(text) => text.chars().count(),
                    Value::ListOrMap(json) => json.items().len() + json.entries().len(),
                    _ => return None,
                };
                return size.try_into().ok().map(Value::Whole);
            }
            ("lowerAscii", Some(only), []) => {
                let Value::Text(text) = self.value(only)? else { return None };
                return Some(Value::Text(text.to_ascii_lowercase().into()));
            }
            (_, None, [left, right]) => compare(name, &self.value(left)?, &self.value(right)?)?,
            (_, Some(text), [part]) => search(name, &self.value(text)?, &self.value(part)?)?,
            _ => return None,
        };
        Some(Value::Flag(flag))
    }

    fn is_in(&self, wanted: &Value<'a>, among: &'a IdedExpr) -> Option<bool> {
        if let Expr::List(list) = &among.expr {
            let mut elements = list.elements.iter();
            return elements
                .try_fold(false, |found, one| Some(found | self.value(one)?.equals(wanted)?));
        }
        match (wanted, self.value(among)?) {
            (Value::Text(name), Value::Names(names)) => Some(names.iter().any(|own| own == name)),
            (Value::Text(key), Value::ListOrMap(map @ Json::Map(_))) => {
                Some(map.get(key).is_some())
            }
            _ => None,
        }
    }

    /// The parser writes `exists` as a loop that joins its results with `||`, and `all` with `&&`.
    fn any_or_all(&self, comprehension: &'a ComprehensionExpr) -> Option<bool> {
        let Expr::Call(step) = &comprehension.loop_step.expr else { return None };
        let (decisive, test) = match (step.func_name.as_str(), step.args.as_slice()) {
            _ if self.loop_variable.is_some() || comprehension.iter_var2.is_some() => return None,
            (operators::LOGICAL_OR, [_, test]) => (true, test),
            (operators::LOGICAL_AND, [_, test]) => (false, test),
            _ => return None,
        };
        let Value::ListOrMap(Json::List(items)) = self.value(&comprehension.iter_range)? else {
            return None;
        };
        for item in (items.len() <= MAX_ITEMS).then_some(items)? {
            let inside = Self { loop_variable: Some((&comprehension.iter_var, item)), ..*self };
            if inside.flag(test)? == decisive {
                return Some(decisive);
            }
        }
        Some(!decisive)
    }
}

fn compare<'a>(operator: &str, left: &Value<'a>, right: &Value<'a>) -> Option<bool> {
    match (operator, left, right) {
        (operators::EQUALS, ..) => left.equals(right),
        (operators::NOT_EQUALS, ..) => Some(!left.equals(right)?),
        (operators::LESS, Value::Whole(left), Value::Whole(right)) => Some(left < right),
        (operators::LESS_EQUALS, Value::Whole(left), Value::Whole(right)) => Some(left <= right),
        (operators::GREATER, Value::Whole(left), Value::Whole(right)) => Some(left > right),
        (operators::GREATER_EQUALS, Value::Whole(left), Value::Whole(right)) => Some(left >= right),
        _ => None,
    }
}

fn search(function: &str, text: &Value, part: &Value) -> Option<bool> {
    let (Value::Text(text), Value::Text(part)) = (text, part) else { return None };
    match function {
        "startsWith" => Some(text.starts_with(&**part)),
        "endsWith" => Some(text.ends_with(&**part)),
        "contains" => Some(text.contains(&**part)),
        "matches" => is_match(text, part),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::caller::{Client, Person};

    fn answer_for(person: &Person, when: &str) -> Option<bool> {
        let sent = format!(
            r#"{{"force": true, "depth": 2, "branch": "Café", "tags": ["v1", "v2"],
                "files": [{{"lines": [1]}}], "hundred": {:?}, "more": {:?}}}"#,
            [1; 100], [1; 101]
        );
        let arguments = Json::parse(serde_json::from_str(&sent).unwrap()).unwrap();
        let client = Client { id: "client-1".into(), name: "Assistant".into() };
        let caller = Caller { can_write: true, person, client: &client, only_tools: None };
        let hints = Hints { read_only: false, destructive: true, open_world: true };
        let condition = Condition::new(when, &["staff", "security"], &["git"]).unwrap();
        Shortcut::new("git", caller, Some(("push", hints)), Some(&arguments)).answer(&condition)
    }

    fn answer(when: &str) -> Option<bool> {
        let groups = vec!["staff".into()];
        answer_for(&Person { email: "ann@acme.example".into(), groups, ..Person::default() }, when)
    }

    /// Each pair has a condition that is true, and one that is false.
    fn assert_answered(pairs: &[(&str, &str)]) {
        for (holds, fails) in pairs {
            assert_eq!(answer(holds), Some(true), "{holds}");
            assert_eq!(answer(fails), Some(false), "{fails}");
        }
    }

    fn assert_left_to_the_library(conditions: &[&str]) {
        for when in conditions {
            assert_eq!(answer(when), None, "{when}");
        }
    }

    #[test]
    fn every_variable_is_read_without_the_library() {
        assert_answered(&[
            ("upstream == 'git'", "tool.name == 'pull'"),
            ("tool.destructive && tool.open_world", "tool.read_only"),
            ("person.email == 'ann@acme.example'", "person.is_agent"),
            ("'staff' in person.groups", "'security' in person.groups"),
            ("client.id == 'client-1'", "client.name == 'Other'"),
            ("has(arguments.force)", "has(arguments.remote)"),
        ]);
    }

    #[test]
    fn operators_are_answered_without_the_library() {
        assert_answered(&[
            ("false || !false", "true && false"),
            ("arguments.force == true", "arguments.depth != 2"),
            ("1 < 2", "2 < 2"),
            ("2 <= 2", "3 <= 2"),
            ("3 > 2", "2 > 2"),
            ("2 >= 2", "1 >= 2"),
            ("2 in [2, 1, 2]", "3 in [1, 2]"),
            ("'force' in arguments", "'remote' in arguments"),
        ]);
    }

    #[test]
    fn the_usual_functions_are_answered_without_the_library() {
        assert_answered(&[
            ("size(arguments.branch) == 4", "arguments.branch.lowerAscii() == 'Café'"),
            ("size(arguments) == 7", "arguments.tags.size() != 2"),
            ("tool.name.startsWith('pu')", "tool.name.startsWith('sh')"),
            ("tool.name.endsWith('sh')", "tool.name.endsWith('pu')"),
            ("tool.name.contains('us')", "tool.name.contains('ll')"),
            ("tool.name.matches('^p')", "tool.name.matches('^u')"),
        ]);
    }

    #[test]
    fn a_loop_over_up_to_100_items_is_answered_without_the_library() {
        assert_answered(&[
            ("arguments.tags.exists(tag, tag == 'v2')", "arguments.tags.all(tag, tag == 'v1')"),
            ("arguments.hundred.all(one, one == 1)", "arguments.tags.exists(tag, tag == upstream)"),
            (
                "arguments.tags.all(tag, tool.destructive)",
                "arguments.tags.all(tag, tool.read_only)",
            ),
        ]);
    }

    #[test]
    fn a_loop_whose_steps_must_be_counted_is_left_to_the_library() {
        assert_left_to_the_library(&[
            "arguments.more.all(one, one == 1)",
            "arguments.tags.exists(tag, tag == arguments.branch)",
            "arguments.files.all(file, file.lines.all(line, line == 1))",
        ]);
    }

    #[test]
    fn what_may_fail_is_left_to_the_library() {
        assert_left_to_the_library(&[
            "arguments.remote == 'origin'",
            "arguments.branch > 1",
            "arguments.tags.exists(tool, tool.name == 'pull')",
        ]);
    }

    #[test]
    fn an_unknown_membership_is_left_to_the_library() {
        let person = Person { unknown_groups: vec!["staff".into()], ..Person::default() };
        assert_eq!(answer_for(&person, "'staff' in person.groups"), None);
    }
}
