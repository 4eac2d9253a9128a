//! Saving, updating and deleting documents.

use tollpost_events::{
    Decision,
    library::{Body, Change, Edit, Library, LibraryDecision, LibraryRefusal::*, Quota},
};

use crate::given::*;

const RETITLE: Edit =
    Edit { document: DOCUMENT, title: Some(record(1)), body: None, expected_version: None };

fn save_another(library: &Library, bytes: u64) -> LibraryDecision {
    library.save(id(library.version.into()), record(2), Body { record: record(3), bytes }, QUOTA)
}

fn rewrite(bytes: u64) -> Edit {
    Edit { title: None, body: Some(Body { record: record(4), bytes }), ..RETITLE }
}

/// It has [`DOCUMENT`], of 30 bytes, and another of 50.
fn two_documents() -> Library {
    let mut library = library();
    library.run(|library| save_another(library, 50)).unwrap();
    library
}

#[test]
fn a_new_document_may_fill_the_quota_but_not_pass_it() {
    assert_eq!(save_another(&library(), 70).outcome, Ok(Change { version: 1, replaced: vec![] }));
    assert_eq!(save_another(&library(), 71), Decision::answer(Err(OverQuota { used: 30 })));
}

#[test]
fn even_an_empty_document_counts_towards_the_number_of_documents() {
    assert_eq!(save_another(&two_documents(), 0), Decision::answer(Err(TooManyDocuments)));
}

#[test]
fn a_longer_text_may_fill_the_quota_but_not_pass_it() {
    let update = |bytes| two_documents().update(rewrite(bytes), QUOTA);
    assert_eq!(update(50).outcome, Ok(Change { version: 2, replaced: vec![BODY] }));
    assert_eq!(update(51), Decision::answer(Err(OverQuota { used: 80 })));
}

#[test]
fn over_a_lowered_quota_a_document_can_be_retitled_or_shortened_but_not_lengthened() {
    let update = |edit| library().update(edit, Quota { bytes: 10, ..QUOTA }).outcome;
    assert_eq!(update(RETITLE), Ok(Change { version: 2, replaced: vec![TITLE] }));
    assert_eq!(update(rewrite(29)), Ok(Change { version: 2, replaced: vec![BODY] }));
    assert_eq!(update(rewrite(31)), Err(OverQuota { used: 30 }));
}

#[test]
fn an_update_of_an_outdated_version_is_refused() {
    let mut library = library();
    let edit = Edit { expected_version: Some(1), ..RETITLE };
    library.run(|library| library.update(edit, QUOTA)).unwrap();
    assert_eq!(library.update(edit, QUOTA), Decision::answer(Err(VersionConflict { current: 2 })));
}

#[test]
fn a_deletion_of_an_outdated_version_is_refused() {
    let mut library = library();
    library.run(|library| library.update(RETITLE, QUOTA)).unwrap();
    let decision = library.delete(DOCUMENT, Some(1));
    assert_eq!(decision, Decision::answer(Err(VersionConflict { current: 2 })));
}

#[test]
fn a_deletion_frees_the_documents_records_and_bytes() {
    let mut library = two_documents();
    let change = library.run(|library| library.delete(DOCUMENT, Some(1))).unwrap();
    assert_eq!(change.replaced, [TITLE, BODY]);
    assert_eq!(library.bytes, 50);
}

#[test]
fn an_edit_keeps_a_documents_place_and_time_of_creation() {
    let mut library = two_documents();
    library.update(RETITLE, QUOTA).events.iter().for_each(|event| library.apply(event, NOW + HOUR));
    let document = &library.documents[&DOCUMENT];
    assert_eq!((document.serial, document.created_at, document.updated_at), (1, NOW, NOW + HOUR));
}

#[test]
fn an_emptied_library_keeps_only_its_streams_version() {
    let mut library = two_documents();
    library.empty();
    assert_eq!(library, Library { version: 2, ..Library::default() });
}
