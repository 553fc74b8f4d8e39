//! Keys of every shape are spread over many buckets, so that a few differences cost few digests.

use crate::support::{Concord, Database, Kind, Proxy};

const ROWS: i64 = 6000;

/// A key: its columns, and their values in row `n`, in SQL that both engines take.
struct Key {
    columns: &'static str,
    values: &'static str,
    /// An index can find its ranges.
    has_ranges: bool,
}

const KEYS: [Key; 9] = [
    Key { columns: "a int, b bigint", values: "n % 3, n", has_ranges: true },
    // One tenant has most rows, and its ids rise in even steps from below zero.
    Key {
        columns: "a int, b bigint",
        values: "CASE WHEN n % 5 = 0 THEN n ELSE 77 END, n * 1000 - 70000",
        has_ranges: true,
    },
    Key { columns: "a bigint", values: "(n % 3 - 1) * 4000000000000000000 + n", has_ranges: true },
    Key { columns: "a bigint", values: "n % 2 * 1000000000000 + n", has_ranges: true },
    Key {
        columns: "a smallint, b int, c decimal(12)",
        values: "n % 2, n % 3, n",
        has_ranges: true,
    },
    Key {
        columns: "a date, b int",
        values: "CASE WHEN n < 4000 THEN DATE '2024-02-29' ELSE DATE '2024-03-01' END, n",
        has_ranges: true,
    },
    Key { columns: "a int, b varchar(9)", values: "n % 15, concat('k', n)", has_ranges: true },
    Key { columns: "a int, b varchar(9)", values: "n % 2, concat('k', n)", has_ranges: false },
    Key { columns: "a varchar(9), b int", values: "concat('t', n % 3), n", has_ranges: false },
];

/// Makes a table in which `v` is the row's number. On the target, 2 rows are missing and 4 changed.
async fn create(database: &Database, table: &str, columns: &str, values: &str, is_target: bool) {
    let names: Vec<_> = columns.split(", ").map(|column| &column[..1]).collect();
    let (numbers, analyze) = match database.kind {
        Kind::Postgres => (format!("generate_series(1::int8, {ROWS}) n"), "ANALYZE"),
        _ => (
            format!("(SELECT CAST(seq AS SIGNED) AS n FROM seq_1_to_{ROWS}) numbers"),
            "ANALYZE TABLE",
        ),
    };
    let rows = match is_target {
        true => format!(
            "CASE WHEN n % 1500 = 1 THEN -n ELSE n END FROM {numbers} WHERE n NOT IN (2000, {ROWS})"
        ),
        false => format!("n FROM {numbers}"),
    };
    let sql = format!(
        "CREATE TABLE {table} ({columns}, v int, PRIMARY KEY ({}));
         INSERT INTO {table} SELECT {values}, {rows}; {analyze} {table}",
        names.join(", ")
    );
    database.execute(&sql).await;
}

struct Sides {
    concord: Concord,
    proxy: Proxy,
}

impl Sides {
    async fn new(source: &Database, target: &Database) -> Self {
        let proxy = Proxy::plain(source).await;
        let concord = Concord::over(&[("target", target)]).await;
        concord.add_url("source", &proxy.url, "").await;
        Self { concord, proxy }
    }

    /// Checks a table in ranges of 1,000 rows, and gives how many snapshots that took on the source.
    async fn snapshots_to_check(&self, table: &str, options: &str) -> usize {
        self.proxy.reset();
        let sql = format!(
            "SELECT * FROM reconcile_content('source.{table}', 'target.{table}', range_rows => 1000{options})"
        );
        let row = self.concord.row(&sql).await;
        let rows = (row.int("source_rows"), row.int("target_rows"));
        assert_eq!((row.counts(), rows), ((2, 0, 4), (ROWS, ROWS - 2)), "{sql}");
        assert!(row.int("changed_upper_bound") < 200, "{sql}: {row:?}");
        self.proxy.sent_text().matches("pg_export_snapshot").count()
    }
}

#[tokio::test]
async fn a_key_is_split_on_as_many_columns_as_it_takes() {
    let (pg, my) = tokio::join!(Database::postgres(), Database::mysql());
    let sides = Sides::new(&pg, &my).await;
    for (at, key) in KEYS.iter().enumerate() {
        let table = format!("t{at}");
        tokio::join!(
            create(&pg, &table, key.columns, key.values, false),
            create(&my, &table, key.columns, key.values, true)
        );
        // The audit works out each sampled row's bucket again, without the sources' SQL.
        let snapshots = sides.snapshots_to_check(&table, ", audit_rows => 200").await;
        assert_eq!(snapshots > 3, key.has_ranges, "{}: {snapshots}", key.values);

        let sql = format!("SELECT * FROM reconcile_content('source.{table}', 'target.{table}')");
        let row = sides.concord.row(&sql).await;
        let suspects = my.query(&row["target_drilldown_sql"]).await;
        assert!(suspects.len() < 200, "{}: {}", key.values, suspects.len());
        assert_eq!(suspects.iter().filter(|row| row.int("v") < 0).count(), 4, "{}", key.values);
    }
    assert!(sides.snapshots_to_check("t0", ", strategy => 'stream'").await > 3);
}

#[tokio::test]
async fn keys_with_nulls_and_odd_values_are_in_one_interval() {
    let table = "CREATE TABLE t (a date, b numeric(12), v int, UNIQUE (a, b));
        INSERT INTO t SELECT CASE n WHEN 1 THEN NULL WHEN 2 THEN 'infinity' ELSE date '2024-01-01' + n % 2 END,
          CASE n WHEN 3 THEN NULL WHEN 4 THEN 'NaN'::numeric ELSE n END, n FROM generate_series(1, 6000) n;
        ANALYZE t";
    let (source, target) =
        tokio::join!(Database::with(Kind::Postgres, table), Database::with(Kind::Postgres, table));
    target.execute("UPDATE t SET v = -v WHERE v <= 4; DELETE FROM t WHERE v IN (5, 6000)").await;
    let sides = Sides::new(&source, &target).await;
    assert!(sides.snapshots_to_check("t", ", key => 'a, b', audit_rows => 6000").await > 3);
}

#[tokio::test]
async fn uuids_are_bucketed_by_their_prefix_where_both_sides_can_seek_on_it() {
    let (pg, my) = tokio::join!(Database::postgres(), Database::mysql());
    let sides = Sides::new(&pg, &my).await;
    let random = "md5(concat(n))";
    // As in version 7, the first digits are a time. They come in two bursts.
    let timed = "concat('018', n % 2, lpad(concat(n), 8, '0'), right(md5(concat(n)), 20))";
    let counted = "lpad(concat(n), 32, '0')";
    for (at, (tenant, digits, on_mariadb, has_ranges)) in [
        (false, random, "binary(16)", true),
        (false, timed, "binary(16)", true),
        (true, random, "binary(16)", true),
        (false, counted, "binary(16)", false),
        (false, counted, "uuid", false),
    ]
    .into_iter()
    .enumerate()
    {
        let table = format!("t{at}");
        let (column, value) = if tenant { ("a int, ", "n % 3, ") } else { ("", "") };
        let in_mariadb =
            if on_mariadb == "uuid" { digits.into() } else { format!("unhex({digits})") };
        create(&pg, &table, &format!("{column}k uuid"), &format!("{value}{digits}::uuid"), false)
            .await;
        create(
            &my,
            &table,
            &format!("{column}k {on_mariadb}"),
            &format!("{value}{in_mariadb}"),
            true,
        )
        .await;
        let snapshots = sides.snapshots_to_check(&table, ", audit_rows => 200").await;
        assert_eq!(snapshots > 3, has_ranges, "{table}: {snapshots}");
    }
}

#[tokio::test]
async fn incremental_passes_over_the_unchanged_buckets_of_intervals_and_uuids() {
    let (source, target) = tokio::join!(Database::postgres(), Database::postgres());
    let concord = Concord::over(&[("a", &source), ("b", &target)]).await;
    for (table, columns, values) in
        [("t", "a int, b int", "n % 3, n"), ("u", "k uuid", "md5(n::text)::uuid")]
    {
        tokio::join!(
            create(&source, table, columns, values, false),
            create(&target, table, columns, values, true)
        );
        let sql = format!(
            "SELECT * FROM reconcile_content('a.{table}', 'b.{table}', incremental => true, range_rows => 1000)"
        );
        // A transaction that is open elsewhere on the server makes recent rows count as written.
        crate::support::eventually("a run passes over rows", async || {
            let row = concord.row(&sql).await;
            assert_eq!(row.counts(), (2, 0, 4));
            row["notes"].contains("had not changed")
        })
        .await;
        target.execute(&format!("UPDATE {table} SET v = 0 WHERE v = 3333")).await;
        assert_eq!(concord.row(&sql).await.counts(), (2, 0, 5));
    }
}
