use tollpost_events::{
    Decision, Digest, DocumentId, GrantId, RecordId,
    library::{Editor, Library, LibraryRefusal, ShareLink, Sharing, SharingMark, Visibility},
};

use crate::given::*;

const FIRST_LINK: RecordId = record(1);
const SECOND_LINK: RecordId = record(2);
const TEAM: RecordId = record(3);
const BOARD: RecordId = record(4);

fn sharing(secret: RecordId, recipients: Option<RecordId>) -> Sharing {
    let link = ShareLink { digest: Digest::of(secret.0), secret };
    Sharing { document: DOCUMENT, link, recipients }
}

fn share(library: &mut Library, wanted: Sharing, by: &Editor) {
    library.share(wanted).events.iter().for_each(|event| library.evolve(event, NOW, by.clone()));
}

fn shared(recipients: Option<RecordId>, by: &Editor) -> Library {
    let mut library = library();
    share(&mut library, sharing(FIRST_LINK, recipients), by);
    library
}

fn assistant(grant: GrantId) -> Editor {
    Editor::Assistant(grant, "client".into())
}

fn link_of(library: &Library) -> Option<RecordId> {
    Some(library.documents[&DOCUMENT].share.as_ref()?.link.secret)
}

fn shared_by(library: &Library, grant: GrantId) -> Vec<DocumentId> {
    library.shared_by(grant).map(|document| document.revision.document).collect()
}

#[test]
fn a_document_is_private_or_shared_by_link_or_with_people() {
    let visibility = |library: Library| Visibility::of(&library.documents[&DOCUMENT]);
    assert!(visibility(library()) == Visibility::Private);
    assert!(visibility(shared(None, &Editor::Person)) == Visibility::Link);
    assert!(visibility(shared(Some(TEAM), &Editor::Person)) == Visibility::People);
}

#[test]
fn sharing_with_other_people_keeps_the_link() {
    let mut library = shared(Some(TEAM), &Editor::Person);
    let change = library.run(|library| library.share(sharing(SECOND_LINK, Some(BOARD)))).unwrap();
    assert_eq!(link_of(&library), Some(FIRST_LINK));
    assert_eq!(change.replaced, [SECOND_LINK, TEAM]);
}

#[test]
fn a_link_that_was_sent_to_a_few_never_opens_to_all() {
    let mut library = shared(Some(TEAM), &Editor::Person);
    let change = library.run(|library| library.share(sharing(SECOND_LINK, None))).unwrap();
    assert_eq!(link_of(&library), Some(SECOND_LINK));
    assert_eq!(change.replaced, [FIRST_LINK, TEAM]);
}

#[test]
fn a_change_is_refused_if_the_readers_have_changed_since_they_were_seen() {
    let mut library = shared(Some(TEAM), &Editor::Person);
    let seen = Some(SharingMark::of(&library.documents[&DOCUMENT]));
    let unshare =
        |library: &Library| library.if_sharing_is(seen, DOCUMENT, || library.unshare(DOCUMENT));
    assert_eq!(unshare(&library), library.unshare(DOCUMENT));
    share(&mut library, sharing(SECOND_LINK, Some(BOARD)), &Editor::Person);
    assert_eq!(unshare(&library), Decision::answer(Err(LibraryRefusal::SharingChanged)));
}

#[test]
fn every_grant_that_was_told_a_link_counts_as_having_shared_it() {
    let mut library = shared(None, &assistant(id(1)));
    share(&mut library, sharing(SECOND_LINK, None), &assistant(id(2)));
    assert_eq!(shared_by(&library, id(1)), [DOCUMENT]);
    assert_eq!(shared_by(&library, id(2)), [DOCUMENT]);
    assert_eq!(shared_by(&library, id(3)), []);
}

#[test]
fn a_grant_does_not_know_the_link_that_replaced_its_own() {
    let mut library = shared(None, &assistant(id(1)));
    share(&mut library, sharing(SECOND_LINK, Some(TEAM)), &Editor::Person);
    assert_eq!(shared_by(&library, id(1)), []);
}

#[test]
fn only_the_chosen_shares_of_a_grant_are_undone() {
    let mut library = shared(None, &assistant(id(1)));
    assert_eq!(library.undo_shares_of(id(1), |_| false).events, []);
    let change = library.run(|library| library.undo_shares_of(id(1), |_| true)).unwrap();
    assert_eq!(link_of(&library), None);
    assert_eq!(change.replaced, [FIRST_LINK]);
}

#[test]
fn ending_the_shares_keeps_the_documents() {
    let mut ended = shared(None, &Editor::Person);
    ended.end_shares();
    assert_eq!(ended.documents, library().documents);
}
