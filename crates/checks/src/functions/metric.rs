//! `reconcile_metric`: one figure of both sides, such as a row count or a sum.

use concord_canon::number;
use concord_error::{Result, error};

use super::check::{Check, Checked, Entry};
use super::custom;
use super::row::result_row;
use crate::account::{Account, Threshold};
use crate::bind::{Bound, Shown, Use};
use crate::options::{COLUMN_NAME, METRIC, MetricName, Options, SOURCE_SQL, TARGET_SQL};
use crate::stats::{FigurePair, Metric, Metrics};

pub struct MetricCheck;

result_row! {
    pub struct MetricDetails {
        group_key: Shown,
        source_value: Shown,
        target_value: Shown,
        difference: Shown,
        difference_percent: Option<f64>,
        operator: &'static str,
        threshold: String,
    }
}

impl Check for MetricCheck {
    type Details = MetricDetails;

    async fn run(bound: &Bound) -> Result<Checked<MetricDetails>> {
        let options = &bound.options;
        let default =
            if options.has(SOURCE_SQL) { MetricName::Custom } else { MetricName::RowCount };
        let name = options.get(METRIC).unwrap_or(default);
        let metric = match name {
            MetricName::Custom => {
                let (groups, coverage) = custom::measure(bound).await?;
                let entry = |(key, figures)| entry("custom metric", key, figures, options);
                return Ok(Checked::new(
                    name.word(),
                    groups.into_iter().map(entry).collect(),
                    coverage,
                ));
            }
            _ if options.has(SOURCE_SQL) || options.has(TARGET_SQL) => {
                return Err(error!(
                    InvalidArgument,
                    "source_sql and target_sql are for metric 'custom'"
                ));
            }
            MetricName::RowCount => Metric::Rows,
            MetricName::Sum => Metric::Sum,
            MetricName::Avg => Metric::Mean,
            MetricName::Min => Metric::Min,
            MetricName::Max => Metric::Max,
            MetricName::MissingCount => Metric::Nulls,
            MetricName::DistinctCount => Metric::Distinct,
            MetricName::DuplicateCount => Metric::Duplicates,
        };
        check(bound, name.word(), metric).await
    }
}

async fn check(
    bound: &Bound,
    name: &'static str,
    metric: Metric,
) -> Result<Checked<MetricDetails>> {
    let pairs = match (metric, &bound.pairs_named(COLUMN_NAME)?[..]) {
        (Metric::Rows, []) => Vec::new(),
        (Metric::Rows, _) => {
            return Err(error!(InvalidArgument, "metric 'row_count' takes no column_name"));
        }
        (Metric::Duplicates, []) if bound.key.pairs.is_empty() => bound.chosen_pairs()?,
        (Metric::Duplicates, []) => bound.key.pairs.clone(),
        (_, named @ [_]) | (Metric::Distinct | Metric::Duplicates, named @ [_, ..]) => {
            named.to_vec()
        }
        _ => return Err(error!(InvalidArgument, "metric '{name}' needs one column_name")),
    };
    let mut metrics = Metrics::new(bound.compare(&[], &pairs, Use::Figure)?);
    let fields = &metrics.comparison.fields;
    let field_of = |pair: &usize| {
        fields.iter().position(|field| field.columns == bound.columns.pairs[*pair].columns)
    };
    let asked: Vec<_> = pairs.iter().filter_map(field_of).collect();
    if metric.is_extreme() {
        bound.require_values(&format!("metric '{name}'"))?;
        asked.iter().try_for_each(|field| fields[*field].rule.require_order())?;
    }
    let of = if asked.is_empty() { "" } else { " of " };
    let subject = format!("{}{of}{}", name.replace('_', " "), fields.names(&asked).join(", "));
    let planned = metrics.add(metric, asked)?;
    let measured = metrics.measure().await?;
    let entry = |(group, key)| {
        entry(&subject, key, metrics.figures(&planned, &measured, group), &bound.options)
    };
    let entries = measured.groups.in_order().into_iter().map(entry).collect();
    Ok(Checked::new(name, entries, measured.coverage))
}

fn entry(
    subject: &str,
    group_key: Shown,
    figures: FigurePair,
    options: &Options,
) -> Entry<MetricDetails> {
    let threshold = Threshold::new(options);
    let [source_value, target_value] = figures.shown.clone();
    let details = MetricDetails {
        group_key,
        source_value,
        target_value,
        difference: figures.shown_distance(),
        difference_percent: figures.percent(),
        operator: threshold.operator.word(),
        threshold: number::from_big(&threshold.limit),
    };
    Entry::new(Account::Figure { subject: subject.into(), figures: Box::new(figures) }, details)
}
