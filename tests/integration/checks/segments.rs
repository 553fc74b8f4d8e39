//! Where a pattern's rows lie: a planted segment is named, and random differences get none.

use std::fmt::Write;

use rand::prelude::*;
use tempfile::TempDir;

use crate::support::{Concord, Database, Kind, Proxy, literal};

const SEEDS: u64 = 60;
const FRENCH_DAY: &str = "country = 'FR' AND booked = '2026-03-14'";

#[tokio::test]
async fn french_payments_of_one_day_are_named_wherever_the_rows_are_counted() {
    let payments = "
        CREATE TABLE paid AS
        SELECT n AS id, 'EUR' AS currency, (ARRAY['DE', 'FR', 'IT', 'ES', 'NL'])[1 + n % 5] AS country,
               date '2026-03-10' + n / 535 AS booked, (10 + n % 89)::numeric(10,2) AS amount,
               timestamptz '2026-05-01 00:00+00' + n % 7 * interval '25 hours' AS settled_at
        FROM generate_series(0, 5349) n;
        CREATE TABLE copy AS SELECT * FROM paid WHERE settled_at <> '2026-05-02 01:00+00' OR country = 'FR';
        UPDATE copy SET amount = amount - 0.75 WHERE country = 'FR' AND booked = '2026-03-14';
        INSERT INTO copy SELECT id + 9000, NULL, country, booked, amount, settled_at FROM paid WHERE id % 401 = 0";
    let pg = Database::with(Kind::Postgres, payments).await;
    let proxy = Proxy::plain(&pg).await;
    let concord = Concord::new().await;
    concord.add_url("pg", &proxy.url, "").await;
    let findings = async |options: &str| {
        let sql = format!(
            "SELECT kind, row_count, segment, net_difference
             FROM reconcile_explain('pg.paid', 'pg.copy', key => 'id', {options}) ORDER BY kind"
        );
        concord.lines(&sql).await
    };
    let one_day =
        "settled_at >= '2026-05-02 00:00:00+00' AND settled_at < '2026-05-03 00:00:00+00'";
    let expected = [
        format!("changed|107|{FRENCH_DAY}|-80.25"),
        "extra|14|currency IS NULL|NULL".into(),
        format!("missing|612|{one_day}|NULL"),
    ];
    assert_eq!(findings("strategy => 'pushdown'").await, expected);
    assert_eq!(findings("strategy => 'stream'").await, expected);

    proxy.reset();
    let masked = findings("mask_columns => 'country, amount, currency'").await;
    assert_eq!(masked[..2], ["changed|107|booked = '2026-03-14'|NULL", "extra|14|NULL|NULL"]);
    assert!(!proxy.sent_text().contains("'FR'"));
}

#[tokio::test]
async fn each_engine_counts_a_segment() {
    let rows: Vec<_> = (0..600)
        .map(|n| {
            format!(
                "({n}, '{}', '2026-03-{} 0{}:30:00', {}, 5)",
                ["DE", "F''R", "IT"][n % 3],
                10 + n / 60,
                n % 10,
                n % 2 == 0
            )
        })
        .collect();
    for (kind, time) in [(Kind::Mysql, "datetime"), (Kind::Sqlite, "timestamp")] {
        let sql = format!(
            "CREATE TABLE a (id int PRIMARY KEY, land varchar(9), seen {time}, is_new boolean, n int);
             INSERT INTO a VALUES {};
             CREATE TABLE b (id int PRIMARY KEY, land varchar(9), seen {time}, is_new boolean, n int);
             INSERT INTO b SELECT * FROM a;
             UPDATE b SET n = 7 WHERE land = 'F''R' AND id BETWEEN 120 AND 239",
            rows.join(", ")
        );
        let database = Database::with(kind, &sql).await;
        let concord = Concord::over(&[("db", &database)]).await;
        let found = concord.row("SELECT * FROM reconcile_explain('db.a', 'db.b')").await;
        let segment = &found["segment"];
        assert_eq!(segment, "land = 'F''R' AND seen >= '2026-03-12' AND seen < '2026-03-14'");
        let within = format!(
            "SELECT * FROM reconcile_content('db.a', 'db.b', filter => {})",
            literal(segment)
        );
        let within = concord.row(&within).await;
        assert_eq!((within.int("source_rows"), within.int("changed")), (40, 40));
    }
}

/// Two CSV files whose columns are skewed, sorted, constant and mostly NULL. The amount differs where
/// `differs` says so of a row's country and day.
fn payments(
    folder: &TempDir,
    rng: &mut StdRng,
    rows: usize,
    differs: impl Fn(&mut StdRng, &str, usize) -> bool,
    missing_share: f64,
) -> String {
    let header = "id,currency,country,channel,booked,coupon,is_test,shop,amount\n";
    let mut texts = [header.to_owned(), header.to_owned()];
    for id in 0..rows {
        let country = *["US", "US", "US", "US", "US", "DE", "FR", "FR"].choose(rng).unwrap();
        let channel = if rng.random_bool(0.93) { "web" } else { "phone" };
        let day = 1 + id * 20 / rows;
        let coupon = if rng.random_bool(0.8) { "" } else { "SPRING" };
        let (is_test, shop) = (rng.random_bool(0.5), rng.random_range(0..40));
        let start =
            format!("{id},EUR,{country},{channel},2026-03-{day:02},{coupon},{is_test},{shop}");
        writeln!(texts[0], "{start},{id}.5").unwrap();
        let amount = id + usize::from(differs(rng, country, day));
        if !rng.random_bool(missing_share) {
            writeln!(texts[1], "{start},{amount}.5").unwrap();
        }
    }
    let paths = ["a.csv", "b.csv"].map(|name| folder.path().join(name));
    paths.iter().zip(texts).for_each(|(path, text)| std::fs::write(path, text).unwrap());
    let [source, target] = paths.map(|path| literal(path.to_str().unwrap()));
    format!("SELECT * FROM reconcile_explain({source}, {target}, key => 'id')")
}

#[tokio::test]
async fn random_differences_get_no_segment() {
    let seeds = std::env::var("CONCORD_TEST_SEEDS").map_or(SEEDS, |text| text.parse().unwrap());
    let concord = Concord::new().await;
    let mut patterns = 0;
    let mut named = Vec::new();
    for seed in 0..seeds {
        let folder = TempDir::new().unwrap();
        let rng = &mut StdRng::seed_from_u64(seed);
        let [changed, missing] = [(); 2].map(|()| *[0.015, 0.03, 0.1, 0.4].choose(rng).unwrap());
        let sql = payments(&folder, rng, 400, |rng, _, _| rng.random_bool(changed), missing);
        for finding in concord.rows(&sql).await {
            patterns += u64::from(finding.int("row_count") >= 5);
            named.extend(finding.get("segment").map(|segment| format!("seed {seed}: {segment}")));
        }
    }
    assert!(patterns > seeds, "only {patterns} patterns were large enough");
    // One check in a thousand may have a segment by chance.
    assert!(named.len() as u64 <= seeds / 1000, "{named:?}");
}

#[tokio::test]
async fn a_planted_segment_is_named_among_noise_and_from_a_sample() {
    let concord = Concord::new().await;
    // The last table is too large for its sample to hold it all.
    for (seed, rows) in [(0, 2000), (1, 2000), (2, 3000), (3, 40_000)] {
        let folder = TempDir::new().unwrap();
        let differs = |rng: &mut StdRng, country: &str, day| {
            (country, day) == ("FR", 14) || rng.random_bool(0.0005)
        };
        let sql = payments(&folder, &mut StdRng::seed_from_u64(seed), rows, differs, 0.0);
        assert_eq!(concord.row(&sql).await.get("segment"), Some(FRENCH_DAY), "seed {seed}");
    }
}

#[tokio::test]
async fn a_large_table_is_counted_only_for_a_pattern_that_its_first_rows_bear_out() {
    let tables = "
        CREATE TABLE a AS SELECT n AS id, 'EUR' AS currency, n % 50 AS shop, 1 AS amount
        FROM generate_series(1, 110000) n;
        CREATE VIEW anywhere AS SELECT id, currency, shop, amount + (id % 3001 = 0)::int AS amount FROM a;
        CREATE VIEW one_shop AS SELECT id, currency, shop, amount + (id % 3000 = 7)::int AS amount FROM a";
    let pg = Database::with(Kind::Postgres, tables).await;
    let proxy = Proxy::plain(&pg).await;
    let concord = Concord::new().await;
    concord.add_url("pg", &proxy.url, "").await;
    for (target, segment, is_scanned) in
        [("anywhere", None, false), ("one_shop", Some("shop = 7"), true)]
    {
        proxy.reset();
        let sql = format!("SELECT * FROM reconcile_explain('pg.a', 'pg.{target}', key => 'id')");
        assert_eq!(concord.row(&sql).await.get("segment"), segment);
        let sent = proxy.sent_text();
        let counts: Vec<_> = sent.split('\0').filter(|text| text.contains("'EUR'")).collect();
        assert!(counts.iter().any(|sql| sql.contains("LIMIT 1000")), "{counts:?}");
        assert_eq!(counts.iter().any(|sql| !sql.contains("LIMIT 1000")), is_scanned, "{counts:?}");
    }
}

#[tokio::test]
async fn a_day_is_named_by_its_date_before_its_timestamp() {
    let tables = "
        CREATE TABLE a AS SELECT n AS id, at, at::date AS booked
        FROM generate_series(0, 239) n, LATERAL (SELECT timestamp '2026-03-01' + n * interval '1 hour') t(at);
        CREATE VIEW b AS SELECT * FROM a WHERE booked <> '2026-03-04'";
    let pg = Database::with(Kind::Postgres, tables).await;
    let concord = Concord::over(&[("pg", &pg)]).await;
    let sql = "SELECT segment FROM reconcile_explain('pg.a', 'pg.b', key => 'id')";
    assert_eq!(concord.lines(sql).await, ["booked = '2026-03-04'"]);
}
