//! Calls each signature with ordinary and edge values, in PostgreSQL and in Concord.
//!
//! Where PostgreSQL gives a value, Concord must give that value or an error. Where PostgreSQL finds
//! a value wrong, Concord must give an error. A call that PostgreSQL lacks is not judged.

use std::collections::BTreeSet;

use rand::prelude::*;

use super::signatures::{self, Form, Signature, Values};
use super::{Floats, Pair, ask, same_value, serve};
use crate::support::{Database, Kind, literal};

/// A zone whose clocks change.
const ZONE: &str = "Europe/Berlin";
/// The most lists of arguments that a signature is called with.
const MAX_CALLS: usize = 150;
/// How many of a type's values are ordinary ones.
const ORDINARY: usize = 4;
/// The functions of floats whose last digit depends on the C library.
const INEXACT: [&str; 5] = ["asinh", "acosh", "atanh", "cbrt", "||/"];

/// Its square overflows, which would leave no statistic of a table of floats to compare.
const LARGEST_FLOAT: &str = "1e308";

/// Evaluates an expression, and gives its SQLSTATE and its text.
const ATTEMPT: &str = "CREATE FUNCTION attempt(expression text, OUT state text, OUT result text) AS $$
    BEGIN
      EXECUTE format('SELECT CASE WHEN v IS NOT NULL THEN concat(v) END FROM (SELECT %s AS v) s', expression)
        INTO result;
    EXCEPTION WHEN others THEN state = SQLSTATE;
    END $$ LANGUAGE plpgsql";

type Arguments = Vec<Option<String>>;

#[derive(Default)]
struct Tally {
    faults: Vec<String>,
    /// The calls that PostgreSQL gave a value for, and those of them that Concord did.
    asked: usize,
    answered: usize,
    names_asked: BTreeSet<String>,
    names_answered: BTreeSet<String>,
}

/// How many of a signature's failing calls are tried, each in a query of its own.
fn max_lone_queries() -> usize {
    if std::env::var_os("CONCORD_TEST_THOROUGH").is_some() { usize::MAX } else { 3 }
}

#[tokio::test(flavor = "multi_thread")]
async fn each_function_operator_and_cast_gives_the_value_of_postgres() {
    let values = Values::load();
    let database = Database::with(Kind::Postgres, ATTEMPT).await;
    let server = serve(&database).await;
    let pairs = [
        Pair::connect(&database, &server, ZONE).await,
        Pair::connect(&database, &server, ZONE).await,
    ];
    let mut signatures = Vec::from_iter(signatures::list(&pairs[0].postgres, &values).await);
    // An enum has no name in Concord. The other test reads one from a table.
    signatures.retain(|signature| {
        signature.form == Form::Scalar && !signature.types.contains(&"enum".into())
    });
    if let Ok(names) = std::env::var("CONCORD_TEST_FUNCTIONS") {
        signatures.retain(|signature| names.split(' ').any(|name| name == signature.name));
    }
    let run = async |first: usize| {
        let mut tally = Tally::default();
        for signature in signatures.iter().skip(first).step_by(pairs.len()) {
            try_scalar(&pairs[first], signature, &values, &mut tally).await;
        }
        tally
    };
    let (first, second) = tokio::join!(run(0), run(1));
    conclude([first, second], 85);
}

fn conclude<const COUNT: usize>(tallies: [Tally; COUNT], percent: usize) {
    let mut all = Tally::default();
    for tally in tallies {
        all.faults.extend(tally.faults);
        all.asked += tally.asked;
        all.answered += tally.answered;
        all.names_asked.extend(tally.names_asked);
        all.names_answered.extend(tally.names_answered);
    }
    let refused: Vec<_> = all.names_asked.difference(&all.names_answered).collect();
    eprintln!(
        "{} of {} answered, for {} names; never: {refused:?}",
        all.answered,
        all.asked,
        all.names_asked.len()
    );
    assert!(all.faults.is_empty(), "{} faults:\n{}", all.faults.len(), all.faults.join("\n"));
    assert!(
        all.asked > 0 && 100 * all.answered >= percent * all.asked,
        "too few calls are answered"
    );
}

/// All lists of arguments, or a sample of them that is the same in each run.
fn argument_lists(signature: &Signature, values: &Values) -> Vec<Arguments> {
    let choices = (0..signature.types.len()).map(|position| {
        values.for_argument(signature, position).iter().cloned().map(Some).chain([None]).collect()
    });
    let choices: Vec<Arguments> = choices.collect();
    let count = choices.iter().map(Vec::len).product();
    let limit = choices.iter().map(|values| 8 * values.len()).fold(MAX_CALLS, usize::max);
    let picks = rand::seq::index::sample(&mut StdRng::seed_from_u64(0), count, limit.min(count));
    let list = |mut pick: usize| {
        let next = |values: &Arguments| {
            let value = values[pick % values.len()].clone();
            pick /= values.len();
            value
        };
        choices.iter().map(next).collect()
    };
    picks.into_iter().map(list).collect()
}

fn quoted(value: &Option<String>) -> String {
    value.as_deref().map_or("NULL".into(), literal)
}

fn with_constants(signature: &Signature, arguments: &Arguments) -> String {
    let typed = arguments
        .iter()
        .zip(&signature.types)
        .map(|(value, ty)| format!("({}::{ty})", quoted(value)));
    signature.call(&typed.collect::<Vec<_>>())
}

/// A query that makes each of the calls, with its arguments in columns.
fn over_columns(signature: &Signature, calls: &[(Arguments, Option<String>)]) -> String {
    let columns =
        signature.types.iter().zip(1..).map(|(ty, at)| format!("(column{at}::text::{ty})"));
    let row = |(arguments, _): &(Arguments, _)| {
        format!("({})", arguments.iter().map(quoted).collect::<Vec<_>>().join(", "))
    };
    let rows: Vec<_> = calls.iter().map(row).collect();
    format!(
        "SELECT {} FROM (VALUES {})",
        signature.call(&columns.collect::<Vec<_>>()),
        rows.join(", ")
    )
}

async fn try_scalar(pair: &Pair, signature: &Signature, values: &Values, tally: &mut Tally) {
    let attempt = async |lists: &[Arguments]| {
        let calls: Vec<_> =
            lists.iter().map(|list| literal(&with_constants(signature, list))).collect();
        let sql = format!("SELECT a.* FROM unnest(ARRAY[{}]) e, attempt(e) a", calls.join(", "));
        ask(&pair.postgres, &sql).await.unwrap()
    };
    let nulls = attempt(&[vec![None; signature.types.len()]]).await;
    if nulls[0][0].as_ref().is_some_and(|state| state.starts_with("42")) {
        return;
    }
    let lists = argument_lists(signature, values);
    let (mut succeeding, mut failing) = (Vec::new(), Vec::new());
    for (outcome, arguments) in attempt(&lists).await.into_iter().zip(lists) {
        match outcome[0].as_deref() {
            None => succeeding.push((arguments, outcome[1].clone())),
            Some(state) if state.starts_with("22") || state.starts_with("54") => {
                failing.push(arguments)
            }
            Some(_) => {}
        }
    }
    for arguments in failing.iter().take(max_lone_queries()) {
        let call = with_constants(signature, arguments);
        match ask(&pair.concord, &format!("SELECT {call}")).await {
            Err(refusal) if !refusal.is_leak() => {}
            other => tally.faults.push(format!("{call}: PostgreSQL fails, Concord: {other:?}")),
        }
    }
    tally.asked += succeeding.len();
    tally.names_asked.insert(signature.name.clone());
    let floats =
        if INEXACT.contains(&signature.name.as_str()) { Floats::Nearly } else { Floats::Exact };
    // One call that Concord refuses fails its whole query, so such a query is cut in two.
    let mut batches = vec![&succeeding[..]];
    let mut splits_left = max_lone_queries().saturating_mul(3);
    while let Some(calls) = batches.pop().filter(|calls| !calls.is_empty()) {
        match ask(&pair.concord, &over_columns(signature, calls)).await {
            Ok(rows) => {
                assert_eq!(rows.len(), calls.len());
                tally.answered += calls.len();
                tally.names_answered.insert(signature.name.clone());
                for ((arguments, expected), row) in calls.iter().zip(rows) {
                    if !same_value(expected, &row[0], floats) {
                        let call = with_constants(signature, arguments);
                        tally.faults.push(format!("{call}: {expected:?}, Concord: {:?}", row[0]));
                    }
                }
            }
            Err(refusal) if refusal.is_leak() => {
                tally
                    .faults
                    .push(format!("{}: {refusal:?}", with_constants(signature, &calls[0].0)));
            }
            Err(refusal)
                if calls.len() > 1 && splits_left > 0 && !refusal.sqlstate.starts_with("42") =>
            {
                splits_left -= 1;
                batches.extend(<[_; 2]>::from(calls.split_at(calls.len() / 2)));
            }
            Err(refusal) => {
                eprintln!("refused: {}: {}", with_constants(signature, &calls[0].0), refusal.text)
            }
        }
    }
}

/// The name of the table that holds a type's values.
fn table(ty: &str) -> String {
    format!("\"values of {ty}\"")
}

/// A table for each type. `v` has its values, then NULL and its first value again. `w` has the
/// ordinary ones in another order.
fn tables(values: &Values) -> String {
    let mut sql = format!(
        "CREATE TYPE enum AS ENUM ({});",
        values.types["enum"].iter().map(|label| literal(label)).collect::<Vec<_>>().join(", ")
    );
    for (ty, listed) in &values.types {
        let all = [None, listed.first().cloned()]
            .into_iter()
            .chain(listed.iter().filter(|value| *value != LARGEST_FLOAT).cloned().map(Some));
        let row = |(n, value): (usize, Option<String>)| {
            format!(
                "({n}, {}, {})",
                quoted(&value),
                literal(&listed[n * 3 % ORDINARY.min(listed.len())])
            )
        };
        let rows: Vec<_> = all.enumerate().map(row).collect();
        sql += &format!(
            "CREATE TABLE {0} (n int, v {ty}, w {ty}); INSERT INTO {0} VALUES {1};",
            table(ty),
            rows.join(", ")
        );
    }
    sql
}

/// The queries that call an aggregate or a window function on its type's table.
fn queries_over_rows(signature: &Signature, values: &Values) -> Vec<String> {
    let subject = match signature.form {
        Form::OrderedSet => signature.types.last(),
        _ => signature.types.first().filter(|_| signature.name != "ntile"),
    };
    let subject = subject.map_or("int4", String::as_str);
    let last = signature.types.len().saturating_sub(1);
    let argument = |(position, ty): (usize, &String)| match (signature.form, position, ty.as_str())
    {
        (Form::OrderedSet, ..) if position == last => "v".into(),
        (Form::OrderedSet, _, "float8") => "0.4".into(),
        (Form::Window, _, "int4") if position == 1 || signature.name == "ntile" => "2".into(),
        (Form::Aggregate | Form::Window, 0, _) => "v".into(),
        (Form::Aggregate, _, "float8" | "int4") => "w".into(),
        _ => literal(&values.types[ty][0]),
    };
    let call =
        signature.call(&signature.types.iter().enumerate().map(argument).collect::<Vec<_>>());
    let table = table(subject);
    let framed =
        format!("SELECT {call} OVER (ORDER BY n ROWS 1 PRECEDING) FROM {table} ORDER BY n");
    if signature.form == Form::Window {
        return vec![framed];
    }
    let ordinary = format!("{call} FILTER (WHERE n < {})", ORDINARY + 2);
    let mut queries = vec![
        format!("SELECT {ordinary}, {call} FILTER (WHERE n < 1) FROM {table}"),
        format!("SELECT {call} FROM {table} GROUP BY n / 3 ORDER BY n / 3"),
    ];
    queries.extend((signature.form == Form::Aggregate).then_some(framed));
    queries
}

/// The queries that sort, group and compare the values of a table.
fn queries_over_values(ty: &str) -> Vec<String> {
    let table = table(ty);
    vec![
        format!("SELECT n FROM {table} ORDER BY v, n"),
        format!(
            "SELECT rank() OVER (ORDER BY v DESC), count(*) OVER (PARTITION BY v) FROM {table} ORDER BY n"
        ),
        format!("SELECT min(n), count(*) FROM {table} GROUP BY v ORDER BY 1"),
        format!(
            "SELECT count(DISTINCT v), (SELECT count(*) FROM (SELECT DISTINCT v FROM {table}) d) FROM {table}"
        ),
        format!("SELECT a.n, b.n, a.v < b.v, a.v = b.v FROM {table} a, {table} b ORDER BY 1, 2"),
        format!(
            "SELECT n FROM {table} WHERE v IN (SELECT v FROM {table} WHERE n % 2 = 0) ORDER BY n"
        ),
        format!("SELECT count(*) FROM (SELECT v FROM {table} EXCEPT SELECT w FROM {table}) d"),
    ]
}

#[tokio::test(flavor = "multi_thread")]
async fn each_aggregate_window_and_sort_gives_the_rows_of_postgres() {
    let values = Values::load();
    let database = Database::with(Kind::Postgres, &tables(&values)).await;
    let server = serve(&database).await;
    let pair = Pair::connect(&database, &server, ZONE).await;
    let mut queries = Vec::new();
    for signature in signatures::list(&pair.postgres, &values).await {
        if signature.form != Form::Scalar {
            let named = |sql| (signature.name.clone(), sql);
            queries.extend(queries_over_rows(&signature, &values).into_iter().map(named));
        }
    }
    let sorts = values.types.keys().flat_map(|ty| queries_over_values(ty));
    queries.extend(sorts.map(|sql| ("sort".to_owned(), sql)));
    let mut tally = Tally::default();
    for (name, sql) in queries {
        let is_asked = ask(&pair.postgres, &sql).await.is_ok();
        tally.asked += usize::from(is_asked);
        tally.names_asked.insert(name.clone());
        match pair.compare(&sql).await {
            Ok(true) => {
                tally.answered += 1;
                tally.names_answered.insert(name);
            }
            Ok(false) if is_asked => {
                eprintln!("refused: {sql}: {:?}", ask(&pair.concord, &sql).await)
            }
            Ok(false) => {}
            Err(fault) => tally.faults.push(fault),
        }
    }
    conclude([tally], 85);
}
