//! What a check's rows and evidence come to: results, differences and watermarks.

use concord_report::{Difference, ProposedWatermark};
use concord_store::history::{CheckRecord, WatermarkMove};

use super::*;

fn window(table: &str, column: &str, to: &str) -> Evidence {
    Evidence {
        source_table: table.into(),
        target_table: "copy".into(),
        watermark: Some(ProposedWatermark {
            window_column: column.into(),
            value: to.into(),
            even_on_failure: false,
            is_masked: false,
            scope: String::new(),
        }),
        ..Evidence::default()
    }
}

fn bench() -> Bench {
    let bench = Bench::new();
    bench.create("m", "1 hour", &[], "a b");
    bench
}

fn watermarks(bench: &Bench) -> Vec<String> {
    let mut lines = bench.lines("watermarks", "source_table watermark");
    lines.sort();
    lines
}

#[tokio::test]
async fn a_watermark_moves_only_when_all_rows_of_its_tables_allow() {
    let bench = bench();
    let always = |table| {
        let mut evidence = window(table, "id", "5");
        evidence.watermark.as_mut().unwrap().even_on_failure = true;
        evidence
    };
    let rows = [
        [("a", "pass"), ("a", "pass")],
        [("b", "pass"), ("b", "fail")],
        [("c", "pass"), ("c", "fail")],
        [("d", "fail"), ("d", "error")],
        [("e", "pass"), ("e", "unheard of")],
    ];
    let plain = ["a", "b", "e", "filtered out"].map(|table| window(table, "id", "5"));
    bench.answer(rows.as_flattened(), [plain.into(), vec![always("c"), always("d")]].concat());
    bench.run("m").await;
    assert_eq!(watermarks(&bench), ["a|5", "c|5"]);
    assert_eq!(bench.lines("overview", "total consistent inconsistent errors"), ["5|1|2|2"]);

    bench.answer(&[("a", "pass")], vec![window("a", "id", "9")]);
    bench.sql.answer.lock().error = Some("the connection was lost");
    bench.run("m").await;
    assert_eq!(watermarks(&bench), ["a|5", "c|5"]);
}

#[tokio::test]
async fn of_two_windows_on_one_pair_the_nearer_end_is_saved() {
    let bench = bench();
    bench.answer(&[("a", "pass")], vec![window("a", "id", "10"), window("a", "id", "9")]);
    bench.run("m").await;
    assert_eq!(watermarks(&bench), ["a|9"]);
    bench.answer(&[("a", "pass")], vec![window("a", "id", "20"), window("a", "day", "2026")]);
    bench.run("m").await;
    assert_eq!(watermarks(&bench), ["a|9"]);
    assert!(bench.lines("runs", "summary")[1].contains("windows on two columns"));
}

#[tokio::test]
async fn a_watermark_is_not_used_for_another_column_or_query() {
    let bench = bench();
    for (column, to) in [("id", "5"), ("id", "7"), ("version", "2")] {
        bench.answer(&[("a", "pass")], vec![window("a", column, to)]);
        bench.run("m").await;
    }
    assert_eq!(bench.lines("results", "window_from window_to"), ["NULL|5", "5|7", "NULL|2"]);
    assert!(bench.sql.given.lock().last().unwrap().is_empty());
    bench.create("m", "2 hours", &[], "a b");
    assert_eq!(watermarks(&bench), ["a|2"]);
    bench.create("m", "2 hours", &[], "a c");
    assert_eq!(watermarks(&bench), [""; 0]);
}

#[tokio::test]
async fn a_watermark_without_scopes_takes_those_of_a_run_that_fails() {
    let bench = bench();
    let in_scope = |scope: &str| {
        let mut evidence = window("a", "id", "9");
        evidence.watermark.as_mut().unwrap().scope = scope.into();
        evidence
    };
    bench.run("m").await;
    let to = crate::watermarks::watermark_at(&window("a", "id", "5").watermark.unwrap());
    let record = CheckRecord {
        run_id: 1,
        monitor: "m".into(),
        check: "main".into(),
        query: "a b".into(),
        results: Vec::new(),
        voided: Vec::new(),
        adopted: Vec::new(),
        moves: vec![WatermarkMove { tables: ("a".into(), "copy".into()), from: None, to }],
    };
    bench.sql.store.save_check(&record, bench.monitors.now()).unwrap();
    for scope in ["first", "first", "second"] {
        bench.answer(&[("a", "fail")], vec![in_scope(scope)]);
        bench.run("m").await;
    }
    assert_eq!(bench.lines("results", "window_from")[1..], ["5", "5", "NULL"]);
    assert_eq!(watermarks(&bench), [""; 0]);
}

#[tokio::test]
async fn a_reset_during_a_run_holds() {
    let bench = bench();
    bench.answer(&[("a", "pass")], vec![window("a", "id", "5")]);
    bench.run("m").await;
    bench.hold_checks();
    bench.launch("m");
    tokio::task::yield_now().await;
    bench.sql.store.reset_watermarks("m", |_, _| false).unwrap();
    bench.sql.gate.add_permits(1);
    bench.settle().await;
    assert_eq!(bench.lines("results", "window_from"), ["NULL", "5"]);
    assert_eq!(watermarks(&bench), [""; 0]);
}

#[tokio::test]
async fn differences_are_kept_once_with_a_row_that_failed() {
    let bench = bench();
    let differences = vec![Difference { kind: Some("missing".into()), ..Difference::default() }];
    let evidence = Evidence { differences, more_differences: true, ..window("a", "id", "5") };
    bench.answer(&[("b", "fail"), ("a", "pass"), ("a", "fail"), ("a", "fail")], vec![evidence]);
    bench.run("m").await;
    assert_eq!(bench.lines("differences", "result_id source_table kind"), ["3|a|missing"]);
    assert_eq!(bench.lines("results", "more_differences"), ["0", "0", "1", "0"]);
}

#[tokio::test]
async fn rows_beyond_the_limit_still_decide() {
    let bench = bench();
    let mut rows = vec![("a", "skipped"); 10_000];
    rows.extend([("b", "pass"), ("b", "fail"), ("b", "fail")]);
    bench.answer(&rows, vec![window("b", "id", "5")]);
    bench.run("m").await;
    let (_, last) = bench.sql.store.results(1).unwrap().pop().unwrap();
    assert_eq!(last.summary.unwrap(), "2 more rows have this status.");
    assert_eq!(bench.lines("runs", "status"), ["fail"]);
    assert_eq!(watermarks(&bench), [""; 0]);
}
