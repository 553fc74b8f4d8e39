//! The sides of `concord diff` that are not a URL and a table: folders, schemas of one URL, and
//! what a running server has saved.

use std::sync::Arc;

use tempfile::TempDir;

use super::write;
use crate::server::Server;
use crate::support::{Database, Kind, Output, assert_contains, concord_command, literal};

const TWO_SCHEMAS: &str = "CREATE TABLE orders AS SELECT 1 AS id, 'a' AS v;
    CREATE TABLE lines AS SELECT 1 AS id;
    CREATE SCHEMA dev;
    CREATE TABLE dev.orders AS SELECT 1 AS id, 'b' AS v;
    CREATE TABLE dev.lines AS SELECT 1 AS id";

/// Runs `concord` in a folder, which is also the user's home.
async fn run_in(folder: &TempDir, words: &[&str]) -> Output {
    let mut command = concord_command();
    command.current_dir(folder.path()).env("HOME", folder.path()).env_remove("XDG_DATA_HOME");
    Output::of(command.args(words).spawn().unwrap()).await
}

#[tokio::test]
async fn a_database_or_a_schema_is_compared_with_a_folder() {
    let pg = Database::with(Kind::Postgres, TWO_SCHEMAS).await;
    let folder = TempDir::new().unwrap();
    std::fs::create_dir_all(folder.path().join("exports/lines")).unwrap();
    write(&folder, "exports/orders.csv", "id,v\n1,a\n");
    write(&folder, "exports/lines/part-1.csv", "id\n1\n");
    let url = pg.url.as_str();
    let cases: [(&[&str], i32, &str); 9] = [
        (&[url, "exports/"], 1, "2 of 4 tables passed"),
        (&[url, "exports", "--egress", "hashes"], 1, "2 of 4 tables passed"),
        (&["exports", url], 1, "2 of 4 tables passed"),
        (&[url, "public", "exports/"], 0, "2 of 2 tables passed"),
        (&["./exports", url, "dev"], 1, "1 of 2 tables passed"),
        (&["exports/", "exports/", "--tables", "*"], 0, "2 of 2 tables passed"),
        (&["exports", "exports", "--tables", "*"], 0, "2 of 2 tables passed"),
        // Beside a table, a folder is one table.
        (&[url, "lines", "exports/lines/"], 0, "source.lines → exports/lines/"),
        (&[url, "absent/"], 2, "absent"),
    ];
    for (words, status, part) in cases {
        let output = run_in(&folder, &[&["diff"], words].concat()).await.exits(status);
        assert_contains(&(output.stdout + &output.stderr), &[part]);
    }
}

#[tokio::test]
async fn two_tables_of_one_url_may_have_schemas() {
    let pg = Database::with(Kind::Postgres, TWO_SCHEMAS).await;
    let folder = TempDir::new().unwrap();
    for [a, b] in [["public.orders", "dev.orders"], ["dev.orders", "public.orders"]] {
        let words = ["diff", &pg.url, a, b, "--key", "id", "--max-connections", "1"];
        let report = run_in(&folder, &words).await.exits(1).stdout;
        assert_contains(&report, &[&format!("db.{a} → db.{b}"), "1 changed"]);
    }
    // A saved source of that name comes first.
    let create = format!("CREATE SOURCE dev FROM {}", literal(&pg.url));
    run_in(&folder, &["sql", "--state", "store.db", "-c", &create]).await.exits(0);
    let words = ["diff", &pg.url, "public.orders", "dev.orders", "--state", "store.db"];
    run_in(&folder, &words).await.exits(0);
}

#[tokio::test]
async fn commands_read_the_store_of_a_running_server() {
    let pg = Database::with(Kind::Postgres, TWO_SCHEMAS).await;
    let folder = Arc::new(TempDir::new().unwrap());
    let init = format!("CREATE SOURCE shop FROM {}", literal(&pg.url));
    let server = Server::start_in(folder.clone(), &init, |serve| serve).await;
    let client = server.connect().await;
    let saved = "CREATE PAIR orders FROM shop.orders TO shop.dev.orders WITH (key = 'id');
        CREATE MONITOR nightly SCHEDULE '1 week' AS SELECT * FROM reconcile(pair => 'orders');
        RUN MONITOR nightly";
    client.batch_execute(saved).await.unwrap();
    let run =
        async |words: &[&str]| run_in(&folder, &[words, &["--state", "store.db"]].concat()).await;

    assert_contains(&run(&["diff", "--pair", "orders"]).await.exits(1).stdout, &["1 changed"]);
    run(&["diff", "shop.lines", "shop.dev.lines", "--incremental"]).await.exits(0);
    run(&["check", &write(&folder, "check.sql", "RECONCILE shop.lines WITH shop.dev.lines")])
        .await
        .exits(0);
    let history = "SELECT status FROM concord.runs WHERE status = 'fail' LIMIT 1";
    assert_eq!(
        run(&["sql", "-c", history, "--format", "csv"]).await.exits(0).stdout,
        "status\nfail\n"
    );
    // What could not be saved must not seem to be.
    let writes: [&[&str]; 4] = [
        &["sql", "-c", "DROP PAIR orders"],
        &["sql", "-c", "CREATE VIEW v AS SELECT 1"],
        &["sql", "-c", "RUN MONITOR nightly"],
        &["diff", "--pair", "orders", "--resume"],
    ];
    for words in writes {
        assert_contains(&run(words).await.exits(2).stderr, &["in use by another Concord process"]);
    }
    client.batch_execute("ALTER PAIR orders SET (ignore_case = true)").await.unwrap();

    // Without --state, a name is looked up in the store that a server has by default.
    let unknown = run_in(&folder, &["diff", "--pair", "orders"]).await.exits(2);
    assert_contains(&unknown.stderr, &["Without --state"]);
    let data = folder.path().join(".local/share/concord");
    std::fs::create_dir_all(&data).unwrap();
    std::os::unix::fs::symlink(folder.path().join("store.db"), data.join("concord.db")).unwrap();
    let report = run_in(&folder, &["diff", "--pair", "orders"]).await.exits(1).stdout;
    assert_contains(&report, &["ignore_case"]);
    run_in(&folder, &["diff", "shop.lines", "shop.dev.lines"]).await.exits(0);
}
