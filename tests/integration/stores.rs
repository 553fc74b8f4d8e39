//! Every store in `tests/stores` opens whole, and what is saved in it still works.

use std::path::Path;
use std::sync::Arc;

use serde_json::{Map, Value, json};
use tempfile::TempDir;

use crate::server::Server;
use crate::support::{Output, assert_contains, concord_command, repository_path, run_concord};

const VERSION_3: &str = "tests/stores/0.1.0-store-v3";

/// A folder with a copy of a released store, beside the two databases that its sources name.
async fn folder_with_store(version: &Path) -> Arc<TempDir> {
    let folder = TempDir::new().unwrap();
    run_concord(&["demo", "--folder", folder.path().to_str().unwrap()]).await.exits(0);
    std::fs::copy(version.join("store.db"), folder.path().join("store.db")).unwrap();
    Arc::new(folder)
}

/// Drops the members that a later version has added to the objects of a reply, at any depth.
fn drop_new_members(now: &mut Value, then: &Value) {
    match (now, then) {
        (Value::Object(now), Value::Object(then)) => {
            now.retain(|name, _| then.contains_key(name));
            for (name, member) in now {
                drop_new_members(member, &then[name]);
            }
        }
        (Value::Array(now), Value::Array(then)) => {
            for (now, then) in now.iter_mut().zip(then) {
                drop_new_members(now, then);
            }
        }
        _ => {}
    }
}

fn objects(lines: &str) -> Vec<Map<String, Value>> {
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

async fn query(folder: &Path, sql: &str) -> Vec<Map<String, Value>> {
    let mut command = concord_command();
    command.current_dir(folder).args(["sql", "--state=store.db", "--format=json", "-c", sql]);
    objects(&Output::of(command.spawn().unwrap()).await.exits(0).stdout)
}

#[tokio::test]
async fn each_released_store_opens_whole_and_works() {
    let entries =
        |folder: &Path| std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let versions: Vec<_> =
        entries(&repository_path("tests/stores")).filter(|path| path.is_dir()).collect();
    assert!(!versions.is_empty());
    for version in versions {
        let scratch = folder_with_store(&version).await;
        let folder = scratch.path();

        let tables: Vec<_> =
            entries(&version).filter(|path| path.extension() == Some("jsonl".as_ref())).collect();
        assert!(tables.len() >= 13, "{tables:?}");
        for table in tables {
            let then = objects(&std::fs::read_to_string(&table).unwrap());
            let mut now = query(
                folder,
                &format!("SELECT * FROM concord.{}", table.file_stem().unwrap().display()),
            )
            .await;
            // A later version may have more columns.
            for (now, then) in now.iter_mut().zip(&then) {
                now.retain(|column, _| then.contains_key(column));
            }
            assert!(!then.is_empty());
            assert_eq!(now, then, "{}", table.display());
        }

        assert_eq!(query(folder, "SELECT * FROM cheap").await.len(), 2);
        let results = query(folder, "RUN MONITOR nightly").await;
        let outcomes: Vec<_> = results.iter().map(|row| row["status"].as_str().unwrap()).collect();
        assert_eq!(outcomes, ["fail", "pass"]);
        let windowed = "SELECT source_rows FROM concord.results WHERE monitor_check = 'new_products' ORDER BY run_id";
        let rows: Vec<_> =
            query(folder, windowed).await.iter().map(|row| row["source_rows"].clone()).collect();
        assert_eq!(rows, [7, 0], "the second run starts at the saved watermark");

        let server = Server::start_in(scratch.clone(), "", |serve| serve).await;
        assert!(server.log_in("ana", "correct horse").await.is_ok());
        assert!(server.log_in("ana", "battery staple").await.is_err());
    }
}

#[tokio::test]
async fn a_masked_watermark_of_version_3_stays_masked_and_in_force() {
    let folder = folder_with_store(&repository_path(VERSION_3)).await;
    let script = "RUN MONITOR masked;
        SELECT source_rows, window_from, watermark
        FROM concord.results JOIN concord.watermarks USING (monitor)
        WHERE monitor = 'masked' ORDER BY result_id DESC LIMIT 1";
    let last_run = query(folder.path(), script).await.pop().unwrap();
    let expected = json!({ "source_rows": 0, "window_from": "***", "watermark": "***" });
    assert_eq!(Value::Object(last_run), expected);
}

#[tokio::test]
async fn a_watermark_of_an_older_store_takes_on_the_scope_of_its_first_run() {
    for version in ["tests/stores/0.1.0", VERSION_3] {
        let folder = folder_with_store(&repository_path(version)).await;
        let folder = folder.path();
        std::fs::copy(folder.join("shop.db"), folder.join("other.db")).unwrap();
        query(folder, "RUN MONITOR nightly").await;
        let script = "CREATE OR REPLACE SOURCE shop FROM 'sqlite://other.db'
              WITH (max_connections = 2, time_zone = 'UTC');
            RUN MONITOR nightly";
        query(folder, script).await;
        let sql = "SELECT source_rows FROM concord.results
            WHERE monitor_check = 'new_products' ORDER BY run_id";
        let results = query(folder, sql).await;
        let rows: Vec<_> = results.iter().map(|row| row["source_rows"].clone()).collect();
        assert_eq!(rows, [7, 0, 7], "{version}");
    }
}

#[tokio::test]
async fn a_deep_run_of_version_3_is_served_as_it_was() {
    let version = repository_path(VERSION_3);
    let saved = |name: &str| std::fs::read_to_string(version.join("http").join(name)).unwrap();
    let mut then: Value = serde_json::from_str(&saved("run.json")).unwrap();
    for part in ["/bucket_map/spans/0", "/whole_rows/0", "/profile/0", "/diffs/0"] {
        assert!(then.pointer(part).is_some(), "the fixture has no {part}");
    }
    assert!(then["findings"].as_array().unwrap().iter().any(|found| found["hint"].is_string()));

    // A server deletes such a run after 90 days, so the copy's is dated today.
    let folder = folder_with_store(&version).await;
    let store = rusqlite::Connection::open(folder.path().join("store.db")).unwrap();
    let today = chrono::Utc::now().timestamp_micros();
    store.execute("UPDATE runs SET started_at = ?1 WHERE monitor IS NULL", [today]).unwrap();
    store.close().unwrap();
    then.as_object_mut().unwrap().remove("started_at");

    let server = Server::start_in(folder, "", |serve| serve).await;
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let get = async |route: &str| {
        let url = format!("http://{}/reconciliation/runs/{}{route}", server.http, then["run_id"]);
        let reply = client.get(url).basic_auth("rob", Some("battery staple")).send().await.unwrap();
        reply.error_for_status().unwrap().text().await.unwrap()
    };
    let mut now: Value = serde_json::from_str(&get("").await).unwrap();
    drop_new_members(&mut now, &then);
    for (name, member) in then.as_object().unwrap() {
        assert_eq!(now.get(name), Some(member), "{name}");
    }
    // Each line goes on with the columns that `reconcile_diff` has gained.
    let (csv, saved_csv) = (get("/diff").await, saved("diff.csv"));
    assert_eq!(csv.lines().count(), saved_csv.lines().count());
    for (now, then) in csv.lines().zip(saved_csv.lines()) {
        assert!(now.starts_with(&format!("{then},")), "{now}");
    }
    assert_contains(&get("/report").await, &["address is cut at 24 characters in 24 rows"]);
}
