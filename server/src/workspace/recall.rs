//! Whether a command id or a message id has been used, without a query for each command.
//!
//! An index on random ids would cost a page of disk for each commit. Instead a 32-bit hash of
//! each id is kept in memory with its `seq`, and saved in bulk with each checkpoint. A hash only
//! says where to look: the journal has the last word, so collisions are harmless.

use artifactr_core::{Envelope, Event};
use hashbrown::HashTable;

use crate::store::Row;

/// The hash of an id. It is stored, so the function can never change.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Hash(u32);

impl Hash {
    pub fn of_command(command_key: &str) -> Self {
        Self(xxhash_rust::xxh3::xxh3_64(command_key.as_bytes()) as u32)
    }

    pub fn of_message(message_id: &str) -> Self {
        Self(xxhash_rust::xxh3::xxh3_64_with_seed(message_id.as_bytes(), 1) as u32)
    }

    /// The hashes of the ids that a row uses up.
    pub fn all_in(row: &Row, envelope: Option<&Envelope>) -> impl Iterator<Item = Self> + use<> {
        let message = match envelope.map(|envelope| &envelope.event) {
            Some(Event::MessagePosted { message_id, .. }) => Some(Self::of_message(message_id)),
            _ => None,
        };
        row.receipt.as_ref().map(|(key, _)| Self::of_command(key)).into_iter().chain(message)
    }

    /// The table wants entropy in its highest bits too.
    fn spread(self) -> u64 {
        u64::from(self.0) * 0x1_0000_0001
    }
}

pub(super) struct Recall {
    /// Each hash with the low half of its `seq`. Reads do not need it, so it is loaded by the first write.
    table: Option<HashTable<(Hash, u32)>>,
    /// The entries since the last checkpoint, packed as they are stored: hash then `seq`, little-endian.
    unsaved: Vec<u8>,
}

impl Recall {
    /// `complete` says that nothing is stored yet, so that there is nothing to load.
    pub fn new(complete: bool) -> Self {
        Self { table: complete.then(HashTable::new), unsaved: Vec::new() }
    }

    pub fn is_loaded(&self) -> bool {
        self.table.is_some()
    }

    pub fn load(&mut self, saved: &[Vec<u8>]) {
        let packs = || saved.iter().chain([&self.unsaved]);
        let mut table = HashTable::with_capacity(packs().map(|pack| pack.len() / 8).sum());
        for entry in packs().flat_map(|pack| pack.as_chunks().0).map(|entry| u64::from_le_bytes(*entry)) {
            insert(&mut table, (Hash(entry as u32), (entry >> 32) as u32));
        }
        self.table = Some(table);
    }

    /// Takes note of a committed row.
    pub fn observe(&mut self, row: &Row, envelope: Option<&Envelope>) {
        for hash in Hash::all_in(row, envelope) {
            self.unsaved.extend((u64::from(hash.0) | row.at.seq << 32).to_le_bytes());
            self.table.iter_mut().for_each(|table| insert(table, (hash, row.at.seq as u32)));
        }
    }

    /// Each `seq`, up to `head_seq`, at which an id with this hash may have been used.
    pub fn candidates(&self, hash: Hash, head_seq: u64) -> Vec<u64> {
        let found = self.table.iter().flat_map(|table| table.iter_hash(hash.spread())).filter(|entry| entry.0 == hash);
        found.flat_map(|&(_, low)| (u64::from(low)..=head_seq).step_by(1 << 32)).collect()
    }

    pub fn unsaved(&self) -> &[u8] {
        &self.unsaved
    }

    pub fn checkpointed(&mut self) {
        self.unsaved.clear();
    }

    pub fn weight(&self) -> usize {
        self.table.as_ref().map_or(0, HashTable::allocation_size) + self.unsaved.capacity()
    }
}

fn insert(table: &mut HashTable<(Hash, u32)>, entry: (Hash, u32)) {
    table.entry(entry.0.spread(), |known| *known == entry, |known| known.0.spread()).or_insert(entry);
}
