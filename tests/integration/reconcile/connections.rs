//! Connections to the sources: TLS, their cap, and cancels that reach the database.

use std::sync::Arc;

use concord_error::ErrorKind;

use super::{PLANTED, STRATEGIES, endless_filter, is_sleeping, orders};
use crate::support::{
    Concord, Database, Kind, Proxy, assert_contains, concord_command, eventually, literal,
    service_variable,
};

/// The engine, the names of its URL's two parameters, and its modes from weakest to strongest.
const TLS: [(Kind, &str, &str, [&str; 4]); 2] = [
    (Kind::Postgres, "sslmode", "sslrootcert", ["disable", "require", "verify-ca", "verify-full"]),
    (Kind::Mysql, "ssl-mode", "ssl-ca", ["DISABLED", "REQUIRED", "VERIFY_CA", "VERIFY_IDENTITY"]),
];

fn authority(kind: Kind) -> String {
    service_variable(if kind == Kind::Postgres {
        "CONCORD_TEST_POSTGRES_CA"
    } else {
        "CONCORD_TEST_MYSQL_CA"
    })
}

#[tokio::test]
async fn tls_hides_the_rows_unless_it_is_turned_off() {
    for (kind, mode, root, [off, required, by_authority, by_name]) in TLS {
        let database = Database::with(kind, "CREATE TABLE t AS SELECT 'in the clear' AS v").await;
        let ca = authority(kind);
        for (parameters, is_readable) in [
            (format!("?{mode}={off}"), true),
            (String::new(), false),
            (format!("?{mode}={required}"), false),
            (format!("?{mode}={by_authority}&{root}={ca}"), false),
            (format!("?{mode}={by_name}&{root}={ca}"), false),
        ] {
            let proxy = Proxy::to(&format!("{}{parameters}", database.url)).await;
            let concord = Concord::new().await;
            concord.add_url("db", &proxy.url, "").await;
            assert_eq!(concord.lines("SELECT v FROM db.t").await, ["in the clear"]);
            assert_eq!(
                proxy.received_text().contains("in the clear"),
                is_readable,
                "{kind:?} {parameters}"
            );
        }
    }
}

#[tokio::test]
async fn a_certificate_is_refused_for_a_wrong_authority_or_a_wrong_name() {
    let stranger = tempfile::NamedTempFile::new().unwrap();
    let certificate = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap().cert;
    std::fs::write(&stranger, certificate.pem()).unwrap();
    let stranger = stranger.path().display();
    for (kind, mode, root, [_, _, by_authority, by_name]) in TLS {
        let (database, concord) = (Database::new(kind).await, Concord::new().await);
        // The certificate names 127.0.0.1 alone.
        let (url, alias) = (&database.url, database.url.replace("@127.0.0.1:", "@localhost:"));
        let ca = authority(kind);
        for url in [
            format!("{url}?{mode}={by_authority}&{root}={stranger}"),
            format!("{url}?{mode}={by_name}&{root}={stranger}"),
            format!("{url}?{mode}={by_name}"),
            format!("{alias}?{mode}={by_name}&{root}={ca}"),
        ] {
            let error = concord.error(&format!("CREATE SOURCE db FROM {}", literal(&url))).await;
            assert_contains(&error.message, &["certificate"]);
        }
        concord.add_url("db", &format!("{alias}?{mode}={by_authority}&{root}={ca}"), "").await;
    }
}

#[tokio::test]
async fn everything_works_on_one_connection() {
    let (pg, my) = orders().await;
    for database in [&pg, &my] {
        database.execute("CREATE TABLE fewer AS SELECT * FROM orders WHERE id <> 3").await;
    }
    let proxies = [Proxy::plain(&pg).await, Proxy::plain(&my).await];
    let concord = Concord::new().await;
    concord.add_url("pg", &proxies[0].url, "max_connections = 1").await;
    concord.add_url("my", &proxies[1].url, "max_connections = 1").await;

    for strategy in STRATEGIES {
        let call = |function: &str, a: &str, b: &str| {
            format!("SELECT * FROM {function}('{a}', '{b}', key => 'id', strategy => '{strategy}')")
        };
        // Two checks at once, that want the same sources in opposite orders.
        let forward = call("reconcile_content", "pg.orders", "my.orders");
        let backward = call("reconcile_content", "my.orders", "pg.orders");
        let (one, other) = tokio::join!(concord.row(&forward), concord.row(&backward));
        assert_eq!((one.counts(), other.counts()), (PLANTED, (1, 2, 3)));
        assert_eq!(concord.rows(&format!("{forward} UNION ALL {backward}")).await.len(), 2);
        assert_eq!(concord.rows(&call("reconcile_diff", "pg.orders", "my.orders")).await.len(), 6);
        for source in ["pg", "my"] {
            let (a, b) = (format!("{source}.orders"), format!("{source}.fewer"));
            assert_eq!(concord.row(&call("reconcile_content", &a, &b)).await.counts(), (1, 0, 0));
            assert_eq!(concord.rows(&call("reconcile_diff", &a, &b)).await.len(), 1);
        }
    }
    for source in ["pg", "my"] {
        let join = format!(
            "SELECT a.id FROM {source}.orders a LEFT JOIN {source}.fewer b USING (code) WHERE b.id IS NULL"
        );
        assert_eq!(concord.lines(&join).await, ["3"]);
    }
    let with_a_check = "SELECT o.secret FROM reconcile_diff('pg.orders', 'my.orders') d \
        JOIN pg.orders o ON d.source_value = o.secret ORDER BY o.id";
    assert_eq!(concord.lines(with_a_check).await, ["private 5", "private 1999"]);
    assert_eq!(proxies.each_ref().map(Proxy::most_connections), [1, 1]);
}

#[tokio::test]
async fn a_cancel_stops_the_queries_on_both_sources_and_frees_their_connections() {
    let (pg, my) = orders().await;
    let concord = Concord::new().await;
    concord.add_url("pg", &pg.url, "max_connections = 1").await;
    concord.add_url("my", &my.url, "max_connections = 1").await;
    cancel_a_check(&concord, &pg, &my).await;
    let row = concord.row("SELECT * FROM reconcile_content('pg.orders', 'my.orders')").await;
    assert_eq!(row.counts(), PLANTED);
}

#[tokio::test]
async fn a_connection_that_died_while_idle_is_replaced() {
    let (pg, my) = orders().await;
    let concord = Concord::over(&[("pg", &pg), ("my", &my)]).await;
    let check = "SELECT * FROM reconcile_content('pg.orders', 'my.orders')";
    assert_eq!(concord.row(check).await.counts(), PLANTED);

    let others =
        "FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()";
    pg.execute(&format!("SELECT pg_terminate_backend(pid, 60000) {others}")).await;
    let others =
        "FROM information_schema.processlist WHERE db = database() AND id <> connection_id()";
    for session in my.query(&format!("SELECT id {others}")).await {
        my.execute(&format!("KILL {}", &session["id"])).await;
    }
    assert_eq!(concord.row(check).await.counts(), PLANTED);
}

#[tokio::test]
async fn select_rights_are_enough_to_check_and_to_cancel() {
    let (pg, my) = orders().await;
    let user = &pg.name;
    let password = format!("pw{:x}", rand::random::<u64>());
    pg.execute(&format!(
        "CREATE ROLE {user} LOGIN PASSWORD '{password}'; GRANT SELECT ON orders TO {user}"
    ))
    .await;
    my.execute(&format!(
        "CREATE USER {user} IDENTIFIED BY '{password}'; GRANT SELECT ON {}.* TO {user}",
        my.name
    ))
    .await;
    let concord = Concord::new().await;
    for (name, database) in [("pg", &pg), ("my", &my)] {
        let mut url = url::Url::parse(&database.url).unwrap();
        url.set_username(user).and(url.set_password(Some(&password))).unwrap();
        concord.add_url(name, url.as_str(), "").await;
    }
    let row = concord.row("SELECT * FROM reconcile_content('pg.orders', 'my.orders')").await;
    assert_eq!((row.counts(), row.int("values_read"), &row["key_columns"]), (PLANTED, 0, "id"));
    cancel_a_check(&concord, &pg, &my).await;

    pg.execute(&format!("DROP OWNED BY {user}; DROP ROLE {user}")).await;
    my.execute(&format!("DROP USER {user}")).await;
}

/// Cancels a check once it keeps both databases busy, and waits until they are idle.
async fn cancel_a_check(concord: &Concord, pg: &Database, my: &Database) {
    let (source, target) = (endless_filter(pg.kind), endless_filter(my.kind));
    let sql = format!(
        "SELECT * FROM reconcile_content('pg.orders', 'my.orders', key => 'code', \
         source_filter => '{source}', target_filter => '{target}')"
    );
    let run = Arc::new(concord.session.new_run());
    let (outcome, ()) = tokio::join!(concord.run(&sql, run.clone()), async {
        eventually("both are busy", async || is_sleeping(pg).await && is_sleeping(my).await).await;
        run.cancel.cancel();
    });
    assert_eq!(outcome.unwrap_err().kind, ErrorKind::Canceled);
    eventually("both are idle", async || !is_sleeping(pg).await && !is_sleeping(my).await).await;
}

#[tokio::test]
async fn postgres_ends_a_query_that_no_cancel_has_reached() {
    let pg = Database::with(Kind::Postgres, "CREATE TABLE t AS SELECT 1 AS id").await;
    let diff = ["diff", &pg.url, "t", "t", "--source-filter", endless_filter(Kind::Postgres)];
    let mut concord = concord_command().args(diff).spawn().unwrap();
    eventually("it is busy", async || is_sleeping(&pg).await).await;
    concord.kill().await.unwrap();
    eventually("it is idle", async || !is_sleeping(&pg).await).await;
}
