//! How the rows of a content check are hashed, and what their digests can prove.

use concord_canon::{Form, Kind, Layout, Reading, Step, Value};
use serde::{Deserialize, Serialize};

use super::Buckets;
use crate::bind::Fields;

/// What every reader of a check must agree on.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Scheme {
    pub method: HashMethod,
    /// All the fields. Rows with the same digest of these are equal.
    pub row: FieldSet,
    /// The key fields that every side renders exactly. A row's key id and bucket come from them.
    /// When there are none, it is the whole row.
    pub exact_key: FieldSet,
    pub key_coverage: KeyCoverage,
    /// The key is one integer, and is its own id in place of a digest.
    pub has_integer_key: bool,
    /// The fields in which different texts prove a difference. `None` when that is all of them.
    /// The others have a tolerance, or a source may spell equal values of them in two ways.
    pub decisive: Option<FieldSet>,
    pub buckets: Buckets,
    /// Under [`HashMethod::Native`], what each field is hashed as, unless that is its canonical text.
    pub steps: Vec<Option<Step>>,
}

/// How much of the key is in [`Scheme::exact_key`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum KeyCoverage {
    /// Rows have the same key id just when their keys are equal.
    Whole,
    /// Equal keys have the same id, and so may keys that differ.
    Partial,
    /// Equal keys may have different ids and buckets.
    None,
}

/// How the digests of rows are made.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum HashMethod {
    /// The MD5 of the canonical text, which every engine can work out.
    Portable,
    /// The hash of the one engine that every part is on, but for those that are hashed here.
    Native,
    /// Fingerprints, where no source hashes. With `for_keys_too` they also give the key ids.
    Local { seed: u64, for_keys_too: bool },
}

/// Some fields of a row, and how their canonical texts are joined into one.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct FieldSet {
    pub fields: Vec<usize>,
    pub layout: Layout,
}

impl Scheme {
    /// A scheme with one bucket, which the caller is to replace. `is_exact` says for each field
    /// whether every reader renders it just as Concord does, and `set` lays out some fields.
    pub fn new(
        fields: &Fields,
        is_exact: &[bool],
        set: impl Fn(Vec<usize>) -> FieldSet,
        method: HashMethod,
        may_read_keys: bool,
    ) -> Self {
        // A time in a repeated hour equals two instants, and has the text of only one.
        let is_exact = |at: usize| is_exact[at] && !fields[at].rule.has_clock_changes();
        let exact_key: Vec<_> = fields.key.iter().copied().filter(|at| is_exact(*at)).collect();
        let key_coverage = match exact_key.len() {
            0 => KeyCoverage::None,
            count if count == fields.key.len() => KeyCoverage::Whole,
            _ => KeyCoverage::Partial,
        };
        let is_integer = |reading: &Reading| {
            matches!(reading.ty.kind, Kind::Integer { .. }) && reading.form == Form::Number
        };
        let has_integer_key = match fields.key[..] {
            [only] if fields.has_key && may_read_keys && is_exact(only) => {
                fields[only].rule.readings.iter().all(is_integer) && !fields[only].mask.hides()
            }
            _ => false,
        };
        let mut decisive = fields.positions();
        decisive.retain(|at| {
            is_exact(*at) && (fields.key.contains(at) || !fields[*at].rule.needs_values())
        });
        Self {
            method,
            row: set(fields.positions()),
            exact_key: set(if exact_key.is_empty() { fields.positions() } else { exact_key }),
            key_coverage,
            has_integer_key,
            decisive: (decisive.len() < fields.len()).then(|| set(decisive)),
            buckets: Buckets::Hashed(1),
            steps: Vec::new(),
        }
    }

    /// The decisive fields, if they need a digest of their own.
    pub fn decisive_to_hash(&self) -> Option<&FieldSet> {
        self.decisive.as_ref().filter(|set| !set.fields.is_empty())
    }

    /// The fields that are not decisive.
    pub fn undecided(&self) -> Vec<usize> {
        let is_undecided =
            |at: &usize| self.decisive.as_ref().is_some_and(|set| !set.fields.contains(at));
        self.row.fields.iter().copied().filter(is_undecided).collect()
    }

    /// The fields that tell which bucket a row is in.
    pub fn bucket_fields(&self) -> Vec<usize> {
        match &self.buckets {
            Buckets::Ranges(ranges) => vec![ranges.field],
            Buckets::Intervals(_) | Buckets::Hashed(_) => self.exact_key.fields.clone(),
        }
    }

    /// Whether a key id stands for just one key of a table that has a key.
    pub fn identifies_keys(&self, fields: &Fields) -> bool {
        fields.has_key && self.key_coverage == KeyCoverage::Whole
    }
}

impl FieldSet {
    /// Replaces `text` with a row's, and gives it. `readings` and `value` go by field.
    pub fn write<'a, 't>(
        &self,
        readings: &[Reading],
        value: impl Fn(usize) -> Value<'a>,
        text: &'t mut String,
    ) -> &'t str {
        text.clear();
        self.layout.write(&|at| (&readings[self.fields[at]], value(self.fields[at])), text);
        text
    }
}
