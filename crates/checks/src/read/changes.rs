//! Asks the sides what has been written since an earlier run, without hashing a row.
//!
//! Invariant: a part has a mark only if its rows, as the check reads them, cannot change unseen. A
//! bucket that has as many rows as then, and none written since, has the very rows that it had.

use concord_canon::{Kind, Role};
use concord_connectors::ChangeMark;
use concord_dialects::user_sql::depends_on_row_alone;
use concord_error::{Result, error};
use concord_federation::{Abilities, Disclosure, Output, RemoteQuery};
use futures::TryStreamExt;
use futures::future::try_join_all;

use super::conditions::{bucket_number, statements};
use super::intervals::IntervalSql;
use super::placement::Place;
use super::{
    BucketId, Buckets, HashColumns, KeyRange, OpenSides, Reach, Rows, Scheme, Total, Totals,
    position, seeks,
};
use crate::bind::{Comparison, Fields};
use crate::side::{Part, PinnedPart, cells_of};

/// What a part can show of its changes.
#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Signal {
    /// All of them.
    Sound(ChangeMark),
    /// Only those that alter a bucket's count of rows.
    Counts,
    None,
}

impl OpenSides {
    /// The signal of each part of both sides, as of their snapshots.
    pub async fn signals(&self, scheme: &Scheme) -> Result<Vec<Signal>> {
        let comparison = &self.shared.comparison;
        let of_part = |(table, place)| signal(comparison, scheme, table, place);
        try_join_all(self.placed_parts().map(of_part).collect::<Vec<_>>()).await
    }

    /// Each side's rows in the buckets of a range, with a sum that is 0 where none was written from
    /// its part's horizon on. It is `None` for a side of files, whose marks say all.
    pub async fn writes_since(
        &self,
        scheme: &Scheme,
        range: KeyRange,
        horizons: &[Option<u64>],
    ) -> Result<[Option<Totals>; 2]> {
        let comparison = &self.shared.comparison;
        let mut asked = Vec::new();
        for ((table, place), horizon) in self.placed_parts().zip(horizons) {
            if table.part.remote().is_some() {
                asked.push(count_writes(comparison, scheme, range, table, place, *horizon));
            }
        }
        let mut sides: [Option<Totals>; 2] = [None, None];
        for (role, totals) in try_join_all(asked).await? {
            sides[role].get_or_insert_default().extend(totals);
        }
        Ok(sides)
    }
}

async fn signal(
    comparison: &Comparison,
    scheme: &Scheme,
    table: &PinnedPart,
    place: Place,
) -> Result<Signal> {
    let part = &table.part;
    let Some(query) = part.remote() else {
        // A side's count of rows cannot be shared out between its files and its tables.
        let is_all_local = table.side.parts.iter().all(|part| part.remote().is_none());
        let version = local_version(part, &comparison.fields).filter(|_| is_all_local);
        return Ok(version.map_or(Signal::None, |v| Signal::Sound(ChangeMark::from_version(v))));
    };
    if bucket_column(comparison, scheme, part, place).is_none() {
        return Ok(Signal::None);
    }
    if !reads_its_rows_alone(query, part, &comparison.fields) {
        return Ok(Signal::Counts);
    }
    let mark = table.connections.change_mark(query).await;
    Ok(mark.map_err(|error| table.side.in_error(error))?.map_or(Signal::Counts, Signal::Sound))
}

/// The version of a part's files, if the check reads them as they are.
fn local_version(part: &Part, fields: &Fields) -> Option<String> {
    let local = part.local().filter(|local| local.is_unfiltered() && part.window.is_none())?;
    let is_stored = fields.iter().all(|field| part.stored(field.columns[part.role]).is_some());
    local.version().filter(|_| is_stored)
}

/// Whether no filter or mapping can give another answer for a row that has not changed.
fn reads_its_rows_alone(query: &RemoteQuery, part: &Part, fields: &Fields) -> bool {
    let Some(table) = &query.table else { return false };
    let columns: Vec<_> = table.columns.iter().map(|column| column.name.as_str()).collect();
    let is_steady = |sql: &str| depends_on_row_alone(&*query.dialect, sql, &columns);
    query.filters.iter().all(|filter| is_steady(filter.shown()))
        && fields
            .iter()
            .all(|field| field.output(part).is_some_and(|output| is_steady(&output.sql)))
}

/// A row's bucket, as the part's source works it out.
fn bucket_column(
    comparison: &Comparison,
    scheme: &Scheme,
    part: &Part,
    place: Place,
) -> Option<Output> {
    let dialect = &*part.pushable()?.dialect;
    match (&scheme.buckets, place) {
        (_, Place::Pushdown { .. }) => Some(HashColumns::new(comparison, scheme, part)?.bucket),
        (Buckets::Ranges(ranges), Place::Streaming) => {
            let key = comparison.fields[ranges.field].output(part)?;
            let ty = &key.column.ty;
            if ty.loose || !matches!(ty.kind, Kind::Integer { .. }) {
                return None;
            }
            let number = bucket_number(ranges, &key, dialect, dialect.hashing()?)?;
            Some(Output::computed(number, Kind::BIGINT, Disclosure::Key))
        }
        (Buckets::Intervals(intervals), Place::Streaming) => {
            IntervalSql::new(intervals, &comparison.fields, part)?.unhashed_bucket()
        }
        (Buckets::Hashed(_), Place::Streaming) => None,
    }
}

/// Without a horizon it only counts.
async fn count_writes(
    comparison: &Comparison,
    scheme: &Scheme,
    range: KeyRange,
    table: &PinnedPart,
    place: Place,
    horizon: Option<u64>,
) -> Result<(Role, Vec<(BucketId, Total)>)> {
    let part = &table.part;
    let query = || {
        let rows = table.query(Reach::Window)?;
        let mut figures = Vec::new();
        if let Some(horizon) = horizon {
            let written = rows.dialect.written_since(horizon)?;
            figures.push(Output::computed(written, Kind::BIGINT, Disclosure::Summary));
        }
        let fields = &comparison.fields;
        if let Some(query) = seeks::by_bucket(table, fields, scheme, range, figures.clone()) {
            return Some(query);
        }
        figures.insert(0, Abilities::new(&*rows.dialect, false).count_rows());
        let bucket = bucket_column(comparison, scheme, part, place)?;
        let in_range = statements(&Rows::Range(range), scheme, fields, part, None);
        Some(rows.aggregating(vec![bucket], figures).filtered(in_range.concat()))
    };
    let query =
        query().ok_or_else(|| error!(Internal, "a part with a signal has no SQL for it"))?;
    let mut totals = Vec::new();
    let mut batches = table.run_in_parallel(&query);
    while let Some(batch) = batches.try_next().await? {
        let columns = cells_of(&batch)?;
        for row in 0..batch.num_rows() {
            let number =
                |at: usize| position(&columns[at].value(row, &query.outputs[at].column.ty));
            let total = || {
                let bucket = BucketId { group: 0, bucket: number(0)?.try_into().ok()? };
                let sum = if horizon.is_some() { number(2)? } else { 0 };
                Some((bucket, Total { rows: number(1)?.try_into().ok()?, sum }))
            };
            let unreadable = || table.side.in_error(error!(Source, "a count cannot be read"));
            totals.push(total().ok_or_else(unreadable)?);
        }
    }
    Ok((part.role, totals))
}
