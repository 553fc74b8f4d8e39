//! `reconcile_metric`.

use concord_canon::{SOURCE, number};
use concord_error::{Result, error};

use super::custom;
use super::measure::{Judged, Metric, Questionnaire};
use crate::output::row;
use crate::plan::{Prepared, Use};
use crate::verdict::{Threshold, Verdict};

pub async fn check(prepared: &Prepared) -> Result<Vec<Verdict>> {
    let options = &prepared.options;
    let name = options.text("metric").unwrap_or(if options.has("source_sql") {
        "custom"
    } else {
        "row_count"
    });
    let metric = match name {
        "custom" => return custom::check(prepared).await,
        _ if options.has("source_sql") || options.has("target_sql") => {
            return Err(error!(
                InvalidArgument,
                "source_sql and target_sql are for metric 'custom'"
            ));
        }
        "sum" => Metric::Sum,
        "avg" => Metric::Mean,
        "min" => Metric::Min,
        "max" => Metric::Max,
        "missing_count" => Metric::Nulls,
        "distinct_count" => Metric::Distinct,
        "duplicate_count" => Metric::Duplicates,
        _ => Metric::Rows,
    };
    let pairs = match (metric, &prepared.pairs_named("column_name")?[..]) {
        (Metric::Rows, []) => Vec::new(),
        (Metric::Rows, _) => {
            return Err(error!(InvalidArgument, "metric 'row_count' takes no column_name"));
        }
        (Metric::Duplicates, []) if prepared.key.is_empty() => prepared.chosen()?.0,
        (Metric::Duplicates, []) => prepared.key.clone(),
        (_, named @ [_]) | (Metric::Distinct | Metric::Duplicates, named @ [_, ..]) => {
            named.to_vec()
        }
        _ => return Err(error!(InvalidArgument, "metric '{name}' needs one column_name")),
    };
    let mut questionnaire = Questionnaire::new(prepared.compare(&[], &pairs, Use::Figure)?);
    let fields = &questionnaire.comparison.fields;
    let is_it = |pair: &usize| {
        fields.iter().position(|field| field.columns == prepared.columns.pairs[*pair].columns)
    };
    let names: Vec<_> =
        pairs.iter().map(|pair| prepared.columns.pairs[*pair].name.as_str()).collect();
    let asked: Vec<_> = pairs.iter().filter_map(is_it).collect();
    if matches!(metric, Metric::Min | Metric::Max) {
        prepared.require_values(&format!("metric '{name}'"))?;
        asked.iter().try_for_each(|field| fields[*field].rule.require_order())?;
    }
    let question = questionnaire.ask(metric, asked)?;
    let (measured, rows) = questionnaire.answer(prepared, name).await?;

    let subject =
        name.replace('_', " ") + if names.is_empty() { "" } else { " of " } + &names.join(", ");
    let mut groups = measured.groups.in_order();
    if groups.is_empty() {
        groups.push((0, None));
    }
    let of_group = |(group, key)| {
        let mut verdict = verdict(
            prepared,
            name,
            &subject,
            key,
            &questionnaire.judge(&question, &measured, group),
        );
        verdict.notes.clone_from(&measured.notes);
        verdict.require_rows(rows[SOURCE], options);
        verdict
    };
    Ok(groups.into_iter().map(of_group).collect())
}

pub fn verdict(
    prepared: &Prepared,
    check: &str,
    subject: &str,
    group_key: Option<String>,
    judged: &Judged,
) -> Verdict {
    let (Threshold { operator, limit, .. }, [source, target]) =
        (Threshold::of(&prepared.options), judged.shown.clone());
    let further = row![
        group_key,
        source,
        target,
        judged.difference_text(),
        judged.percent,
        operator,
        number::from_big(&limit)
    ];
    Verdict { further, ..judged.verdict(check, subject) }
}
