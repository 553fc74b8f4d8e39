//! `audit_rows`.

use super::{PLANTED, orders};
use crate::support::{Concord, Database, Kind, Proxy, assert_contains};

#[tokio::test]
async fn a_sound_check_keeps_its_answer_and_reads_only_the_sample() {
    let (pg, my) = orders().await;
    let (proxy, concord) = (Proxy::plain(&pg).await, Concord::over(&[("dw", &my)]).await);
    concord.add_url("shop", &proxy.url, "").await;
    for key in ["id", "code"] {
        for (rows, most) in [(100, 130), (5000, 2000)] {
            proxy.reset();
            let options = format!("key => ['{key}'], audit_rows => {rows}");
            let verdict = concord
                .row(&format!(
                    "SELECT * FROM reconcile_content('shop.orders', 'dw.orders', {options})"
                ))
                .await;
            assert_eq!(verdict.counts(), PLANTED);
            assert_contains(&verdict["notes"], &["audit: ", "from raw values"]);
            let fetched = proxy.received_text().matches("private ").count();
            assert!((rows.min(2000) - 2..=most).contains(&fetched), "{options}: {fetched}");
        }
    }
}

/// The functions are right for the values of the self-test, and hide the cents from 1,000 to 2,000.
#[tokio::test]
async fn it_catches_hashing_sql_that_hides_a_difference() {
    let table = "CREATE TABLE public.prices (id int PRIMARY KEY, code text, amount numeric(12,2));
        INSERT INTO prices SELECT id, id, 1000 + id FROM generate_series(1, 500) id;";
    let fault = "UPDATE prices SET amount = amount + 0.25; CREATE SCHEMA faulty;
        CREATE FUNCTION faulty.trim_scale(numeric) RETURNS numeric LANGUAGE sql
        AS 'SELECT CASE WHEN $1 BETWEEN 1000 AND 2000 THEN trunc($1) ELSE pg_catalog.trim_scale($1) END';
        CREATE FUNCTION faulty.hash_numeric_extended(numeric, int8) RETURNS int8 LANGUAGE sql
        AS 'SELECT pg_catalog.hash_numeric_extended(faulty.trim_scale($1), $2)'";
    let original = Database::with(Kind::Postgres, table).await;
    let copy = Database::with(Kind::Postgres, &format!("{table}{fault}")).await;
    let concord = Concord::over(&[("original", &original)]).await;
    concord
        .add_url("copy", &format!("{}?options=-csearch_path%3Dfaulty,pg_catalog", copy.url), "")
        .await;
    for key in ["['id']", "['code']", "[]"] {
        let check = format!(
            "SELECT * FROM reconcile_content('original.prices', 'copy.public.prices', key => {key}"
        );
        assert_eq!(
            &concord.row(&format!("{check})")).await["status"],
            "pass",
            "the fault must be hidden"
        );
        let error = concord.error(&format!("{check}, audit_rows => 20)")).await;
        assert_contains(&error.message, &["the audit disagrees"]);
    }
}

#[tokio::test]
async fn it_is_refused_where_no_value_may_leave() {
    let (pg, my) = orders().await;
    let concord = Concord::over(&[("dw", &my)]).await;
    concord.add_url("shop", &pg.url, "egress = 'hashes'").await;
    let check = "SELECT * FROM reconcile_content('shop.orders', 'dw.orders', audit_rows => 1)";
    assert_contains(&concord.error(check).await.message, &["audit_rows", "egress"]);
}

#[tokio::test]
async fn a_check_tells_when_row_level_security_may_hide_rows() {
    let database = Database::postgres().await;
    let role = format!("reader_{}", database.name);
    database
        .execute(&format!(
            "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1), (2);
             ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON t USING (id = 1);
             CREATE ROLE {role} LOGIN PASSWORD 'pw'; GRANT SELECT ON t TO {role}"
        ))
        .await;
    let mut url = url::Url::parse(&database.url).unwrap();
    url.set_username(&role).and_then(|()| url.set_password(Some("pw"))).unwrap();
    let concord = Concord::over(&[("owner", &database)]).await;
    concord.add_url("reader", url.as_str(), "").await;
    for (source, is_told) in [("reader", true), ("owner", false)] {
        for function in ["content", "metric"] {
            let verdict = concord
                .row(&format!("SELECT * FROM reconcile_{function}('{source}.t', '{source}.t')"))
                .await;
            let notes = verdict.get("notes").unwrap_or_default();
            assert_eq!(notes.contains("row-level security"), is_told, "{verdict:?}");
        }
    }
}
