//! Notices the rows that a loader keeps on purpose: deleted rows with a mark, closed versions in a
//! history, and several versions of a key.
//!
//! A column's name only raises the question. Invariant: a filter is suggested only after the side has
//! run it, and what it leaves out are rows that differ.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use concord_canon::{Cause, Kind, PerSide, Role, SOURCE, Value};
use concord_connectors::Column;
use concord_error::{Error, ErrorKind, Result};

use super::segment::Pattern;
use super::{MAX_SCANNED_ROWS, Outcome};
use crate::bind::{Comparison, Fields, hint};
use crate::content::probe::{can_count, count_rows, hash_all, hash_value, read_rows};
use crate::diff::{DifferenceKind, RowDifference};
use crate::options::{SOURCE_FILTER, TARGET_FILTER};
use crate::side::{Part, Side, cells_of};
use crate::text::{counted, sql_name};

/// The most differing rows of a side that are remembered.
const MAX_DIFFERING_ROWS: usize = 100_000;
/// So many of the rows that a filter leaves out are looked for among them.
const SAMPLED_ROWS: u64 = 200;
/// The share of those that must be found.
const MIN_FOUND: f64 = 0.9;
/// The most columns of a side that are tried.
const MAX_MARKERS: usize = 4;

/// The ends of the names that loaders give to each kind of column, in lower case with no `_`.
const NAMES: [(Mark, &[&str]); 5] = [
    (Mark::DeletedAt, &["deletedat", "deletedon", "deleteddate", "deletedtime", "datedeleted"]),
    (Mark::IsDeleted, &["deleted", "deletedflag", "deleteflag"]),
    (Mark::ValidTo, &["validto", "validuntil", "effectiveto", "fivetranend", "endat"]),
    (Mark::IsCurrent, &["iscurrent", "currentflag", "fivetranactive"]),
    (
        Mark::Version,
        &[
            "version",
            "sequence",
            "lsn",
            "loadedat",
            "extractedat",
            "emittedat",
            "syncedat",
            "synced",
            "updatedat",
        ],
    ),
];

/// What a loader's column says of a row.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Mark {
    IsDeleted,
    DeletedAt,
    ValidTo,
    IsCurrent,
    /// It is higher in a later version of a key.
    Version,
}

pub struct Habits {
    markers: PerSide<Vec<Marker>>,
    /// The hashes of each side's differing rows, if it has such a column.
    differing: PerSide<HashMap<u64, Surplus>>,
}

/// A column that is named like a loader's.
struct Marker {
    mark: Mark,
    column: usize,
    /// Its field, if it is compared. The differences then show whether it is worth a try.
    field: Option<usize>,
    /// The missing or extra rows in which that field may say that they are dead.
    marked_rows: u64,
}

/// How a differing row counts.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Surplus {
    /// The other side lacks its key.
    Key,
    Duplicate,
    Changed,
}

/// A habit that a side has been seen to have.
struct Habit {
    mark: Mark,
    remark: String,
    /// The condition that its live rows meet, if a filter can say it.
    filter: Option<String>,
    /// Its rows are mostly under keys that the other side has.
    makes_duplicates: bool,
}

impl Habits {
    pub fn new(comparison: &Comparison) -> Self {
        let markers = Role::BOTH.map(|role| {
            let side = &comparison.sides[role];
            let marker = |(at, column): (usize, &Column)| {
                let name = column.name.to_lowercase().replace('_', "");
                let (mark, _) =
                    NAMES.iter().find(|(_, ends)| ends.iter().any(|end| name.ends_with(end)))?;
                let is_shown = !comparison.masks[role][at].hides() && !column.masked;
                let field = comparison.fields.iter().position(|field| field.columns[role] == at);
                let marker = Marker { mark: *mark, column: at, field, marked_rows: 0 };
                (is_shown && !side.parts[0].is_expression(at)).then_some(marker)
            };
            let mut markers: Vec<_> = side.columns().enumerate().filter_map(marker).collect();
            // A loader's columns start with `_`, and say more than the table's `updated_at`.
            markers.sort_by_key(|marker| {
                (marker.mark, !side.column(marker.column).name.starts_with('_'))
            });
            markers.truncate(MAX_MARKERS);
            markers
        });
        Self { markers, differing: PerSide::default() }
    }

    pub fn add(&mut self, fields: &Fields, difference: &RowDifference) {
        if let Some((role, row)) = difference.row().filter(|_| difference.changed.is_empty()) {
            for Marker { mark, field, marked_rows, .. } in &mut self.markers[role] {
                *marked_rows +=
                    u64::from(field.is_some_and(|at| mark.may_be_dead(&row.values[at])));
            }
        }
        for role in Role::BOTH {
            let is_needed = self.markers[role].iter().any(|marker| marker.mark != Mark::Version)
                && self.differing[role].len() < MAX_DIFFERING_ROWS;
            if is_needed && let Some(row) = &difference.rows[role] {
                let values = fields.iter().zip(&row.values);
                let hashes = values
                    .map(|(field, value)| hash_value(&field.rule.readings[role], value.clone()));
                let surplus = match difference.kind() {
                    DifferenceKind::Changed => Surplus::Changed,
                    _ if row.other_side_has_key => Surplus::Duplicate,
                    _ => Surplus::Key,
                };
                self.differing[role].insert(hash_all(hashes), surplus);
            }
        }
    }

    /// Adds what a side's habits explain to the findings on its missing or extra rows.
    pub(super) async fn explain(
        &self,
        outcome: &Outcome,
        role: Role,
        patterns: &mut [Pattern],
    ) -> Result<()> {
        let is_lone = |pattern: &Pattern| pattern.role == role && pattern.changed_field.is_none();
        let is_duplicate =
            |pattern: &Pattern| pattern.finding.cause.as_deref() == Some(Cause::Duplicate.name());
        if !patterns.iter().any(is_lone) || outcome.total.rows[role] > MAX_SCANNED_ROWS {
            return Ok(());
        }
        let duplicates =
            patterns.iter().filter(|pattern| is_lone(pattern) && is_duplicate(pattern));
        let duplicates: u64 = duplicates.map(|pattern| pattern.finding.row_count).sum();
        let mut habits = Vec::<Habit>::new();
        for &Marker { mark, column, field, marked_rows } in &self.markers[role] {
            let is_known = |habit: &Habit| habit.mark.is_of_deletes() == mark.is_of_deletes();
            let habit = match mark {
                _ if habits.iter().any(is_known) => None,
                Mark::Version => versions(outcome, role, column, duplicates).await?,
                _ if field.is_some() && 2 * marked_rows < lone_rows(outcome, role) => None,
                _ => self.dead_rows(outcome, role, mark, column).await?,
            };
            habits.extend(habit);
        }
        let mut filters = vec![Vec::new(); patterns.len()];
        for habit in habits {
            let lone =
                patterns.iter_mut().zip(&mut filters).filter(|(pattern, _)| is_lone(pattern));
            let nearest =
                lone.min_by_key(|(pattern, _)| is_duplicate(pattern) != habit.makes_duplicates);
            if let Some((pattern, filters)) = nearest {
                pattern.finding.summary += &format!("; {}", habit.remark);
                filters.extend(habit.filter);
            }
        }
        let option = [SOURCE_FILTER.name, TARGET_FILTER.name][role];
        for (pattern, filters) in
            patterns.iter_mut().zip(filters).filter(|(_, filters)| !filters.is_empty())
        {
            let hint = hint(vec![(option, filters.join(" AND "))]);
            pattern.finding = std::mem::take(&mut pattern.finding).with_hint(Some(hint));
        }
        Ok(())
    }

    /// Tries the ways in which a column may mark dead rows.
    async fn dead_rows(
        &self,
        outcome: &Outcome,
        role: Role,
        mark: Mark,
        column: usize,
    ) -> Result<Option<Habit>> {
        let comparison = &outcome.comparison;
        let side = &comparison.sides[role];
        let lone_rows = lone_rows(outcome, role);
        for filter in mark.live_rows(&name_in_filter(side, column), side.column(column)) {
            let is_dead = format!("CASE WHEN {filter} THEN 0 ELSE 1 END = 1");
            let Some((dead_side, dead_rows)) = try_filter(comparison, side, &is_dead).await? else {
                continue;
            };
            // The side reads the column in this way, so there is no other to try.
            if dead_rows == 0 {
                break;
            }
            if dead_rows > lone_rows + outcome.total.changed {
                continue;
            }
            let found = self.look_up(comparison, &dead_side).await?;
            let count =
                |surplus: Option<Surplus>| found.iter().filter(|each| **each == surplus).count();
            let [keys, duplicates] = [Surplus::Key, Surplus::Duplicate].map(Some).map(count);
            let knows_all_rows =
                outcome.is_complete && self.differing[role].len() < MAX_DIFFERING_ROWS;
            let do_differ = match knows_all_rows {
                true => {
                    (found.len() - count(None)) as f64 >= MIN_FOUND * found.len() as f64
                        && 2 * (keys + duplicates) >= found.len().max(1)
                }
                false => dead_rows <= lone_rows && dead_rows as f64 >= MIN_FOUND * lone_rows as f64,
            };
            if do_differ {
                let name = &side.column(column).name;
                let rows = counted(
                    dead_rows,
                    if mark.is_of_deletes() { "deleted row" } else { "old version" },
                );
                let remark = format!("the {role} keeps {rows}, marked by {name}");
                return Ok(Some(Habit {
                    mark,
                    remark,
                    filter: Some(filter),
                    makes_duplicates: duplicates > keys,
                }));
            }
        }
        Ok(None)
    }

    /// How each of the first rows of a side differs, if it does.
    async fn look_up(
        &self,
        comparison: &Comparison,
        side: &Arc<Side>,
    ) -> Result<Vec<Option<Surplus>>> {
        let fields = &comparison.fields;
        let mut found = Vec::new();
        let mut add = |part: &Arc<Part>, batch: &RecordBatch| {
            let readings = fields.readings(part);
            let columns = cells_of(batch)?;
            for row in 0..batch.num_rows() {
                let cells = readings.iter().zip(&columns);
                let hashes = cells
                    .map(|(reading, cells)| hash_value(reading, cells.value(row, &reading.ty)));
                found.push(self.differing[side.role].get(&hash_all(hashes)).copied());
            }
            Ok(())
        };
        read_rows(comparison, side, &fields.positions(), Some(SAMPLED_ROWS), &mut add).await?;
        Ok(found)
    }
}

impl Mark {
    fn is_of_deletes(self) -> bool {
        matches!(self, Self::IsDeleted | Self::DeletedAt)
    }

    fn may_be_dead(self, value: &Value<'_>) -> bool {
        let is_no = |text: &str| {
            ["false", "f", "no", "n", "0"].iter().any(|no| text.eq_ignore_ascii_case(no))
        };
        let is_set = value.text().is_some_and(|text| !is_no(&text));
        is_set != (self == Self::IsCurrent)
    }

    /// The conditions that live rows may meet, the likeliest first. Engines differ in which they take.
    fn live_rows(self, name: &str, column: &Column) -> Vec<String> {
        const YES: &str = "('true', 't', 'yes', 'y', '1')";
        let [as_boolean, as_number, as_text] = match self {
            Self::IsDeleted => [
                format!("{name} IS NOT TRUE"),
                format!("coalesce({name}, 0) = 0"),
                format!("lower(coalesce({name}, 'n')) NOT IN {YES}"),
            ],
            Self::IsCurrent => [
                format!("{name} IS TRUE"),
                format!("{name} = 1"),
                format!("lower({name}) IN {YES}"),
            ],
            Self::DeletedAt => return vec![format!("{name} IS NULL")],
            // The current version has no end, or one far in the future.
            Self::ValidTo => {
                return vec![
                    format!("{name} IS NULL"),
                    format!("({name} IS NULL OR {name} > CURRENT_TIMESTAMP)"),
                ];
            }
            Self::Version => return Vec::new(),
        };
        match column.ty.kind {
            _ if column.ty.is_untyped() => vec![as_boolean, as_number, as_text],
            Kind::Boolean | Kind::Flag => vec![as_boolean, as_number],
            Kind::Date | Kind::Timestamp { .. } if self == Self::IsDeleted => {
                vec![format!("{name} IS NULL")]
            }
            kind if kind.is_number() => vec![as_number],
            kind if kind.is_textual() => vec![as_text],
            _ => Vec::new(),
        }
    }
}

/// The rows that only this side has.
fn lone_rows(outcome: &Outcome, role: Role) -> u64 {
    if role == SOURCE { outcome.total.missing } else { outcome.total.extra }
}

/// Whether the latest version of each key, by a column, leaves out just the `duplicates`.
async fn versions(
    outcome: &Outcome,
    role: Role,
    column: usize,
    duplicates: u64,
) -> Result<Option<Habit>> {
    let comparison = &outcome.comparison;
    let fields = &comparison.fields;
    let side = &comparison.sides[role];
    let key_columns = fields.columns(&fields.key, role);
    if duplicates == 0 || !fields.has_key || key_columns.contains(&column) {
        return Ok(None);
    }
    let name = &side.column(column).name;
    let habit = |remark, filter| {
        Some(Habit { mark: Mark::Version, remark, filter, makes_duplicates: true })
    };
    let is_stored = |at: &usize| !side.parts[0].is_expression(*at);
    let table = side
        .whole_table()
        .and(side.parts[0].pushable())
        .filter(|_| key_columns.iter().all(is_stored));
    let Some(query) = table else {
        // Only a database's filter can hold a subquery. A column that is compared is the table's own.
        let is_a_loaders = fields.iter().all(|field| field.columns[role] != column);
        let remark =
            format!("if they are versions, compare a query that keeps each key's highest {name}");
        return Ok(if is_a_loaders { habit(remark, None) } else { None });
    };
    let key: Vec<_> = key_columns.iter().map(|at| name_in_filter(side, *at)).collect();
    let key = key.join(", ");
    let version = name_in_filter(side, column);
    let from = &query.from;
    let filter =
        format!("({key}, {version}) IN (SELECT {key}, max({version}) FROM {from} GROUP BY {key})");
    let Some((_, latest_rows)) = try_filter(comparison, side, &filter).await? else {
        return Ok(None);
    };
    let old_rows = outcome.total.rows[role].saturating_sub(latest_rows);
    let lone_rows = lone_rows(outcome, role);
    if old_rows > lone_rows || (old_rows as f64) < MIN_FOUND * duplicates as f64 {
        return Ok(None);
    }
    let remark = format!("the {role} keeps several versions of a key, and {name} tells the latest");
    Ok(habit(remark, Some(filter)))
}

/// A side with one more filter, and its number of rows. `None` if it does not take that filter.
async fn try_filter(
    comparison: &Comparison,
    side: &Side,
    filter: &str,
) -> Result<Option<(Arc<Side>, u64)>> {
    let tried = async {
        let mut side = side.clone();
        for part in &mut side.parts {
            part.add_filter(&comparison.cx, filter).await?;
        }
        let side = Arc::new(side);
        let mut rows = 0;
        if can_count(&side) {
            rows =
                count_rows(comparison, &side, &vec![Vec::new(); side.parts.len()], None).await?[0];
        } else {
            let mut add = |_: &Arc<Part>, batch: &RecordBatch| {
                rows += batch.num_rows() as u64;
                Ok(())
            };
            read_rows(comparison, &side, &[0], None, &mut add).await?;
        }
        Ok::<_, Error>((side, rows))
    };
    match tried.await {
        Err(error) if error.kind == ErrorKind::Canceled => Err(error),
        other => Ok(other.ok()),
    }
}

/// A column's name as a filter of its side must write it.
fn name_in_filter(side: &Side, column: usize) -> String {
    let name = &side.column(column).name;
    let plain = sql_name(name);
    match side.parts[0].remote().map(|query| &query.dialect) {
        Some(dialect)
            if plain != *name
                || dialect.stored_name(name).is_some_and(|stored| stored != *name) =>
        {
            dialect.quote_name(name)
        }
        _ => plain,
    }
}
