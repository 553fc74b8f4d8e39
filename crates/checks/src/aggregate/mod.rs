//! Figures over the columns of a side, for each group: in one scan on its source where they keep
//! their meaning there, and in one scan here for the rest.

mod figure;
mod pushed;

use std::collections::BTreeMap;
use std::sync::Arc;

use bigdecimal::BigDecimal;
use concord_canon::{Reading, SOURCE, TARGET, Value, number};
use concord_error::{Result, error};
use concord_federation::Output;
use futures::TryStreamExt;

pub use self::figure::Figure;
use crate::content::{Shape, allow_streaming, hashing_obstacle};
use crate::context::Context;
use crate::groups::Groups;
use crate::plan::Comparison;
use crate::side::{Access, Side, cells_of};
use crate::sorter::Sorter;

/// The numbers are positions among a comparison's fields.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Statistic {
    Rows,
    Nulls(usize),
    /// Different combinations of the fields. NULL is one of them, unless there is just one field.
    Distinct(Shape),
    Sum(usize),
    Min(usize),
    Max(usize),
    MinLength(usize),
    MaxLength(usize),
    SumLength(usize),
    /// The sum of the digests of the fields.
    Checksum(Shape),
}

/// One figure for each statistic, by group.
pub type Figures = BTreeMap<u32, Vec<Figure>>;

pub struct Measured {
    pub groups: Groups,
    pub sides: [Figures; 2],
    /// For each statistic: whether a source may have hashed equal values differently.
    pub inexact: Vec<bool>,
    pub snapshots: Vec<String>,
    pub notes: Vec<String>,
}

/// Where each statistic of one part is worked out.
struct Division {
    group_columns: Vec<String>,
    /// For each statistic, its SQL if the source can give it.
    pushed: Vec<Option<(Output, bool)>>,
}

impl Statistic {
    fn fields(&self) -> &[usize] {
        match self {
            Self::Rows => &[],
            Self::Distinct(shape) | Self::Checksum(shape) => &shape.fields,
            Self::Nulls(field)
            | Self::Sum(field)
            | Self::Min(field)
            | Self::Max(field)
            | Self::MinLength(field)
            | Self::MaxLength(field)
            | Self::SumLength(field) => std::slice::from_ref(field),
        }
    }
}

impl Measured {
    /// Zero or NULL where the group has no rows on that side.
    pub fn figure(&self, side: usize, group: u32, index: usize) -> Figure {
        self.sides[side].get(&group).map(|figures| figures[index].clone()).unwrap_or_default()
    }
}

pub async fn measure(comparison: &Arc<Comparison>, statistics: &[Statistic]) -> Result<Measured> {
    let (groups, mut notes) = (Groups::new(comparison), comparison.notes.clone());
    let (mut divisions, mut inexact) = ([Vec::new(), Vec::new()], vec![false; statistics.len()]);
    for side in [SOURCE, TARGET] {
        for part in 0..comparison.sides[side].parts.len() {
            let division = divide(comparison, &groups, statistics, side, part, &mut notes).await?;
            for (inexact, pushed) in inexact.iter_mut().zip(&division.pushed) {
                *inexact |= pushed.as_ref().is_some_and(|(_, exact)| !exact);
            }
            divisions[side].push(division);
        }
    }
    let accesses = comparison.pin().await?;
    comparison.cx.run.progress.begin("measuring", 0);
    let of_side = |side: usize| {
        Gauge { comparison, groups: &groups, statistics, access: &accesses[side] }
            .read(&divisions[side])
    };
    let (source, target) = futures::try_join!(of_side(SOURCE), of_side(TARGET))?;
    let snapshots = accesses.iter().flat_map(Access::snapshots).collect();
    match statistics {
        // A count of rows rests on no column's type.
        [Statistic::Rows] if !comparison.options.has("group_by") => Access::release(accesses).await,
        _ => Access::finish(accesses).await?,
    }
    Ok(Measured { groups, sides: [source, target], inexact, snapshots, notes })
}

async fn divide(
    comparison: &Comparison,
    groups: &Groups,
    statistics: &[Statistic],
    side: usize,
    index: usize,
    notes: &mut Vec<String>,
) -> Result<Division> {
    let (own, part) = (&comparison.sides[side], &comparison.sides[side].parts[index]);
    let is_plain = |statistic: &Statistic| matches!(statistic, Statistic::Rows | Statistic::Sum(_));
    let is_streamed = comparison.options.is("strategy", "stream");
    let needs_hashing =
        !is_streamed && (!statistics.iter().all(is_plain) || !comparison.groups.is_empty());
    let obstacle = if needs_hashing {
        hashing_obstacle(part).await.map_err(|error| own.blame(error))?
    } else {
        None
    };
    let may_hash = needs_hashing && obstacle.is_none();
    let query = part.pushable().filter(|_| !is_streamed);
    let group_columns = query.and_then(|query| groups.sql(side, part, query, may_hash));
    let place = pushed::Place { comparison, side, index, may_hash };
    let pushed: Vec<_> = statistics
        .iter()
        .map(|statistic| group_columns.as_ref().and_then(|_| place.sql(statistic)))
        .collect();
    if let Some(position) = pushed.iter().position(Option::is_none) {
        let names = statistics[position]
            .fields()
            .iter()
            .map(|field| comparison.fields[*field].name.as_str());
        let of_columns = || {
            format!("its source cannot measure {} by our rules", crate::output::quoted_list(names))
        };
        let obstacle = (!is_streamed).then(|| obstacle.unwrap_or_else(of_columns));
        let note = allow_streaming(comparison, side, part, obstacle.as_deref())?;
        notes.extend(note.map(|note| note.replacen("is hashed locally", "is measured locally", 1)));
    }
    Ok(Division { group_columns: group_columns.unwrap_or_default(), pushed })
}

struct Gauge<'a> {
    comparison: &'a Comparison,
    groups: &'a Groups,
    statistics: &'a [Statistic],
    access: &'a Access,
}

impl Gauge<'_> {
    async fn read(self, divisions: &[Division]) -> Result<Figures> {
        let (mut figures, mut distinct) =
            (Figures::new(), Sorter::new(self.access.cx.sort_memory_bytes()));
        for (part, division) in divisions.iter().enumerate() {
            if division.pushed.iter().any(Option::is_some) {
                self.ask(part, division, &mut figures).await?;
            }
            let local: Vec<_> =
                (0..self.statistics.len()).filter(|at| division.pushed[*at].is_none()).collect();
            if !local.is_empty() {
                self.compute(part, &local, &mut figures, &mut distinct).await?;
            }
        }
        let mut distinct = distinct.finish()?;
        while let Some(record) = distinct.pop()? {
            tokio::task::consume_budget().await;
            if distinct.peek() != Some(&record)
                && let ([group, statistic, ..], _) = record.as_chunks()
            {
                self.figures_of(&mut figures, u32::from_be_bytes(*group))
                    [u32::from_be_bytes(*statistic) as usize]
                    .count += 1;
            }
        }
        Ok(figures)
    }

    fn figures_of<'f>(&self, figures: &'f mut Figures, group: u32) -> &'f mut Vec<Figure> {
        figures.entry(group).or_insert_with(|| vec![Figure::default(); self.statistics.len()])
    }

    fn readings(&self, part: usize) -> Vec<Reading> {
        self.comparison.readings(self.access.side.role, part)
    }

    async fn ask(&self, part: usize, division: &Division, figures: &mut Figures) -> Result<()> {
        /// Engines allow about a thousand items in a select list.
        const MOST_PER_SCAN: usize = 900;
        let (side, readings) = (self.access.side.role, self.readings(part));
        let Some(query) = self.access.side.parts[part].remote() else { return Ok(()) };
        let asked: Vec<_> = division
            .pushed
            .iter()
            .enumerate()
            .filter_map(|(at, sql)| Some((at, &sql.as_ref()?.0)))
            .collect();
        for asked in asked.chunks(MOST_PER_SCAN) {
            let mut select = self.access.select(part, query);
            select.columns.clone_from(&division.group_columns);
            select.grouped_columns = select.columns.len();
            select.columns.extend(asked.iter().map(|(_, output)| output.read(&*query.dialect)));
            let mut batches = self.access.query(query, &select);
            while let Some(batch) = batches.try_next().await? {
                let columns = cells_of(&batch)?;
                for row in 0..batch.num_rows() {
                    let group = self.groups.number(side, |at| {
                        columns[at].value(row, &readings[self.comparison.groups[at]].ty)
                    });
                    let own = self.figures_of(figures, group);
                    for ((at, output), cells) in
                        asked.iter().zip(&columns[select.grouped_columns..])
                    {
                        let merged = own[*at].merge(
                            &self.statistics[*at],
                            cells.value(row, &output.column.ty),
                            &readings,
                        );
                        merged.map_err(|error| self.access.side.blame(error))?;
                    }
                }
            }
        }
        Ok(())
    }

    async fn compute(
        &self,
        part: usize,
        local: &[usize],
        figures: &mut Figures,
        distinct: &mut Sorter,
    ) -> Result<()> {
        let (comparison, side, readings) =
            (self.comparison, self.access.side.role, self.readings(part));
        let mut fields: Vec<_> = local
            .iter()
            .flat_map(|at| self.statistics[*at].fields())
            .chain(&comparison.groups)
            .copied()
            .collect();
        fields.sort_unstable();
        fields.dedup();
        let (mut batches, mut text) =
            (self.access.rows(part, &comparison.columns_of(&fields, side), |_| ()), String::new());
        while let Some(batch) = batches.try_next().await? {
            let columns = cells_of(&batch)?;
            for row in 0..batch.num_rows() {
                let value = |field: usize| {
                    columns[fields.partition_point(|at| *at < field)]
                        .value(row, &readings[field].ty)
                };
                let read = |field: usize| readings[field].read(value(field));
                let group = self.groups.number(side, |at| value(comparison.groups[at]));
                let own = self.figures_of(figures, group);
                for at in local {
                    match &self.statistics[*at] {
                        Statistic::Distinct(shape) if matches!(shape.fields[..], [only] if read(only) == Value::Null) =>
                            {}
                        Statistic::Distinct(shape) => {
                            let id =
                                concord_canon::md5_hex(shape.write(&readings, value, &mut text));
                            distinct.push(
                                [
                                    &group.to_be_bytes()[..],
                                    &(*at as u32).to_be_bytes(),
                                    id.as_bytes(),
                                ]
                                .concat(),
                            )?;
                        }
                        Statistic::Checksum(shape) => {
                            own[*at].count += i128::from(concord_canon::digest(
                                shape.write(&readings, value, &mut text),
                            ))
                        }
                        // As a source sums them.
                        statistic @ Statistic::Sum(field)
                            if readings[*field].ty.kind == concord_canon::Kind::DOUBLE
                                && matches!(value(*field), Value::Float { .. }) =>
                        {
                            own[*at].add(statistic, value(*field))?;
                        }
                        statistic => {
                            let field = statistic.fields().first();
                            let added = own[*at]
                                .add(statistic, field.map_or(Value::Null, |field| read(*field)));
                            added.map_err(|error| {
                                let field = field.map(|field| &comparison.fields[*field]);
                                let error = concord_error::Error {
                                    detail: error
                                        .detail
                                        .filter(|_| field.is_some_and(|f| !f.masked)),
                                    ..error
                                };
                                self.access.side.blame(error.within(format_args!(
                                    "column \"{}\"",
                                    field.map_or("", |f| &f.name)
                                )))
                            })?;
                        }
                    }
                }
            }
            tokio::task::yield_now().await;
        }
        Ok(())
    }
}

/// The largest number in a column, for the end of a window.
pub async fn largest(cx: &Arc<Context>, side: &Side, column: usize) -> Result<Option<BigDecimal>> {
    if let Some(source) = side.keeps_values() {
        return Err(side.blame(source.refuse_values("a window that ends at the largest value")));
    }
    let (access, mut largest) = (Access::pin_one(cx, &Arc::new(side.clone())).await?, None);
    for (index, part) in side.parts.iter().enumerate() {
        let reading = Reading::plain(part.column(column).ty.clone(), concord_canon::Form::Number);
        let is_typed = reading.ty.kind.is_number() && !reading.ty.loose;
        let mut batches = access.rows(index, &[column], |select| {
            if let Some((query, output)) =
                part.remote().zip(part.output(column)).filter(|_| is_typed)
            {
                select.columns = vec![
                    query
                        .dialect
                        .read(&format!("MAX({})", output.operand(&*query.dialect)), &reading.ty),
                ];
            }
        });
        while let Some(batch) = batches.try_next().await? {
            let cells =
                cells_of(&batch)?.pop().ok_or_else(|| error!(Internal, "a batch has no column"))?;
            for row in 0..batch.num_rows() {
                let value = reading.read(cells.value(row, &reading.ty));
                let Some(number) = value.as_number() else { continue };
                // No window would ever reach it, nor get past the rows before it.
                if ["NaN", "Infinity"].contains(&&*number) {
                    let name = &part.column(column).name;
                    let fault = error!(
                        InvalidData,
                        "window column \"{name}\" holds {number}, so it has no largest number"
                    );
                    return Err(side.blame(fault.with_hint("Leave those rows out with a filter.")));
                }
                largest = largest.max(number::to_big(&number));
            }
        }
    }
    access.pinned.release().await;
    Ok(largest)
}
