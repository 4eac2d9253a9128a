//! Claims on addresses, and the first-run link.

use tollpost_events::{
    Decision, Digest,
    directory::{Claim, ClaimRefusal::*, ClaimRequest, Directory, DirectoryEvent::*},
};

use crate::given::*;

fn claim() -> Claim {
    Claim { account: id(1), email: record(2) }
}

fn request() -> ClaimRequest {
    ClaimRequest {
        claim: claim(),
        resumed: false,
        compared: 0,
        first_run_link: None,
        is_agent: false,
    }
}

fn request_by_link(secret: &str) -> ClaimRequest {
    ClaimRequest { first_run_link: Some(Digest::of(secret)), ..request() }
}

fn with_link() -> Directory {
    Directory::default().after(FirstRunLinkIssued(link("secret")))
}

fn opens(directory: &Directory, secret: &str) -> bool {
    directory.first_run_link_opens(Digest::of(secret), false, NOW)
}

#[test]
fn a_first_run_link_is_issued_only_while_there_is_no_account() {
    let issue = |has_accounts| Directory::default().issue_first_run_link(link("a"), has_accounts);
    assert_eq!(issue(false), Decision::record([FirstRunLinkIssued(link("a"))], true));
    assert_eq!(issue(true), Decision::answer(false));
}

#[test]
fn only_the_newest_sixteen_first_run_links_work() {
    let secrets = Vec::from_iter((0..17).map(|number| number.to_string()));
    let mut directory = Directory::default();
    secrets.iter().for_each(|secret| directory.evolve(&FirstRunLinkIssued(link(secret))));
    assert!(!opens(&directory, &secrets[0]));
    assert!(secrets[1..].iter().all(|secret| opens(&directory, secret)));
}

#[test]
fn a_first_run_link_is_spent_together_with_its_claim() {
    let events = [FirstRunLinkClaimed { account: id(1) }, EmailClaimed(claim())];
    let decision = with_link().claim(request_by_link("secret"), false, NOW);
    assert_eq!(decision, Decision::record(events, Ok(())));
}

#[test]
fn a_first_run_link_that_is_wrong_expired_or_no_longer_needed_claims_nothing() {
    for (secret, has_accounts, now) in
        [("guess", false, NOW), ("secret", false, NOW + HOUR), ("secret", true, NOW)]
    {
        let decision = with_link().claim(request_by_link(secret), has_accounts, now);
        assert_eq!(decision, Decision::answer(Err(DeadLink)));
    }
}

#[test]
fn a_persons_address_ends_the_first_run_links_but_an_agents_name_does_not() {
    for is_agent in [false, true] {
        let mut directory = with_link();
        let request = ClaimRequest { is_agent, ..request() };
        directory.run(|directory| directory.claim(request, false, NOW)).unwrap();
        assert_eq!(directory.claims, [claim()]);
        assert_eq!(opens(&directory, "secret"), is_agent);
    }
}

#[test]
fn a_claim_that_is_resumed_after_a_crash_is_not_recorded_again() {
    let mut directory = Directory::default().after(EmailClaimed(claim()));
    let request = ClaimRequest { resumed: true, compared: 1, ..request() };
    directory.run(|directory| directory.claim(request, false, NOW)).unwrap();
    assert_eq!(directory.version, 1);
}
