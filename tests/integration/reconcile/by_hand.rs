//! `sql/examples/by_hand.sql` between PostgreSQL and MariaDB: what it finds, and what it fetches.

use std::collections::BTreeSet;

use regex::Regex;

use super::orders;
use crate::support::{
    Concord, Database, Output, Proxy, assert_contains, concord_command, repository_path,
};

const SUBQUERY: &str = "(SELECT bucket FROM differing_buckets)";
/// It costs the same queries as [`SUBQUERY`], and gives every bucket.
const ALL_BUCKETS: &str =
    "(SELECT bucket FROM differing_buckets UNION ALL SELECT value FROM range(256))";

/// The tables of [`orders`] in the columns that the script names, each behind a proxy.
struct Shop {
    postgres: Database,
    mariadb: Database,
    proxies: [Proxy; 2],
}

impl Shop {
    async fn new() -> Self {
        let (postgres, mariadb) = orders().await;
        for (database, timestamp) in [(&postgres, "timestamp"), (&mariadb, "datetime")] {
            let reshape = format!(
                "ALTER TABLE orders DROP COLUMN code;
                 ALTER TABLE orders RENAME COLUMN secret TO customer;
                 ALTER TABLE orders ADD placed_at {timestamp} DEFAULT '1987-06-05 04:03:02'"
            );
            database.execute(&reshape).await;
        }
        let proxies = [Proxy::plain(&postgres).await, Proxy::plain(&mariadb).await];
        Self { postgres, mariadb, proxies }
    }

    /// Runs a script with `concord check`. The proxies then hold the bytes of this run alone.
    async fn check(&self, script: &str) -> Output {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, script).unwrap();
        self.proxies.iter().for_each(Proxy::reset);
        let mut command = concord_command();
        command.env("SHOP_URL", &self.proxies[0].url).env("DW_URL", &self.proxies[1].url);
        Output::of(command.arg("check").arg(file.path()).spawn().unwrap()).await
    }

    fn bytes_received(&self) -> [usize; 2] {
        self.proxies.each_ref().map(|proxy| proxy.received().len())
    }
}

fn script() -> String {
    std::fs::read_to_string(repository_path("sql/examples/by_hand.sql")).unwrap()
}

/// The rows that a report names, as `reconcile_diff` gives their `kind` and `row_key`.
fn named_rows(report: &str) -> BTreeSet<String> {
    let line = Regex::new(r"order (\d+) is (\w+)").unwrap();
    line.captures_iter(report)
        .map(|found| format!("{}|{{\"id\":{}}}", &found[2], &found[1]))
        .collect()
}

#[tokio::test]
async fn it_finds_the_rows_that_the_built_in_check_finds_and_fetches_no_value() {
    let shop = Shop::new().await;
    let concord = Concord::over(&[("pg", &shop.postgres), ("my", &shop.mariadb)]).await;
    let built_in = "SELECT kind, row_key FROM reconcile_diff('pg.orders', 'my.orders')";
    let built_in = BTreeSet::from_iter(concord.lines(built_in).await);
    assert_eq!(built_in.len(), 6);

    let report = shop.check(&script()).await.exits(1).stdout;
    assert_eq!(named_rows(&report), built_in);
    assert_contains(&report, &["FAIL  metric", "PASS  schema", "FAIL  content"]);
    // An amount as text, or in PostgreSQL's binary form: 777 and two more digits in base 10,000.
    let value = r"(?s-u)private|1987-06|777[0-2]\d{3}\.2[56]|\x00\x02\x03\x09..\x09\xC4";
    let value = regex::bytes::Regex::new(value).unwrap();
    let bucket_sums = Regex::new(r"sum\(.*md5\(.*customer.*group by").unwrap();
    for proxy in &shop.proxies {
        assert!(!value.is_match(&proxy.received()));
        let sent = proxy.sent_text().to_lowercase();
        assert!(bucket_sums.is_match(&sent), "{sent}");
    }

    // Over 1,900 rows are in buckets that match. Their keys and digests, at 20 bytes or more a row,
    // stay home too.
    let few_digests = shop.bytes_received();
    let unfiltered = script().replace(SUBQUERY, ALL_BUCKETS);
    assert_eq!(named_rows(&shop.check(&unfiltered).await.exits(1).stdout), built_in);
    for (few, all) in few_digests.into_iter().zip(shop.bytes_received()) {
        assert!(few + 1900 * 20 < all, "{few} bytes against {all}");
    }

    // The recording does show values when they are sent.
    let plain = format!("{} SELECT * FROM shop.orders; SELECT * FROM dw.orders;", script());
    shop.check(&plain).await;
    assert!(shop.proxies.iter().all(|proxy| value.is_match(&proxy.received())));
}

#[tokio::test]
async fn it_passes_an_exact_copy_and_names_unlike_columns() {
    let shop = Shop::new().await;
    let faulty_rows = "DELETE FROM orders WHERE id IN (5, 17, 640, 1200, 1999, 2500)";
    shop.postgres.execute(faulty_rows).await;
    shop.mariadb.execute(faulty_rows).await;
    assert_contains(&shop.check(&script()).await.exits(0).stdout, &["3 passed"]);

    shop.postgres.execute("ALTER TABLE orders ADD note text").await;
    shop.mariadb.execute("ALTER TABLE orders MODIFY id bigint, ADD loaded_on date").await;
    assert_contains(
        &shop.check(&script()).await.exits(1).stdout,
        &[
            "FAIL  schema",
            "note is not in the target",
            "loaded_on is not in the source",
            "id is integer against bigint",
            "PASS  content",
        ],
    );
}
