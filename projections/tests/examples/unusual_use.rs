//! When a token that comes back to a place seems to be in two hands.

use std::time::Duration;

use tollpost_projections::unusual_use::{
    Hosting::{self, Device, Service},
    Place, TokenPlaces, network,
};

use crate::events::*;

/// An address and a user agent.
type Origin<'a> = (&'a str, &'a str);

const EDITOR: Origin = ("198.51.100.1", "editor/1");

/// Whether it is reported that a token was used at `home`, then at `other`, and after `away` at
/// `home` again.
fn is_reported(hosting: Hosting, home: Origin, other: Origin, away: Duration) -> bool {
    let home = Place::new(HOME, home.0.parse().unwrap(), Some(home.1));
    let other = Place::new(ABROAD, other.0.parse().unwrap(), Some(other.1));
    let mut places = TokenPlaces::default();
    assert_eq!(places.used_at(&home, START, hosting), None);
    assert_eq!(places.used_at(&other, START, hosting), None);
    let reported = places.used_at(&home, START + away, hosting);
    reported.inspect(|origin| assert_eq!(*origin, ABROAD)).is_some()
}

#[test]
fn a_network_is_that_of_one_household_or_all_of_claude_ai() {
    for (address, expected) in [
        ("198.51.100.7", "198.51.100.0/24"),
        ("2001:db8:1:2::7", "2001:db8:1::/48"),
        ("160.79.111.255", "160.79.104.0/21"),
        ("160.79.112.0", "160.79.112.0/24"),
    ] {
        assert_eq!(network(address.parse().unwrap()).unwrap().to_string(), expected);
    }
}

#[test]
fn another_program_on_another_network_is_always_reported() {
    assert!(is_reported(Service, EDITOR, ("203.0.113.1", "curl/8"), DAY));
    assert!(is_reported(Device, EDITOR, ("203.0.113.1", "curl/8"), DAY));
}

#[test]
fn another_program_on_the_same_network_is_reported_for_a_local_client_only() {
    assert!(is_reported(Device, EDITOR, ("198.51.100.2", "curl/8"), DAY));
    assert!(!is_reported(Service, EDITOR, ("198.51.100.2", "curl/8"), MINUTE));
}

#[test]
fn another_program_at_a_private_or_loopback_address_is_reported_for_any_client() {
    for address in ["127.0.0.1", "10.0.0.1", "::1", "fd00::1"] {
        assert!(is_reported(Service, (address, "editor/1"), (address, "curl/8"), DAY), "{address}");
    }
}

#[test]
fn another_network_is_reported_for_a_local_client_that_is_back_within_ten_minutes() {
    let elsewhere = ("203.0.113.1", "editor/1");
    assert!(is_reported(Device, EDITOR, elsewhere, 10 * MINUTE));
    assert!(!is_reported(Device, EDITOR, elsewhere, 10 * MINUTE + MILLISECOND));
    assert!(!is_reported(Service, EDITOR, elsewhere, MINUTE));
}

#[test]
fn a_device_may_use_ipv4_and_ipv6_by_turns() {
    assert!(!is_reported(Device, EDITOR, ("2001:db8::1", "editor/1"), MINUTE));
}

#[test]
fn an_update_does_not_make_another_program() {
    assert!(!is_reported(Device, EDITOR, ("198.51.100.1", "Editor 2"), MINUTE));
}

#[test]
fn all_of_claude_ai_is_one_place() {
    let first = ("160.79.104.1", "Claude-User");
    assert!(!is_reported(Device, first, ("160.79.111.1", "python-httpx/0.28"), MINUTE));
}
