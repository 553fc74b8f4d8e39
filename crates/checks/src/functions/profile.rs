//! `reconcile_profile`: statistics of every column on both sides.

use concord_canon::Form;
use concord_error::Result;
use concord_federation::Disclosure;

use super::check::{Check, Checked, Entry};
use super::row::result_row;
use crate::account::Account;
use crate::bind::{Bound, Shown};
use crate::options::CheckName;
use crate::stats::{Metric, Metrics};

pub struct ProfileCheck;

result_row! {
    #[derive(Default)]
    pub struct ProfileDetails {
        column_name: String,
        statistic: Option<&'static str>,
        source_value: Shown,
        target_value: Shown,
    }
}

impl Check for ProfileCheck {
    type Details = ProfileDetails;

    async fn run(bound: &Bound) -> Result<Checked<ProfileDetails>> {
        let mut metrics = Metrics::new(bound.figures_of_all_columns()?);
        let comparison = metrics.comparison.clone();
        let may_read_values = comparison.may_disclose(Disclosure::Value);
        let mut wanted = Vec::new();
        for (index, field) in comparison.fields.iter().enumerate() {
            for (statistic, metric) in statistics_of(field.rule.form()) {
                let is_allowed = may_read_values || !metric.is_extreme();
                let planned = is_allowed.then(|| metrics.add(metric, vec![index])).transpose()?;
                wanted.push((&field.name, statistic, metric, planned));
            }
        }
        let measured = metrics.measure().await?;
        let mut entries = Vec::new();
        for (column, statistic, metric, planned) in wanted {
            let figures = planned.map(|planned| Box::new(metrics.figures(&planned, &measured, 0)));
            let [source_value, target_value] =
                figures.as_ref().map(|pair| pair.shown.clone()).unwrap_or_default();
            let subject = format!("{} of {column}", in_words(statistic, metric));
            let account = figures
                .map_or(Account::WithheldFigure, |figures| Account::Figure { subject, figures });
            let details = ProfileDetails {
                column_name: column.clone(),
                statistic: Some(statistic),
                source_value,
                target_value,
            };
            entries.push(Entry {
                is_exempt_from_min_rows: metric != Metric::Rows,
                ..Entry::new(account, details)
            });
        }
        Ok(Checked::new(CheckName::Profile.word(), entries, measured.coverage))
    }

    fn lost_column(name: &str) -> Option<ProfileDetails> {
        Some(ProfileDetails { column_name: name.into(), ..ProfileDetails::default() })
    }
}

/// The statistics that suit a column, each with its name.
fn statistics_of(form: Form) -> Vec<(&'static str, Metric)> {
    let mut all =
        vec![("rows", Metric::Rows), ("nulls", Metric::Nulls), ("distinct", Metric::Distinct)];
    let extremes = [("min", Metric::Min), ("max", Metric::Max)];
    match form {
        Form::Number | Form::Float { .. } => {
            all.extend(extremes.into_iter().chain([("sum", Metric::Sum), ("mean", Metric::Mean)]))
        }
        Form::Text => {
            all.extend(extremes);
            all.extend([
                ("min_length", Metric::MinLength),
                ("max_length", Metric::MaxLength),
                ("mean_length", Metric::MeanLength),
            ]);
        }
        Form::Date | Form::Time | Form::Timestamp | Form::Interval { .. } => all.extend(extremes),
        Form::Boolean => all.push(("sum", Metric::Sum)),
        Form::Binary | Form::Uuid | Form::Json | Form::Point | Form::List | Form::Map => {}
    }
    all
}

fn in_words(name: &str, metric: Metric) -> String {
    match metric {
        Metric::Rows | Metric::Nulls => format!("number of {name}"),
        Metric::Distinct => "number of distinct values".into(),
        _ => name.replace('_', " "),
    }
}
