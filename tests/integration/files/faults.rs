//! A file that is ragged, cut off or corrupt is an error, and never a shorter table.

use std::sync::Arc;

use arrow::array::Int64Array;
use concord_error::ErrorKind;
use concord_federation::adapter::{Opening, Scan};
use futures::TryStreamExt;

use super::writers::{compressed, parquet, utf16, workbook, zipped};
use super::{Desk, whole};
use crate::support::assert_contains;

fn numbered(rows: usize) -> String {
    "id,name\n".to_owned()
        + &(1..=rows).map(|id| format!("{id},n{}\n", id * 7919)).collect::<String>()
}

fn halved(mut bytes: Vec<u8>) -> Vec<u8> {
    bytes.truncate(bytes.len() / 2);
    bytes
}

#[tokio::test]
async fn a_broken_file_is_an_error_with_its_line() {
    let desk = Desk::new().await;
    let (good, long) = (desk.write("good.csv", numbered(2)), numbered(3000));
    let ids = || parquet(vec![("id", Arc::new(Int64Array::from_iter_values(0..999)) as _)]);
    let mut half_a_unit = utf16(&format!("\u{feff}{}", numbered(2)), u16::to_le_bytes);
    half_a_unit.pop();
    let mut cases: Vec<(&str, Vec<u8>, &[&str])> = vec![
        (
            "wide.csv",
            "id,name\n1,a\n2,b,c\n3,d\n".into(),
            &["line 3: it has 3 cells, but the header has 2"],
        ),
        ("all_wide.csv", "id,name\na,b,c\nd,e,f\n".into(), &["line 2: it has 3 cells"]),
        ("short.csv", format!("{long}3001").into(), &["line 3002: it has 1 cell,"]),
        (
            "after_lines.csv",
            "id,name\r\n1,\"a\r\nb\"\r\n\r\n2\r\n".into(),
            &["line 5: it has 1 cell,"],
        ),
        ("open.csv", "id,name\n1,a\n2,\"b\n3,c\n".into(), &["line 3: a quote is never closed"]),
        ("open.tsv", "id\tname\n1\t\"a\n2\tb\n".into(), &["line 2: a quote is never closed"]),
        (
            "stray.csv",
            "id,name\n1,\"a\n2,\"b\"\n".into(),
            &["line 3: text follows", "starts on line 2"],
        ),
        ("twice.csv", "id,name,id\n1,a,1\n".into(), &["line 1", "\"id\" twice"]),
        (
            "mixed.csv",
            b"id,name\n1,\xc3\xa9\n2,\xe9\n".to_vec(),
            &["line 3: it is not valid UTF-8", "encoding"],
        ),
        ("odd.csv", half_a_unit, &["line 3: it is not valid UTF-16LE"]),
        ("empty.csv", Vec::new(), &["it is empty"]),
        (
            "binary.csv",
            (0..=255).cycle().map(|byte: u8| byte / 9).take(999).collect(),
            &["Give encoding"],
        ),
        ("cut.jsonl", "{\"id\": 1}\n{\"id\": 2, \"na".into(), &["line 2: the JSON is cut off"]),
        (
            "torn.jsonl",
            "{\"id\": 1}\n{\"id\": 2\n{\"id\": 3}\n".into(),
            &["line 3", "starts on line 2"],
        ),
        ("cut.json", "[\n{\"id\": 1},\n{\"id\": 2}".into(), &["line 3: the JSON is cut off"]),
        ("comma.json", "[{\"id\": 1},\n]".into(), &["line 2", "where a row should be"]),
        ("scalar.jsonl", "{\"id\": 1}\n2\n".into(), &["line 2", "must be an object"]),
        (
            "twice.jsonl",
            "{\"id\": 1}\n{\"id\": 2, \"id\": 3}\n".into(),
            &["line 2", "\"id\" twice"],
        ),
        ("cut.parquet", halved(ids()), &["cannot be read as Parquet"]),
        (
            "hollow.parquet",
            [&ids()[..4], &[0xff; 200], &ids()[204..]].concat(),
            &["cannot be read as Parquet"],
        ),
        ("cut.xlsx", halved(workbook(&[("S", "id\nn:1")], false)), &["cut off or corrupt"]),
        ("page.xls", "<html><table>".into(), &["not a workbook"]),
        ("tabs.xls", "id\tname\n1\ta\n".into(), &["not a workbook", ".tsv"]),
        ("lines.csv", "{\"id\": 1, \"name\": \"a\"}\n".into(), &["it holds JSON", ".jsonl"]),
        ("two.zip", zipped(&[("a.csv", "id\n"), ("b.csv", "id\n")]), &["holds 2 files"]),
    ];
    for name in ["cut.csv.gz", "cut.csv.zst", "cut.csv.bz2", "cut.csv.xz"] {
        let mut bytes = compressed(name.rsplit('.').next().unwrap(), long.as_bytes());
        bytes.truncate(bytes.len() - 3);
        cases.push((name, bytes, &["cut off or corrupt"]));
    }
    for (name, content, parts) in cases {
        let file = desk.write(name, content);
        desk.refuses(&format!("{good}, {file}"), &[&[name, "target side"][..], parts].concat())
            .await;
        let error = desk.concord.error(&format!("SELECT count(id) FROM {file}")).await;
        assert_contains(&whole(&error), parts);
    }
}

#[tokio::test]
async fn a_count_of_rows_reads_a_text_file_to_its_end() {
    let desk = Desk::new().await;
    let cut = desk.write("cut.csv", numbered(500) + "501");
    for sql in [
        format!("SELECT count(*) FROM {cut}"),
        format!("SELECT * FROM reconcile_metric({cut}, {cut})"),
    ] {
        assert_contains(&desk.concord.error(&sql).await.message, &["line 502"]);
    }
}

#[tokio::test]
async fn a_file_that_changes_between_passes_is_an_error() {
    let desk = Desk::new().await;
    desk.write("t.csv", numbered(9));
    let opened = concord_federation::files::open(
        &Default::default(),
        &desk.path("t.csv"),
        &Opening::default(),
        true,
    )
    .await
    .unwrap();
    let scan = || {
        opened.clone().scan(Scan { columns: vec![0], ..Scan::default() }).try_collect::<Vec<_>>()
    };
    assert_eq!(scan().await.unwrap()[0].num_rows(), 9);
    desk.write("t.csv", numbered(8));
    assert_eq!(scan().await.unwrap_err().kind, ErrorKind::DataChanged);
}
