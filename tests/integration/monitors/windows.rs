//! Windows by id, by time and by partition, in single calls and from run to run.

use chrono::{DateTime, TimeDelta, Utc};

use super::{ORDERS, shop_and_dw};
use crate::support::{Concord, Database, Kind, Row, assert_contains};

/// A row for each hour around the night when Paris puts its clocks back, and one that is all NULL.
const HOURS: &str = "
    CREATE TABLE t AS
    SELECT n AS id, at, at AT TIME ZONE 'UTC' AS utc, at AT TIME ZONE 'Europe/Paris' AS paris,
           at::date AS day, to_char(at, 'YYYYMMDD')::int AS day_number,
           to_char(at, 'YYYY-MM-DD') AS day_text, to_char(at, 'DD/MM/YYYY') AS day_french
    FROM generate_series(0, 24 * 10 - 1) n,
         LATERAL (SELECT timestamptz '2025-10-24 00:00Z' + n * interval '1 hour' AS at) a;
    INSERT INTO t (id) VALUES (1000);
    ALTER TABLE t ADD PRIMARY KEY (id)";

fn content(table: &str, options: &str) -> String {
    format!("SELECT * FROM reconcile_content('shop.{table}', 'dw.{table}', {options})")
}

pub async fn monitor(concord: &Concord, query: &str) {
    concord.execute(&format!("CREATE OR REPLACE MONITOR m SCHEDULE '1 day' AS {query}")).await;
}

/// Runs the monitor `m`, and gives its one row of `concord.results`.
pub async fn run(concord: &Concord) -> Row {
    let run_id = concord.row("RUN MONITOR m").await.int("run_id");
    concord.row(&format!("SELECT * FROM concord.results WHERE run_id = {run_id}")).await
}

pub async fn run_briefly(concord: &Concord) -> String {
    let result = run(concord).await;
    let cells = ["status", "window_from", "window_to", "source_rows"];
    cells.map(|name| result.get(name).unwrap_or("NULL")).join("|")
}

fn window_end(result: &Row) -> DateTime<Utc> {
    DateTime::parse_from_str(&result["window_to"], "%Y-%m-%d %H:%M:%S%.f%#z").unwrap().to_utc()
}

async fn on_both(shop: &Database, dw: &Database, sql: &str) {
    dw.execute(sql).await;
    shop.execute(sql).await;
}

#[tokio::test]
async fn successive_single_calls_cover_every_row_once() {
    let (_shop, _dw, concord) = shop_and_dw(HOURS).await;
    let times = ["2025-10-25 12:00", "2025-10-28 00:00"];
    let paris = "window_time_zone => 'Europe/Paris',";
    for (column, options, [first, second], expected) in [
        ("id", "", ["36", "96"], [37, 60, 144]),
        ("at", "", times, [38, 61, 144]),
        ("utc", "", times, [38, 61, 144]),
        ("at", paris, times, [36, 62, 145]),
        ("paris", paris, times, [36, 62, 145]),
        ("day", "", ["2025-10-25", "2025-10-31"], [49, 145, 49]),
        ("day_number", "window_format => 'yyyyMMdd',", ["20251025", "20251031"], [49, 145, 49]),
        ("day_text", "window_format => 'yyyy-MM-dd',", ["2025-10-25", "2025-10-31"], [49, 145, 49]),
        (
            "day_french",
            "window_format => 'dd/MM/yyyy',",
            ["25/10/2025", "31/10/2025"],
            [49, 145, 49],
        ),
    ] {
        let mut counts = Vec::new();
        for bounds in [
            format!("window_to => '{first}'"),
            format!("window_from => '{first}', window_to => '{second}'"),
            format!("window_from => '{second}'"),
        ] {
            let options = format!("window_column => '{column}', {options} {bounds}");
            let result = concord.row(&content("t", &options)).await;
            assert_eq!(&result["status"], "pass", "{options}");
            assert_contains(&result["notes"], &["deletes behind the window are not seen"]);
            counts.push(result.int("source_rows"));
        }
        // 240 rows, and the last one once by its id or in each window by its NULL.
        assert_eq!(counts, expected, "{column} {options}");
    }
}

#[tokio::test]
async fn a_window_by_id_moves_on_a_pass_and_holds_on_a_failure_or_an_error() {
    let (shop, dw, concord) = shop_and_dw(ORDERS).await;
    monitor(&concord, &content("orders", "window_column => 'id'")).await;
    assert_eq!(run_briefly(&concord).await, "pass|NULL|100|100");
    assert_eq!(run_briefly(&concord).await, "pass|100|100|0");
    shop.execute("INSERT INTO orders (id) VALUES (101), (102)").await;
    assert_eq!(run_briefly(&concord).await, "fail|100|102|2");
    dw.execute("ALTER TABLE orders RENAME TO away").await;
    assert_eq!(run_briefly(&concord).await, "error|NULL|NULL|NULL");
    dw.execute("ALTER TABLE away RENAME TO orders; INSERT INTO orders (id) VALUES (101), (102)")
        .await;
    on_both(&shop, &dw, "INSERT INTO orders (id) VALUES (110)").await;
    assert_eq!(run_briefly(&concord).await, "pass|100|110|3");

    dw.execute("DELETE FROM orders WHERE id = 5").await;
    assert_eq!(run_briefly(&concord).await, "pass|110|110|0");
    let watermark = "SELECT window_column, watermark FROM concord.watermarks";
    assert_eq!(concord.lines(watermark).await, ["id|110"]);
    concord.execute("ALTER MONITOR m RESET WINDOW").await;
    assert_eq!(run_briefly(&concord).await, "fail|NULL|110|103");
}

#[tokio::test]
async fn a_window_can_always_advance_and_overlap_for_late_commits() {
    let (shop, _dw, concord) =
        shop_and_dw(&format!("{ORDERS} DELETE FROM orders WHERE id = 98")).await;
    let options = "window_column => 'id', window_advance => 'always', window_overlap => 5";
    monitor(&concord, &content("orders", options)).await;
    assert_eq!(run_briefly(&concord).await, "pass|NULL|100|99");
    shop.execute("INSERT INTO orders (id) VALUES (98), (120)").await;
    assert_eq!(run(&concord).await.counts(), (2, 0, 0));
    assert_eq!(run_briefly(&concord).await, "fail|120|120|1");
}

#[tokio::test]
async fn windows_by_time_leave_no_gap_on_any_engine() {
    for (kind, column_type) in
        [(Kind::Postgres, "timestamptz"), (Kind::Mysql, "datetime(6)"), (Kind::Sqlite, "timestamp")]
    {
        let table = format!("CREATE TABLE t (id int PRIMARY KEY, at {column_type})");
        let (shop, dw) = (Database::with(kind, &table).await, Database::with(kind, &table).await);
        let concord = Concord::over(&[("shop", &shop), ("dw", &dw)]).await;
        monitor(&concord, &content("t", "window_column => 'at'")).await;
        for round in 0..3 {
            let end = window_end(&run(&concord).await);
            // The last instant of this window, and the first of the next.
            let [last, first] = [0, 1].map(|micros| {
                (end + TimeDelta::microseconds(micros)).format("%Y-%m-%d %H:%M:%S%.6f").to_string()
            });
            let rows = format!("({round}, '{last}'), ({round} + 10, '{first}')");
            on_both(&shop, &dw, &format!("INSERT INTO t VALUES {rows}")).await;
        }
        let seen = "SELECT status, source_rows FROM concord.results ORDER BY run_id";
        assert_eq!(concord.lines(seen).await, ["pass|0", "pass|1", "pass|1"], "{kind:?}");
    }
}

#[tokio::test]
async fn a_window_ends_a_lag_before_the_run_rounded_down_in_its_zone() {
    let (_shop, _dw, concord) = shop_and_dw(HOURS).await;
    let options = "window_column => 'at', window_lag => '10 minutes', window_round => '1 hour',
                   window_time_zone => 'Asia/Kolkata'";
    monitor(&concord, &content("t", options)).await;
    let result = run(&concord).await;
    let (start, end) =
        (result["started_at"].parse::<DateTime<Utc>>().unwrap(), window_end(&result));
    assert!(result["window_to"].contains(":30:00"), "{result:?}");
    assert!((10..70).contains(&(start - end).num_minutes()), "{result:?}");
}

#[tokio::test]
async fn a_stale_copy_is_changed_and_not_missing() {
    let (shop, _dw, concord) = shop_and_dw(HOURS).await;
    monitor(&concord, &content("t", "window_column => 'at'")).await;
    assert_eq!(run(&concord).await.int("source_rows"), 241);
    shop.execute("UPDATE t SET at = now() WHERE id = 7").await;
    assert_eq!(run(&concord).await.counts(), (0, 0, 1));
}

#[tokio::test]
async fn windows_by_partition_leave_no_gap() {
    let today = Utc::now().date_naive();
    let days = format!(
        "CREATE TABLE t AS SELECT n AS id, day, to_char(day, 'YYYYMMDD')::int AS day_number,
                                  to_char(day, 'DD/MM/YYYY') AS day_french
         FROM generate_series(2, 41) n, LATERAL (SELECT date '{today}' - n AS day) d"
    );
    let (_shop, _dw, concord) = shop_and_dw(&days).await;
    for window in [
        "window_column = 'day'",
        "window_column = 'day_number', window_format = 'yyyyMMdd'",
        "window_column = 'day_french', window_format = 'dd/MM/yyyy'",
    ] {
        concord
            .execute(&format!("CREATE OR REPLACE PAIR p FROM shop.t TO dw.t WITH ({window})"))
            .await;
        monitor(&concord, "SELECT * FROM reconcile_content(pair => 'p')").await;
        concord.execute("ALTER MONITOR m RESET WINDOW").await;
        let mut counts = Vec::new();
        // A lag that shrinks stands in for the days that pass.
        for lag in [30, 20, 1] {
            concord.execute(&format!("ALTER PAIR p SET (window_lag = '{lag} days')")).await;
            counts.push(run(&concord).await.int("source_rows"));
        }
        assert!(counts.iter().all(|count| *count >= 10), "{window}: {counts:?}");
        assert_eq!(counts.iter().sum::<i64>(), 40, "{window}: {counts:?}");
    }
}

#[tokio::test]
async fn a_partition_that_is_still_filling_is_read_again() {
    let table = "CREATE TABLE t (id int PRIMARY KEY, day date, day_number int, month text, at timestamp(0))";
    let (shop, _dw, concord) = shop_and_dw(table).await;
    for window in [
        "window_column => 'day'",
        "window_column => 'day', window_round => '1 day'",
        "window_column => 'day_number', window_format => 'yyyyMMdd'",
        "window_column => 'month', window_format => 'yyyy-MM'",
        "window_column => 'at'",
    ] {
        shop.execute("DELETE FROM t").await;
        monitor(&concord, &content("t", window)).await;
        assert_eq!(&run(&concord).await["status"], "pass");
        let row = "1, current_date, to_char(now(), 'YYYYMMDD')::int, to_char(now(), 'YYYY-MM'), date_trunc('second', now())";
        shop.execute(&format!("INSERT INTO t SELECT {row}")).await;
        assert_eq!(run(&concord).await.counts(), (1, 0, 0), "{window}");
    }
}

#[tokio::test]
async fn each_table_of_a_schema_has_its_own_watermark() {
    let tables = ["good", "bad"].map(|name| ORDERS.replace("orders", name)).concat();
    let (shop, _dw, concord) = shop_and_dw(&tables).await;
    shop.execute("INSERT INTO bad (id) VALUES (101)").await;
    monitor(&concord, "SELECT * FROM reconcile_all('shop', 'dw', window_column => 'id')").await;
    concord.execute("RUN MONITOR m").await;
    let watermark = concord.row("SELECT * FROM concord.watermarks").await;
    assert!(watermark["source_table"].ends_with("good"), "{watermark:?}");
    assert_eq!(&watermark["watermark"], "100");
}

#[tokio::test]
async fn both_sides_select_the_same_rows_whatever_their_zones() {
    let (shop, dw, concord) = shop_and_dw(HOURS).await;
    concord.add_url("west", &shop.url, "time_zone = 'America/New_York'").await;
    dw.execute("CREATE VIEW zoneless AS SELECT id, utc AS at FROM t").await;
    let noon = "window_to => '2025-10-25 12:00', window_time_zone => 'Europe/Paris'";
    for (sides, window, rows) in [
        ("'west.t', 'dw.t'", "'day', window_to => '2025-10-25'", "49"),
        (
            "'dw.t', 'west.t'",
            "'day_number', window_format => 'yyyyMMdd', window_to => 20251025",
            "49",
        ),
        // The clocks go back two hours after this midnight.
        ("'west.t', 'dw.t'", "'day', window_from => '2025-11-02'", "1"),
        ("'shop.t', 'dw.zoneless'", &format!("'at', {noon}"), "36"),
    ] {
        let sql = format!(
            "SELECT source_value, target_value FROM reconcile_metric({sides}, window_column => {window})"
        );
        assert_eq!(concord.lines(&sql).await, [format!("{rows}|{rows}")], "{sql}");
    }
}

#[tokio::test]
async fn a_window_that_starts_in_a_repeated_hour_takes_in_all_of_it() {
    let (_shop, _dw, concord) = shop_and_dw(HOURS).await;
    let options = "window_column => 'paris', window_time_zone => 'Europe/Paris',
                   window_from => '2025-10-26 02:30+02', window_to => '2025-10-26 03:00'";
    // 02:00 twice, 03:00 and NULL.
    assert_eq!(concord.row(&content("t", options)).await.int("source_rows"), 4);
}

#[tokio::test]
async fn a_given_end_does_not_move_the_watermark_past_rows_yet_to_come() {
    let (shop, _dw, concord) = shop_and_dw(HOURS).await;
    for window in ["'id', window_to => 5000", "'at', window_to => '2999-01-01'"] {
        monitor(&concord, &content("t", &format!("window_column => {window}"))).await;
        assert_eq!(&run(&concord).await["status"], "pass");
        shop.execute("INSERT INTO t (id, at) VALUES (1001, now())").await;
        assert_eq!(run(&concord).await.counts(), (1, 0, 0), "{window}");
        shop.execute("DELETE FROM t WHERE id = 1001").await;
    }
}

#[tokio::test]
async fn a_window_that_can_hold_no_row_is_refused_or_noted() {
    let (shop, dw, concord) = shop_and_dw(ORDERS).await;
    for (options, reason) in [
        ("window_from => 10, window_to => 9", "window_from is after window_to"),
        ("window_lag => -5", "window_lag must be a number from 0 up"),
    ] {
        let sql = content("orders", &format!("window_column => 'id', {options}"));
        assert_contains(&concord.error(&sql).await.message, &[reason]);
    }
    monitor(&concord, &content("orders", "window_column => 'id'")).await;
    assert!(!run(&concord).await["notes"].contains("behind the watermark"));
    on_both(&shop, &dw, "DELETE FROM orders WHERE id > 5").await;
    assert_contains(&run(&concord).await["notes"], &["largest value is behind the watermark"]);
}

#[tokio::test]
async fn the_notes_do_not_show_a_masked_columns_largest_value() {
    let (_shop, _dw, concord) = shop_and_dw(ORDERS).await;
    let options = "window_column => 'id', window_lag => 0, mask_columns => 'id'";
    assert_contains(&concord.row(&content("orders", options)).await["notes"], &["up to ***;"]);
}

#[tokio::test]
async fn a_masked_columns_largest_value_is_not_shown_as_a_watermark() {
    let table = "CREATE TABLE t (card bigint PRIMARY KEY); INSERT INTO t VALUES (4111)";
    let (shop, dw, concord) = shop_and_dw(table).await;
    monitor(&concord, &content("t", "window_column => 'card', mask_columns => 'card'")).await;
    assert_eq!(run_briefly(&concord).await, "pass|NULL|***|1");
    on_both(&shop, &dw, "INSERT INTO t VALUES (4112), (4113)").await;
    assert_eq!(run_briefly(&concord).await, "pass|***|***|2");
    assert_eq!(concord.lines("SELECT watermark FROM concord.watermarks").await, ["***"]);
}
