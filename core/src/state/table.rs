//! A map that remembers what changed in it.

use std::{borrow::Borrow, hash::Hash, sync::Arc};

use indexmap::IndexMap;

/// Entities by id, in the order of their creation. Changes are provisional until
/// [`settle`](Self::settle) keeps them or [`roll_back`](Self::roll_back) undoes them.
#[derive(Clone, Debug)]
pub struct Table<K, V> {
    rows: IndexMap<K, Arc<V>>,
    before: IndexMap<K, Option<Arc<V>>>,
}

impl<K, V> Default for Table<K, V> {
    fn default() -> Self {
        Self { rows: IndexMap::new(), before: IndexMap::new() }
    }
}

impl<K: Clone + Eq + Hash + Borrow<str>, V: Clone> Table<K, V> {
    /// A table that holds `rows`, with nothing provisional.
    pub fn new(rows: impl IntoIterator<Item = (K, Arc<V>)>) -> Self {
        Self { rows: rows.into_iter().collect(), before: IndexMap::new() }
    }

    /// The entity with this id.
    pub fn get(&self, id: &str) -> Option<&Arc<V>> {
        self.rows.get(id)
    }

    /// Every entity.
    pub fn values(&self) -> impl Iterator<Item = &Arc<V>> {
        self.rows.values()
    }

    /// The entities created after the one with this id, or all. `None` if there is no such id.
    pub fn after(&self, id: Option<&str>) -> Option<impl Iterator<Item = &Arc<V>> + use<'_, K, V>> {
        let start = id.map_or(Some(0), |id| Some(self.rows.get_index_of(id)? + 1))?;
        Some(self.rows[start..].values())
    }

    /// Adds an entity, or replaces it.
    pub fn put(&mut self, id: K, value: V) {
        let before = self.rows.insert(id.clone(), Arc::new(value));
        self.before.entry(id).or_insert(before);
    }

    /// The entity with this id, to change.
    pub fn edit(&mut self, id: &K) -> Option<&mut V> {
        let row = self.rows.get_mut::<K>(id)?;
        self.before.entry(id.clone()).or_insert_with(|| Some(row.clone()));
        Some(Arc::make_mut(row))
    }

    /// The entities with provisional changes.
    pub fn changed(&self) -> impl Iterator<Item = &Arc<V>> {
        self.before.keys().filter_map(|id| self.rows.get::<K>(id))
    }

    /// Keeps the changes and returns the changed entities. Those that fail `stays` leave the table.
    pub fn settle(&mut self, stays: fn(&V) -> bool) -> Vec<Arc<V>> {
        let changed: Vec<_> = self.changed().cloned().collect();
        self.before.clear();
        if !changed.iter().all(|value| stays(value)) {
            self.rows.retain(|_, value| stays(value));
        }
        changed
    }

    /// Undoes every change since the last [`settle`](Self::settle).
    pub fn roll_back(&mut self) {
        for (id, before) in self.before.drain(..).rev() {
            match before {
                Some(value) => self.rows.insert(id, value),
                None => self.rows.shift_remove::<K>(&id),
            };
        }
    }
}
