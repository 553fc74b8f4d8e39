//! `concord doctor`, on real servers with logins that lack grants, and on the stand-ins.

use ::mongodb::bson::doc;
use tempfile::TempDir;

use super::write;
use crate::kafka::Broker;
use crate::mongodb::Mongo;
use crate::oracle::Oracle;
use crate::sqlserver::catalog::people;
use crate::sqlserver::scripted::{ATTENTION, Reply, Server, error_token, table};
use crate::sqlserver::syntax_error;
use crate::support::{Database, Kind, Warehouse, assert_contains, closed_port, run_concord};

/// Every table here holds it, and no report may.
const VALUE: &str = "c4nary";

/// The report, with single spaces. It must end with this status and keep secrets and values.
async fn doctor(arguments: &[&str], status: i32) -> String {
    let output = run_concord(&[&["doctor"], arguments].concat()).await.exits(status);
    let all = format!("{}{}", output.stdout, output.stderr);
    assert!(!all.contains(VALUE) && !all.contains("s3cr3t"), "{all}");
    output.stdout.split(' ').filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
}

/// The grants that a report names, for this login.
fn grants(report: &str, login: &str) -> String {
    let remedies = report.lines().filter_map(|line| line.split_once("To mend it: GRANT"));
    remedies.map(|(_, rest)| format!("GRANT{}", rest.replace("<login>", login))).collect()
}

#[tokio::test]
async fn the_grants_that_it_names_are_those_that_are_missing() {
    for kind in [Kind::Postgres, Kind::Mysql] {
        let tables = ["open", "partly", "closed"].map(|name| {
            format!("CREATE TABLE {name}_t (id int PRIMARY KEY, v text, w int); INSERT INTO {name}_t VALUES (1, '{VALUE}', 1);")
        });
        let database = Database::with(kind, &tables.concat()).await;
        let login = &database.name;
        let password = if kind == Kind::Postgres { "PASSWORD" } else { "IDENTIFIED BY" };
        database
            .execute(&format!(
                "CREATE USER {login} {password} 's3cr3t'; GRANT SELECT ON open_t TO {login};
                 GRANT SELECT (id, w) ON partly_t TO {login}"
            ))
            .await;
        let mut url = url::Url::parse(&database.url).unwrap();
        url.set_username(login).and(url.set_password(Some("s3cr3t"))).unwrap();

        let named = ["--table", "open_t", "--table", "partly_t", "--table", "closed_t"];
        let report = doctor(&[&[url.as_str()], &named[..]].concat(), 1).await;
        assert_contains(
            &report,
            &[
                "PASS connection version",
                "PASS self-test all",
                "PASS reading 1 of 3 tables",
                "FAIL reading partly_t",
                "FAIL reading closed_t",
                "PASS snapshot",
                "PASS cancel",
            ],
        );
        assert_eq!(database.running_queries().await, [""; 0]);
        database.execute(&grants(&report, login)).await;
        assert_contains(&doctor(&[url.as_str()], 0).await, &["PASS reading 3 of 3 tables"]);

        url.set_password(Some("s3cr3t-2")).unwrap();
        assert_contains(&doctor(&[url.as_str()], 2).await, &["FAIL connection"]);
        if kind == Kind::Postgres {
            database.execute(&format!("DROP OWNED BY {login}")).await;
        }
        database.execute(&format!("DROP USER {login}")).await;
    }
}

#[tokio::test]
async fn a_table_outside_snapshots_is_a_warning_and_no_table_a_failure() {
    let database = Database::mysql().await;
    assert_contains(&doctor(&[&database.url], 1).await, &["FAIL catalog the login sees no table"]);
    database.execute("CREATE TABLE t (id int) ENGINE = MyISAM").await;
    assert_contains(&doctor(&[&database.url], 0).await, &["WARN snapshot", "ENGINE = InnoDB"]);
}

#[tokio::test]
async fn a_source_that_cannot_be_reached_could_not_be_told() {
    let url = format!("postgres://app:s3cr3t@127.0.0.1:{}/shop", closed_port());
    assert_contains(
        &doctor(&[&url], 2).await,
        &["engine postgres", "FAIL connection cannot connect"],
    );
    assert_contains(
        &doctor(&["postgress://app:s3cr3t@127.0.0.1/shop"], 2).await,
        &["is not known"],
    );
}

#[tokio::test]
async fn a_missing_file_and_a_wrong_option_are_named() {
    assert_contains(&doctor(&["absent.csv"], 2).await, &["file or folder", "absent.csv"]);
    let url = format!("postgres://app@127.0.0.1:{}/shop", closed_port());
    let output = run_concord(&["doctor", &url, "--source-option", "egress=bogus"]).await.exits(2);
    assert_contains(&output.stderr, &["egress must be 'values' or 'hashes'"]);
}

#[tokio::test]
async fn sql_server_is_told_of_masks_snapshots_and_the_grant_that_shows_a_cancel() {
    let script = |sql: &str| match sql {
        _ if sql.contains("SCHEMA_NAME()") => Some(table(&["dbo|65001|0|0"])),
        _ if sql.starts_with("WAITFOR") => Some(Reply::Silence),
        _ if sql.contains("dm_exec_requests") => Some(Reply::Whole(error_token(300, "Denied."))),
        _ => people(sql),
    };
    let server = Server::start(script).await;
    let report = doctor(&[&server.url, "--table", "people"], 1).await;
    assert_contains(
        &report,
        &[
            "FAIL self-test",
            "people: no check can compare the masked \"Ssn\", \"Area\"",
            "GRANT UNMASK TO <login>;",
            "takes shared locks",
            "SET ALLOW_SNAPSHOT_ISOLATION ON",
            "GRANT VIEW SERVER STATE TO <login>;",
        ],
    );
    let (cancels, sent): (Vec<_>, Vec<_>) =
        server.received().into_iter().partition(|sql| sql == ATTENTION);
    assert!(!cancels.is_empty());
    assert_eq!(syntax_error(&sent.join("\nGO\n")), None);
}

#[tokio::test]
async fn oracle_is_told_of_its_driver_and_of_the_grant_for_lobs() {
    let oracle = Oracle::new();
    let table = oracle.table("v VARCHAR2(9)", &[format!("'{VALUE}'")]);
    let Some(url) = oracle.legacy_url() else { return };
    assert_contains(
        &doctor(&[&format!("{url}&driver=thin"), "--table", &table], 0).await,
        &[
            "PASS self-test",
            "PASS reading",
            "PASS snapshot",
            "GRANT EXECUTE ON sys.dbms_crypto",
            "WARN cancel",
        ],
    );
}

#[tokio::test]
async fn the_grant_for_a_table_out_of_sight_spells_it_as_it_is_stored() {
    let (oracle, snowflake) = (Oracle::new(), Warehouse::snowflake().await);
    for url in [&oracle.url, &snowflake.url] {
        let report = doctor(&[url, "--table", "hr.pay", "--table", r#""hr"."Pay""#], 1).await;
        assert_contains(&report, &["cannot see it", r#""HR"."PAY" TO"#, r#""hr"."Pay" TO"#]);
    }
}

#[tokio::test]
async fn a_misspelled_table_is_told_the_nearest_name() {
    let database = Database::with(Kind::Postgres, "CREATE TABLE orders (id int)").await;
    let report = doctor(&[&database.url, "--table", "ordres"], 1).await;
    assert_contains(&report, &["FAIL reading ordres: it does not exist", "Did you mean"]);
}

#[tokio::test]
async fn a_refused_login_is_told_its_likeliest_cause() {
    let mut oracle = url::Url::parse(&Oracle::new().url).unwrap();
    oracle.set_username("nobody").and(oracle.set_password(Some("s3cr3t"))).unwrap();
    oracle.set_query(Some("driver=thin"));
    let report = doctor(&[oracle.as_str()], 2).await;
    assert_contains(&report, &["To mend it: Check the user and the password", "verifier"]);

    let mongo = Mongo::with([doc! { "_id": 1 }]).await;
    mongo.run(doc! { "createUser": "ana", "pwd": "s3cr3t", "roles": [] }).await;
    let port = url::Url::parse(&mongo.url).unwrap().port().unwrap();
    let url = format!("mongodb://ana:s3cr3t@127.0.0.1:{port}/{}", mongo.database.name());
    assert_contains(&doctor(&[&url], 2).await, &["not authorized", "the role read"]);
}

#[tokio::test]
async fn a_warehouse_is_tried_through_its_own_api() {
    for warehouse in [Warehouse::snowflake().await, Warehouse::databricks().await] {
        let table = format!("{}.t", warehouse.schema);
        warehouse.execute(&format!("CREATE TABLE {table} AS SELECT '{VALUE}' AS v")).await;
        let report = doctor(&[&warehouse.url, "--table", &table], 0).await;
        assert_contains(
            &report,
            &["PASS self-test", "PASS reading 1 of 1", " snapshot ", " cancel "],
        );
    }
}

#[tokio::test]
async fn a_source_without_sql_is_tried_and_its_values_stay_out_of_the_errors() {
    let mongo = Mongo::with([doc! { "_id": 1, "v": VALUE }]).await;
    assert_contains(
        &doctor(&[&mongo.url], 0).await,
        &["SKIP self-test", "PASS reading", "PASS snapshot"],
    );

    let broker = Broker::new();
    broker.send(0, "a", format!(r#"{{"born": "{VALUE}"}}"#));
    broker.flush();
    assert_contains(&doctor(&[&broker.url], 0).await, &["engine kafka", "PASS reading"]);
    let report = doctor(&[&broker.url, "--source-option", "encodings=born=date"], 1).await;
    assert_contains(&report, &["FAIL reading topics.t: it cannot be read"]);

    let folder = TempDir::new().unwrap();
    write(&folder, "t.csv", format!("id,v\n1,{VALUE}\n"));
    assert_contains(
        &doctor(&[folder.path().to_str().unwrap()], 0).await,
        &["engine files", "PASS reading"],
    );

    let sqlite =
        Database::with(Kind::Sqlite, &format!("CREATE TABLE t AS SELECT '{VALUE}' AS v")).await;
    let path = sqlite.url.trim_start_matches("sqlite://");
    assert_contains(&doctor(&[path], 0).await, &["engine sqlite", "PASS reading", "SKIP cancel"]);
}
