//! `audit_rows`: compares a random sample again from raw values, with none of the hashing SQL and
//! no digest of a row.
//!
//! The sample is whole buckets, so that what it finds can be held against their counts.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use concord_canon::{Kind, SOURCE, TARGET};
use concord_error::{Error, Result, error};
use datafusion::common::HashSet;
use futures::TryStreamExt;
use rand::seq::SliceRandom;

use super::buckets::Buckets;
use super::digest::Cell;
use super::pass::{Pass, Reader};
use super::scheme::Scheme;
use super::selection::Selection;
use super::{RowDifference, Tally, values};
use crate::output::{counted, grouped};
use crate::records::{cancel_twins, next_pair};
use crate::side::{Access, ROLES, cells_of};

/// Past this many keys, the table is read whole.
const MOST_LISTED_KEYS: usize = 20_000;
const KEYS_IN_A_STATEMENT: usize = 500;

pub struct Audit {
    cells: HashSet<Cell>,
    /// The differences that the raw values show.
    differences: u64,
    /// The rows of both sides that were read from a server that had sent only digests.
    pub values_read: u64,
    pub note: String,
}

impl Audit {
    /// `tallies` are those of the scan, which was made through `accesses`.
    pub async fn run(
        scheme: &Scheme,
        accesses: &[Access; 2],
        tallies: &BTreeMap<Cell, Tally>,
        rows: u64,
    ) -> Result<Self> {
        let comparison = &scheme.comparison;
        // Without a route, the bucket of a row depends on how its source spells it.
        let cells = sample(tallies, if scheme.has_route { rows } else { u64::MAX });
        let counted_on = |side: usize| cells.iter().map(|cell| tallies[cell].rows[side]).sum();
        let expected: [u64; 2] = [SOURCE, TARGET].map(counted_on);
        comparison.cx.run.progress.begin("auditing a sample", expected.iter().sum());
        let selection = match cells.len() == tallies.len() {
            true => Arc::new(Selection::Everything),
            false => Arc::new(Selection::Cells(cells.clone())),
        };
        let (raw, pass) = (Arc::new(scheme.unpushed()), Pass::Values { only_key: false });
        let mut readers = accesses.each_ref().map(|own| Reader::all(&raw, own, &selection, pass));
        for reader in readers.iter_mut().flatten() {
            if let Some(statements) = by_keys(&raw, reader, &selection).await? {
                reader.statements = statements;
            }
        }
        let read = values::read(&comparison.cx, readers).await?;
        if let Some(side) = (0..2).find(|side| read.rows[*side] != expected[*side]) {
            let [hashed, raw] = [expected[side], read.rows[side]].map(grouped);
            let role = ROLES[side];
            return Err(disagreement(format!(
                "In the sampled buckets of the {role}, the hashes counted {hashed} rows and the raw values {raw}."
            )));
        }
        let mut sorted = cancel_twins(read.sorted, comparison.cx.sort_memory_bytes()).await?;
        let mut differences = 0;
        while let Some(pair) = next_pair(&mut sorted).await? {
            let Some(difference) = RowDifference::of(comparison, pair) else { continue };
            differences += 1;
            let Some((_, row)) = difference.row().filter(|_| scheme.has_route) else { continue };
            if !tallies
                .get(&Cell { group: row.group, bucket: row.bucket })
                .is_some_and(Tally::differs)
            {
                let key = difference.outline(comparison).row_key.unwrap_or_default();
                return Err(disagreement(format!(
                    "Row {key} is {}, but its bucket's hashes match.",
                    difference.kind()
                )));
            }
        }
        let is_pushed = |side: &usize| scheme.pushed[*side].contains(&true);
        let rows = counted(expected[SOURCE].max(expected[TARGET]), "row");
        Ok(Self {
            cells,
            differences,
            values_read: (0..2).filter(is_pushed).map(|side| expected[side]).sum(),
            note: format!("audit: {rows} compared again from raw values, with the same result"),
        })
    }

    /// Holds the check's complete counts to the sample's.
    pub fn verify(&self, tallies: &BTreeMap<Cell, Tally>) -> Result<()> {
        let sampled = self.cells.iter().filter_map(|cell| tallies.get(cell));
        match sampled.map(|tally| tally.differences() + tally.accepted).sum::<u64>() {
            found if found == self.differences => Ok(()),
            found => Err(disagreement(format!(
                "In the sampled buckets, the hashes show {} and the raw values {}.",
                counted(found, "difference"),
                grouped(self.differences)
            ))),
        }
    }
}

fn disagreement(detail: String) -> Error {
    error!(DataChanged, "the audit disagrees with the hashes")
        .with_detail(detail)
        .with_hint("Use strategy => 'stream', which needs no hashing SQL. Unless a side has no snapshot and was written to, please report this.")
}

/// Random cells with at least this many rows between them.
fn sample(tallies: &BTreeMap<Cell, Tally>, rows: u64) -> HashSet<Cell> {
    let (mut all, mut taken) = (Vec::from_iter(tallies), 0);
    all.shuffle(&mut rand::rng());
    let is_needed = |(_, tally): &(&Cell, &Tally)| {
        let before = taken;
        taken += tally.rows[SOURCE].max(tally.rows[TARGET]);
        before < rows
    };
    all.into_iter().take_while(is_needed).map(|(cell, _)| *cell).collect()
}

/// No plain SQL finds a hashed bucket. So the keys are read and placed here, and the rows are asked
/// for by the first column of their key. `None` reads the part as the reader would.
async fn by_keys(
    scheme: &Scheme,
    reader: &Reader,
    selection: &Selection,
) -> Result<Option<Vec<Vec<String>>>> {
    let (access, route) = (&reader.access, &scheme.route.fields);
    let (part, columns) =
        (&access.side.parts[reader.part], scheme.comparison.columns_of(route, access.side.role));
    let (Buckets::Hashed(_), Selection::Cells(cells), Some(query), Some(key)) =
        (&scheme.buckets, selection, part.remote(), part.output(columns[0]))
    else {
        return Ok(None);
    };
    let ty = &key.column.ty;
    if ty.loose || !(ty.kind.is_exact_number() || matches!(ty.kind, Kind::Text { .. } | Kind::Uuid))
    {
        return Ok(None);
    }
    let buckets: HashSet<_> = cells.iter().map(|cell| cell.bucket).collect();
    let (mut batches, mut listed) = (access.rows(reader.part, &columns, |_| ()), BTreeSet::new());
    while let Some(batch) = batches.try_next().await? {
        let keys = cells_of(&batch)?;
        let column = |field| &keys[route.iter().position(|own| *own == field).unwrap_or(0)];
        let digests = reader.digester.place(&column, batch.num_rows());
        for row in (0..digests.len()).filter(|row| buckets.contains(&digests[*row].bucket)) {
            match query.dialect.holds(&key.sql, &keys[0].value(row, ty), ty) {
                Some(test) if listed.len() < MOST_LISTED_KEYS => listed.insert(format!("({test})")),
                // The stream is read to its end, since dropping it would give up the connection.
                _ => return batches.try_fold(None, async |none, _| Ok(none)).await,
            };
        }
    }
    let statement = |tests: &[String]| vec![format!("({})", tests.join(" OR "))];
    Ok(Some(Vec::from_iter(listed).chunks(KEYS_IN_A_STATEMENT).map(statement).collect()))
}
