//! Refreshing, losing and erasing a person's credential for an upstream.

use tollpost_events::{
    Decision, Timestamp,
    upstream::{
        ClaimRefusal, LinkMethod, Revocation, UpstreamDecision, UpstreamEvent, UpstreamLink,
        UpstreamLinks,
    },
};

use crate::{scenario::refused, values::*};

struct Account {
    links: UpstreamLinks,
    now: Timestamp,
}

impl Account {
    fn linked() -> Self {
        let mut account = Self { links: UpstreamLinks::EMPTY, now: START };
        account.link("mail", "mail");
        account.link("wiki", "wiki");
        account
    }

    fn apply<T>(&mut self, decision: UpstreamDecision<T>) -> T {
        decision.events.iter().for_each(|event| self.links.evolve(event, self.now));
        decision.outcome
    }

    fn link(&mut self, server: &str, credential: &str) {
        self.apply(self.links.link(&server.into(), id(credential), LinkMethod::OAuth));
    }

    fn read(&self, server: &str) -> UpstreamLink {
        self.links.to(server).unwrap().clone()
    }

    fn claim(&mut self) -> Result<u64, ClaimRefusal> {
        let decision = self.links.claim_refresh(&self.read("wiki"), self.now);
        self.apply(decision).map(|(version, _)| version)
    }

    fn finish(&mut self, claim: u64, has_new_tokens: bool) {
        assert!(self.apply(self.links.finish_refresh(&self.read("wiki"), claim, has_new_tokens)));
    }

    fn refresh(&mut self, has_new_tokens: bool) {
        let claim = self.claim().unwrap();
        self.finish(claim, has_new_tokens);
    }
}

#[test]
fn a_claim_names_its_own_event_and_lasts_fifteen_seconds() {
    let account = Account::linked();
    let until = START + 15 * SECOND;
    let claimed = UpstreamEvent::UpstreamRefreshClaimed { server: "wiki".into(), until };
    assert_eq!(
        account.links.claim_refresh(&account.read("wiki"), START),
        Decision::record([claimed], Ok((3, until)))
    );
}

#[test]
fn a_node_that_answers_late_does_not_end_the_claim_of_the_one_that_took_over() {
    let mut account = Account::linked();
    let late = account.claim().unwrap();
    account.now = START + 15 * SECOND;
    account.claim().unwrap();
    account.finish(late, false);
    assert_eq!(account.claim(), Err(ClaimRefusal::Held));
}

#[test]
fn a_node_that_waited_shares_the_result_of_the_refresh() {
    for (has_new_tokens, refusal) in [(true, ClaimRefusal::Changed), (false, ClaimRefusal::Failing)]
    {
        let mut account = Account::linked();
        let seen = account.read("wiki");
        account.refresh(has_new_tokens);
        assert_eq!(account.links.claim_refresh(&seen, START), refused(refusal));
    }
}

#[test]
fn from_the_third_failure_the_pause_doubles_from_one_second_to_thirty() {
    let mut account = Account::linked();
    account.refresh(false);
    account.refresh(false);
    for seconds in [1, 2, 4, 8, 16, 30, 30] {
        account.refresh(false);
        let end = account.now + seconds * SECOND;
        account.now = end - MILLISECOND;
        assert_eq!(account.claim(), Err(ClaimRefusal::Failing));
        account.now = end;
    }
    account.refresh(true);
    assert_eq!(account.read("wiki").failures, 0);
}

#[test]
fn a_refresh_of_a_replaced_credential_is_not_recorded() {
    let mut account = Account::linked();
    let seen = account.read("wiki");
    let claim = account.claim().unwrap();
    account.link("wiki", "newer");
    assert_eq!(account.links.finish_refresh(&seen, claim, true), Decision::answer(false));
}

#[test]
fn a_servers_refusal_is_remembered_until_that_server_is_linked_again() {
    let mut account = Account::linked();
    for server in ["mail", "wiki"] {
        assert!(account.apply(account.links.note_refused(&account.read(server))));
    }
    account.link("wiki", "newer");
    assert_eq!(account.links.refused_by, ["mail".into()]);
    assert_eq!(account.links.retired, []);
}

#[test]
fn a_copy_under_a_new_key_is_adopted_only_if_no_refresh_can_have_changed_the_original() {
    let mut account = Account::linked();
    let adopts = |account: &Account, seen: &UpstreamLink| {
        account.links.reencrypt(seen, id("copy"), START).outcome
    };
    let before = account.read("wiki");
    assert!(adopts(&account, &before));
    account.claim().unwrap();
    assert!(!adopts(&account, &before));
    assert!(!adopts(&account, &account.read("wiki")));
}

#[test]
fn each_credential_of_a_disabled_account_is_erased_once() {
    let mut account = Account::linked();
    account.links.retire_all(START);
    let erase_wiki = |account: &Account| account.links.note_erased(id("wiki"), Revocation::Revoked);
    account.apply(erase_wiki(&account));
    assert_eq!(erase_wiki(&account), Decision::answer(()));
    let waiting: Vec<_> = account.links.retired.iter().map(|old| old.server.as_str()).collect();
    assert_eq!(waiting, ["mail"]);
}
