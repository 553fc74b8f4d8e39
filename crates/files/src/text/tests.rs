//! Holds blocks, pieces, shared spans, offsets and the key log to one plain pass over single rows, on random files.

use std::collections::BTreeMap;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{Int64Type, UInt32Type};
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{Rng, SeedableRng};

use super::shared_spans::SharedSpans;
use super::*;
use crate::{Found, Location, Partner, Stop};

const SEEDS: u64 = 400;

/// The cells of a column are mostly from one of these lists, and now and then changed in one place.
const CELLS: [&str; 9] = [
    "0|7|-12|007|-0|123456789012345678|12345678901234567890123456789012345|+5|1e5|12E-3",
    "1.5|0.00|0.050|-0.5|.5|5.|1.234|1,234|0,123|12,5|1.234,5|(12)|$5|-|.|0.12345678901234567890",
    "2026-01-31|2024-02-29|2026-02-29|0000-01-01|2026-13-01|2026-04-31|03/04/2026|31.01.26|1.2.10",
    "2026-01-31 23:59:59|2026-01-31T00:00:00Z|2026-01-31 10:00:00.123456+05:30|2026-01-31 24:00:00|\
     2026-01-31 10:00:00.1234567|2026-01-31 10:00:00.5-03|2026-01-31 10:00|10:30:00|9:05 PM",
    "true|FALSE|True|t|null|NULL|truer|N/A||\u{20}",
    "new|Jan 5, 2026|mon 5 Feb 2026|März 3 2026|Marketing 12|b'a'|b\"a\"|é|雪 5|e5|dec",
    "0a1b2c3d-0000-4000-8000-00000000beef|3feb2020aaaabbbbccccddddeeeeffff|1dec20|0x0A1B|\\x0a1b",
    "a\"b|\"|two\nlines|cr\rlf\r\n|a,b;c\td|back\\slash|\\N|\\|5\" disk|\n1,2,3\n|{\"a\":1}|[1]",
    "||||x",
];

fn cell(rng: &mut StdRng, kind: usize) -> String {
    let kind = if rng.random_ratio(1, 30) { rng.random_range(0..CELLS.len()) } else { kind };
    let texts: Vec<_> = CELLS[kind].split('|').collect();
    let mut characters: Vec<_> = texts.choose(rng).unwrap().chars().collect();
    if !characters.is_empty() && rng.random_ratio(1, 4) {
        let at = rng.random_range(0..characters.len());
        characters[at] = char::from(*b"00123456789-.,: eTZ+a".choose(rng).unwrap());
    }
    characters.into_iter().collect()
}

/// The cells of each row. The first is a key.
fn table(rng: &mut StdRng) -> Vec<Vec<String>> {
    let kinds: Vec<_> =
        (0..rng.random_range(0..6)).map(|_| rng.random_range(0..CELLS.len())).collect();
    // Some files are larger than the window on their text.
    let rows = if rng.random_ratio(1, 60) { 4000 } else { rng.random_range(0..80) };
    let has_odd_keys = rng.random_ratio(1, 4);
    let row = |number: i32| {
        let is_odd = has_odd_keys && rng.random_ratio(1, 20);
        let key = if is_odd { cell(rng, 0) } else { (number * 3 - 20).to_string() };
        [key].into_iter().chain(kinds.iter().map(|kind| cell(rng, *kind))).collect()
    };
    (0..rows).map(row).collect()
}

type Given = BTreeMap<&'static str, String>;

fn delimited(rng: &mut StdRng, given: &mut Given) -> String {
    let quoting =
        *[Quoting::Standard; 4].iter().chain(&Quoting::ALL).nth(rng.random_range(0..8)).unwrap();
    let separator = *[",", ",", ";", "\t", "~~"].choose(rng).unwrap();
    if rng.random() || separator == "~~" || quoting == Quoting::Copy {
        given.extend([("separator", separator.into()), ("quoting", quoting.word().into())]);
    }
    let quotes_all = rng.random_ratio(1, 5);
    let write = |text: &String| {
        let is_plain = !text.contains(['\n', '\r', ',', ';', '\t']) && !text.starts_with('"');
        match quoting {
            Quoting::Copy if text == "\\N" => text.clone(),
            Quoting::Copy => text
                .replace('\\', "\\\\")
                .replace('\n', "\\\n")
                .replace(separator, &format!("\\{separator}")),
            Quoting::None => text.replace(['\n', '\r'], "").replace(separator, ""),
            _ if is_plain && !quotes_all => text.clone(),
            Quoting::Standard => format!("\"{}\"", text.replace('"', "\"\"")),
            Quoting::Backslash => {
                format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
            }
        }
    };
    let rows = table(rng);
    let width = rows.first().map_or(2, Vec::len);
    let names: Vec<_> = (0..width).map(|at| write(&format!("c{at}"))).collect();
    let ends = *[&["\n"][..], &["\n"], &["\r\n"], &["\n", "\n", "\r\n", "\r"]].choose(rng).unwrap();
    let trailing = if rng.random_ratio(1, 10) { separator } else { "" };
    let mut text = names.join(separator);
    for row in &rows {
        text.push_str(ends.choose(rng).unwrap());
        match rng.random_range(0..60) {
            0 => {}
            1 => text.push_str(&(separator.repeat(width - 1) + trailing)),
            _ => text.push_str(&(Vec::from_iter(row.iter().map(write)).join(separator) + trailing)),
        }
    }
    text.push_str(["", "\n", "\n", "\n\n"].choose(rng).unwrap());
    if rng.random_ratio(1, 6) {
        text.push_str("\nTotal\n");
        given.extend(
            rng.random_ratio(3, 4).then(|| ("footer_rows", rng.random_range(1..9).to_string())),
        );
    }
    text
}

fn json_lines(rng: &mut StdRng) -> String {
    let (colon, comma) = *[(":", ","), (": ", ", "), (" :", " ,")].choose(rng).unwrap();
    let end = *["\n", "\n", "\r\n", " "].choose(rng).unwrap();
    let mut text = String::new();
    for row in table(rng) {
        let mut members = Vec::new();
        for (at, cell) in row.iter().enumerate() {
            let is_bare =
                serde_json::from_str::<serde_json::Value>(cell).is_ok() && rng.random_ratio(9, 10);
            let value =
                if is_bare { cell.clone() } else { serde_json::Value::from(&**cell).to_string() };
            let key = if rng.random_ratio(1, 60) { rng.random_range(6..12) } else { at };
            if at == 0 || rng.random_ratio(19, 20) {
                members.push(format!("\"c{key}\"{colon}{value}"));
            }
        }
        if rng.random_ratio(1, 10) {
            members.shuffle(rng);
        }
        let members = members.join(comma);
        text.push_str(&match rng.random_range(0..600) {
            0 => format!("[{{{members}}},\n{{}}]"),
            1..10 => format!("\n {{\n{members}\n}}"),
            10..15 => format!("{{\"\\u00e9\\\"\":\"\\ud83d\\ude00\",{members}}}"),
            _ => format!("{{{members}}}"),
        });
        text.push_str(end);
    }
    text
}

/// Now and then a file is damaged.
fn bytes(rng: &mut StdRng, text: String) -> Vec<u8> {
    let mark = if rng.random_ratio(1, 8) { "\u{feff}" } else { "" };
    let mut bytes = format!("{mark}{text}").into_bytes();
    if rng.random_ratio(1, 4) {
        let at = rng.random_range(0..=bytes.len());
        match *b"\",\n\r\\\xFF0 \t\0".choose(rng).unwrap() {
            0 => bytes.truncate(at),
            byte => bytes.insert(at, byte),
        }
    }
    bytes
}

/// All that the first pass found out, but where the rows are.
fn findings(file: &TextFile) -> String {
    let TextFile { names, survey, notes, header, unproven_header, other_quoting, .. } = file;
    format!(
        "{:#?}",
        (names, survey, notes, header, unproven_header, other_quoting, &file.positions)
    )
}

type Cells = Vec<Option<String>>;

fn read(file: &TextFile, stretch: &Stretch) -> Vec<(Cells, RowMark)> {
    let columns: Vec<_> = (0..file.names.len()).map(|at| (at, Spelling::AsItIs)).collect();
    let marking = Marking { base: 0, digested: Some(&Digested::WholeRow) };
    let mut rows = Vec::new();
    let mut sink = |mut arrays: Vec<ArrayRef>, _| {
        let marks = arrays.pop().unwrap();
        let mut columns: Vec<_> =
            arrays.iter().map(|array| array.as_string::<i32>().iter()).collect();
        for mark in RowMark::read_all(&marks)? {
            let cells = columns.iter_mut().map(|cells| cells.next().unwrap().map(String::from));
            rows.push((cells.collect(), mark));
        }
        Ok(())
    };
    file.read(stretch, &columns, Some(marking), &mut sink).unwrap();
    rows
}

fn cells(rows: &[(Cells, RowMark)]) -> Vec<&Cells> {
    rows.iter().map(|(cells, _)| cells).collect()
}

/// The rows at the offsets of some marks are the rows that had those marks.
fn check_picking(file: &TextFile, rows: &[(Cells, RowMark)], rng: &mut StdRng, case: &str) {
    let picked: Vec<_> = rows.iter().filter(|_| rng.random()).cloned().collect();
    let offsets = picked.iter().map(|(_, mark)| mark.offsets.clone()).collect();
    assert_eq!(cells(&read(file, &Stretch::Picked(offsets))), cells(&picked), "{case}");
}

/// The log has each row's key, and for each run a digest that no run with other cells has.
fn check_log(
    file: &TextFile,
    log: &KeyLog,
    rows: &[(Cells, RowMark)],
    rng: &mut StdRng,
    case: &str,
) {
    let key = file.positions.iter().position(|at| *at == log.position).unwrap();
    let key_of = |(cells, _): &(Cells, _)| cells[key].as_ref().unwrap().parse::<i64>().unwrap();
    let integers = |array: &ArrayRef| array.as_primitive::<Int64Type>().values().to_vec();
    let keys: Vec<_> = (0..log.chunks()).flat_map(|at| integers(&log.keys(at).unwrap())).collect();
    assert_eq!(keys, Vec::from_iter(rows.iter().map(key_of)), "{case}");
    assert_eq!(log.is_rising, keys.is_sorted_by(|a, b| a < b), "{case}");
    if let Some((least, greatest)) = keys.iter().min().zip(keys.iter().max()) {
        assert_eq!(log.extent, [*least, *greatest], "{case}");
    }

    let mut rest = rows;
    let (mut offsets, mut picked) = (Vec::new(), Vec::new());
    let mut by_digest = BTreeMap::new();
    for chunk in 0..log.chunks() {
        let [firsts, marks, counts] = log.runs(chunk, 0).unwrap();
        let counts = counts.as_primitive::<UInt32Type>().values();
        for (at, mark) in RowMark::read_all(&marks).unwrap().enumerate() {
            let run = rest.split_off(..counts[at] as usize).unwrap();
            let grain = |row| key_of(row).div_euclid(KeyLog::GRAIN.into());
            assert_eq!(key_of(&run[0]), integers(&firsts)[at], "{case}");
            assert!(run.iter().all(|row| grain(row) == grain(&run[0])), "{case}");
            assert!(log.has_joined_rows || run.len() == 1, "{case}");
            assert_eq!(*by_digest.entry(mark.digest).or_insert(cells(run)), cells(run), "{case}");
            if rng.random() {
                offsets.push(mark.offsets);
                picked.extend(cells(run));
            }
        }
    }
    assert!(rest.is_empty(), "{case}");
    assert_eq!(cells(&read(file, &Stretch::Picked(offsets))), picked, "{case}");
}

#[tokio::test]
async fn the_fast_reading_of_a_file_is_the_plain_one() {
    let scratch = tempfile::NamedTempFile::new().unwrap();
    let twin = tempfile::NamedTempFile::new().unwrap();
    let mut met = BTreeMap::<&str, u64>::new();
    let seeds = std::env::var("CONCORD_TEST_SEEDS").map_or(0, |seeds| seeds.parse().unwrap());
    for seed in 0..SEEDS.max(seeds) {
        let rng = &mut StdRng::seed_from_u64(seed);
        let is_json = seed % 3 == 0;
        let mut given = Given::new();
        let null_text = ["", "N/A", "7", "a\"b"].choose(rng).filter(|_| rng.random_ratio(1, 4));
        given.extend(null_text.map(|text| ("null_text", text.to_string())));
        let text = if is_json { json_lines(rng) } else { delimited(rng, &mut given) };
        let mut objects = Vec::new();
        for file in [&scratch, &twin] {
            std::fs::write(file, bytes(rng, text.clone())).unwrap();
            let location =
                Location::parse(file.path().to_str().unwrap(), &BTreeMap::new()).unwrap();
            let Ok(Found::Files(members)) = location.find().await else { panic!("seed {seed}") };
            objects.push(members[0].object.clone());
        }
        let object = &objects[0];
        let mut options = TextOptions::new(|name| Vec::from_iter(given.get(name).cloned()));
        options.partner = Partner::Pending;
        let open = |object: &Object, reach| match is_json {
            true => TextFile::from_json(object.clone(), false, &options, reach, &Stop::default()),
            false => TextFile::from_delimited(object, false, &options, reach, &Stop::default()),
        };
        let usual = Reach::new(1, false);
        let plain =
            open(object, Reach { block_cells: 0, log_bytes: 0, piece_bytes: 1 << 40, ..usual });
        let reach = Reach {
            block_cells: *[20, block::BLOCK_CELLS].choose(rng).unwrap(),
            log_bytes: *[1, LOG_BYTES].choose(rng).unwrap(),
            rows_to_join: *[0, 0, ROWS_TO_JOIN].choose(rng).unwrap(),
            piece_bytes: object.size / rng.random_range(1..20) + 1,
            span_bytes: 1 << rng.random_range(3..9),
            threads: rng.random_range(1..3),
            ..usual
        };
        let case = &format!("seed {seed}, {given:?}, {reach:?}");
        // The pass over a twin, which may be damaged in another place, leaves its spans behind.
        let spans = (seed % 4 != 0).then(SharedSpans::join);
        let _ = open(&objects[1], reach);
        let left_behind = spans.as_ref().map(|spans| spans.waiting());
        let fast = open(object, reach);
        let has_taken = spans.map(|spans| spans.waiting()) < left_behind;
        *met.entry("shared spans").or_default() += u64::from(has_taken);
        let shown =
            |file: &Result<TextFile>| file.as_ref().map_or_else(|e| format!("{e:?}"), findings);
        assert_eq!(shown(&fast), shown(&plain), "{case}");
        let (Ok(plain), Ok(fast)) = (plain, fast) else {
            *met.entry("errors").or_default() += 1;
            continue;
        };
        let expected = read(&plain, &Stretch::WholeFile);
        assert_eq!(cells(&read(&fast, &Stretch::WholeFile)), cells(&expected), "{case}");
        let Some(segments) = fast.segments() else { continue };
        *met.entry("several segments").or_default() += u64::from(segments.len() > 2);
        let stretches = segments.iter().cloned().map(Stretch::Segment);
        let rows: Vec<_> = stretches.flat_map(|stretch| read(&fast, &stretch)).collect();
        assert_eq!(cells(&rows), cells(&expected), "{case}");
        check_picking(&fast, &rows, rng, case);
        if let Some(log) = fast.log() {
            *met.entry("logs").or_default() += 1;
            *met.entry("joined rows").or_default() += u64::from(log.has_joined_rows);
            check_log(&fast, log, &rows, rng, case);
        }
    }
    assert!(met.len() == 5 && met.values().all(|cases| *cases > SEEDS / 10), "{met:?}");
}
