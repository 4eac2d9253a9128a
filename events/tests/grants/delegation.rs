//! A child grant has its parent's access or less.

use tollpost_events::{
    Digest, Resource, Scope,
    grant::{
        Basis, Delegation, Grant, Start, Tools,
        delegate::{DelegationRefusal, Narrowing},
        exchange::Target,
        refresh::Refresh,
    },
};

use crate::{scenario::*, values::*};

fn agent(resource: &str, scope: &str) -> Grant {
    Grant::started(&agent_start(resource, scope), None, START)
}

fn everything() -> Narrowing {
    let token = Pair::issued_by(1).access;
    Narrowing { token, target: Target::Unspecified, scope: None, tools: None, key: None }
}

fn only_scope(scope: &str) -> Narrowing {
    Narrowing { scope: Some(Scope::parse(scope)), ..everything() }
}

fn only_server(server: &str) -> Narrowing {
    Narrowing { target: Target::Named(server.into()), ..everything() }
}

fn only_tools(names: &[&str]) -> Narrowing {
    let tools = Tools { digests: names.iter().map(Digest::of).collect(), names: None };
    Narrowing { tools: Some(tools), ..everything() }
}

/// Every child gets the same token, so that `everything` can present it in turn.
fn child_of(parent: &Grant, asked: &Narrowing) -> Result<Grant, DelegationRefusal> {
    let depth = parent.delegation().map_or(0, |delegation| delegation.depth);
    let parent_id = id(&format!("depth {depth}"));
    let start = parent.delegate(parent_id, asked, everything().token.digest, START)?;
    Ok(Grant::started(&start, None, START))
}

#[test]
fn a_child_inherits_the_scope_and_expiry_of_the_token_that_it_came_from() {
    let (mut scenario, first) = Scenario::connected();
    let narrowed = Refresh { scope: Some(Scope::parse(READ)), ..refresh(first) };
    let second = scenario.at(MINUTE).rotate(&narrowed);
    let parent = id("parent");
    let delegation =
        Delegation { parent, token: second.version, root: parent, depth: 1, tools: None };
    let child = Start {
        account: id("ada"),
        client_id: CLIENT.into(),
        resource: "wiki".into(),
        scope: Scope::parse(READ),
        basis: Basis::Delegation(delegation),
        access: Digest::of("child"),
        expires_at: START + MINUTE + HOUR,
        key: None,
    };
    let asked = Narrowing { token: second.access, ..everything() };
    assert_eq!(scenario.grant.delegate(parent, &asked, child.access, START + HOUR), Ok(child));
}

#[test]
fn only_a_live_access_token_can_be_delegated() {
    let (scenario, first) = Scenario::connected();
    let asked = Narrowing { token: first.refresh, ..everything() };
    assert_eq!(child_of(&scenario.grant, &asked), Err(DelegationRefusal::NotLive));
}

#[test]
fn a_child_can_have_less_scope_but_no_more() {
    let parent = agent("wiki", READ_WRITE);
    let scope_for = |asked| child_of(&parent, &only_scope(asked)).map(|child| child.scope);
    assert_eq!(scope_for(READ), Ok(Scope::parse(READ)));
    assert_eq!(scope_for(""), Ok(Scope::parse(READ_WRITE)));
    assert_eq!(scope_for("wiki:read wiki:admin"), Err(DelegationRefusal::WiderScope));
}

#[test]
fn a_parent_at_the_merged_address_can_delegate_one_of_its_servers() {
    let parent = agent(Resource::MERGED, "wiki:read mail:read");
    let child = child_of(&parent, &only_server("wiki")).unwrap();
    assert_eq!((child.resource.as_str(), child.scope.as_str()), ("wiki", READ));
    assert_eq!(child_of(&parent, &only_server("chat")), Err(DelegationRefusal::WrongResource));
}

#[test]
fn a_parent_at_one_server_cannot_delegate_another_whatever_its_scopes_are_called() {
    let parent = agent("wiki", "wiki:read mail:read");
    assert_eq!(child_of(&parent, &only_server("mail")), Err(DelegationRefusal::WrongResource));
}

#[test]
fn a_list_of_tools_is_inherited_and_can_only_shrink() {
    let parent = child_of(&agent("wiki", READ), &only_tools(&["search", "get"])).unwrap();
    let allowed = |asked: Narrowing| {
        let child = child_of(&parent, &asked)?;
        Ok(["search", "get", "delete"].map(|name| child.tools().unwrap().has(name)))
    };
    assert_eq!(allowed(everything()), Ok([true, true, false]));
    assert_eq!(allowed(only_tools(&["get"])), Ok([false, true, false]));
    assert_eq!(allowed(only_tools(&["get", "delete"])), Err(DelegationRefusal::MoreTools));
}

#[test]
fn a_child_is_bound_to_its_parents_key_unless_it_names_its_own() {
    let start = Start { key: key("parent"), ..agent_start("wiki", READ) };
    let parent = Grant::started(&start, None, START);
    let key_for = |key| child_of(&parent, &Narrowing { key, ..everything() }).unwrap().key();
    assert_eq!(key_for(None), key("parent"));
    assert_eq!(key_for(key("child")), key("child"));
}

#[test]
fn a_tree_has_one_root_and_is_eight_deep() {
    let deepest =
        (0..8).try_fold(agent("wiki", READ), |parent, _| child_of(&parent, &everything()));
    let deepest = deepest.unwrap();
    assert_eq!(deepest.root(id("depth 8")), id("depth 0"));
    assert_eq!(child_of(&deepest, &everything()), Err(DelegationRefusal::TooDeep));
}
