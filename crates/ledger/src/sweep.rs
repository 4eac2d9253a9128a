use std::time::Duration;

use strum::IntoEnumIterator;
use tollpost_common::pacing::then_give_way;
use tollpost_events::{RecordKind, Retention};
use tollpost_store::Label;

use crate::{Ledger, expiring::end_of, unavailable::Unavailable};

/// Unreferenced records are kept this long, since the event that points to one may not have landed
/// yet.
const ORPHAN_AGE: Duration = Duration::from_secs(24 * 60 * 60);

impl Ledger {
    /// Erases all that erased accounts have left in the vault, and old records that nothing points
    /// to. Safe to run on every node at once.
    pub async fn sweep(&self) -> Result<(), Unavailable> {
        self.sweep_vault(false).await
    }

    /// Rewrites the vault even if an earlier attempt got as far as erasing the records.
    pub async fn sweep_after_erasure(&self) -> Result<(), Unavailable> {
        self.sweep_vault(true).await
    }

    /// Erases the records whose set time is over.
    pub async fn erase_expired(&self) -> Result<(), Unavailable> {
        let now = self.now();
        let mut after = None;
        loop {
            let page = self.vault.page_of_labels(RecordKind::Arguments, after).await?;
            let ids = page.iter().map(|label| label.id);
            let due = Vec::from_iter(ids.take_while(|id| end_of(*id) <= now));
            self.vault.discard(&due).await;
            if due.is_empty() || due.len() < page.len() {
                return Ok(());
            }
            after = due.last().copied();
        }
    }

    /// A page at a time, since there may be a record for every call. Answers whether it found any.
    async fn erase_those_of_erased(&self, kind: RecordKind) -> Result<bool, Unavailable> {
        let mut has_found = false;
        let mut after = None;
        while self.read(|state, _| state.erasures > 0).await? {
            let page = self.vault.page_of_labels(kind, after).await?;
            let Some(last) = page.last() else { break };
            after = Some(last.id);
            let unwanted = self.read(|state, _| {
                let is_unwanted =
                    |label: &&Label| label.owner.is_some_and(|owner| state.is_erased(owner));
                Vec::from_iter(page.iter().filter(is_unwanted))
            });
            let unwanted = unwanted.await?;
            has_found |= !unwanted.is_empty();
            self.erase_in_steps(unwanted).await?;
        }
        Ok(has_found)
    }

    async fn erase_in_steps(&self, labels: Vec<&Label>) -> Result<(), Unavailable> {
        for same_kind in labels.chunk_by(|a, b| a.kind == b.kind) {
            let at_once = match same_kind.first().map(|label| label.kind) {
                Some(RecordKind::Body) => 4,
                _ => 250,
            };
            for step in same_kind.chunks(at_once) {
                let ids = Vec::from_iter(step.iter().map(|label| label.id));
                then_give_way(self.store.erase_records(&ids)).await?;
            }
        }
        Ok(())
    }

    async fn sweep_vault(&self, mut must_rewrite: bool) -> Result<(), Unavailable> {
        self.erase_expired().await?;
        let mut all_labels = Vec::new();
        for kind in RecordKind::iter() {
            if matches!(kind.retention(), Retention::UntilItsTime | Retention::WhileAccountExists) {
                must_rewrite |= self.erase_those_of_erased(kind).await?;
                continue;
            }
            all_labels.extend(self.vault.labels(kind).await?);
        }
        // One long list goes back to the system when it is freed, and a list for each owner would not.
        all_labels.sort_by_key(|label| label.owner);
        let cutoff = self.now() - ORPHAN_AGE;
        for labels in all_labels.chunk_by(|a, b| a.owner == b.owner) {
            let Some(owner) = labels.first().and_then(|label| label.owner) else { continue };
            let in_use = self
                .read(|state, _| (!state.is_erased(owner)).then(|| state.records_in_use(owner)))
                .await?;
            must_rewrite |= in_use.is_none();
            let is_unwanted = |label: &&Label| {
                in_use.as_ref().is_none_or(|ids| {
                    matches!(label.kind.retention(), Retention::WhileInUse(_) | Retention::ForADay)
                        && label.stored_at < cutoff
                        && !ids.contains_key(&label.id)
                })
            };
            self.erase_in_steps(labels.iter().filter(is_unwanted).collect()).await?;
        }
        if must_rewrite {
            self.store.rewrite_vault().await?;
        } else {
            self.store.finish_rewrite().await?;
        }
        Ok(self.store.scrub().await?)
    }
}
