//! `reconcile_metric` with `metric => 'custom'`: a number that the user's own SQL gives on each side.

use std::collections::BTreeMap;
use std::sync::Arc;

use concord_canon::{ColumnType, Form, Kind, Reading, SOURCE, TARGET, Value};
use concord_connectors::Batches;
use concord_dialects::{Select, user_sql};
use concord_error::{Result, error};
use concord_federation::{Output, RemoteQuery};
use concord_report::Evidence;
use futures::TryStreamExt;

use super::measure::Judged;
use crate::groups::Groups;
use crate::plan::{Comparison, Prepared, Use};
use crate::side::{Access, Part, cells_of, describe};
use crate::verdict::{Threshold, Verdict};

const OPTIONS: [&str; 2] = ["source_sql", "target_sql"];

/// How one side's number is got.
enum Recipe<'a> {
    Aggregate(&'a RemoteQuery, Output),
    Query(Box<RemoteQuery>),
    Local(&'a str),
}

pub async fn check(prepared: &Prepared) -> Result<Vec<Verdict>> {
    // Nothing shows that a user's SQL gives a sum rather than a value.
    prepared.require_values("a custom metric")?;
    if prepared.options.has("min_rows") {
        return Err(error!(
            InvalidArgument,
            "a custom metric counts no rows, so it takes no min_rows"
        ));
    }
    let comparison = Arc::new(prepared.compare(&[], &[], Use::Figure)?);
    let (groups, mut notes, mut recipes) =
        (Groups::new(&comparison), comparison.notes.clone(), Vec::new());
    for (side, option) in prepared.sides.iter().zip(OPTIONS) {
        let text = prepared
            .options
            .text(option)
            .ok_or_else(|| error!(InvalidArgument, "metric 'custom' needs {option}"))?;
        let recipe = match &side.parts[..] {
            [part] => recipe(&comparison, part, text, option).await,
            _ => Err(error!(Unsupported, "a custom metric cannot be added up over shards")),
        };
        recipes.push(recipe.map_err(|error| side.blame(error))?);
        let is_narrowed = side.parts[0].window.is_some()
            || side.parts[0].remote().is_some_and(|query| !query.filters.is_empty());
        if is_narrowed && matches!(recipes.last(), Some(Recipe::Query(_))) {
            notes.push(format!(
                "{option} is a whole query, so the filter and the window do not apply to it"
            ));
        }
    }
    let accesses = comparison.pin().await?;
    let of_side = |side: usize| numbers(&comparison, &groups, &accesses[side], &recipes[side]);
    let (source, target) = futures::try_join!(of_side(SOURCE), of_side(TARGET))?;
    prepared.cx.record(Evidence {
        snapshots: accesses.iter().flat_map(Access::snapshots).collect(),
        ..prepared.evidence("custom")
    });
    Access::release(accesses).await;

    let of_group = |(group, key)| {
        let values =
            [&source, &target].map(|numbers| numbers.get(&group).cloned().unwrap_or(Value::Null));
        let of_floats = values.iter().any(|value| matches!(value, Value::Float { .. }));
        let mut judged = Judged::new(&values, of_floats, &Threshold::of(&prepared.options));
        if names_a_masked_column(prepared) {
            judged.mask();
        }
        Verdict {
            notes: notes.clone(),
            ..super::metric::verdict(prepared, "custom", "custom metric", key, &judged)
        }
    };
    Ok(groups.in_order().into_iter().map(of_group).collect())
}

fn names_a_masked_column(prepared: &Prepared) -> bool {
    let sql = OPTIONS.map(|option| prepared.options.list(option).concat()).concat().to_lowercase();
    prepared.sides.iter().zip(&prepared.columns.masked).any(|(side, masked)| {
        let mut columns = side.columns().zip(masked);
        columns.any(|(column, is_masked)| *is_masked && sql.contains(&column.name.to_lowercase()))
    })
}

async fn recipe<'a>(
    comparison: &Comparison,
    part: &'a Part,
    text: &'a str,
    option: &str,
) -> Result<Recipe<'a>> {
    let first_word = text.split_whitespace().next().unwrap_or_default().to_lowercase();
    let is_query = ["select", "with"].contains(&first_word.as_str());
    let unsupported = |what: &str| Err(error!(Unsupported, "{option} {what}"));
    match (part.remote(), is_query) {
        (_, true) if !comparison.groups.is_empty() => {
            unsupported("must be an aggregate, not a SELECT, to go with group_by")
        }
        (None, true) => unsupported(
            "must be an aggregate, not a SELECT, on a file or on a view that no one source can run",
        ),
        (Some(query), true) => {
            let derived = query
                .source
                .derived_table(&user_sql::query(&*query.dialect, text, option)?)
                .await?;
            if derived.outputs.len() != 1 {
                return Err(error!(
                    InvalidArgument,
                    "{option} gives {} columns, not one",
                    derived.outputs.len()
                ));
            }
            Ok(Recipe::Query(Box::new(derived)))
        }
        _ if part.window.is_some() && part.pushable().is_none() => {
            unsupported("cannot be kept to this window")
        }
        (Some(query), false) => {
            let sql = user_sql::expression(&*query.dialect, text, option)?.sql;
            Ok(Recipe::Aggregate(
                query,
                Output { column: describe(query, &sql).await?, sql, is_summary: false },
            ))
        }
        (None, false) => Ok(Recipe::Local(text)),
    }
}

async fn numbers(
    comparison: &Comparison,
    groups: &Groups,
    access: &Access,
    recipe: &Recipe<'_>,
) -> Result<BTreeMap<u32, Value<'static>>> {
    let (side, part) = (access.side.role, &access.side.parts[0]);
    let wrong = |what: &str| access.side.blame(error!(InvalidArgument, "{} {what}", OPTIONS[side]));
    let group_columns: Vec<_> = comparison
        .columns_of(&comparison.groups, side)
        .into_iter()
        .map(|at| part.column(at))
        .collect();
    let (mut batches, ty): (Batches<'static>, ColumnType) = match (recipe, part.local()) {
        (Recipe::Aggregate(query, output), _) => {
            let mut select = access.select(0, query);
            select.columns = groups
                .sql(side, part, query, true)
                .ok_or_else(|| wrong("cannot be grouped exactly"))?;
            select.grouped_columns = select.columns.len();
            select.columns.push(output.read(&*query.dialect));
            (access.query(query, &select), output.column.ty.clone())
        }
        (Recipe::Query(query), _) => {
            let columns = vec![query.outputs[0].read(&*query.dialect)];
            (
                access.query(
                    query,
                    &Select { columns, from: query.from.clone(), ..Select::default() },
                ),
                query.outputs[0].column.ty.clone(),
            )
        }
        (Recipe::Local(text), Some(local))
            if !access.cx.rehearses(|| format!("{} is read here", part.label)) =>
        {
            let names: Vec<_> = group_columns.iter().map(|column| column.name.clone()).collect();
            local
                .aggregate(&access.cx, &access.pinned, text, &names)
                .await
                .map_err(|error| access.side.blame(error))?
        }
        (Recipe::Local(_), _) => return Ok(BTreeMap::new()),
    };
    let is_float = matches!(ty.kind, Kind::Float { .. });
    let (reading, mut numbers) = (
        Reading::plain(ty.clone(), if is_float { Form::of(ty.kind) } else { Form::Number }),
        BTreeMap::new(),
    );
    while let Some(batch) = batches.try_next().await? {
        let columns = cells_of(&batch)?;
        for row in 0..batch.num_rows() {
            let group = groups.number(side, |at| columns[at].value(row, &group_columns[at].ty));
            let number = reading.read(columns[columns.len() - 1].value(row, &ty)).into_owned();
            if number != Value::Null && number.as_number().is_none() {
                return Err(wrong("does not give a number"));
            }
            if numbers.insert(group, number).is_some() {
                return Err(wrong("gives more than one row"));
            }
        }
    }
    if numbers.is_empty() && comparison.groups.is_empty() {
        Err(wrong("gives no row"))
    } else {
        Ok(numbers)
    }
}
