use std::{
    collections::{BTreeSet, HashMap},
    hash::Hash,
    ops::Range,
    sync::Arc,
};

use serde::{Deserialize, Serialize};
use uuid::Uuid;

/// A map by id whose copies share whatever has not changed. A snapshot can then be taken at once
/// and written at leisure, and no insertion has to rehash a million entries.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shards<K: Eq + Hash, V, const SHARDS: usize = 256>(Vec<Arc<HashMap<K, Arc<V>>>>);

impl<K: Eq + Hash, V, const SHARDS: usize> Default for Shards<K, V, SHARDS> {
    fn default() -> Self {
        Self(std::iter::repeat_n(Arc::default(), SHARDS).collect())
    }
}

impl<K: Copy + Eq + Hash + Into<Uuid>, V: Clone, const SHARDS: usize> Shards<K, V, SHARDS> {
    #[expect(clippy::len_without_is_empty, reason = "nothing asks")]
    pub fn len(&self) -> usize {
        self.0.iter().map(|shard| shard.len()).sum()
    }

    pub fn get(&self, key: &K) -> Option<&V> {
        self.0.get(Self::shard_of(*key))?.get(key).map(Arc::as_ref)
    }

    pub fn contains_key(&self, key: &K) -> bool {
        self.get(key).is_some()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&K, &V)> {
        self.iter_in(0..SHARDS)
    }

    pub(crate) fn iter_in(&self, shards: Range<usize>) -> impl Iterator<Item = (&K, &V)> {
        let shards = self.0.iter().take(shards.end).skip(shards.start);
        shards.flat_map(|shard| shard.iter()).map(|(key, value)| (key, value.as_ref()))
    }

    pub(crate) fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        self.shard_mut(*key)?.get_mut(key).map(Arc::make_mut)
    }

    pub(crate) fn insert(&mut self, key: K, value: V) {
        self.shard_mut(key).map(|shard| shard.insert(key, Arc::new(value)));
    }

    pub(crate) fn remove(&mut self, key: &K) {
        self.shard_mut(*key).map(|shard| shard.remove(key));
    }

    /// Changes the value, which starts as the default.
    pub(crate) fn update(&mut self, key: K, change: impl FnOnce(&mut V))
    where
        V: Default,
    {
        if let Some(shard) = self.shard_mut(key) {
            change(Arc::make_mut(shard.entry(key).or_default()));
        }
    }

    fn shard_mut(&mut self, key: K) -> Option<&mut HashMap<K, Arc<V>>> {
        self.0.get_mut(Self::shard_of(key)).map(Arc::make_mut)
    }

    fn shard_of(key: K) -> usize {
        key.into().as_u128() as usize % SHARDS
    }
}

impl<K: Copy + Eq + Hash + Into<Uuid>, T: Clone + Ord> Shards<K, BTreeSet<T>> {
    /// A set that this empties goes too.
    pub(crate) fn remove_from_set(&mut self, key: K, item: &T) {
        if self.get_mut(&key).is_some_and(|set| set.remove(item) && set.is_empty()) {
            self.remove(&key);
        }
    }
}
