//! Guesses keys from the first rows of both sides, and from the names of their columns.

use std::cmp::Reverse;
use std::sync::Arc;

use arrow::array::RecordBatch;
use concord_canon::{Form, PerSide, Role, SOURCE, TARGET, Value};
use concord_error::Result;
use datafusion::common::{HashMap, HashSet};

use crate::bind::{Comparison, Field, Fields};
use crate::content::probe::{hash_value, read_rows};
use crate::side::{Part, cells_of};

const ROWS_FROM_A_SERVER: u64 = 2000;
const ROWS_FROM_A_FILE: u64 = 5000;
const MAX_KEY_FIELDS: usize = 4;
/// Keys of several fields are made from this many, the likeliest by their names.
const MAX_FIELDS_TO_COMBINE: usize = 10;
/// How much of the way from chance to full agreement the other fields of paired rows must go, for
/// those to be taken for the same rows.
const MIN_AGREEMENT: f64 = 0.2;
const KEY_WORDS: [&str; 5] = ["id", "key", "pk", "uuid", "guid"];
const KEY_ENDINGS: [&str; 6] = ["sk", "no", "nr", "number", "code", "ref"];

/// Positions among the fields of a comparison, in rising order.
pub type Key = Vec<usize>;

/// The first rows of both sides.
pub struct FirstRows([SideRows; 2]);

struct SideRows {
    count: usize,
    /// By field. A field that was not read has no values.
    columns: Vec<Column>,
    /// The side has no other rows.
    are_all: bool,
}

#[derive(Clone, Default)]
struct Column {
    hashes: Vec<u64>,
    has_null: bool,
    /// A number with a fraction is a measure, which may be unique by chance.
    has_fraction: bool,
}

/// What the first rows say of the pairs that a key makes, from the best to the worst.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Pairs {
    /// They agree in other fields too.
    Alike,
    /// There are none, perhaps only because the sides start with different rows.
    Unseen,
    /// They agree in little else, as under a row number that each side has counted by itself.
    Unlike,
}

impl FirstRows {
    pub async fn read(comparison: &Comparison) -> Result<Self> {
        comparison.cx.run.progress.begin("looking for a key", 0);
        // One after the other, since both sides may share a source that has one connection.
        let source = SideRows::read(comparison, SOURCE).await?;
        Ok(Self([source, SideRows::read(comparison, TARGET).await?]))
    }

    pub fn are_all(&self) -> bool {
        self.0.iter().all(|side| side.are_all)
    }

    /// The shortest keys that are unique in these rows and may pair most rows, the likeliest first.
    pub fn keys(&self, fields: &Fields) -> Vec<Key> {
        let fewest_rows = self.0[SOURCE].count.min(self.0[TARGET].count);
        if fewest_rows == 0 {
            return Vec::new();
        }
        let chances: Vec<_> = self.0[SOURCE].columns.iter().map(Column::chance_to_agree).collect();
        let mut ranked = Vec::new();
        for key in self.unique_keys(fields) {
            let (quality, pairs) = self.pair_by(&key, &chances);
            if self.are_all() && 2 * pairs <= fewest_rows {
                continue;
            }
            let worst_name = key.iter().map(|at| name_rank(&fields[*at])).max();
            ranked.push((quality, Reverse(pairs), worst_name, key.len(), key));
        }
        ranked.sort();
        ranked.into_iter().map(|(.., key)| key).collect()
    }

    /// A key with one more field, in case the rest of the table repeats it. A field that has one
    /// value so far comes first, since a table is often in the order of its key.
    pub fn longer_keys(&self, fields: &Fields, key: &Key) -> Vec<Key> {
        let mut others = self.usable_fields(fields);
        others.retain(|at| !key.contains(at) && key.len() + 1 < fields.len());
        others.sort_by_cached_key(|at| self.0[SOURCE].columns[*at].chance_to_agree() < 0.25);
        others.into_iter().map(|at| with_field(key, at)).collect()
    }

    /// The fields that a key may have, the likeliest first.
    fn usable_fields(&self, fields: &Fields) -> Vec<usize> {
        let mut usable = fields.positions();
        usable.retain(|at| {
            may_be_in_key(&fields[*at]) && self.0.iter().all(|side| !side.columns[*at].has_fraction)
        });
        usable.sort_by_key(|at| name_rank(&fields[*at]));
        usable
    }

    /// The sets of fields that are unique on both sides, and have no part that is. All the fields
    /// together are no key: they would pair only equal rows.
    fn unique_keys(&self, fields: &Fields) -> Vec<Key> {
        let is_unique = |key: &Key| self.0.iter().all(|side| side.is_unique(key));
        let singles = self.usable_fields(fields).into_iter().map(|at| vec![at]);
        let (mut unique, mut repeating): (Vec<Key>, Vec<Key>) = singles.partition(is_unique);
        repeating.truncate(MAX_FIELDS_TO_COMBINE);
        let to_combine = repeating.concat();
        for _ in 1..MAX_KEY_FIELDS {
            let mut longer = Vec::new();
            for key in &repeating {
                let later = to_combine.iter().filter(|at| key.last() < Some(*at));
                longer.extend(later.map(|at| with_field(key, *at)));
            }
            longer.retain(|key| !unique.iter().any(|part| part.iter().all(|at| key.contains(at))));
            let found;
            (found, repeating) = longer.into_iter().partition::<Vec<Key>, _>(is_unique);
            unique.extend(found);
        }
        unique.retain(|key| key.len() < fields.len());
        unique
    }

    /// How well a key pairs these rows, and how many of them. `chances` has, for each field, the
    /// chance that any two rows agree in it.
    fn pair_by(&self, key: &Key, chances: &[f64]) -> (Pairs, usize) {
        let [source, target] = &self.0;
        let by_key: HashMap<_, _> =
            (0..source.count).map(|row| (source.hash(key, row), row)).collect();
        let partner = |row| Some([*by_key.get(&target.hash(key, row))?, row]);
        let pairs: Vec<PerSide<usize>> = (0..target.count).filter_map(partner).collect();
        if pairs.is_empty() {
            return (Pairs::Unseen, 0);
        }
        let mut above_chance = 0.0;
        let mut most_above_chance = 0.0;
        for (field, chance) in chances.iter().enumerate() {
            let [source, target] = self.0.each_ref().map(|side| &side.columns[field].hashes);
            if !key.contains(&field) && !source.is_empty() {
                let agreeing = pairs.iter().filter(|rows| source[rows[0]] == target[rows[1]]);
                above_chance += agreeing.count() as f64 / pairs.len() as f64 - chance;
                most_above_chance += 1.0 - chance;
            }
        }
        let is_alike = above_chance >= MIN_AGREEMENT * most_above_chance;
        (if is_alike { Pairs::Alike } else { Pairs::Unlike }, pairs.len())
    }
}

impl SideRows {
    async fn read(comparison: &Comparison, role: Role) -> Result<Self> {
        let fields = &comparison.fields;
        let side = &comparison.sides[role];
        let mut read_fields = fields.positions();
        read_fields.retain(|at| {
            may_be_in_key(&fields[*at])
                || matches!(fields[*at].rule.form(), Form::Number | Form::Float { .. })
        });
        let mut columns = vec![Column::default(); fields.len()];
        let mut count = 0;
        let mut add = |part: &Arc<Part>, batch: &RecordBatch| {
            for (at, cells) in read_fields.iter().zip(cells_of(batch)?) {
                let reading = fields[*at].reading(part);
                let column = &mut columns[*at];
                for row in 0..batch.num_rows() {
                    let value = cells.value(row, &reading.ty);
                    match reading.read(value.clone()) {
                        Value::Null => column.has_null = true,
                        Value::Number(number) => column.has_fraction |= number.contains('.'),
                        _ => {}
                    }
                    column.hashes.push(hash_value(&reading, value));
                }
            }
            count += batch.num_rows();
            Ok(())
        };
        let is_remote = side.parts.iter().any(Part::is_on_a_server);
        let limit = if is_remote { ROWS_FROM_A_SERVER } else { ROWS_FROM_A_FILE };
        let are_all = !read_fields.is_empty()
            && read_rows(comparison, side, &read_fields, Some(limit), &mut add).await?;
        Ok(Self { count, columns, are_all })
    }

    fn hash(&self, key: &Key, row: usize) -> u64 {
        let mix = |state: u64, at: &usize| state.rotate_left(17) ^ self.columns[*at].hashes[row];
        key.iter().fold(0, mix)
    }

    fn is_unique(&self, key: &Key) -> bool {
        let mut seen = HashSet::new();
        !matches!(key[..], [only] if self.columns[only].has_null)
            && (0..self.count).all(|row| seen.insert(self.hash(key, row)))
    }
}

impl Column {
    /// The chance that two different rows have the same value.
    fn chance_to_agree(&self) -> f64 {
        let mut sorted = self.hashes.clone();
        sorted.sort_unstable();
        let pairs_among = |rows: usize| (rows * rows.saturating_sub(1)) as f64;
        let agreeing: f64 = sorted.chunk_by(|a, b| a == b).map(|run| pairs_among(run.len())).sum();
        agreeing / pairs_among(sorted.len()).max(1.0)
    }
}

/// The keys that names alone suggest, where no value may be read.
pub fn by_names(fields: &Fields) -> Vec<Key> {
    let mut named = fields.positions();
    named.retain(|at| {
        let field = &fields[*at];
        fields.len() > 1 && may_be_in_key(field) && (*at == 0 || is_named_like_a_key(&field.name))
    });
    named.sort_by_key(|at| name_rank(&fields[*at]));
    named.into_iter().map(|at| vec![at]).collect()
}

/// Whether a field is a plain value, which equals another just when their canonical texts are equal.
pub fn may_be_in_key(field: &Field) -> bool {
    let rule = &field.rule;
    let is_plain = matches!(
        rule.form(),
        Form::Number
            | Form::Text
            | Form::Uuid
            | Form::Date
            | Form::Time
            | Form::Timestamp
            | Form::Boolean
    );
    is_plain && !rule.is_approximate() && !rule.needs_values()
}

/// Whether a name is such as `id`, `order_id`, `OrderId` or `invoice_no`.
pub fn is_named_like_a_key(name: &str) -> bool {
    let last_word = name.rsplit(['_', ' ', '-', '.']).next().unwrap_or(name).to_lowercase();
    KEY_WORDS.contains(&&*last_word)
        || KEY_ENDINGS.contains(&&*last_word)
        || ["Id", "Key"].iter().any(|ending| name.ends_with(ending))
}

/// Lower for a field that is likelier to be meant as a key. A masked one would name no row.
fn name_rank(field: &Field) -> u8 {
    match field.name.trim_start_matches('_').to_lowercase() {
        _ if field.mask.hides() => 3,
        name if KEY_WORDS.contains(&&*name) => 0,
        _ if is_named_like_a_key(&field.name) => 1,
        _ => 2,
    }
}

fn with_field(key: &Key, field: usize) -> Key {
    let mut longer = [&key[..], &[field]].concat();
    longer.sort_unstable();
    longer
}
