//! The faster ways to hash: PostgreSQL's own functions, lanes on MariaDB, and one scan for a file.

use crate::support::{Concord, Database, Kind, Proxy};

/// Each pair would collide under `hashint8`, `hash_numeric`, `hash_record` or a careless chain.
#[tokio::test]
async fn the_native_hash_tells_apart_what_other_hashes_fold() {
    let pairs = [
        "(1, 0, 0, 0, '', '')|(4294967296, 0, 0, 0, '', '')",
        "(0, 0, 0, 0, '', '')|(4294967297, 0, 0, 0, '', '')",
        "(0, 0, 0, 0, '', '')|(NULL, 0, 0, 0, '', '')",
        "(1, 2, 0, 0, '', '')|(2, 1, 0, 0, '', '')",
        "(1, 1, 0, 0, '', '')|(2, 2, 0, 0, '', '')",
        "(0, 0, 1.5, 0, '', '')|(0, 0, -1.5, 0, '', '')",
        "(0, 0, 0, 0, '', '')|(0, 0, 0, NULL, '', '')",
        "(0, 0, 0, 0, '', '')|(0, 0, 0, 5e-324, '', '')",
        "(0, 0, 0, 0, '', '')|(0, 0, 0, 0, NULL, '')",
        "(0, 0, 0, 0, 'a', '')|(0, 0, 0, 0, '', 'a')",
        "(0, 0, 0, 0, 'a', 'a')|(0, 0, 0, 0, 'A', 'a')",
    ];
    let database = Database::postgres().await;
    for (side, name) in ["a", "b"].iter().enumerate() {
        let row = |(id, pair): (usize, &&str)| {
            format!("({id}, {}", &pair.split('|').nth(side).unwrap()[1..])
        };
        let rows: Vec<_> = pairs.iter().enumerate().map(row).collect();
        let alike = ["(99, 1, 1, 1.50, '-0', 'x', NULL)", "(99, 1, 1, 1.5, 0, 'x', NULL)"][side];
        database
            .execute(&format!(
                "CREATE TABLE {name} (id int PRIMARY KEY, i int8, j int8, n numeric, f float8, s text, t text);
                 INSERT INTO {name} VALUES {}, {alike}",
                rows.join(", ")
            ))
            .await;
    }
    for (options, is_native) in [("", true), ("egress = 'hashes'", false)] {
        let (proxy, concord) = (Proxy::plain(&database).await, Concord::new().await);
        concord.add_url("db", &proxy.url, options).await;
        let verdict = concord.row("SELECT * FROM reconcile_content('db.a', 'db.b')").await;
        assert_eq!(verdict.counts(), (0, 0, pairs.len() as i64));
        assert_eq!(proxy.sent_text().contains("SUM((hash"), is_native);
    }
}

/// The types that the server hashes without printing them, at the edges of their ways.
#[tokio::test]
async fn decimals_and_times_are_hashed_alike_in_a_file_and_told_apart_on_the_server() {
    let columns = [
        ("numeric(20, 8)", "0|1|-1|10000|0.0001|0.00000001|12345.678|-12345.678|100010001|NaN"),
        (
            "date",
            "2000-01-01|1999-12-31|0001-01-01|9999-12-31|10000-01-01|0044-03-15 BC|infinity|-infinity",
        ),
        // The halves of the second and third fold to 0, as those of the first do.
        (
            "timestamp",
            "2000-01-01|2000-01-01 01:11:34.967297|1999-12-31 23:59:59.999999|0001-01-01|\
             9999-12-31 23:59:59.999999|10000-01-01|0001-12-31 23:00 BC|infinity|-infinity",
        ),
        (
            "timestamptz",
            "2000-01-01Z|2000-01-01 00:00+02|0001-01-01 00:00+01|10000-01-01 00:30+01|infinity",
        ),
        ("uuid", "00000000-0000-0000-0000-000000000000|00000000-0000-0000-0000-000000000001"),
    ];
    let database = Database::postgres().await;
    let (proxy, concord) = (Proxy::plain(&database).await, Concord::new().await);
    concord.add_url("db", &proxy.url, "").await;
    let folder = tempfile::TempDir::new().unwrap();
    for (at, (ty, values)) in columns.into_iter().enumerate() {
        // Each value meets every other, NULL and itself.
        database
            .execute(&format!(
                "CREATE TABLE v{at} AS SELECT unnest(string_to_array('{values}|', '|', ''))::{ty} AS v;
                 CREATE TABLE p{at} AS SELECT row_number() OVER () AS id, a.v AS a, b.v AS b FROM v{at} a, v{at} b;
                 CREATE TABLE a{at} AS SELECT id, a AS v FROM p{at};
                 CREATE TABLE b{at} AS SELECT id, b AS v FROM p{at}"
            ))
            .await;
        let lines = format!("SELECT concat(id, ',', v) AS line FROM b{at}");
        let lines: Vec<_> =
            database.query(&lines).await.iter().map(|row| row["line"].to_owned()).collect();
        let file = folder.path().join(format!("b{at}.csv"));
        std::fs::write(&file, format!("id,v\n{}\n", lines.join("\n"))).unwrap();
        let count = values.split('|').count() as i64 + 1;
        for target in [format!("db.b{at}"), file.display().to_string()] {
            let check =
                format!("SELECT * FROM reconcile_content('db.a{at}', '{target}', key => ['id'])");
            assert_eq!(
                concord.row(&check).await.counts(),
                (0, 0, count * (count - 1)),
                "{ty} in {target}"
            );
        }
    }
    for hash in ["hash_numeric_extended(\"v\"", "timestamp_send(\"v\"", "uuid_hash_extended(\"v\""]
    {
        assert!(proxy.sent_text().contains(hash), "{hash}");
    }
}

/// The statistics are set to those of a large table. Keys differ in the first bucket and the last,
/// and beyond them.
#[tokio::test]
async fn many_scattered_buckets_of_a_table_in_key_order_are_drilled_with_a_seek_each() {
    let database = Database::with(
        Kind::Postgres,
        "CREATE TABLE a (id int PRIMARY KEY, v text) WITH (autovacuum_enabled = false);
         CREATE TABLE b (LIKE a INCLUDING ALL) WITH (autovacuum_enabled = false);
         INSERT INTO a SELECT n, 'v' FROM generate_series(-3000, 3000) n;
         INSERT INTO b SELECT n, CASE WHEN n % 20 = 0 THEN 'w' ELSE 'v' END
           FROM generate_series(-3002, 3003) n WHERE n % 1000 <> 1;
         ANALYZE a, b; UPDATE pg_class SET reltuples = 200000 WHERE relname IN ('a', 'b')",
    )
    .await;
    let (proxy, concord) = (Proxy::plain(&database).await, Concord::new().await);
    concord.add_url("db", &proxy.url, "").await;
    let keys = |options| {
        format!(
            "SELECT row_key FROM reconcile_diff('db.a', 'db.b', buckets => 1500{options}) ORDER BY 1"
        )
    };
    let pushed = concord.lines(&keys("")).await;
    assert!(proxy.sent_text().contains("LATERAL (SELECT"));
    assert_eq!(pushed.len(), 301 + 3 + 4);
    assert_eq!(pushed, concord.lines(&keys(", strategy => 'stream'")).await);
}

#[tokio::test]
async fn a_large_table_on_mariadb_is_read_in_lanes_within_the_cap() {
    for (ty, key) in
        [("int", "n"), ("varchar(20)", "concat(CASE n % 2 WHEN 0 THEN 'k' ELSE 'K' END, n)")]
    {
        let create = format!(
            "CREATE TABLE t (id {ty} PRIMARY KEY, n int); INSERT INTO t SELECT {key}, n FROM"
        );
        let original =
            Database::with(Kind::Postgres, &format!("{create} generate_series(1, 130000) n")).await;
        let copy = format!(
            "{create} (SELECT seq AS n FROM seq_1_to_130002) s WHERE n % 10000 <> 7;
             UPDATE t SET n = 0 WHERE n % 10000 = 9; ANALYZE TABLE t"
        );
        let copy = Database::with(Kind::Mysql, &copy).await;
        for (most, options) in [(3, ""), (3, ", strategy => 'stream'"), (1, "")] {
            let (proxy, concord) =
                (Proxy::plain(&copy).await, Concord::over(&[("shop", &original)]).await);
            concord.add_url("dw", &proxy.url, &format!("max_connections = {most}")).await;
            let verdict = concord
                .row(&format!("SELECT * FROM reconcile_content('shop.t', 'dw.t'{options})"))
                .await;
            assert_eq!(
                (verdict.counts(), verdict.int("target_rows")),
                ((13, 2, 13), 129_989),
                "{ty}"
            );
            // One is kept free, and is opened only if a query lasts.
            assert!((most - 1..=most).contains(&proxy.most_connections()));
            assert_eq!(proxy.sent_text().contains("OR `id` IS NULL)"), most > 1, "{ty}");
        }
    }
}

#[tokio::test]
async fn a_streamed_table_is_read_once_however_many_rows_differ() {
    let tables = "CREATE TABLE a AS SELECT 'k' || n AS id, 'private' || n AS s FROM generate_series(1, 3000) n;
                  CREATE TABLE b AS SELECT id, upper(s) AS s FROM a";
    let database = Database::with(Kind::Postgres, tables).await;
    let (proxy, concord) = (Proxy::plain(&database).await, Concord::new().await);
    concord.add_url("db", &proxy.url, "").await;
    let check =
        "SELECT * FROM reconcile_content('db.a', 'db.b', key => ['id'], strategy => 'stream')";
    assert_eq!(concord.row(check).await.counts(), (0, 0, 3000));
    assert_eq!(proxy.received_text().matches("private").count(), 3000);
}

#[tokio::test]
async fn the_rows_of_a_text_key_are_fetched_by_its_index() {
    let (pg, my) = super::orders().await;
    let (proxy, concord) = (Proxy::plain(&my).await, Concord::over(&[("shop", &pg)]).await);
    concord.add_url("dw", &proxy.url, "").await;
    let diff = "SELECT row_key FROM reconcile_diff('shop.orders', 'dw.orders', key => ['code'])";
    assert_eq!(concord.lines(diff).await.len(), 6);
    assert!(proxy.sent_text().contains("`code` IN ('K-"));

    // A key that is not plain ASCII is found by its digest.
    my.execute("UPDATE orders SET code = 'Ké 9' WHERE id = 9").await;
    assert!(concord.lines(diff).await.contains(&r#"{"code":"Ké 9"}"#.to_owned()));
}
