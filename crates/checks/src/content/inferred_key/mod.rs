//! The option `infer_key`: compares two tables that declare no key by columns that can serve as one.
//!
//! The first rows of both sides suggest keys. The check runs by the likeliest, which stands if it
//! pairs most rows and is then proved unique on both sides.
//!
//! Invariant: an inferred key changes how differences are counted, and never the status. Its columns
//! keep the rules that they have without a key, and it is not used with an option under which a key
//! matters to the verdict.

mod guess;

use std::sync::Arc;

use concord_canon::{SOURCE, TARGET};
use concord_error::{ErrorKind, Result};
use concord_federation::Disclosure;

pub use self::guess::is_named_like_a_key;
use self::guess::{FirstRows, Key, may_be_in_key};
use super::{Content, accept};
use crate::bind::{Bound, Comparison};
use crate::diff::Want;
use crate::note::Note;
use crate::options::{INFER_KEY, OPERATOR, OptionName, RECHECK, THRESHOLD, WINDOW_COLUMN};
use crate::read::are_unique;

/// A threshold counts a changed row twice without a key. A window and `recheck` look a row up again
/// by its key.
const OPTIONS_IN_THE_WAY: [OptionName; 4] =
    [THRESHOLD.name, OPERATOR.name, WINDOW_COLUMN.name, RECHECK.name];
/// Larger tables that turn out equal are spared the proof, and so have no key named.
const MAX_EQUAL_ROWS_TO_PROVE: u64 = 100_000;
/// How many keys are put to the proof after the likeliest.
const MAX_FURTHER_KEYS: usize = 4;

/// The keys that two tables may have, the likeliest first.
struct Search<'a> {
    bound: &'a Bound,
    /// With no key and no groups. Keys are positions among its fields.
    keyless: Comparison,
    keys: Vec<Key>,
    /// For when the likeliest key is not unique: that key with one more field.
    longer_keys: Vec<Key>,
    /// The first rows were all the rows, so the keys are known to be unique.
    is_proved: bool,
}

impl Content {
    /// Compares all the chosen columns, by an inferred key if that is wanted and there is one.
    pub async fn of_whole_rows(bound: &Bound, want: Want) -> Result<Self> {
        let is_wanted = match bound.options.has(INFER_KEY) {
            true => bound.options.get(INFER_KEY),
            false => bound.cx.run.infers_keys,
        };
        let mut notes = Vec::new();
        if is_wanted
            && let Some(search) = Search::start(bound, &mut notes).await?
            && let Some(content) = search.compare(want, &mut notes).await?
        {
            return Ok(content);
        }
        let mut content = Self::run(bound.whole_rows()?, want).await?;
        content.diff.notes.append(&mut notes);
        Ok(content)
    }

    fn pairs_most_rows(&self) -> bool {
        let rows = self.diff.total().rows;
        let paired = rows[SOURCE].saturating_sub(self.diff.missing_so_far());
        2 * paired > rows[SOURCE].min(rows[TARGET])
    }

    fn with_its_key_named(mut self) -> Self {
        let fields = &self.comparison.fields;
        self.diff.notes.push(Note::InferredKey(fields.names(&fields.key)));
        Self { has_inferred_key: true, ..self }
    }
}

/// The names of the likeliest key that is unique on both sides, without a check of the rows.
pub async fn infer_key(bound: &Bound) -> Result<Option<Vec<String>>> {
    let notes = &mut Vec::new();
    let Some(search) = Search::start(bound, notes).await? else { return Ok(None) };
    let key = search.first_unique(&search.keys, notes).await?;
    Ok(key.map(|key| search.keyless.fields.names(key)))
}

impl<'a> Search<'a> {
    /// `None` if no key is to be inferred.
    async fn start(bound: &'a Bound, notes: &mut Vec<Note>) -> Result<Option<Self>> {
        if !bound.key.pairs.is_empty() || bound.cx.is_dry_run() {
            return Ok(None);
        }
        let is_given = |option: &OptionName| bound.options.is_given(*option);
        if let Some(option) = OPTIONS_IN_THE_WAY.into_iter().find(is_given) {
            notes.push(Note::KeyNotInferred(option));
            return Ok(None);
        }
        let mut keyless = bound.whole_rows()?;
        Arc::make_mut(&mut keyless.fields).groups.clear();
        let mut search =
            Self { bound, keyless, keys: Vec::new(), longer_keys: Vec::new(), is_proved: false };
        let fields = &search.keyless.fields;
        if let Some(names) = accept::load(&search.keyless).await?.and_then(|list| list.key_names())
        {
            // An accept list matches only under the key that it was made with, or under none.
            let mut key = fields.positions();
            key.retain(|at| names.contains(&fields[*at].name) && may_be_in_key(&fields[*at]));
            search
                .keys
                .extend((key.len() == names.len() && key.len() < fields.len()).then_some(key));
        } else if !search.keyless.may_disclose(Disclosure::Value) {
            search.keys = guess::by_names(fields);
        } else if let Some(rows) = unless_failed(FirstRows::read(&search.keyless).await, notes)? {
            search.keys = rows.keys(fields);
            search.longer_keys =
                search.keys.first().map_or(Vec::new(), |key| rows.longer_keys(fields, key));
            search.is_proved = rows.are_all();
        }
        Ok(Some(search))
    }

    /// `None` if no key stands.
    async fn compare(&self, want: Want, notes: &mut Vec<Note>) -> Result<Option<Content>> {
        let Some((likeliest, others)) = self.keys.split_first() else { return Ok(None) };
        let content = self.compare_by(likeliest, want).await?;
        let [rows, _] = content.diff.total().rows;
        // Rows that are equal under any key, unique or not, are equal without it.
        if content.diff.has_only_equal_digests() && rows > MAX_EQUAL_ROWS_TO_PROVE {
            return Ok(Some(content));
        }
        let mut others = others.to_vec();
        if content.pairs_most_rows() {
            if self.first_unique(&self.keys[..1], notes).await?.is_some() {
                return Ok(Some(content.with_its_key_named()));
            }
            others.truncate(MAX_FURTHER_KEYS - self.longer_keys.len().min(MAX_FURTHER_KEYS / 2));
            others.extend(self.longer_keys.iter().cloned());
        }
        drop(content);
        let Some(key) = self.first_unique(&others, notes).await? else { return Ok(None) };
        let content = self.compare_by(key, want).await?;
        Ok(content.pairs_most_rows().then(|| content.with_its_key_named()))
    }

    async fn compare_by(&self, key: &[usize], want: Want) -> Result<Content> {
        let columns: Vec<_> = key.iter().map(|at| self.keyless.fields[*at].columns).collect();
        Content::run(self.bound.whole_rows_by_inferred_key(&columns)?, want).await
    }

    async fn first_unique<'k>(
        &self,
        keys: &'k [Key],
        notes: &mut Vec<Note>,
    ) -> Result<Option<&'k Key>> {
        if self.is_proved || keys.is_empty() {
            return Ok(keys.first());
        }
        let keys = &keys[..keys.len().min(MAX_FURTHER_KEYS)];
        let unique = unless_failed(are_unique(&self.keyless, keys).await, notes)?;
        Ok(unique.and_then(|unique| keys.get(unique.iter().position(|is_unique| *is_unique)?)))
    }
}

/// The check can do without a key, so a failure to find one is only a note.
fn unless_failed<T>(result: Result<T>, notes: &mut Vec<Note>) -> Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(error) if error.kind == ErrorKind::Canceled => Err(error),
        Err(error) => {
            let note = Note::KeySearchFailed(error.message);
            notes.extend((!notes.contains(&note)).then_some(note));
            Ok(None)
        }
    }
}
