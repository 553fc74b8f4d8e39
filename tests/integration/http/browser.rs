//! Headless Chromium on the console. The steps are in tests/browser.

use std::sync::Arc;
use std::time::Duration;

use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};

use super::{Api, MARKUP_TABLE, USERS, node, shop_and_copy};
use crate::server::Server;
use crate::support::{
    assert_contains, concord_command, literal, repository_path, run_concord, service_variable,
};

/// Each script has many steps, and a limit of its own on each.
const SCRIPT_TIMEOUT: Duration = Duration::from_secs(900);

async fn browse(script: &str, url: &str) {
    browse_with(script, url, &[]).await;
}

/// `variables` are for the script's environment.
async fn browse_with(script: &str, url: &str, variables: &[(&str, &str)]) {
    let mut node = node(script);
    node.envs(variables.iter().copied());
    node.arg(url).env("CONCORD_TEST_CHROMIUM", service_variable("CONCORD_TEST_CHROMIUM"));
    let output = tokio::time::timeout(SCRIPT_TIMEOUT, node.output()).await.unwrap().unwrap();
    let said = [output.stdout, output.stderr].concat();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&said));
}

#[tokio::test]
async fn every_tab_from_choosing_tables_to_the_csv() {
    let api = Api::start("").await;
    browse("tabs.test.js", &api.url).await;
}

#[tokio::test]
async fn the_form_loses_nothing() {
    let api = Api::start("").await;
    browse("form.test.js", &api.url).await;
}

#[tokio::test]
async fn results_and_the_history_explain_themselves() {
    let folder = Arc::new(TempDir::new().unwrap());
    let path = |name: &str| folder.path().join(format!("{name}.db"));
    let load = |name: &str, script: &str| {
        let script = std::fs::read_to_string(repository_path("tests/browser").join(script));
        rusqlite::Connection::open(path(name)).unwrap().execute_batch(&script.unwrap()).unwrap();
    };
    let mut init = String::new();
    for name in ["old", "new", "gone"] {
        load(name, "old.sql");
        let url = literal(&format!("sqlite://{}", path(name).display()));
        init += &format!("CREATE SOURCE {name} FROM {url};");
    }
    load("new", "new.sql");
    let store = path("store").display().to_string();
    run_concord(&["sql", "--state", &store, "-c", &init]).await.exits(0);
    load("store", "history.sql");
    std::fs::remove_file(path("gone")).unwrap();
    let api = Api::of(Server::start_in(folder.clone(), "", |serve| serve).await);
    browse("results.test.js", &api.url).await;
}

#[tokio::test]
async fn an_admin_sets_up_an_empty_server_and_a_reader_is_refused() {
    let (api, [shop, dw]) = tokio::join!(Api::without_sources(""), shop_and_copy());
    browse_with("admin.test.js", &api.url, &[("SHOP_URL", &shop.url), ("DW_URL", &dw.url)]).await;
}

#[tokio::test]
async fn logins_and_roles() {
    let api = Api::start(USERS).await;
    browse("logins.test.js", &api.url).await;
}

#[tokio::test]
async fn diff_writes_one_page_that_needs_nothing_else() {
    let ([shop, dw], folder) = (shop_and_copy().await, TempDir::new().unwrap());
    for (name, table, status) in [
        ("markup", MARKUP_TABLE, 1),
        ("products", "products", 0),
        ("all", "--tables=orders,products", 1),
    ] {
        let output = run_concord(&["diff", &shop.url, &dw.url, table, "--format", "html"]).await;
        let page = output.exits(status).stdout;
        assert!(!page.contains(&shop.password()) && !page.contains("<img"));
        std::fs::write(folder.path().join(format!("{name}.html")), page).unwrap();
    }
    let tables = "CREATE TABLE a AS SELECT 1 AS id, concat('a', char(0 USING utf8), 'b') AS v;
                  CREATE TABLE b AS SELECT 1 AS id, 'ab' AS v";
    dw.execute(tables).await;
    for (name, option, status) in [("nul", "--key=id", 1), ("ignored", "--ignore-columns=v", 0)] {
        let output = run_concord(&["diff", &dw.url, "a", "b", option, "--format=html"]).await;
        let page = output.exits(status).stdout;
        std::fs::write(folder.path().join(format!("{name}.html")), page).unwrap();
    }
    let failed = ["diff", &shop.url, &dw.url, "orders", "--key=number", "--format=html"];
    assert_eq!(run_concord(&failed).await.exits(2).stdout, "");
    browse("report.test.js", &format!("file://{}", folder.path().display())).await;
}

#[tokio::test]
async fn the_demo_serves_its_samples() {
    let folder = TempDir::with_prefix("100% #1 ").unwrap();
    let mut demo = concord_command();
    demo.args(["demo", "--serve", "--state", "store.db", "--folder", "."]).current_dir(&folder);
    demo.args(["--http", "--pg", "--flight"].map(|port| format!("{port}=127.0.0.1:0")));
    let mut demo = demo.spawn().unwrap();
    let mut lines = BufReader::new(demo.stdout.as_mut().unwrap()).lines();
    let line = lines.next_line().await.unwrap().expect("the demo did not start");
    assert_contains(&line, &["The console is at http://127.0.0.1:", "/data-quality/"]);
    let origin = line.rsplit(' ').next().unwrap().split("/data-quality").next().unwrap();
    browse("demo.test.js", origin).await;
    assert!(!folder.path().join("store.db").exists());
}
