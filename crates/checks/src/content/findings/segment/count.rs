//! Counts the rows of a side that lie in some segments, in the cheapest way that the side has.

use std::sync::Arc;

use arrow::array::RecordBatch;
use concord_canon::Role;
use concord_error::Result;
use concord_udfs::Cells;

use super::Term;
use super::rows::FeatureReader;
use crate::bind::Fields;
use crate::content::findings::Outcome;
use crate::content::probe::{can_count, count_rows, read_rows};
use crate::read::{Sample, ScanSample};
use crate::side::Part;

/// The rows of a side that patterns are set against.
pub(super) struct Background<'a> {
    outcome: &'a Outcome,
    role: Role,
    /// With none, the side's sources count.
    sample: Option<Sample>,
    /// Only so many of the first rows are counted.
    limit: Option<u64>,
}

pub struct Counts {
    pub rows: u64,
    /// How many of the rows are in each segment.
    pub inside: Vec<u64>,
    /// They are the side's rows, and not a sample of them.
    pub has_all_rows: bool,
}

impl<'a> Background<'a> {
    /// Takes the scan's sample if there is one. Files that have none are read for the `fields` that
    /// will be asked about. `None` where it would take fetching a server's rows.
    pub async fn open(
        outcome: &'a Outcome,
        role: Role,
        fields: Vec<usize>,
        limit: Option<u64>,
    ) -> Result<Option<Self>> {
        let comparison = &outcome.comparison;
        let side = &comparison.sides[role];
        let mut sample = outcome.samples[role].clone();
        if sample.is_none() && !can_count(side) {
            if side.parts.iter().any(Part::is_on_a_server) {
                return Ok(None);
            }
            let rows = limit.unwrap_or(outcome.total.rows[role]);
            let sampler = ScanSample::new(fields.clone(), Some(rows), comparison.cx.memory());
            let mut add = |part: &Arc<Part>, batch: &RecordBatch| {
                sampler.offer_columns(part, batch.columns().to_vec());
                Ok(())
            };
            read_rows(comparison, side, &fields, limit, &mut add).await?;
            sample = sampler.of_all(0);
            if sample.is_none() {
                return Ok(None);
            }
        }
        Ok(Some(Self { outcome, role, sample, limit }))
    }

    pub async fn count(&self, segments: &[Vec<Term>]) -> Result<Counts> {
        let comparison = &self.outcome.comparison;
        let fields = &*comparison.fields;
        if let Some(sample) = &self.sample {
            let inside = segments.iter().map(|segment| count_in_sample(sample, fields, segment));
            let inside = inside.collect::<Result<_>>()?;
            let has_all_rows = sample.rows == self.outcome.total.rows[self.role];
            return Ok(Counts { rows: sample.rows, inside, has_all_rows });
        }
        let side = &comparison.sides[self.role];
        let conditions = |part: &Part| {
            // A term that the source cannot test is taken to hold everywhere, and so is not named.
            let sql = |term: &Term| term.sql(fields, part).unwrap_or_else(|| "1 = 1".into());
            let all =
                |segment: &Vec<Term>| segment.iter().map(sql).collect::<Vec<_>>().join(" AND ");
            segments.iter().map(all).collect()
        };
        let conditions: Vec<Vec<String>> = side.parts.iter().map(conditions).collect();
        let mut inside = count_rows(comparison, side, &conditions, self.limit).await?;
        Ok(Counts { rows: inside.remove(0), inside, has_all_rows: self.limit.is_none() })
    }
}

fn count_in_sample(sample: &Sample, fields: &Fields, segment: &[Term]) -> Result<u64> {
    let mut count = 0;
    for piece in &sample.pieces {
        let mut inside: Vec<_> = (0..piece.rows()).collect();
        for term in segment {
            let reading = fields[term.field].reading(&piece.part);
            let reader = FeatureReader::new(&reading);
            let place = sample.fields.partition_point(|field| *field < term.field);
            let cells = Cells::new(&piece.columns[place])?;
            inside.retain(|row| term.holds(&reader.read(cells.value(*row, &reading.ty))));
        }
        count += inside.len() as u64;
    }
    Ok(count)
}
