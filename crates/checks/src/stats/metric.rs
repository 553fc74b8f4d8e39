//! The metrics that users ask for, each made of one or two statistics.

use std::sync::Arc;

use bigdecimal::BigDecimal;
use concord_canon::{Form, Kind, Role, Value, number};
use concord_error::{Result, error};

use super::{FigurePair, Measured, ROW_COUNT, measure};
use crate::bind::{Comparison, Mask};
use crate::read::{FieldSet, Figures, Statistic};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Metric {
    Rows,
    Nulls,
    Distinct,
    Duplicates,
    Sum,
    Mean,
    Min,
    Max,
    MinLength,
    MaxLength,
    MeanLength,
}

/// The metrics of one comparison. They share their statistics, and one reading of each side.
pub struct Metrics {
    pub comparison: Arc<Comparison>,
    statistics: Vec<Statistic>,
}

/// One of those metrics.
pub struct PlannedMetric {
    metric: Metric,
    field: Option<usize>,
    /// The positions of its statistics. The second, if there is one, counts NULLs.
    statistics: Vec<usize>,
}

impl Metric {
    /// Whether it is one of the column's values, or the length of one.
    pub fn is_extreme(self) -> bool {
        matches!(self, Self::Min | Self::Max | Self::MinLength | Self::MaxLength)
    }
}

impl Metrics {
    pub fn new(comparison: Comparison) -> Self {
        Self { comparison: Arc::new(comparison), statistics: vec![Statistic::Rows] }
    }

    /// Adds a metric of some fields.
    pub fn add(&mut self, metric: Metric, fields: Vec<usize>) -> Result<PlannedMetric> {
        let field = fields.first().copied().unwrap_or(0);
        let distinct = || Statistic::Distinct(FieldSet::new(&self.comparison, fields.clone()));
        if matches!(metric, Metric::Sum | Metric::Mean)
            && !is_summable(self.comparison.fields[field].rule.form())
        {
            let field = &self.comparison.fields[field];
            return Err(error!(
                TypeMismatch,
                "column \"{}\" is compared as a {}, so it has no sum",
                field.name,
                field.rule.form()
            )
            .with_hint(format!(
                "If it holds numbers, give compare_as => ['{} = decimal'].",
                field.name
            )));
        }
        let needed = match metric {
            Metric::Rows => vec![],
            Metric::Nulls => vec![Statistic::Nulls(field)],
            Metric::Distinct => vec![distinct()],
            Metric::Duplicates if fields.len() == 1 => vec![distinct(), Statistic::Nulls(field)],
            Metric::Duplicates => vec![distinct()],
            Metric::Sum => vec![Statistic::Sum(field)],
            Metric::Mean => vec![Statistic::Sum(field), Statistic::Nulls(field)],
            Metric::Min => vec![Statistic::Min(field)],
            Metric::Max => vec![Statistic::Max(field)],
            Metric::MinLength => vec![Statistic::MinLength(field)],
            Metric::MaxLength => vec![Statistic::MaxLength(field)],
            Metric::MeanLength => vec![Statistic::SumLength(field), Statistic::Nulls(field)],
        };
        let mut position = |statistic: Statistic| {
            self.statistics.iter().position(|known| *known == statistic).unwrap_or_else(|| {
                self.statistics.push(statistic);
                self.statistics.len() - 1
            })
        };
        let statistics = needed.into_iter().map(&mut position).collect();
        Ok(PlannedMetric { metric, field: fields.first().copied(), statistics })
    }

    pub async fn measure(&self) -> Result<Measured> {
        measure(&self.comparison, &self.statistics).await
    }

    /// Both sides' figures for a metric, in one group.
    pub fn figures(&self, planned: &PlannedMetric, measured: &Measured, group: u32) -> FigurePair {
        let values =
            Role::BOTH.map(|role| self.value(planned, role, &measured.figures[role], group));
        let field = planned.field.map(|field| &self.comparison.fields[field]);
        match (planned.metric, field) {
            (Metric::Sum | Metric::Mean | Metric::Min | Metric::Max, Some(field)) => {
                let has_floats = field
                    .rule
                    .readings
                    .iter()
                    .any(|side| matches!(side.ty.kind, Kind::Float { .. }));
                let is_float_sum = has_floats && !planned.metric.is_extreme();
                let mut figures = FigurePair::new(&values, is_float_sum, field.mask);
                if planned.metric != Metric::Mean {
                    figures.shown = Role::BOTH.map(|role| field.show(role, &values[role]));
                }
                figures
            }
            (Metric::Rows | Metric::Nulls | Metric::Distinct | Metric::Duplicates, _) => {
                FigurePair::of_counts(&values)
            }
            _ => FigurePair::new(&values, false, Mask::NO_VALUES),
        }
    }

    fn value(
        &self,
        planned: &PlannedMetric,
        role: Role,
        figures: &Figures,
        group: u32,
    ) -> Value<'static> {
        let figure = |nth: usize| planned.statistics.get(nth).map(|at| figures.get(group, *at));
        let main = figure(0).unwrap_or_default();
        let not_null =
            figures.get(group, ROW_COUNT).count - figure(1).map_or(0, |nulls| nulls.count);
        let count = |count: i128| Value::Number(count.to_string().into());
        let value = match planned.metric {
            Metric::Rows => return count(not_null),
            Metric::Nulls | Metric::Distinct => return count(main.count),
            Metric::Duplicates => return count(not_null - main.count),
            Metric::MinLength | Metric::MaxLength => return main.extreme.unwrap_or(Value::Null),
            Metric::MeanLength => return mean(count(main.count), not_null),
            Metric::Sum => main.sum(),
            Metric::Mean => mean(main.sum(), not_null),
            Metric::Min | Metric::Max => main.extreme.unwrap_or(Value::Null),
        };
        let Some(field) = planned.field else { return value };
        let reading = &self.comparison.fields[field].rule.readings[role];
        match value {
            float @ Value::Float { .. } if reading.round_to.is_some() => {
                reading.reduce(reading.read(float))
            }
            value => reading.reduce(value),
        }
    }
}

fn is_summable(form: Form) -> bool {
    form == Form::Boolean || form.kind().is_number()
}

fn mean(sum: Value<'static>, count: i128) -> Value<'static> {
    match sum {
        _ if count <= 0 => Value::Null,
        Value::Float { value, .. } => Value::Float { value: value / count as f64, single: false },
        Value::Number(sum) => {
            let mean =
                number::to_big(&sum).map(|sum| number::from_big(&(sum / BigDecimal::from(count))));
            Value::Number(mean.map_or(sum, Into::into))
        }
        other => other,
    }
}
