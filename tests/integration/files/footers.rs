//! Parquet files whose meaning is partly in their footers. tests/writers/footers.py makes them.

use super::Desk;
use super::writers::run_script;
use crate::support::literal;

#[tokio::test]
async fn what_writers_put_in_a_footer_is_read() {
    let desk = Desk::with_postgres(
        r#"CREATE TABLE orders AS SELECT * FROM (VALUES (1, 'a'), (2, 'b'), (3, 'c')) t(order_id, item);
        CREATE TABLE spans (id int PRIMARY KEY, v interval);
        INSERT INTO spans VALUES (1, '02:30:00'), (2, '1 year 2 mons 3 days 0.5 s'), (3, '1000 hours');
        CREATE TABLE endless (id int PRIMARY KEY, day date, moments timestamp[]);
        INSERT INTO endless VALUES (1, 'infinity', '{-infinity}'), (2, '2030-01-01', '{2030-01-01}');
        CREATE TABLE far (id int PRIMARY KEY, top timestamp, list timestamp[], struct jsonb, map jsonb);
        INSERT INTO far VALUES (2, NULL, NULL, NULL, '{}'), (1, '9999-12-31 23:59:59.999999',
          '{"9999-12-31 23:59:59.999999",NULL}', '{"at": "0001-01-01"}', '{"k": ["9999-12-31T23:59:59.999999"]}');
        CREATE TABLE old AS SELECT day, ARRAY[day] AS days, day::timestamp AT TIME ZONE 'UTC' AS at
          FROM unnest('{0001-01-01,1582-10-04,1582-10-15,1970-01-01}'::date[]) day"#,
    )
    .await;
    run_script("footers.py", &[&desk.path("")]).await;
    an_index_of_pandas_is_a_column(&desk).await;
    extension_types_of_pandas_keep_their_meaning(&desk).await;
    an_interval_has_all_three_parts(&desk).await;
    times_beyond_the_usual_range_are_kept_at_any_depth(&desk).await;
    the_legacy_calendar_of_spark_is_followed(&desk).await;
}

fn file(desk: &Desk, name: &str) -> String {
    literal(&desk.path(&format!("{name}.parquet")))
}

async fn an_index_of_pandas_is_a_column(desk: &Desk) {
    let [low, high] = ["from_1", "from_101"].map(|name| file(desk, name));
    assert_eq!(desk.content(&format!("{low}, {high}")).await.counts(), (3, 3, 0));
    desk.same(&format!("'pg.orders', {low}, key => 'order_id'")).await;
    let by_item = desk.differences(&format!("{low}, {high}, key => 'item'")).await;
    assert_eq!(by_item[2], r#"changed|{"item":"c"}|order_id|3|103"#);
    assert_eq!(desk.concord.lines(&format!("SELECT sum(order_id) FROM {high}")).await, ["306"]);
    assert_eq!(desk.select("backwards.parquet").await, ["1|30", "2|20", "3|10"]);
    assert_eq!(desk.select("unnamed.parquet").await, ["2", "3"]);
}

async fn extension_types_of_pandas_keep_their_meaning(desk: &Desk) {
    desk.same(&format!("{}, {}", file(desk, "periods"), file(desk, "starts"))).await;
    let bins = format!("{}, {}, key => 'id'", file(desk, "left"), file(desk, "right"));
    assert_eq!(desk.content(&bins).await.counts(), (0, 0, 2));
    assert_eq!(desk.select("left.parquet").await[0], "1|{left: 0, right: 1, closed: left}");
}

async fn an_interval_has_all_three_parts(desk: &Desk) {
    let sides = format!("{}, {}, key => 'id'", file(desk, "month"), file(desk, "year"));
    let columns = format!("SELECT column_name FROM reconcile_diff({sides}) ORDER BY 1");
    assert_eq!(desk.concord.lines(&columns).await, ["deep", "v"]);
    desk.same(&format!("'pg.spans', {}, strategy => 'pushdown'", file(desk, "spans"))).await;
    assert_eq!(desk.select("year.parquet").await, ["1|12 mons|[{v: 12 mons}]"]);
}

async fn times_beyond_the_usual_range_are_kept_at_any_depth(desk: &Desk) {
    desk.same(&format!("'pg.endless', {}", file(desk, "endless"))).await;
    desk.same(&format!("'pg.far', {}", file(desk, "int96"))).await;
    let last = format!("SELECT list[1] FROM {} WHERE id = 1", file(desk, "int96"));
    assert_eq!(desk.concord.lines(&last).await, ["9999-12-31T23:59:59.999999"]);
}

async fn the_legacy_calendar_of_spark_is_followed(desk: &Desk) {
    for name in ["marked", "spark_2"] {
        desk.same(&format!("'pg.old', {}, key => 'day'", file(desk, name))).await;
    }
    for (name, first_row) in [
        ("spark_3", "0000-12-30|[0000-12-30]|0000-12-30T00:00:00"),
        ("only_int96", "0000-12-30|[0000-12-30]|0001-01-01T00:00:00"),
        // Its clock read 01:00, and Paris was 9 minutes and 21 seconds ahead of Greenwich.
        ("paris", "0001-01-01|[0001-01-01]|0001-01-01T00:50:39Z"),
    ] {
        assert_eq!(desk.select(&format!("{name}.parquet")).await[0], first_row, "{name}");
    }
}

#[tokio::test]
async fn arrays_equal_the_lists_of_text_files() {
    let desk = Desk::with_postgres(
        "CREATE TABLE t (id int PRIMARY KEY, n int[], s text[]); INSERT INTO t VALUES (1, '{1,2}', '{a}')",
    )
    .await;
    let same = desk.write("t.jsonl", r#"{"id": 1, "n": [1, 2.0], "s": ["a"]}"#);
    let sql = format!("SELECT * FROM reconcile_content('pg.t', {same}, strategy => 'pushdown')");
    let row = desk.concord.row(&sql).await;
    assert_eq!((&row["status"], row.int("values_read")), ("pass", 0));
    for other in ["[2, 1]", "[1, 2, null]", "[[1, 2]]", "[12]", "{}", "\"1,2\"", "null"] {
        let file = desk.write("t.jsonl", format!(r#"{{"id": 1, "n": {other}, "s": ["a"]}}"#));
        assert_eq!(desk.content(&format!("'pg.t', {file}")).await.counts(), (0, 0, 1), "{other}");
    }
}
