//! Callers, rules and calls at the upstream `git`.

use std::sync::LazyLock;

use serde_json::{Value, value::RawValue};
use tollpost_events::{Digest, grant::Tools};
use tollpost_policy::*;

static ANN: LazyLock<Person> = LazyLock::new(|| Person {
    email: "ann@acme.example".into(),
    groups: texts(&["staff"]),
    ..Person::default()
});
static ASSISTANT: LazyLock<Client> =
    LazyLock::new(|| Client { id: "client-1".into(), name: "Assistant".into() });
static PUSH: LazyLock<Tools> =
    LazyLock::new(|| Tools { digests: vec![Digest::of("git__push")], names: None });
static ONLY_PUSH: LazyLock<ToolLimit> =
    LazyLock::new(|| ToolLimit { tools: &PUSH, upstreams: texts(&["git", "wiki"]) });

pub fn texts(items: &[&str]) -> Vec<String> {
    items.iter().map(ToString::to_string).collect()
}

pub fn raw(json: &str) -> &RawValue {
    serde_json::from_str(json).unwrap()
}

pub fn writer() -> Caller<'static> {
    Caller { can_write: true, person: &ANN, client: &ASSISTANT, only_tools: None }
}

pub fn reader() -> Caller<'static> {
    Caller { can_write: false, ..writer() }
}

/// A child grant that was given only the tool `push`.
pub fn delegate() -> Caller<'static> {
    Caller { only_tools: Some(&ONLY_PUSH), ..writer() }
}

pub fn person(groups: &[&str], unknown_groups: &[&str]) -> Person {
    Person { groups: texts(groups), unknown_groups: texts(unknown_groups), ..ANN.clone() }
}

/// A rule with these further lines of its table.
pub fn deny(lines: &str) -> RuleSettings {
    toml::from_str(&format!("name = 'rule'\neffect = 'deny'\n{lines}")).unwrap()
}

pub fn ask(lines: &str) -> RuleSettings {
    RuleSettings { effect: Effect::Ask, ..deny(lines) }
}

pub fn deny_when(condition: &str) -> RuleSettings {
    RuleSettings { when: Some(condition.into()), ..deny("") }
}

pub fn named(name: &str, rule: RuleSettings) -> RuleSettings {
    RuleSettings { name: name.into(), ..rule }
}

pub fn load(settings: &[RuleSettings]) -> Result<Rules, String> {
    Rules::new(settings, &["staff", "security"], &["git", "wiki"])
}

pub fn policy(settings: &[RuleSettings]) -> Policy {
    let mut policy = Policy::new("git", &[], &[]);
    policy.rules = load(settings).unwrap();
    policy
}

pub fn pinning() -> Policy {
    let mut policy = policy(&[]);
    policy.pins_tools = true;
    policy
}

pub fn annotated(annotations: &str) -> ToolFacts {
    ToolFacts::from_annotations(&serde_json::from_str(annotations).unwrap())
}

pub fn unmarked() -> ToolFacts {
    ToolFacts::from_annotations(&Value::Null)
}

pub fn calling(tool: &str) -> Action<'_> {
    Action::CallTool { name: tool.into(), is_marked_read_only: false }
}

/// A ruling that can be compared.
#[derive(Debug, PartialEq)]
pub enum Outcome {
    Allowed,
    Denied(Cause),
    /// By the rules with these names.
    Held(Vec<String>),
}

pub const ALLOWED: Outcome = Outcome::Allowed;
pub const DENIED: Outcome = Outcome::Denied(Cause::Matched);

pub fn undecided(why: &str) -> Outcome {
    Outcome::Denied(Cause::Undecided(why.into()))
}

pub fn ambiguous(why: &str) -> Outcome {
    Outcome::Denied(Cause::Ambiguous(why.into()))
}

pub struct Call<'a> {
    pub caller: Caller<'a>,
    pub method: &'a str,
    pub action: Action<'a>,
    pub facts: Option<ToolFacts>,
    pub arguments: Arguments<'a>,
}

impl<'a> Call<'a> {
    /// Of a tool that its server lists, without hints or a schema.
    pub fn of(tool: &'a str) -> Self {
        Self { facts: Some(unmarked()), ..Self::other("tools/call", calling(tool)) }
    }

    pub fn with(arguments: &'a str) -> Self {
        Self { arguments: Arguments::Sent(Some(raw(arguments))), ..Self::of("push") }
    }

    pub fn by(person: &'a Person) -> Self {
        Self { caller: Caller { person, ..writer() }, ..Self::of("push") }
    }

    pub fn other(method: &'a str, action: Action<'a>) -> Self {
        Self { caller: writer(), method, action, facts: None, arguments: Arguments::Sent(None) }
    }

    pub fn under(&self, policy: &Policy) -> Outcome {
        let message = (self.method, &self.action);
        match policy.judge(self.caller, message, self.facts.as_ref(), self.arguments) {
            Ruling::Allow => Outcome::Allowed,
            Ruling::Deny(found) => Outcome::Denied(found.cause),
            Ruling::Ask(asking) => {
                Outcome::Held(asking.iter().map(|found| found.rule.name().into()).collect())
            }
        }
    }

    /// Under one rule, which denies on this condition.
    pub fn when(&self, condition: &str) -> Outcome {
        self.under(&policy(&[deny_when(condition)]))
    }
}
