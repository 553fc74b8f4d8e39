//! Works out buckets, ids and digests from values, for a part that its source does not hash. It
//! holds all that this takes, so that it can be sent to an executor.

use concord_canon::{Cell, Fingerprint, Layout, PostgresHash, Reading, Value, digest, md5_bits};
use concord_udfs::Cells;
use serde::{Deserialize, Serialize};

use super::buckets::{position, position_of};
use super::digest::NULL_KEY;
use super::scheme::HashMethod;
use super::{Buckets, FieldSet, Intervals, KeyColumn, RowDigest, Scheme};

/// Fixed, so that a key is in the same bucket on every run.
const KEY_SEEDS: [u64; 2] = [0x9E37_79B9_7F4A_7C15, 0xC2B2_AE3D_27D4_EB4F];

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RowHasher {
    pub scheme: Scheme,
    /// By field.
    pub readings: Vec<Reading>,
}

/// The cells of each field that has been read.
type Columns<'a> = &'a dyn Fn(usize) -> &'a Cells;

impl RowHasher {
    pub fn new(scheme: &Scheme, readings: Vec<Reading>) -> Self {
        Self { scheme: scheme.clone(), readings }
    }

    /// The bucket and the key id of each row. It reads the fields of the exact key only.
    pub fn hash_keys(&self, columns: Columns<'_>, rows: usize) -> Vec<RowDigest> {
        // The commonest case, in which each digest is written just once.
        if self.scheme.has_integer_key && matches!(self.scheme.buckets, Buckets::Ranges(_)) {
            let ids = self.key_ids(columns(self.scheme.exact_key.fields[0]), rows);
            let digest = |(key_id, bucket): (i128, i32)| RowDigest {
                key_id,
                bucket,
                ..RowDigest::default()
            };
            return ids.into_iter().zip(self.buckets(columns, rows)).map(digest).collect();
        }
        let mut digests = vec![RowDigest::default(); rows];
        if self.scheme.buckets.use_key_digest() || !self.scheme.has_integer_key {
            for (digest, bits) in digests.iter_mut().zip(self.key_hashes(columns, rows)) {
                digest.key_id = bits as i128;
            }
        }
        match &self.scheme.buckets {
            Buckets::Hashed(count) => {
                digests.iter_mut().for_each(|row| row.bucket = (key_digest(row) % count) as i32);
            }
            Buckets::Ranges(ranges) => {
                let reading = &self.readings[ranges.field];
                columns(ranges.field).zip(
                    &mut digests,
                    #[inline(always)]
                    |digest, cell| {
                        digest.bucket = ranges.bucket_at(position_of(cell, reading));
                    },
                );
            }
            Buckets::Intervals(intervals) => {
                let mut positions = Vec::new();
                for (row, digest) in digests.iter_mut().enumerate() {
                    let position = |key: &KeyColumn| {
                        let cell = columns(key.field).cell(row);
                        Intervals::usable(key.unit, position_of(cell, &self.readings[key.field]))
                    };
                    positions.clear();
                    positions.extend(intervals.columns.iter().map_while(position));
                    digest.bucket = intervals.bucket(&positions, key_digest(digest));
                }
            }
        }
        if self.scheme.has_integer_key {
            let key = self.scheme.exact_key.fields[0];
            let reading = &self.readings[key];
            columns(key).zip(
                &mut digests,
                #[inline(always)]
                |digest, cell| digest.key_id = integer_id(cell, reading),
            );
        }
        digests
    }

    /// The bucket of each row. It reads the fields of [`Scheme::bucket_fields`] only.
    pub fn buckets(&self, columns: Columns<'_>, rows: usize) -> Vec<i32> {
        let Buckets::Ranges(ranges) = &self.scheme.buckets else {
            return self.hash_keys(columns, rows).iter().map(|digest| digest.bucket).collect();
        };
        let reading = &self.readings[ranges.field];
        let mut buckets = vec![0; rows];
        columns(ranges.field).zip(
            &mut buckets,
            #[inline(always)]
            |bucket, cell| *bucket = ranges.bucket_at(position_of(cell, reading)),
        );
        buckets
    }

    /// Adds the digest of each row, and of its decisive fields.
    pub fn hash_rows(&self, columns: Columns<'_>, digests: &mut [RowDigest]) {
        let hashes = self.hashes(&self.scheme.row, columns, digests.len());
        digests.iter_mut().zip(hashes).for_each(|(digest, hash)| digest.row = hash);
        if let Some(decisive) = self.scheme.decisive_to_hash() {
            let hashes = self.hashes(decisive, columns, digests.len());
            digests.iter_mut().zip(hashes).for_each(|(digest, hash)| digest.decisive = hash);
        }
    }

    /// The key id of each row, where the exact key is this one column.
    pub fn key_ids(&self, keys: &Cells, rows: usize) -> Vec<i128> {
        if !self.scheme.has_integer_key {
            return self.key_hashes(&|_| keys, rows).into_iter().map(|bits| bits as i128).collect();
        }
        let reading = &self.readings[self.scheme.exact_key.fields[0]];
        let mut ids = vec![0; rows];
        keys.zip(
            &mut ids,
            #[inline(always)]
            |id, cell| *id = integer_id(cell, reading),
        );
        ids
    }

    fn key_hashes(&self, columns: Columns<'_>, rows: usize) -> Vec<u128> {
        if !matches!(self.scheme.method, HashMethod::Local { for_keys_too: true, .. }) {
            return self.hash_texts(&self.scheme.exact_key, columns, rows, md5_bits);
        }
        let [high, low] =
            KEY_SEEDS.map(|seed| self.fingerprints(&self.scheme.exact_key, columns, rows, seed));
        let join = |(high, low)| u128::from(high) << 64 | u128::from(low);
        high.into_iter().zip(low).map(join).collect()
    }

    fn hashes(&self, set: &FieldSet, columns: Columns<'_>, rows: usize) -> Vec<u64> {
        match self.scheme.method {
            HashMethod::Local { seed, .. } => self.fingerprints(set, columns, rows, seed),
            HashMethod::Native => self.postgres_hashes(set, columns, rows),
            HashMethod::Portable => self.hash_texts(set, columns, rows, digest),
        }
    }

    fn fingerprints(
        &self,
        set: &FieldSet,
        columns: Columns<'_>,
        rows: usize,
        seed: u64,
    ) -> Vec<u64> {
        let mut states = vec![seed; rows];
        self.add_fingerprints(&set.fields, columns, &mut states);
        states
    }

    /// Moves the state of each row by its values of some fields.
    pub fn add_fingerprints(&self, fields: &[usize], columns: Columns<'_>, states: &mut [u64]) {
        for field in fields {
            let print = Fingerprint::new(&self.readings[*field]);
            columns(*field).zip(
                states,
                #[inline(always)]
                |state, cell| *state = print.add(*state, cell),
            );
        }
    }

    /// The fields that have a step come first, and then the text of all the others.
    fn postgres_hashes(&self, set: &FieldSet, columns: Columns<'_>, rows: usize) -> Vec<u64> {
        let mut hashes = vec![0; rows];
        let mut printed = Vec::new();
        for (index, field) in set.fields.iter().copied().enumerate() {
            let reading = &self.readings[field];
            let hasher = PostgresHash::nth(index - printed.len());
            match self.scheme.steps[field] {
                Some(step) => columns(field).zip(&mut hashes, |hash, cell| {
                    *hash ^= hasher.of_value(step, reading, reading.ty.value(cell));
                }),
                None => printed.push(field),
            }
        }
        if !printed.is_empty() {
            let hasher = PostgresHash::nth(set.fields.len() - printed.len());
            let printed = FieldSet { layout: Layout::flat(printed.len()), fields: printed };
            let mut text = String::new();
            for (row, hash) in hashes.iter_mut().enumerate() {
                let value = |field: usize| columns(field).value(row, &self.readings[field].ty);
                *hash ^= hasher.of_text(printed.write(&self.readings, value, &mut text));
            }
        }
        hashes.into_iter().map(PostgresHash::of_row).collect()
    }

    fn hash_texts<T>(
        &self,
        set: &FieldSet,
        columns: Columns<'_>,
        rows: usize,
        hash: fn(&str) -> T,
    ) -> Vec<T> {
        let mut text = String::new();
        let of_row = |row| {
            let value = |field: usize| columns(field).value(row, &self.readings[field].ty);
            hash(set.write(&self.readings, value, &mut text))
        };
        (0..rows).map(of_row).collect()
    }
}

/// The first 60 bits of a key id that is a hash.
fn key_digest(row: &RowDigest) -> u64 {
    (row.key_id as u128 >> 68) as u64
}

/// The id of an integer key, which is the key itself.
#[inline(always)]
pub fn integer_id(key: Cell<'_>, reading: &Reading) -> i128 {
    match key {
        Cell::Scaled(integer, 0) if integer.unsigned_abs() <= u64::MAX.into() => integer,
        other => id_of_value(&reading.read(reading.ty.value(other))),
    }
}

/// SQLite can hold anything in a column of integers.
fn id_of_value(key: &Value<'_>) -> i128 {
    match (key.text(), position(key).filter(|integer| integer.unsigned_abs() <= u64::MAX.into())) {
        (None, _) => NULL_KEY,
        (Some(_), Some(integer)) if matches!(key, Value::Number(_)) => integer,
        (Some(text), _) => md5_bits(&text) as i128,
    }
}
