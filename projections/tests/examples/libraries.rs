//! Documents, who changed them, and what their links open.

use tollpost_events::{
    AccountId, Actor, Digest,
    account::AccountEvent,
    library::{Editor, LibraryEvent},
};

use crate::{events::*, log::Log};

fn with_shared_document() -> Log {
    let mut log = Log::new();
    log.create(ADA);
    log.library(LibraryEvent::DocumentSaved(revision()));
    log.library(shared_with(None));
    log
}

fn owner_behind(log: &Log, link: &str) -> Option<AccountId> {
    log.state.shared(DOCUMENT, Digest::of(link)).map(|(owner, _)| owner)
}

#[test]
fn a_change_names_its_editor_and_a_childs_counts_as_its_roots() {
    let mut log = Log::connected();
    log.delegate(GRANT, CHILD);
    for (actor, editor) in [
        (Actor::Person { account: ADA, sign_in: 1 }, Editor::Person),
        (Actor::ApiKey { account: ADA, key: 1 }, Editor::Key),
        (access_token(GRANT, FIRST_TOKEN), Editor::Assistant(GRANT, CLIENT.into())),
        (access_token(CHILD, 1), Editor::Assistant(GRANT, CLIENT.into())),
    ] {
        log.by(actor).library(LibraryEvent::DocumentUpdated(revision()));
        assert_eq!(log.state.library(ADA).documents[&DOCUMENT].updated_by, editor);
    }
}

#[test]
fn only_its_own_link_opens_a_document_and_only_while_it_is_shared() {
    let mut log = with_shared_document();
    assert_eq!(owner_behind(&log, "link"), Some(ADA));
    assert_eq!(owner_behind(&log, "another link"), None);
    log.library(LibraryEvent::DocumentUnshared { document: DOCUMENT });
    assert_eq!(owner_behind(&log, "link"), None);
}

#[test]
fn a_disable_ends_shares_for_good_and_keeps_the_documents() {
    let mut log = with_shared_document();
    log.account(ADA, AccountEvent::AccountDisabled {});
    log.account(ADA, AccountEvent::AccountEnabled {});
    assert_eq!(owner_behind(&log, "link"), None);
    assert_eq!(log.state.library(ADA).documents[&DOCUMENT].share, None);
}

#[test]
fn a_share_that_lands_after_a_disable_opens_nothing() {
    let mut log = with_shared_document();
    log.account(ADA, AccountEvent::AccountDisabled {});
    log.library(shared_with(None));
    assert_eq!(owner_behind(&log, "link"), None);
}

#[test]
fn an_erasure_empties_the_library() {
    let mut log = with_shared_document();
    log.account(ADA, AccountEvent::AccountErased {});
    assert!(log.state.library(ADA).documents.is_empty());
}
