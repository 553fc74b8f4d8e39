//! The figures that `reconcile_metric` and `reconcile_profile` compare, and how two are judged.

use std::sync::Arc;

use bigdecimal::{BigDecimal, Zero};
use concord_canon::{ColumnType, Form, Kind, SOURCE, TARGET, Value, number};
use concord_error::{Result, error};
use concord_report::Evidence;

use crate::aggregate::{Measured, Statistic, measure};
use crate::content::Shape;
use crate::output::{MASK, counted};
use crate::plan::{Comparison, Prepared};
use crate::verdict::{Status, Threshold, Verdict, percent};

/// Sums of floats depend on the order of the rows by about this much, relatively.
const FLOAT_SLACK_DIGITS: i64 = 9;
const SHOWN_DIGITS: u64 = 20;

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

/// A metric of some fields, with the statistics that it is made of.
pub struct Question {
    metric: Metric,
    pub fields: Vec<usize>,
    statistics: Vec<usize>,
}

pub struct Questionnaire {
    pub comparison: Arc<Comparison>,
    statistics: Vec<Statistic>,
}

/// Two figures, judged.
pub struct Judged {
    pub shown: [Option<String>; 2],
    /// `None` when they differ and have no distance.
    pub difference: Option<BigDecimal>,
    pub percent: Option<f64>,
    passes: bool,
    is_count: bool,
}

impl Questionnaire {
    /// The first statistic is the number of rows.
    pub fn new(comparison: Comparison) -> Self {
        Self { comparison: Arc::new(comparison), statistics: vec![Statistic::Rows] }
    }

    pub fn ask(&mut self, metric: Metric, fields: Vec<usize>) -> Result<Question> {
        let field = fields.first().copied().unwrap_or(0);
        let distinct = || Statistic::Distinct(Shape::new(&self.comparison, fields.clone()));
        if matches!(metric, Metric::Sum | Metric::Mean)
            && !is_summable(self.comparison.fields[field].rule.form())
        {
            let own = &self.comparison.fields[field];
            return Err(error!(
                TypeMismatch,
                "column \"{}\" is compared as a {}, so it has no sum",
                own.name,
                own.rule.form()
            )
            .with_hint(format!(
                "If it holds numbers, give compare_as => ['{} = decimal'].",
                own.name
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
        Ok(Question { metric, statistics: needed.into_iter().map(&mut position).collect(), fields })
    }

    /// Measures both sides, and records the evidence. Also gives each side's rows in all groups.
    pub async fn answer(&self, prepared: &Prepared, check: &str) -> Result<(Measured, [u64; 2])> {
        let measured = measure(&self.comparison, &self.statistics).await?;
        let rows = measured
            .sides
            .each_ref()
            .map(|groups| groups.values().map(|figures| figures[0].count as u64).sum());
        let ([source_rows, target_rows], snapshots) = (rows.map(Some), measured.snapshots.clone());
        prepared.cx.record(Evidence {
            source_rows,
            target_rows,
            snapshots,
            ..prepared.evidence(check)
        });
        Ok((measured, rows))
    }

    pub fn judge(&self, question: &Question, measured: &Measured, group: u32) -> Judged {
        let field = question.fields.first().map(|field| &self.comparison.fields[*field]);
        let value = |side: usize| {
            let figure = |which: usize| {
                question
                    .statistics
                    .get(which)
                    .map(|at| measured.figure(side, group, *at))
                    .unwrap_or_default()
            };
            let count = |count: i128| Value::Number(count.to_string().into());
            let present = measured.figure(side, group, 0).count - figure(1).count;
            let value = match question.metric {
                Metric::Rows => return count(present),
                Metric::Nulls | Metric::Distinct => return count(figure(0).count),
                Metric::Duplicates => return count(present - figure(0).count),
                Metric::MinLength | Metric::MaxLength => {
                    return figure(0).extreme.unwrap_or(Value::Null);
                }
                Metric::MeanLength => return mean(count(figure(0).count), present),
                Metric::Sum => figure(0).sum(),
                Metric::Mean => mean(figure(0).sum(), present),
                Metric::Min | Metric::Max => figure(0).extreme.unwrap_or(Value::Null),
            };
            match (field.map(|field| &field.rule.readings[side]), value) {
                (Some(own), float @ Value::Float { .. }) if own.round_to.is_some() => {
                    own.reduce(own.read(float))
                }
                (Some(own), value) => own.reduce(value),
                (None, value) => value,
            }
        };
        let values = [value(SOURCE), value(TARGET)];
        let is_total = matches!(question.metric, Metric::Sum | Metric::Mean);
        let of_floats = field.is_some_and(|own| {
            own.rule.readings.iter().any(|r| matches!(r.ty.kind, Kind::Float { .. }))
        });
        let mut judged =
            Judged::new(&values, is_total && of_floats, &Threshold::of(&self.comparison.options));
        judged.is_count = matches!(
            question.metric,
            Metric::Rows | Metric::Nulls | Metric::Distinct | Metric::Duplicates
        );
        let shows_values = is_total || matches!(question.metric, Metric::Min | Metric::Max);
        if let Some(field) = field.filter(|_| shows_values) {
            for (side, value) in
                values.iter().enumerate().filter(|_| question.metric != Metric::Mean)
            {
                judged.shown[side] = field.show(side, value);
            }
            if field.masked {
                judged.mask();
            }
        }
        judged
    }
}

pub fn is_summable(form: Form) -> bool {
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

/// A quotient can have a hundred digits; any other number is shown whole.
fn shortened(number: &BigDecimal) -> String {
    number::from_big(&if number.digits() > 80 && number.fractional_digit_count() > 40 {
        number.with_prec(SHOWN_DIGITS)
    } else {
        number.clone()
    })
}

impl Judged {
    pub fn new(values: &[Value<'_>; 2], has_float_slack: bool, threshold: &Threshold) -> Self {
        let magnitude = |value: &Value<'_>| match value {
            Value::Date(days) if values.iter().all(|own| matches!(own, Value::Date(_))) => {
                Some((*days).into())
            }
            _ => number::to_big(&value.magnitude()?),
        };
        let [source, target] = values.each_ref().map(magnitude);
        let is_same = values[SOURCE] == values[TARGET]
            || values[SOURCE].compare(&values[TARGET]).is_some_and(|order| order.is_eq());
        let difference = match (&source, &target) {
            _ if is_same => Some(BigDecimal::zero()),
            (Some(source), Some(target)) => {
                let (distance, slack) =
                    ((source - target).abs(), BigDecimal::new(1.into(), FLOAT_SLACK_DIGITS));
                let is_noise =
                    has_float_slack && distance <= slack * source.abs().max(target.abs());
                Some(if is_noise { BigDecimal::zero() } else { distance })
            }
            // A figure against none is as far from it as from zero, but never equal to it.
            (Some(only), None) | (None, Some(only))
                if values.contains(&Value::Null)
                    && values.iter().all(|v| v.as_nanos().is_none()) =>
            {
                Some(only.abs()).filter(|distance| !distance.is_zero())
            }
            _ => None,
        };
        let base = source.unwrap_or_default();
        let shown = |value: &Value<'_>| match value {
            Value::Number(text) => {
                Some(number::to_big(text).map_or(text.to_string(), |number| shortened(&number)))
            }
            other => other.display(&ColumnType::new(Kind::Other, "")),
        };
        Self {
            shown: values.each_ref().map(shown),
            percent: difference.as_ref().map(|difference| percent(difference, &base)),
            passes: difference
                .as_ref()
                .is_some_and(|difference| threshold.passes(difference, &base)),
            is_count: false,
            difference,
        }
    }

    pub fn mask(&mut self) {
        self.shown = [SOURCE, TARGET].map(|_| Some(MASK.into()));
        // With one side's figure, it would give the other's.
        self.percent.take_if(|percent| *percent != 0.0);
    }

    pub fn difference_text(&self) -> Option<String> {
        let is_masked = self.shown[SOURCE].as_deref() == Some(MASK);
        self.difference.as_ref().map(|difference| {
            if is_masked && !difference.is_zero() { MASK.into() } else { shortened(difference) }
        })
    }

    /// `subject` is such as "sum of amount".
    pub fn verdict(&self, check: &str, subject: &str) -> Verdict {
        let is_equal = self.difference.as_ref().is_some_and(Zero::is_zero);
        let [source, target] =
            self.shown.each_ref().map(|shown| shown.as_deref().unwrap_or("NULL"));
        let summary = match self.difference_text() {
            _ if is_equal => format!("The {subject} is {source} on both sides."),
            Some(difference) => format!(
                "The {subject} is {source} in the source and {target} in the target: {difference} apart."
            ),
            None => format!("The {subject} is {source} in the source and {target} in the target."),
        };
        let distance =
            self.difference_text().filter(|_| self.is_count).and_then(|count| count.parse().ok());
        Verdict::new(check, Status::of(self.passes), distance.or(Some((!is_equal).into())), summary)
    }
}

/// The row count's verdict from counts that another check has made.
pub fn of_row_counts(rows: [u64; 2], apart: u64, threshold: &Threshold) -> Verdict {
    let summary = match rows {
        [source, target] if source == target => {
            format!("Both sides have {}.", counted(source, "row"))
        }
        [source, target] => format!(
            "The source has {} and the target {}.",
            counted(source, "row"),
            crate::output::grouped(target)
        ),
    };
    Verdict::new(
        "row_count",
        Status::of(threshold.passes_count(apart, rows[SOURCE])),
        Some(apart),
        summary,
    )
}
