//! Text on disk is compared by its bytes and fetched by offset. Compressed text cannot be, so the
//! same files under gzip are the reference.

use std::io::Write;
use std::sync::Arc;

use concord_federation::adapter::Opening;
use concord_federation::{Engines, files};
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{Rng, SeedableRng};

use super::Desk;
use crate::support::literal;

const NAMES: [&str; 5] = ["id", "amount", "day", "note", "code"];
const OPTIONS: [&str; 14] = [
    "key => 'id'",
    "key => 'id'",
    "key => 'code'",
    "key => ['id', 'code']",
    "key => 'day'",
    "buckets => 4",
    "key => 'id', buckets => 3",
    "key => 'id', ignore_columns => ['day']",
    "key => 'id', filter => 'length(note) > 1'",
    "key => 'id', source_filter => 'code <> ''k3'''",
    "key => 'id', mapping => ['upper(note) = note']",
    "key => 'id', mapping => ['note = code', 'code = note']",
    "key => 'id', mask_columns => ['id', 'note'], null_text => 'N/A'",
    "key => 'id', tolerance => 'amount = 0.5', source_time_zone => 'day = Asia/Tokyo'",
];

type Cells = [String; 5];

/// How one side is written.
#[derive(Debug, Clone)]
struct Style {
    is_json: bool,
    order: Vec<usize>,
    separator: &'static str,
    line_end: &'static str,
    quotes_all: bool,
    has_decimal_commas: bool,
    files: usize,
}

impl Style {
    /// The same, or now and then another in one respect.
    fn varied(&self, rng: &mut StdRng) -> Self {
        let mut style = self.clone();
        match rng.random_range(0..14) {
            0 => style.is_json ^= true,
            1 => style.order.shuffle(rng),
            2 => style.separator = ";",
            3 => style.line_end = "\r\n",
            4 => style.quotes_all ^= true,
            5 => style.has_decimal_commas ^= true,
            6 => style.files = 3,
            _ => {}
        }
        style
    }

    fn text(&self, rows: &[Cells]) -> String {
        let quote = |text: &str| match self.quotes_all || text.contains([',', ';', '"', '\n']) {
            true => format!("\"{}\"", text.replace('"', "\"\"")),
            false => text.to_owned(),
        };
        let cell = |row: &Cells, at: usize| match (at, self.is_json) {
            (1, false) if self.has_decimal_commas => quote(&row[at].replace('.', ",")),
            (_, false) => quote(&row[at]),
            (_, true) if serde_json::from_str::<f64>(&row[at]).is_ok() => {
                format!("\"{}\":{}", NAMES[at], row[at])
            }
            (_, true) => format!("\"{}\":{}", NAMES[at], serde_json::Value::from(&*row[at])),
        };
        let line = |row: &Cells| {
            let cells: Vec<_> = self.order.iter().map(|at| cell(row, *at)).collect();
            match self.is_json {
                true => format!("{{{}}}{}", cells.join(","), self.line_end),
                false => cells.join(self.separator) + self.line_end,
            }
        };
        let header = (!self.is_json).then(|| NAMES.map(String::from));
        header.iter().chain(rows).map(line).collect()
    }
}

fn row(number: usize, rng: &mut StdRng) -> Cells {
    let notes = ["", "a", "A", "N/A", "two\nlines", "say \"hi\", ok", "1,2,3,4,5\n6"];
    [
        (number * 2).to_string(),
        format!("{}.{}", rng.random_range(0..50), rng.random_range(10..99)),
        format!("2026-01-{:02} 10:00:00", rng.random_range(1..29)),
        notes.choose(rng).unwrap().to_string(),
        format!("k{number}"),
    ]
}

/// Changes some values, and writes some others in a way that is no change.
fn drifted(rows: &[Cells], changes: usize, rng: &mut StdRng) -> Vec<Cells> {
    let mut rows = rows.to_vec();
    for _ in 0..changes {
        let at = rng.random_range(0..rows.len());
        match rng.random_range(0..12) {
            0 => drop(rows.remove(at)),
            1 => rows.push(rows[at].clone()),
            2 => rows.insert(at, row(at + 100_000, rng)),
            3 => rows[at][0].insert(0, '0'),
            4 => rows[at][0].clear(),
            5 | 6 => rows[at][1].push('0'),
            7 => rows[at][2] = rows[at][2].replace(' ', "T"),
            8 => rows[at][1].push('1'),
            _ => rows[at][3] = row(0, rng)[3].clone(),
        }
    }
    if rng.random_ratio(1, 3) {
        rows.shuffle(rng);
    }
    rows
}

fn write(desk: &Desk, folder: &str, style: &Style, rows: &[Cells], compresses: bool) {
    let extension = if style.is_json { "jsonl" } else { "csv" };
    for (index, rows) in rows.chunks(rows.len().div_ceil(style.files)).enumerate() {
        let mut bytes = style.text(rows).into_bytes();
        if compresses {
            let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::none());
            gzip.write_all(&bytes).unwrap();
            bytes = gzip.finish().unwrap();
        }
        desk.write(&format!("{folder}/{index}.{extension}"), bytes);
    }
}

/// All that the checks say, errors too.
async fn answers(desk: &Desk, arguments: &str) -> Vec<String> {
    let mut answers = Vec::new();
    for sql in [
        format!("SELECT * EXCLUDE (duration_ms) FROM reconcile_content({arguments})"),
        format!("SELECT * FROM reconcile_diff({arguments})"),
    ] {
        match desk.concord.try_rows(&sql).await {
            Ok(rows) => answers.extend(rows.iter().map(|row| row.joined())),
            Err(error) => answers.push(format!("error: {}", error.message)),
        }
    }
    answers
}

/// Gives the answers, which must be the same for compressed files.
async fn compare(desk: &Desk, seed: u64, rows: usize, options: &str) -> Vec<String> {
    let rng = &mut StdRng::seed_from_u64(seed);
    let style = Style {
        is_json: rng.random_ratio(1, 4),
        order: (0..NAMES.len()).collect(),
        separator: ",",
        line_end: "\n",
        quotes_all: false,
        has_decimal_commas: false,
        files: 1,
    };
    let style = style.varied(rng);
    let styles = [style.varied(rng), style];
    let original: Vec<_> = (0..rows).map(|number| row(number, rng)).collect();
    let sides = [1, 6].map(|most| drifted(&original, rng.random_range(0..=most), rng));
    let folders = ["source", "target"].map(|side| format!("{seed}/{side}"));
    let [source, target] = folders.each_ref().map(|folder| literal(&desk.path(folder)));
    let mut found = Vec::new();
    for compresses in [false, true] {
        for side in 0..2 {
            write(desk, &folders[side], &styles[side], &sides[side], compresses);
        }
        found.push(answers(desk, &format!("{source}, {target}, {options}")).await);
    }
    assert_eq!(found[0], found[1], "seed {seed}, {options}, {styles:?}");
    found.remove(0)
}

#[tokio::test]
async fn text_on_disk_gives_the_answers_of_compressed_text() {
    let desk = Desk::new().await;
    let seeds = std::env::var("CONCORD_TEST_SEEDS").map_or(0, |seeds| seeds.parse().unwrap());
    let seeds: u64 = seeds.max(4 * OPTIONS.len() as u64);
    let mut with_differences = 0;
    for (seed, options) in (0..seeds).zip(OPTIONS.iter().cycle()) {
        let found = compare(&desk, seed, 40, options).await;
        with_differences += u64::from(found.len() > 1 && !found[0].starts_with("error"));
    }
    assert!(with_differences > seeds / 2, "{with_differences} of {seeds}");
}

#[tokio::test]
async fn so_does_text_of_several_segments() {
    let found = compare(&Desk::new().await, 1, 50_000, "key => 'id'").await;
    assert!(found.len() > 1 && !found[0].starts_with("error"), "{found:?}");
}

#[tokio::test]
async fn a_recent_table_is_used_again_only_while_its_files_are_the_same() {
    let desk = Desk::new().await;
    let engines = Engines { recent_tables: Some(Arc::default()), ..Engines::default() };
    let opening = Opening::default();
    let mut tables = Vec::new();
    desk.write("t.csv", "id,n\n1,2\n");
    for (name, new_text) in
        [("t.csv", None), ("t.csv", None), ("t.csv?header_row=0", None), ("t.csv", Some("id,n\n"))]
    {
        if let Some(text) = new_text {
            desk.write("t.csv", text);
        }
        tables.push(files::open(&engines, &desk.path(name), &opening, true).await.unwrap());
    }
    let tables: Vec<_> = tables.iter().map(|table| table.files().unwrap()).collect();
    let rows: Vec<_> = tables.iter().map(|table| table.rows().unwrap()).collect();
    assert_eq!(rows, [1, 1, 2, 0]);
    assert!(std::ptr::eq(tables[0].columns(), tables[1].columns()));
}

#[tokio::test]
async fn the_same_bytes_differ_where_they_are_read_in_other_ways() {
    let desk = Desk::new().await;
    let text = "id,day,amount,note\n1,03/04/2026,\"1,234\",N/A\n2,05/06/2026,\"2,500\",\"x\"\n";
    desk.write("a.csv", text);
    desk.write("b.csv", text);
    let side = |name: &str, date: &str, mark: &str, more: &str| {
        literal(&format!("{}?date_format={date}&decimal_mark={mark}{more}", desk.path(name)))
    };
    let source = side("a.csv", "dmy", ".", "");
    for (target, changed) in [
        (side("b.csv", "dmy", ".", ""), 0),
        (side("b.csv", "mdy", ".", ""), 2),
        (side("b.csv", "dmy", ",", ""), 2),
        (side("b.csv", "dmy", ".", "&null_text=N/A"), 1),
    ] {
        let row = desk.content(&format!("{source}, {target}, key => 'id'")).await;
        assert_eq!(row.counts(), (0, 0, changed), "{target}");
    }
}

#[tokio::test]
async fn a_file_has_the_hash_of_postgres_and_what_a_column_cannot_hold_differs() {
    let desk = Desk::with_postgres(
        "CREATE TABLE t (id int PRIMARY KEY, n bigint, ok boolean, x float8, s text);
         INSERT INTO t SELECT g, 1, true, 0, repeat('é', g) FROM generate_series(1, 9) g;
         UPDATE t SET n = NULL, ok = NULL, x = NULL, s = NULL WHERE id = 9;",
    )
    .await;
    let cells = [
        "1.0,t,-0",
        "01,1,0.0",
        "1.5,t,0",
        "18446744073709551617,t,0",
        "one,t,0",
        "1,2,0",
        "1,t,1e-400",
        ",t,0",
    ];
    let lines = (1..).zip(cells).map(|(id, cells)| format!("{id},{cells},{}\n", "é".repeat(id)));
    let file = desk.write("t.csv", format!("id,n,ok,x,s\n{}9,,,,\n", lines.collect::<String>()));
    let arguments = format!("'pg.t', {file}");
    assert_eq!(desk.content(&arguments).await.counts(), (0, 0, 6));
    let plan =
        desk.concord.lines(&format!("EXPLAIN SELECT * FROM reconcile_content({arguments})")).await;
    assert!(plan.concat().contains("hashfloat8extended"), "{plan:?}");
}

#[tokio::test]
async fn a_few_tenants_with_scattered_numbers_do_not_crowd_the_buckets() {
    let desk = Desk::new().await;
    let write = |name: &str, changed: usize| {
        let line = |id: usize| format!("{},{id},{}\n", [7, 1200, 90_000][id % 3], id == changed);
        desk.write(name, format!("tenant,id,flag\n{}", (1..=6000).map(line).collect::<String>()))
    };
    let sides = format!("{}, {}, key => ['tenant', 'id']", write("a.csv", 0), write("b.csv", 77));
    let row = desk.content(&sides).await;
    assert_eq!(row.counts(), (0, 0, 1));
    assert!(row.int("buckets") > 100, "{row:?}");
}
