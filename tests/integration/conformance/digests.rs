//! For each value of a column: the connector reads what was written, the server's digest is Rust's
//! under every rule, and no other value has that digest.

use concord_canon::{
    Cell, ColumnType, Form, Kind, Layout, Node, Policy, Reading, Rule, SideType, Value, Zone,
    digest,
};
use concord_dialects::render::{Input, row_text};
use concord_federation::{Disclosure, Lease, Output, RemoteQuery};
use concord_udfs::Cells;
use futures::TryStreamExt;

use super::types::{Hashed, Type, places};
use crate::support::open_source;

/// A way of hashing a column, with the server's SQL for it.
struct Way {
    name: &'static str,
    reading: Reading,
    layout: Layout,
    digest: Output,
    exact: bool,
}

/// Gives the names of the types that have no rule of their own.
pub async fn equal_rusts(url: &str, table: &str, types: &[Type]) -> Vec<String> {
    let source = open_source(url);
    let described = source.find_table(None, table).await.unwrap();
    let query = RemoteQuery::of_table(&source, source.dialect().await.unwrap(), described.into());
    assert_eq!(query.outputs.len(), types.len() + 1, "a column was dropped");
    let mut faults = Vec::new();
    for at in 0..types.len() {
        let of_column = faults_of_column(&query, types, at).await;
        faults.extend(of_column.iter().map(|fault| format!("{}: {fault:.400}", types[at].name)));
    }
    source.close().await;
    assert!(faults.is_empty(), "\n{}", faults.join("\n"));
    let types = query.outputs.into_iter().map(|output| output.column.ty);
    types.filter(|ty| ty.kind == Kind::Other && ty.shape.is_none()).map(|ty| ty.native).collect()
}

async fn faults_of_column(query: &RemoteQuery, types: &[Type], at: usize) -> Vec<String> {
    let (listed, column) = (&types[at], &query.outputs[at + 1]);
    let ways = ways_to_hash(query, column);
    let mut faults = Vec::new();
    if ways.iter().any(|way| way.name == "own") == (listed.hashed == Hashed::Locally) {
        faults.push(format!("it is not hashed as its list says: {:?}", listed.hashed));
    }

    let mut outputs = vec![query.outputs[0].clone(), column.clone()];
    outputs.extend(ways.iter().map(|way| way.digest.clone()));
    let rows = match fetch(RemoteQuery { outputs, ..query.clone() }).await {
        Ok(rows) => rows,
        Err(error) => return vec![error.to_string()],
    };
    // The column's own values, and the NULL of the last row.
    let own = places(types).zip(&rows).filter(|((column, _), _)| *column == at);
    let rows: Vec<_> = own.map(|(_, row)| row).chain(rows.last()).collect();
    let ty = &column.column.ty;
    let written: Vec<_> =
        listed.values.iter().map(|text| value_of(text, ty)).chain([Value::Null]).collect();
    assert_eq!(rows.len(), written.len());

    let plain = Reading::own(ty.clone());
    for (index, (value, row)) in written.iter().zip(&rows).enumerate() {
        let text = plain.canonical(value.clone());
        if plain.canonical(row[1].clone()) != text {
            faults.push(format!("{value:?} is read as {:?}", row[1]));
        }
        if written[..index].iter().any(|other| plain.canonical(other.clone()) == text) {
            faults.push(format!("{value:?} is taken for another value"));
        }
    }
    for (index, way) in ways.iter().enumerate() {
        let ours: Vec<_> = rows.iter().map(|row| way.in_rust(&row[1])).collect();
        let theirs: Vec<_> = rows.iter().map(|row| row[index + 2].text()).collect();
        let is_exact = way.exact || (way.name == "own" && listed.hashed != Hashed::Confirmed);
        for (position, value) in written.iter().enumerate() {
            let (own, remote) = (ours[position].as_str(), theirs[position].as_deref());
            if remote.is_none() || (is_exact && remote != Some(own)) {
                faults.push(format!("{}: {remote:?} is not Rust's digest of {value:?}", way.name));
            }
            let meets = |other: usize| {
                ours[other] != own
                    && (remote == Some(ours[other].as_str()) || remote == theirs[other].as_deref())
            };
            if let Some(other) = (0..written.len()).find(|other| meets(*other)) {
                faults.push(format!("{}: {value:?} hashes as {:?}", way.name, written[other]));
            }
        }
    }
    faults
}

fn value_of<'a>(text: &'a str, ty: &ColumnType) -> Value<'a> {
    match text.strip_prefix("\\x") {
        Some(hex) => {
            let bytes = ColumnType::new(Kind::Binary { length: None }, "");
            bytes.value(Cell::Text(hex.into()))
        }
        None => ty.value(Cell::Text(text.into())),
    }
}

/// Those that the server has SQL for.
fn ways_to_hash(query: &RemoteQuery, column: &Output) -> Vec<Way> {
    let Some(sql) = query.dialect.hashing() else { return Vec::new() };
    let own = Reading::own(column.column.ty.clone());
    let usual = |(name, reading): (&'static str, Reading)| {
        (name, Layout::within(&[vec![&reading]], sql.max_text_bytes()), reading)
    };
    let mut ways: Vec<_> = readings(&own).into_iter().map(usual).collect();
    let shaped = ways.iter().filter(|(name, _, r)| *name == "beside JSON" && r.form.is_quoted());
    let long = |(_, _, reading): &(_, _, Reading)| {
        ("beside Oracle's JSON", Layout(vec![Node::Long(0)]), reading.clone())
    };
    ways.extend(shaped.map(long).collect::<Vec<_>>());
    if matches!(own.form, Form::Text | Form::Binary | Form::Json) {
        ways.push(("beside Oracle", Layout(vec![Node::Group(vec![Node::Long(0)])]), own));
    }
    let way = |(name, layout, reading): (_, Layout, Reading)| {
        let operand = column.operand(&*query.dialect);
        let input = Input { operand, nullable: true, reading: &reading };
        let text = row_text(sql, &layout, &[input]).ok()?;
        let digest = Output::computed(sql.digest(&text.sql), Kind::BIGINT, Disclosure::Summary);
        Some(Way { name, reading, layout, digest, exact: text.exact })
    };
    ways.into_iter().filter_map(way).collect()
}

/// What the options of a check, and the type of a partner, can make of a column's own reading.
fn readings(own: &Reading) -> Vec<(&'static str, Reading)> {
    let with = |change: &dyn Fn(&mut Reading)| {
        let mut reading = own.clone();
        change(&mut reading);
        reading
    };
    let in_form = |form| with(&|reading| reading.form = form);
    let rounded = ("rounded", Reading { round_to: Some(1), ..in_form(Form::Number) });
    let cuts = [("cut", with(&|r| r.cut_to = Some(2))), ("whole", with(&|r| r.cut_to = Some(0)))];
    let in_zone =
        |name: &str| Reading { zone: name.parse::<Zone>().unwrap(), ..in_form(Form::Timestamp) };
    let mut readings = vec![("own", own.clone())];
    readings.extend(match own.ty.kind {
        Kind::Boolean | Kind::Flag | Kind::Integer { .. } => vec![("as text", in_form(Form::Text))],
        Kind::Decimal { .. } => vec![rounded, ("as text", in_form(Form::Text))],
        Kind::Float { .. } => vec![
            rounded,
            ("as a number", in_form(Form::Number)),
            ("as single", with(&|reading| reading.to_single = true)),
        ],
        Kind::Text { .. } => vec![
            ("trimmed", with(&|reading| (reading.trim, reading.empty_is_null) = (true, true))),
            ("in any case", with(&|reading| reading.fold_case = true)),
            ("beside CHAR(2)", with(&|reading| reading.unpad_at = Some(2))),
            ("as a number", in_form(Form::Number)),
            ("as a UUID", in_form(Form::Uuid)),
        ],
        Kind::Binary { .. } => vec![
            ("empty as NULL", with(&|reading| reading.empty_is_null = true)),
            ("as a UUID", in_form(Form::Uuid)),
        ],
        Kind::Date => {
            vec![("as a timestamp", in_form(Form::Timestamp)), ("shifted", in_zone("+05:30"))]
        }
        Kind::Time { .. } | Kind::Timestamp { zoned: true, .. } => cuts.into(),
        Kind::Timestamp { .. } => {
            let zones = [("shifted", in_zone("+05:30")), ("in Paris", in_zone("Europe/Paris"))];
            [cuts, zones].concat()
        }
        Kind::Uuid | Kind::Json | Kind::Other => Vec::new(),
    });
    if own.ty.shape.is_some() {
        let file =
            ColumnType { loose: true, empty_is_null: true, ..ColumnType::new(Kind::TEXT, "") };
        let json = ColumnType::new(Kind::Json, "json");
        let plain = Policy::default();
        let cut = Policy { time_digits: Some(2), decimals: Some(1), ..Policy::default() };
        for (name, partner, policy) in [
            ("beside itself", &own.ty, &plain),
            ("beside itself, cut", &own.ty, &cut),
            ("beside a file", &file, &plain),
            ("beside JSON", &json, &plain),
        ] {
            let sides = [&own.ty, partner].map(|ty| SideType { ty, zone: Zone::UTC });
            let [reading, _] = Rule::new(sides, policy).unwrap().readings;
            readings.push((name, reading));
        }
    }
    readings
}

impl Way {
    fn in_rust(&self, value: &Value<'_>) -> String {
        let mut text = String::new();
        self.layout.write(&|_| (&self.reading, value.clone()), &mut text);
        digest(&text).to_string()
    }
}

/// The rows, in the order of their first column.
async fn fetch(query: RemoteQuery) -> concord_error::Result<Vec<Vec<Value<'static>>>> {
    let (mut lease, sql) = (Lease::take(&query.source).await?, query.sql());
    let batches: Vec<_> = lease.query(&sql).try_collect().await?;
    lease.release().await;
    let mut rows = Vec::new();
    for batch in batches {
        let columns = batch.columns().iter().map(Cells::new).collect::<Result<Vec<_>, _>>()?;
        for row in 0..batch.num_rows() {
            let cells = columns.iter().zip(&query.outputs);
            let values = cells.map(|(cells, own)| cells.value(row, &own.column.ty).into_owned());
            rows.push(values.collect::<Vec<_>>());
        }
    }
    rows.sort_by(|a, b| a[0].compare(&b[0]).unwrap());
    Ok(rows)
}
