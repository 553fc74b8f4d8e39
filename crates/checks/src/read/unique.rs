//! Proves that some fields are unique on both sides: by a count on the source where it can make
//! one, and else from those fields alone.

use std::io::{self, Read, Write};

use concord_canon::{Fingerprint, Form, Role, SOURCE, TARGET};
use concord_error::Result;
use concord_federation::Disclosure;
use futures::TryStreamExt;

use super::placement::Place;
use super::pushdown::StatisticSql;
use super::{FieldSet, Groups, Placement, Statistic};
use crate::bind::Comparison;
use crate::side::{PinnedSide, RowRequest, cells_of};
use crate::sort::{Sorter, Spill};

/// The hash of one row's key. Two keys that share one are taken for equal, which errs on the safe side.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct KeyHash(u64);

/// For each set of fields, whether no two rows of a side agree in it. A single field must also have
/// no NULL. The comparison must have no groups.
pub async fn are_unique(comparison: &Comparison, keys: &[Vec<usize>]) -> Result<Vec<bool>> {
    let distinct = |key: &Vec<usize>| Statistic::Distinct(FieldSet::new(comparison, key.clone()));
    let mut statistics = vec![Statistic::Rows];
    statistics.extend(keys.iter().map(distinct));
    let (placement, _) = Placement::for_statistics(comparison, &statistics).await?;
    comparison.cx.run.progress.begin("proving the key unique", 0);
    let holding = PinnedSide::holding_briefly(&comparison.cx, &comparison.sides);
    let mut sides = PinnedSide::pin_both(&comparison.cx, &comparison.sides, holding).await?;
    let prove = |role: Role| on_one_side(comparison, &sides[role], &placement, keys, &statistics);
    let (source, target) = futures::try_join!(prove(SOURCE), prove(TARGET))?;
    for side in &mut sides {
        side.release().await;
    }
    Ok(source.into_iter().zip(target).map(|(source, target)| source && target).collect())
}

async fn on_one_side(
    comparison: &Comparison,
    side: &PinnedSide,
    placement: &Placement,
    keys: &[Vec<usize>],
    statistics: &[Statistic],
) -> Result<Vec<bool>> {
    if let [table] = &side.parts[..]
        && let Place::Pushdown { may_hash } = placement.place(side.side.role, 0)
        && let Some(sql) = StatisticSql::new(comparison, &table.part, may_hash)
        && statistics.iter().all(|statistic| sql.statistic(statistic).is_some())
    {
        let groups = Groups::new(&comparison.fields, comparison.cx.memory());
        let (figures, _) = sql.ask(table, &groups, statistics).await?;
        return Ok((1..statistics.len()).map(|at| figures.total(at) == figures.total(0)).collect());
    }
    if let ([table], [key]) = (&side.parts[..], keys)
        && let [field] = key[..]
        && comparison.fields[field].rule.form() == Form::Number
        && table.is_logged_as_unique(comparison.fields[field].columns[table.part.role])
    {
        return Ok(vec![true]);
    }
    from_values(comparison, side, keys).await
}

async fn from_values(
    comparison: &Comparison,
    side: &PinnedSide,
    keys: &[Vec<usize>],
) -> Result<Vec<bool>> {
    let fields = &comparison.fields;
    let mut read_fields = keys.concat();
    read_fields.sort_unstable();
    read_fields.dedup();
    let place = |field: usize| read_fields.partition_point(|at| *at < field);
    let mut sorters: Vec<_> = keys.iter().map(|_| Sorter::new(comparison.cx.memory())).collect();
    let mut unique = vec![true; keys.len()];
    for table in &side.parts {
        let readings = fields.readings(&table.part);
        let columns = fields.columns(&read_fields, table.part.role);
        let mut batches = table.rows(RowRequest::new(columns, Disclosure::Input));
        while let Some(batch) = batches.try_next().await? {
            let cells = cells_of(&batch)?;
            for ((key, sorter), is_unique) in keys.iter().zip(&mut sorters).zip(&mut unique) {
                if let [only] = key[..] {
                    *is_unique &= batch.column(place(only)).logical_null_count() == 0;
                }
                let mut hashes = vec![0; batch.num_rows()];
                for field in key {
                    let print = Fingerprint::new(&readings[*field]);
                    cells[place(*field)]
                        .zip(&mut hashes, |hash, cell| *hash = print.add(*hash, cell));
                }
                hashes.into_iter().try_for_each(|hash| sorter.push(KeyHash(hash)))?;
            }
            tokio::task::yield_now().await;
        }
    }
    for (sorter, is_unique) in sorters.into_iter().zip(&mut unique) {
        let mut sorted = sorter.finish()?;
        while *is_unique && let Some(hash) = sorted.pop()? {
            tokio::task::consume_budget().await;
            *is_unique = sorted.peek() != Some(&hash);
        }
    }
    Ok(unique)
}

impl Spill for KeyHash {
    fn bytes(&self) -> usize {
        size_of::<Self>()
    }

    fn write(&self, out: &mut impl Write) -> io::Result<()> {
        out.write_all(&self.0.to_le_bytes())
    }

    fn read(input: &mut impl Read) -> io::Result<Self> {
        let mut bytes = [0; size_of::<u64>()];
        input.read_exact(&mut bytes)?;
        Ok(Self(u64::from_le_bytes(bytes)))
    }
}
