use tollpost_events::Digest;

/// The SHA-256 standard's own example.
const OF_ABC: &str = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";

#[test]
fn a_digest_is_sha_256_and_is_shown_in_hex() {
    let digest = Digest::of("abc");
    assert_eq!(hex::encode(digest.as_bytes()), OF_ABC);
    assert_eq!(digest.to_string(), OF_ABC);
    assert_eq!(format!("{digest:?}"), OF_ABC);
}

#[test]
fn a_digest_is_stored_in_hex() {
    let text = format!("\"{OF_ABC}\"");
    assert_eq!(serde_json::to_string(&Digest::of("abc")).unwrap(), text);
    assert_eq!(serde_json::from_str::<Digest>(&text).unwrap(), Digest::of("abc"));
}

#[test]
fn parts_are_hashed_as_one_text_in_their_order() {
    assert_eq!(Digest::of_parts(&[b"a", b"bc"]), Digest::of("abc"));
    assert_ne!(Digest::of_parts(&[b"bc", b"a"]), Digest::of("abc"));
}
