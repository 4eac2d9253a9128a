use std::{ops::Range, time::Duration};

use serde::{Deserialize, Serialize};
use tollpost_events::{Envelope, Timestamp};

use crate::{State, grants::GRANT_SHARDS};

/// Forgetting scans every grant, so it waits for this much of the log's time and this many events,
/// or as many as there are grants.
const FORGET_AFTER_TIME: Duration = Duration::from_secs(60 * 60);
const FORGET_AFTER_EVENTS: u64 = 10_000;
/// Requests wait while a page is applied, so each page does only a part of that scan.
const GRANTS_SCANNED_PER_PAGE: usize = 10_000;

/// A [`State`] that follows a long log, forgetting ended grants on the way.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Fold {
    pub state: State,
    /// The latest time of any event so far.
    pub latest_at: Option<Timestamp>,
    events_since_forgetting: u64,
    #[serde(skip)]
    forgot_at: Option<Timestamp>,
    #[serde(skip)]
    shards_to_scan: Range<usize>,
}

impl Fold {
    /// Applies the events, and forgets some ended grants. Their age is judged by the earliest of
    /// the page's times and `now`, so that one wrong clock cannot make live grants look old.
    pub fn apply_page<'a>(&mut self, page: impl IntoIterator<Item = &'a Envelope>, now: Timestamp) {
        let mut page = page.into_iter().peekable();
        let Some(mut time) = page.peek().map(|_| now) else { return };
        for envelope in page {
            self.state.apply(envelope);
            self.events_since_forgetting += 1;
            self.latest_at = self.latest_at.max(Some(envelope.at));
            time = time.min(envelope.at);
        }
        if self.events_since_forgetting >= FORGET_AFTER_EVENTS
            && self.forgot_at.is_none_or(|at| time >= at + FORGET_AFTER_TIME)
            && self.events_since_forgetting >= self.state.grants.len() as u64
        {
            self.shards_to_scan = 0..GRANT_SHARDS;
            self.events_since_forgetting = 0;
            self.forgot_at = Some(time);
        }
        if let Some(time) = self.forgot_at.filter(|_| !self.shards_to_scan.is_empty()) {
            let grants = self.state.grants.len().max(1);
            let start = self.shards_to_scan.start;
            let end = start + (GRANT_SHARDS * GRANTS_SCANNED_PER_PAGE).div_ceil(grants);
            self.state.grants.forget_ended(time, start..end);
            self.shards_to_scan.start = end;
        }
    }

    /// The state of a log of `length` events, the same wherever on the way grants were forgotten.
    pub fn into_state(mut self, length: u64, now: Timestamp) -> State {
        if length >= FORGET_AFTER_EVENTS {
            self.state.forget_ended(now);
        }
        self.state
    }
}
