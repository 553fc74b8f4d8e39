//! Digests of rows as they are written. Between files that are written and read alike, rows with
//! the same digest are equal, and so need not be parsed.
//!
//! A digest holds within one process. Rows whose digests differ may still be equal.

use std::hash::{BuildHasher, RandomState};
use std::ops::RangeInclusive;
use std::sync::LazyLock;

use rapidhash::v3::{RapidSecrets, rapidhash_v3_inline, rapidhash_v3_nano_inline};

use super::block::{Block, Span};
use super::row::Row;

/// Nobody who writes a file can know them, and so choose two rows that collide.
static SECRETS: LazyLock<RapidSecrets> =
    LazyLock::new(|| RapidSecrets::seed(RandomState::new().hash_one(0)));

/// The digest of a row or a cell, after others whose digest is `state`.
#[inline(always)]
fn chained(state: u64, bytes: &[u8]) -> u64 {
    let secrets = RapidSecrets { seed: SECRETS.seed ^ state, ..*SECRETS };
    rapidhash_v3_nano_inline::<true, false>(bytes, &secrets)
}

/// The digest of many rows together.
pub fn of_long_text(text: &str) -> u64 {
    rapidhash_v3_inline::<true, false, false>(text.as_bytes(), &SECRETS)
}

/// What a digest is of.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Digested {
    WholeRow,
    /// Runs of neighbouring cells, by their positions.
    Cells(Vec<RangeInclusive<usize>>),
}

impl Digested {
    #[inline(always)]
    pub fn of_block_row(&self, block: &Block<'_>, row: usize, cells: &[Span]) -> u64 {
        let Self::Cells(runs) = self else { return chained(0, block.row_bytes(row)) };
        runs.iter().fold(0, |state, run| {
            let span = |position: &usize| cells.get(*position).copied().unwrap_or_default().range();
            chained(state, &block.text.as_bytes()[span(run.start()).start..span(run.end()).end])
        })
    }

    /// It starts from another state, since it digests other bytes: the line end too, or the cells
    /// without their quotes.
    pub fn of_single_row(&self, row: &Row, raw: &str) -> u64 {
        let start = chained(1 << 32, b"a single row");
        let Self::Cells(runs) = self else { return chained(start, raw.as_bytes()) };
        runs.iter().cloned().flatten().fold(start, |state, position| {
            let cell = row.cell(position);
            chained(chained(state, cell.text.as_bytes()), &[cell.sort as u8])
        })
    }
}
