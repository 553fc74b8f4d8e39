//! Finds where a part's keys lie, so that buckets can be ranges of them.

use concord_canon::{Cell, Form, Kind, Reading};
use concord_connectors::Batches;
use concord_error::Result;
use concord_federation::{Abilities, Disclosure, Extreme, Output, RemoteQuery};
use concord_udfs::Cells;
use futures::TryStreamExt;

use super::buckets::{position, position_of, uuid_prefix};
use super::{Reach, Replies, about};
use crate::bind::{Field, Mask};
use crate::side::{PinnedPart, RowRequest, cells_of};

/// Above this, an estimate of the rows is good enough and counting them is not free.
const LARGE_TABLE_ROWS: u64 = 100_000;
const MAX_OUTLIERS: u64 = 1000;

/// The least and the greatest key, as positions. `None` when there is no such key.
pub type Extent = Option<[i128; 2]>;

#[derive(Debug, Clone, Copy, Default)]
pub struct KeyExtent {
    /// It may be an estimate.
    pub rows: u64,
    pub all: Extent,
    /// The same without a few keys at each end, if they lie far from the rest.
    pub core: Extent,
}

impl KeyExtent {
    /// How many keys at each end may be left out of the core. None unless the keys are sparse.
    fn outliers(&self) -> u64 {
        let span = self.all.map_or(0, |[least, most]| most.saturating_sub(least));
        if span / 16 > self.rows.into() { (self.rows / 100).min(MAX_OUTLIERS) } else { 0 }
    }
}

/// Asks the part's source where it can, whether or not that source hashes.
pub fn of_part<'a>(table: &'a PinnedPart, key: &'a Field) -> Replies<'a, KeyExtent> {
    let extent = async move {
        let query = table.query(Reach::Window).filter(|_| table.part.pushable().is_some());
        match query.zip(key.output(&table.part)) {
            Some((query, column)) => ask_source(table, &query, &column, key).await,
            None => read_keys(table, key).await,
        }
    };
    about(table.part.role, futures::stream::once(extent))
}

async fn ask_source(
    table: &PinnedPart,
    query: &RemoteQuery,
    column: &Output,
    key: &Field,
) -> Result<KeyExtent> {
    let can = Abilities::new(&*query.dialect, false);
    let is_quick = query.filters.is_empty() && key.is_indexed(&table.part);
    let estimate = table.part.estimated_rows().filter(|rows| is_quick && *rows >= LARGE_TABLE_ROWS);
    // PostgreSQL has no MIN of UUIDs before version 18.
    let is_uuid = matches!(key.rule.form(), Form::Uuid | Form::Binary);
    let mut outputs = Vec::new();
    if !is_uuid {
        outputs.extend([Extreme::Min, Extreme::Max].map(|end| can.key_extreme(end, column)));
    }
    outputs.extend(estimate.is_none().then(|| can.count_rows()));
    let answer = match outputs.is_empty() {
        true => Vec::new(),
        false => first_row(table, &query.selecting(outputs)).await?,
    };
    let counted = answer.last().copied().flatten().map(|rows| rows as u64);
    let all = match is_uuid {
        true => nth_from_each_end(table, query, column, 0).await?,
        false => answer[0].zip(answer[1]).map(Into::into),
    };
    let mut extent = KeyExtent { rows: estimate.or(counted).unwrap_or(0), all, core: all };
    if extent.outliers() > 0 {
        extent.core = nth_from_each_end(table, query, column, extent.outliers()).await?.or(all);
    }
    Ok(extent)
}

/// The extent of the keys without `skipped` of them at each end.
async fn nth_from_each_end(
    table: &PinnedPart,
    query: &RemoteQuery,
    column: &Output,
    skipped: u64,
) -> Result<Extent> {
    let operand = column.operand(&*query.dialect);
    let is_known = Mask::NO_VALUES.condition(format!("{operand} IS NOT NULL"));
    let mut key = column.clone();
    key.discloses = Disclosure::Key;
    let mut nth = query.selecting(vec![key]).filtered([is_known]);
    nth.offset = skipped;
    nth.limit = Some(1);
    let mut ends = Vec::new();
    for direction in ["ASC", "DESC"] {
        nth.order_by = Some(format!("{operand} {direction}"));
        ends.extend(first_row(table, &nth).await?[0]);
    }
    Ok(<[i128; 2]>::try_from(ends).ok().filter(|[least, most]| least <= most))
}

/// The first row of a query whose columns are counts or keys, as positions.
pub(super) async fn first_row(
    table: &PinnedPart,
    query: &RemoteQuery,
) -> Result<Vec<Option<i128>>> {
    let batches: Vec<_> = table.run(query).try_collect().await?;
    let Some(batch) = batches.iter().find(|batch| batch.num_rows() > 0) else {
        return Ok(vec![None; query.outputs.len()]);
    };
    let columns = cells_of(batch)?;
    let typed = columns.iter().zip(&query.outputs);
    let position = |(cells, output): (&Cells, &Output)| {
        let value = cells.value(0, &output.column.ty);
        match output.column.ty.kind {
            Kind::Uuid | Kind::Binary { .. } => uuid_prefix(&value),
            _ => position(&value),
        }
    };
    Ok(typed.map(position).collect())
}

/// The rows of a part and the ends of a column of integers, if Parquet footers give them.
fn declared_extent(table: &PinnedPart, column: usize) -> Option<(u64, [i64; 2])> {
    let part = &table.part;
    let is_whole = part.local()?.is_unfiltered() && part.window.is_none();
    let files = part.files().filter(|_| is_whole && !table.cx.is_dry_run())?;
    files.rows().zip(files.declared_extent(part.stored(column)?))
}

/// Batches that start with one column of the key.
pub(super) fn read_column(table: &PinnedPart, column: usize) -> Batches<'static> {
    let read = || table.rows(RowRequest::new(vec![column], Disclosure::Key));
    table.logged_keys(column).unwrap_or_else(read)
}

async fn read_keys(table: &PinnedPart, key: &Field) -> Result<KeyExtent> {
    let reading = key.reading(&table.part);
    let mut survey = KeySurvey::default();
    let column = key.columns[table.part.role];
    let known = table.logged_extent(column).or_else(|| declared_extent(table, column));
    if let Some((rows, ends)) = known.filter(|_| reading.form == Form::Number) {
        let all = Some(ends.map(i128::from));
        let extent = KeyExtent { rows, all, core: all };
        if extent.outliers() == 0 {
            return Ok(extent);
        }
    }
    let mut batches = read_column(table, column);
    while let Some(batch) = batches.try_next().await? {
        Cells::new(batch.column(0))?.zip(
            &mut vec![(); batch.num_rows()],
            #[inline(always)]
            |(), key| survey.add(key, &reading),
        );
    }
    Ok(survey.finish())
}

/// Works out an extent from the keys themselves, in bounded memory.
#[derive(Default)]
pub struct KeySurvey {
    rows: u64,
    lowest: Lowest,
    /// Each is negated.
    highest: Lowest,
}

impl KeySurvey {
    #[inline(always)]
    pub fn add(&mut self, key: Cell<'_>, reading: &Reading) {
        self.rows += 1;
        if let Some(key) = position_of(key, reading) {
            let key = key.clamp(i128::MIN / 2, i128::MAX / 2);
            self.lowest.add(key);
            self.highest.add(-key);
        }
    }

    pub fn finish(self) -> KeyExtent {
        let [lowest, highest] = [self.lowest, self.highest].map(Lowest::in_order);
        let nth = |n: u64| {
            Some([*lowest.get(n as usize)?, -*highest.get(n as usize)?]).filter(|[a, b]| a <= b)
        };
        let extent = KeyExtent { rows: self.rows, all: nth(0), core: None };
        KeyExtent { core: nth(extent.outliers()).or(extent.all), ..extent }
    }
}

/// The lowest of the numbers that it is shown: enough to find the one after the outliers.
struct Lowest {
    kept: Vec<i128>,
    /// No number from here up is among the lowest.
    bar: i128,
}

impl Default for Lowest {
    fn default() -> Self {
        Self { kept: Vec::new(), bar: i128::MAX }
    }
}

impl Lowest {
    const KEPT: usize = MAX_OUTLIERS as usize + 1;

    #[inline]
    fn add(&mut self, number: i128) {
        if number < self.bar {
            self.kept.push(number);
            if self.kept.len() == 8 * Self::KEPT {
                self.bar = *self.kept.select_nth_unstable(Self::KEPT).1;
                self.kept.truncate(Self::KEPT);
            }
        }
    }

    fn in_order(mut self) -> Vec<i128> {
        self.kept.sort_unstable();
        self.kept
    }
}
