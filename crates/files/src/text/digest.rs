//! Digests of rows as they are written. Between files that are written and read alike, rows with
//! the same digest are equal, and so need not be parsed.
//!
//! A digest holds within one process. Rows whose digests differ may still be equal.

use std::hash::{BuildHasher, RandomState};
use std::ops::RangeInclusive;
use std::sync::LazyLock;

use xxhash_rust::xxh3::{xxh3_64_with_secret, xxh3_64_with_seed};

use super::block::{Block, Span};
use super::row::Row;

/// Nobody who writes a file can know it, and so choose two rows that collide.
static SEED: LazyLock<u64> = LazyLock::new(|| RandomState::new().hash_one(0));

/// Stands in for the seed, from which xxh3 would make a secret anew for each long row.
static SECRET: LazyLock<[u8; 192]> =
    LazyLock::new(|| std::array::from_fn(|at| xxh3_64_with_seed(&at.to_le_bytes(), *SEED) as u8));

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
        let Self::Cells(runs) = self else {
            return xxh3_64_with_secret(block.row_bytes(row), &*SECRET);
        };
        runs.iter().fold(*SEED, |state, run| {
            let span = |position: &usize| cells.get(*position).copied().unwrap_or_default().range();
            xxh3_64_with_seed(
                &block.text.as_bytes()[span(run.start()).start..span(run.end()).end],
                state,
            )
        })
    }

    /// It starts from another seed, since it digests other bytes: the line end too, or the cells
    /// without their quotes.
    pub fn of_single_row(&self, row: &Row, raw: &str) -> u64 {
        let seed = xxh3_64_with_seed(b"a single row", *SEED);
        let Self::Cells(runs) = self else { return xxh3_64_with_seed(raw.as_bytes(), seed) };
        runs.iter().cloned().flatten().fold(seed, |state, position| {
            let cell = row.cell(position);
            xxh3_64_with_seed(&[cell.sort as u8], xxh3_64_with_seed(cell.text.as_bytes(), state))
        })
    }
}
