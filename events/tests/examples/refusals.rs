//! How many wrong passwords and refused admissions are recorded.

use tollpost_events::{
    Timestamp,
    account::{Account, AccountEvent},
};

use crate::given::*;

type Attempt = fn(&Account, Timestamp) -> Vec<AccountEvent>;

const WRONG_PASSWORD: Attempt = |account, now| account.report_wrong_password(now).events;
const REFUSED_ADMISSION: Attempt =
    |account, now| account.report_refused_admission(&["wiki".into()], now).events;

/// Makes the attempt so many times, and gives how many were recorded.
fn repeat(account: &mut Account, attempt: Attempt, times: usize, now: Timestamp) -> u64 {
    let before = account.version;
    for _ in 0..times {
        attempt(account, now).iter().for_each(|event| account.evolve(event, now));
    }
    account.version - before
}

#[test]
fn ten_of_each_kind_are_recorded() {
    let mut account = member();
    assert_eq!(repeat(&mut account, WRONG_PASSWORD, 12, NOW), 10);
    assert_eq!(repeat(&mut account, REFUSED_ADMISSION, 12, NOW), 10);
}

#[test]
fn the_count_starts_over_a_day_after_the_first() {
    let mut account = member();
    let tomorrow = NOW + 24 * HOUR;
    assert_eq!(repeat(&mut account, WRONG_PASSWORD, 1, NOW), 1);
    assert_eq!(repeat(&mut account, WRONG_PASSWORD, 12, tomorrow - MILLISECOND), 9);
    assert_eq!(repeat(&mut account, WRONG_PASSWORD, 12, tomorrow), 10);
}

#[test]
fn none_is_recorded_for_an_erased_account() {
    let account = member().after(AccountEvent::AccountErased {});
    assert_eq!(WRONG_PASSWORD(&account, NOW), []);
    assert_eq!(REFUSED_ADMISSION(&account, NOW), []);
}
