//! JSON and JSON Lines.

use super::Desk;
use super::writers::{compressed, utf16};
use crate::support::assert_contains;

const ROWS: [&str; 3] = [
    r#"{"id": 1, "fullName": "Zo\u00eb", "code": "007", "amount": 1234.50, "born": "2026-01-31"}"#,
    r#"{"born": "04.03.2026", "amount": "-0,25", "code": "010", "fullName": "O\"Neil, Pat", "id": 2}"#,
    r#"{"id": 3, "fullName": "two\nlines", "code": null}"#,
];

#[tokio::test]
async fn every_layout_of_json_is_the_same_table() {
    let desk = Desk::with_postgres("").await;
    let (lines, array) = (ROWS.join("\n") + "\n", format!("[\n  {}\n]\n", ROWS.join(",\n  ")));
    for (name, content, note) in [
        ("t.jsonl", lines.clone().into_bytes(), ""),
        ("spark.json", lines.clone().into(), ""),
        ("t.ndjson", format!("\u{feff}{}", lines.replace('\n', "\r\n\r\n")).into(), ""),
        ("t.jsonl.gz", compressed("gz", lines.as_bytes()), ""),
        ("array.json", array.clone().into(), ""),
        ("indented.json", array.replace(", \"", ",\n\t\"").into(), ""),
        ("powershell.json", utf16(&format!("\u{feff}{array}"), u16::to_le_bytes), "UTF-16LE"),
        ("api.json", format!(r#"{{"data": {array}}}"#).into(), "the rows are in \"data\""),
    ] {
        let notes = desk.same(&format!("'pg.people', {}", desk.write(name, content))).await;
        assert_contains(&notes, &[note]);
    }
    let both = desk.write("both.json", format!(r#"{{"people": {array}, "pets": [{{"id": 1}}]}}"#));
    desk.refuses(&format!("'pg.people', {both}"), &["\"people\", \"pets\"", "Give sheet"]).await;
    desk.same(&format!("'pg.people', {both}, sheet => 'people'")).await;
}

#[tokio::test]
async fn json_keeps_digits_empty_texts_and_nested_values() {
    let desk = Desk::with_postgres(
        r#"CREATE TABLE t (id bigint PRIMARY KEY, n numeric, note text, doc jsonb, ok boolean);
           INSERT INTO t VALUES (9007199254740993, 0.12345678901234567890123, '', '{"a": [1, {"b": 2}]}', true),
             (2, 1.234, NULL, '"text"', false), (3, NULL, NULL, '[1]', NULL)"#,
    )
    .await;
    let file = desk.write(
        "t.jsonl",
        r#"{"id": 9007199254740993, "n": 0.12345678901234567890123, "note": "", "doc": {"a":[1,{"b":2.0}]}, "ok": true}
           {"id": 2, "n": 1.234, "note": "", "doc": "text", "ok": false}
           {"id": 3, "doc": [1]}"#,
    );
    let sides = format!("'pg.t', {file}, decimal_mark => ','");
    assert_eq!(desk.differences(&sides).await, ["changed|{\"id\":2}|note|NULL|"]);
    let schema = format!("SELECT DISTINCT status FROM reconcile_schema('pg.t', {file})");
    assert_eq!(desk.concord.lines(&schema).await, ["pass"]);
}

#[tokio::test]
async fn a_key_of_the_last_row_is_a_column() {
    let desk = Desk::new().await;
    let file = desk.write("t.jsonl", "{\"id\": 1}\n".repeat(20_000) + "{\"id\": 2, \"late\": 5}");
    let sql = format!("SELECT count(*), sum(late) FROM {file}");
    assert_eq!(desk.concord.lines(&sql).await, ["20001|5"]);
}

#[tokio::test]
async fn members_beside_the_rows_are_left_out_only_by_sheet() {
    let desk = Desk::with_postgres("CREATE TABLE t AS SELECT 1 AS id").await;
    let write = |name: &str, beside: &str| {
        desk.write(name, format!(r#"{{"lines": [{{"id": 1}}], {beside}}}"#))
    };
    for (one, other) in [
        (r#""total": 10"#, r#""total": 99"#),
        (r#""tags": ["a"]"#, r#""tags": "a""#),
        (r#""head": {"n": 1}"#, r#""foot": {"n": 1}"#),
    ] {
        let sides = format!("{}, {}", write("a.json", one), write("b.json", other));
        desk.refuses(&sides, &["beside the rows", "sheet => 'lines'"]).await;
        desk.same(&format!("{sides}, sheet => 'lines'")).await;
        desk.same(&format!("{}, {}", write("a.json", one), write("b.json", one))).await;
    }
    let sides = format!("'pg.t', {}", write("a.json", r#""total": 10"#));
    desk.refuses(&sides, &["\"total\"", "sheet => 'lines'"]).await;
    desk.refuses(&format!("{sides}, sheet => 'total'"), &["sheet => 'lines'"]).await;
    desk.same(&format!("{sides}, sheet => 'lines'")).await;
    desk.refuses_to_select("a.json", &["sheet => 'lines'"]).await;
}

#[tokio::test]
async fn strings_of_json_stay_strings() {
    let desk = Desk::new().await;
    let write = |name: &str, value: &str| desk.write(name, format!(r#"{{"id": 1, "v": {value}}}"#));
    for (one, other, changed) in [
        (r#""1.10""#, r#""1.1""#, 1),
        (r#""1.10""#, "1.1", 1),
        (r#""1,000""#, r#""1000""#, 1),
        (r#""true""#, r#""TRUE""#, 1),
        (r#""[1.0]""#, r#""[1]""#, 1),
        ("1.10", "1.1", 0),
        (r#""2026-01-31T10:00:00""#, r#""2026-01-31 10:00:00""#, 0),
    ] {
        let sides = format!("{}, {}, key => 'id'", write("a.jsonl", one), write("b.jsonl", other));
        assert_eq!(desk.content(&sides).await.counts(), (0, 0, changed), "{one} {other}");
    }
    desk.write("t.jsonl", r#"{"v": "1.10"} {"v": "2.500"}"#);
    assert_eq!(desk.select("t.jsonl").await, ["1.10", "2.500"]);
}

#[tokio::test]
async fn a_string_equals_no_other_value_of_another_json_file() {
    let desk = Desk::new().await;
    // Other rows come first, so that the two stand among values of each type, and in a block.
    let write = |name: &str, usual: &str, value: &str| {
        let values = std::iter::repeat_n(usual, 20).chain([value]).chain([usual; 5]);
        let line = |(id, value)| format!("{{\"id\":{id},\"v\":{value}}}\n");
        desk.write(name, (1..).zip(values).map(line).collect::<String>())
    };
    for (string, value, form) in [
        (r#""5""#, "5", "number"),
        (r#""true""#, "true", "boolean"),
        (r#""{\"a\":1}""#, r#"{"a":1}"#, "json"),
        (r#""[1]""#, "[1]", "json"),
    ] {
        for usual in ["null", "7", "false", "[7]", r#""word""#, r#""2026-01-31""#] {
            let (a, b) = (write("a.jsonl", usual, string), write("b.jsonl", usual, value));
            let sides = format!("{a}, {b}, key => 'id'");
            assert_eq!(desk.content(&sides).await.counts(), (0, 0, 1), "{string} among {usual}");
            desk.same(&format!("{sides}, compare_as => 'v = {form}'")).await;
        }
    }
    let (a, b) = (write("a.jsonl", r#""5""#, "1.0"), write("b.jsonl", r#""5""#, "1"));
    assert_contains(&desk.same(&format!("{a}, {b}, key => 'id'")).await, &["v: compared as json"]);
    // CSV has no strings.
    let csv = desk.write("t.csv", "v\n5\n6\n");
    desk.same(&format!("{csv}, {}", desk.write("t.jsonl", r#"{"v": "5"} {"v": 6}"#))).await;
}

#[tokio::test]
async fn a_document_that_was_encoded_twice_differs_from_a_json_column() {
    let desk = Desk::with_postgres(
        r#"CREATE TABLE once (id int PRIMARY KEY, doc jsonb); INSERT INTO once VALUES (1, '{"a": 1}');
           CREATE TABLE twice AS SELECT id, to_jsonb(doc::text) AS doc FROM once"#,
    )
    .await;
    let file = desk.write("t.jsonl", r#"{"id": 1, "doc": "{\"a\": 1}"}"#);
    desk.needs(&format!("'pg.once', {file}"), "compare_as => ['doc = json']").await;
    desk.same(&format!("'pg.twice', {file}, key => 'id'")).await;
    let sql = "SELECT summary FROM reconcile_explain('pg.once', 'pg.twice')";
    let summary = desk.concord.lines(sql).await.concat();
    assert_contains(&summary, &["doc is inside a JSON string in the target"]);
}
