use tollpost_events::{Resource, Scope};

fn merged() -> Scope {
    Scope::parse("files:read wiki:read wiki:write")
}

#[test]
fn a_scope_is_sorted_and_has_each_word_once() {
    let scope = Scope::parse(" wiki:write  files:read wiki:write");
    assert_eq!(scope.to_string(), "files:read wiki:write");
    assert_eq!(Vec::from_iter(scope.words()), ["files:read", "wiki:write"]);
}

#[test]
fn spaces_alone_are_an_empty_scope() {
    assert!(Scope::parse("  ").is_empty());
    assert!(!Scope::parse(" read ").is_empty());
}

#[test]
fn a_scope_includes_another_only_if_it_has_each_whole_word() {
    assert!(merged().includes(&Scope::parse("wiki:write files:read")));
    assert!(!merged().includes(&Scope::parse("wiki:write files:write")));
    assert!(!merged().includes(&Scope::parse("wiki")));
}

#[test]
fn a_word_only_reads_if_its_name_says_so() {
    for word in ["read", "crm:read", "crm.read", "read:crm", "read:read"] {
        assert!(!Scope::parse(word).can_write(), "{word}");
    }
    for word in ["crm", "crm:write", "crm:unread", "reader", "crm:read:all", "read:write"] {
        assert!(Scope::parse(word).can_write(), "{word}");
    }
}

#[test]
fn read_only_drops_the_words_that_write() {
    assert!(merged().can_write());
    assert_eq!(merged().read_only().as_str(), "files:read wiki:read");
}

#[test]
fn a_merged_scope_is_split_by_server() {
    assert_eq!(Vec::from_iter(merged().servers()), ["files", "wiki"]);
    assert_eq!(merged().at("wiki").as_str(), "wiki:read wiki:write");
    assert!(merged().has_any_at("files"));
    assert!(!merged().has_any_at("file"));
}

#[test]
fn writing_at_one_server_is_not_writing_at_another() {
    assert!(merged().can_write_at("wiki"));
    assert!(!merged().can_write_at("files"));
    assert!(!merged().can_write_at("mail"));
}

#[test]
fn a_fingerprint_depends_on_the_words_and_not_on_their_order() {
    let fingerprint = |text| Scope::parse(text).fingerprint();
    assert_eq!(fingerprint("read write"), fingerprint("write read"));
    assert_ne!(fingerprint("read write"), fingerprint("read"));
}

#[test]
fn a_resource_is_stored_as_its_bare_name() {
    assert_eq!(serde_json::from_str::<Resource>(r#""wiki""#).unwrap().as_str(), "wiki");
}
