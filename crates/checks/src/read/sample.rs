//! Keeps a random sample of the rows that a scan reads here anyway, so that findings can tell what
//! is common in a table without reading it again.
//!
//! Invariant: each row that was offered is in the sample with the same chance.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, UInt32Array};
use arrow::compute::{cast, take};
use arrow::datatypes::DataType;
use arrow::error::ArrowError;
use concord_memory::{MemoryBudget, Reservation};
use parking_lot::Mutex;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::side::Part;

/// Past either of these, half of the sample is dropped.
const MAX_ROWS: usize = 32_768;
const MAX_BYTES: usize = 4 << 20;
/// A smaller sample of a larger table says too little.
const MIN_ROWS: usize = 1000;

/// Draws a sample of some fields of one side.
pub struct ScanSample {
    fields: Vec<usize>,
    reservation: Reservation,
    state: Mutex<State>,
}

/// The rows that a [`ScanSample`] has kept.
#[derive(Clone)]
pub struct Sample {
    /// In rising order.
    pub fields: Vec<usize>,
    pub rows: u64,
    pub pieces: Vec<SampledRows>,
}

/// Some rows of one part, with a column for each of the sample's fields.
#[derive(Clone)]
pub struct SampledRows {
    pub part: Arc<Part>,
    pub columns: Vec<ArrayRef>,
}

struct State {
    /// Seeded, so that a table gives the same findings on each run.
    random: StdRng,
    chance: f64,
    offered_rows: u64,
    pieces: Vec<SampledRows>,
    rows: usize,
    bytes: usize,
}

impl ScanSample {
    pub fn new(fields: Vec<usize>, estimated_rows: Option<u64>, memory: &MemoryBudget) -> Self {
        let wanted_rows = 0.9 * MAX_ROWS as f64;
        let state = State {
            random: StdRng::seed_from_u64(0),
            chance: estimated_rows.map_or(1.0, |rows| (wanted_rows / rows as f64).min(1.0)),
            offered_rows: 0,
            pieces: Vec::new(),
            rows: 0,
            bytes: 0,
        };
        Self { fields, reservation: memory.reserve("a sample of rows"), state: Mutex::new(state) }
    }

    /// Takes in a batch that has a column for every field of the check.
    pub fn offer(&self, part: &Arc<Part>, batch: &RecordBatch) {
        let columns = self.fields.iter().map(|at| Arc::clone(batch.column(*at)));
        self.offer_columns(part, columns.collect());
    }

    /// The same with a column for each of its fields.
    pub fn offer_columns(&self, part: &Arc<Part>, columns: Vec<ArrayRef>) {
        let offered = SampledRows { part: Arc::clone(part), columns };
        let rows = offered.rows() as u64;
        let mut state = self.state.lock();
        let chance = state.chance;
        if state.keep_some(offered, chance).is_ok() {
            state.offered_rows += rows;
        }
        while state.rows > MAX_ROWS
            || state.bytes > MAX_BYTES
            || self.reservation.grow_to(state.bytes).is_err()
        {
            state.halve();
        }
    }

    /// The sample, if the scan has offered all of a side's `rows` and enough of them are kept.
    pub fn of_all(&self, rows: u64) -> Option<Sample> {
        let state = self.state.lock();
        let is_enough = state.rows >= MIN_ROWS || state.chance == 1.0;
        (state.offered_rows >= rows && is_enough).then(|| Sample {
            fields: self.fields.clone(),
            rows: state.rows as u64,
            pieces: state.pieces.clone(),
        })
    }
}

impl SampledRows {
    pub fn rows(&self) -> usize {
        self.columns.first().map_or(0, |column| column.len())
    }
}

impl State {
    /// Copies each of some rows into the sample with this chance.
    fn keep_some(&mut self, from: SampledRows, chance: f64) -> Result<(), ArrowError> {
        let rows = from.rows();
        // The gaps between kept rows are drawn, which is quicker than a draw for each row.
        let mut gap = || ((1.0 - self.random.random::<f64>()).ln() / (-chance).ln_1p()) as usize;
        let first = gap();
        let picks =
            std::iter::successors(Some(first), |row| row.checked_add(1)?.checked_add(gap()));
        let picks = picks.take_while(|row| *row < rows).map(|row| row as u32);
        let picks = UInt32Array::from_iter_values(picks.collect::<Vec<_>>());
        if picks.is_empty() {
            return Ok(());
        }
        let copy = |column: &ArrayRef| compact(take(column, &picks, None)?);
        let columns = from.columns.iter().map(copy).collect::<Result<Vec<_>, _>>()?;
        self.rows += picks.len();
        self.bytes += columns.iter().map(|column| column.get_array_memory_size()).sum::<usize>();
        self.pieces.push(SampledRows { part: from.part, columns });
        Ok(())
    }

    fn halve(&mut self) {
        self.chance /= 2.0;
        self.rows = 0;
        self.bytes = 0;
        for piece in std::mem::take(&mut self.pieces) {
            if self.keep_some(piece, 0.5).is_err() {
                self.offered_rows = 0;
            }
        }
    }
}

/// The same values, without a hold on the buffers of the batch that they were taken from.
fn compact(column: ArrayRef) -> Result<ArrayRef, ArrowError> {
    Ok(match column.data_type() {
        DataType::Dictionary(_, values) => compact(cast(&column, values)?)?,
        DataType::Utf8View => Arc::new(column.as_string_view().gc()),
        DataType::BinaryView => Arc::new(column.as_binary_view().gc()),
        _ => column,
    })
}
