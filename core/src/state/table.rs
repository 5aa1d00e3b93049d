//! A map that remembers what changed in it.

use std::sync::Arc;

use crate::Map;

/// Entities by id, in the order of their creation. Changes are provisional until
/// [`settle`](Self::settle) keeps them or [`roll_back`](Self::roll_back) undoes them.
#[derive(Clone, Debug)]
pub struct Table<V> {
    rows: Map<Arc<str>, Row<V>>,
    /// The places of the rows that are not as they were settled.
    changed: Vec<usize>,
}

#[derive(Clone, Debug)]
struct Row<V> {
    now: Arc<V>,
    settled: Option<Arc<V>>,
}

/// Something that a [`Table`] holds.
pub trait Keyed: Clone {
    /// Its id.
    fn key(&self) -> &Arc<str>;
}

impl<V> Default for Table<V> {
    fn default() -> Self {
        Self { rows: Map::default(), changed: Vec::new() }
    }
}

impl<V: Keyed> Table<V> {
    /// A table that holds `rows`, with nothing provisional.
    pub fn new(rows: Vec<Arc<V>>) -> Self {
        let mut table = Self::default();
        for row in rows {
            table.rows.insert(row.key().clone(), Row { now: row.clone(), settled: Some(row) });
        }
        table
    }

    /// The entity with this id.
    pub fn get(&self, id: &str) -> Option<&Arc<V>> {
        self.rows.get(id).map(|row| &row.now)
    }

    /// The entity with this id, without its provisional changes.
    pub fn settled(&self, id: &str) -> Option<&Arc<V>> {
        self.rows.get(id)?.settled.as_ref()
    }

    /// Every entity.
    pub fn values(&self) -> impl Iterator<Item = &Arc<V>> {
        self.rows.values().map(|row| &row.now)
    }

    /// The entities created after the one with this id, or all. `None` if there is no such id.
    pub fn after(&self, id: Option<&str>) -> Option<impl Iterator<Item = &Arc<V>> + use<'_, V>> {
        let start = id.map_or(Some(0), |id| Some(self.rows.get_index_of(id)? + 1))?;
        Some(self.rows[start..].values().map(|row| &row.now))
    }

    /// Adds an entity, or replaces it.
    pub fn put(&mut self, value: V) {
        let now = Arc::new(value);
        match self.touch(now.key()) {
            Some(row) => *row = now,
            None => {
                self.changed.push(self.rows.len());
                self.rows.insert(now.key().clone(), Row { now, settled: None });
            }
        }
    }

    /// The entity with this id, to change.
    pub fn edit(&mut self, id: &str) -> Option<&mut V> {
        self.touch(id).map(Arc::make_mut)
    }

    fn touch(&mut self, id: &str) -> Option<&mut Arc<V>> {
        let (at, _, row) = self.rows.get_full_mut(id)?;
        if row.settled.as_ref().is_some_and(|settled| Arc::ptr_eq(settled, &row.now)) {
            self.changed.push(at);
        }
        Some(&mut row.now)
    }

    /// The entities with provisional changes.
    pub fn changed(&self) -> impl Iterator<Item = &Arc<V>> {
        self.changed.iter().map(|at| &self.rows[*at].now)
    }

    /// Keeps the changes.
    pub fn settle(&mut self) {
        while let Some(at) = self.changed.pop() {
            let row = &mut self.rows[at];
            row.settled = Some(row.now.clone());
        }
    }

    /// As [`settle`](Self::settle), and the entities that fail `stays` leave the table.
    pub fn settle_keeping(&mut self, stays: fn(&V) -> bool) {
        let all_stay = self.changed().all(|value| stays(value));
        self.settle();
        if !all_stay {
            self.rows.retain(|_, row| stays(&row.now));
        }
    }

    /// Undoes every change since the last [`settle`](Self::settle).
    pub fn roll_back(&mut self) {
        while let Some(at) = self.changed.pop() {
            match self.rows[at].settled.clone() {
                Some(settled) => self.rows[at].now = settled,
                None => drop(self.rows.pop()),
            }
        }
    }
}
