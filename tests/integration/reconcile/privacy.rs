//! What leaves a database, as recorded on the wire.

use super::{PLANTED, orders};
use crate::support::{Concord, Database, Proxy, assert_contains};

struct Recorded {
    concord: Concord,
    proxies: [Proxy; 2],
    _databases: (Database, Database),
}

impl Recorded {
    async fn new(options: &str) -> Self {
        let (pg, my) = orders().await;
        let proxies = [Proxy::plain(&pg).await, Proxy::plain(&my).await];
        let concord = Concord::new().await;
        concord.add_url("pg", &proxies[0].url, options).await;
        concord.add_url("my", &proxies[1].url, options).await;
        Self { concord, proxies, _databases: (pg, my) }
    }

    /// For each side, how often it sent `text`.
    fn times_sent(&self, text: &str) -> [usize; 2] {
        self.proxies.each_ref().map(|proxy| proxy.received_text().matches(text).count())
    }

    /// For each side, how many of the codes `K-1`, `K-2`, … it sent. The first two characters alone
    /// turn up by chance, in a salt or a cancel key.
    fn codes_sent(&self) -> [usize; 2] {
        let code = regex::bytes::Regex::new("K-[1-9]").unwrap();
        self.proxies.each_ref().map(|proxy| code.find_iter(&proxy.received()).count())
    }

    /// How many amounts were sent. They lie between 7,770,000 and 7,772,501, and end in .25 or .26.
    fn amounts_sent(&self) -> usize {
        // As text, or in PostgreSQL's binary form: the digits 777, any and 2500 or 2600 in base 10,000.
        let amount = r"(?s-u)777[0-2]\d{3}\.2[56]|\x00\x02\x03\x09..(\x09\xC4|\x0A\x28)";
        let amount = regex::bytes::Regex::new(amount).unwrap();
        self.proxies.iter().map(|proxy| amount.find_iter(&proxy.received()).count()).sum()
    }
}

fn content(options: &str) -> String {
    format!("SELECT * FROM reconcile_content('pg.orders', 'my.orders', {options})")
}

#[tokio::test]
async fn the_content_check_fetches_no_value_but_keys() {
    let recorded = Recorded::new("").await;
    for key in ["id", "code"] {
        let row = recorded.concord.row(&content(&format!("key => '{key}'"))).await;
        assert_eq!((row.counts(), row.int("values_read")), (PLANTED, 0));
        assert_eq!((recorded.times_sent("private"), recorded.amounts_sent()), ([0, 0], 0));
        assert_eq!(recorded.codes_sent(), [0, 0], "even a text key comes as its digest");
    }

    // The recording does show values when they are sent.
    let row = recorded.concord.row(&content("strategy => 'stream'")).await;
    assert!(row.int("values_read") >= 3999, "{row:?}");
    assert!(recorded.times_sent("private").iter().all(|times| *times >= 1998));
    assert!(recorded.codes_sent().iter().all(|times| *times >= 1998));
    assert!(recorded.amounts_sent() >= 3999);
}

#[tokio::test]
async fn the_diff_fetches_the_values_of_differing_rows_only() {
    let recorded = Recorded::new("").await;
    let rows =
        recorded.concord.rows("SELECT * FROM reconcile_diff('pg.orders', 'my.orders')").await;
    assert_eq!(rows.len(), 6);
    let [source, target] = recorded.times_sent("private");
    assert!((1..=5).contains(&source) && (1..=4).contains(&target), "{source} and {target}");
}

#[tokio::test]
async fn a_tolerance_fetches_the_values_of_suspects_only() {
    let recorded = Recorded::new("").await;
    let row = recorded.concord.row(&content("tolerance => ['amount = 0.01']")).await;
    assert_eq!(row.counts(), (2, 1, 2));
    assert!((2..=9).contains(&row.int("values_read")), "{row:?}");
    assert!((2..=9).contains(&recorded.amounts_sent()));
}

#[tokio::test]
async fn under_egress_hashes_the_counts_are_exact_and_no_key_leaves() {
    let recorded = Recorded::new("egress = 'hashes'").await;
    for key in ["'id'", "'code'", "['code', 'id']"] {
        let row = recorded.concord.row(&content(&format!("key => {key}"))).await;
        assert_eq!((row.counts(), &row["exact"], row.int("values_read")), (PLANTED, "true", 0));
    }
    let statuses = recorded.concord.rows("RECONCILE pg.orders WITH my.orders").await;
    assert_eq!(
        statuses.iter().map(|row| &row["status"]).collect::<Vec<_>>(),
        ["pass", "fail", "fail"]
    );
    assert_eq!((recorded.codes_sent(), recorded.times_sent("private")), ([0, 0], [0, 0]));
    assert_eq!(recorded.amounts_sent(), 0);
}

#[tokio::test]
async fn under_egress_hashes_whatever_needs_a_value_is_refused() {
    let recorded = Recorded::new("egress = 'hashes'").await;
    let sides = "'pg.orders', 'my.orders'";
    for sql in [
        "SELECT * FROM pg.orders".into(),
        "SELECT code FROM my.orders LIMIT 1".into(),
        "SELECT max(secret) FROM pg.orders".into(),
        "SELECT min(amount) FROM my.orders".into(),
        "SELECT code, count(*) FROM pg.orders GROUP BY code".into(),
        "SELECT * FROM native_query('pg', 'SELECT secret FROM orders')".into(),
        content("strategy => 'stream'"),
        content("group_by => 'code'"),
        format!("SELECT * FROM reconcile_diff({sides})"),
        format!(
            "SELECT * FROM reconcile_metric({sides}, metric => 'max', column_name => 'amount')"
        ),
        format!(
            "SELECT * FROM reconcile_metric({sides}, metric => 'min', column_name => 'amount')"
        ),
    ] {
        let error = recorded.concord.error(&sql).await;
        assert_contains(&format!("{sql}: {error:?}"), &["egress"]);
    }
    assert_eq!(recorded.concord.lines("SELECT count(*) FROM pg.orders").await, ["2000"]);
    let sum =
        format!("SELECT * FROM reconcile_metric({sides}, metric => 'sum', column_name => 'id')");
    assert_eq!(&recorded.concord.row(&sum).await["difference"], "1283");
    assert_eq!((recorded.codes_sent(), recorded.times_sent("private")), ([0, 0], [0, 0]));
    assert_eq!(recorded.amounts_sent(), 0);
}

#[tokio::test]
async fn under_egress_hashes_a_verdict_that_hangs_on_a_tolerance_is_an_error() {
    let recorded = Recorded::new("egress = 'hashes'").await;
    let tolerant =
        |filter| content(&format!("tolerance => ['amount = 0.01'], filter => '{filter}'"));

    let row = recorded.concord.row(&tolerant("id BETWEEN 600 AND 700")).await;
    assert_eq!((&row["status"], &row["exact"]), ("error", "false"));
    // A missing row fails the check whatever the tolerance would say of the others.
    let row = recorded.concord.row(&tolerant("id BETWEEN 600 AND 1300")).await;
    assert_eq!((&row["status"], &row["exact"]), ("fail", "false"));
    let row = recorded.concord.row(&tolerant("id BETWEEN 700 AND 800")).await;
    assert_eq!((&row["status"], &row["exact"]), ("pass", "true"));
    assert_eq!(recorded.amounts_sent(), 0);
}

#[tokio::test]
async fn explain_shows_each_sources_sql_and_scans_nothing() {
    let recorded = Recorded::new("").await;
    let plan =
        recorded.concord.lines(&format!("EXPLAIN {}", content("filter => 'id > 1234'"))).await;
    assert_contains(
        &plan.join("\n").to_lowercase(),
        &["md5(", "\"orders\"", "`orders`", "id > 1234"],
    );
    let plan =
        recorded.concord.lines("EXPLAIN SELECT count(*) FROM pg.orders WHERE id > 1234").await;
    assert_contains(&plan.join("\n").to_lowercase(), &["count(", "\"orders\"", "1234"]);
    let scans = regex::Regex::new(r"(?i)(sum|count)\(.*id.? > 1234").unwrap();
    for proxy in &recorded.proxies {
        assert!(!scans.is_match(&proxy.sent_text()), "{}", proxy.sent_text());
    }

    let plan =
        recorded.concord.lines("EXPLAIN ANALYZE SELECT id FROM my.orders WHERE id <= 10").await;
    assert_contains(&plan.join("\n"), &["`orders`", "rows=10", "bytes"]);
}
