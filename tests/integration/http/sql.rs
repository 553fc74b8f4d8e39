//! Scripts, downloads and the catalog, which the console's SQL page uses.

use serde_json::json;

use super::{Api, items, pick};
use crate::support::{assert_contains, closed_port};

#[tokio::test]
async fn a_script_has_one_session_and_a_download_has_every_row() {
    let api = Api::without_sources("CREATE VIEW one AS SELECT 1 AS n").await;
    let script = async |sql: &str| api.post("/sql/script", json!({ "sql": sql })).await.json(200);
    let reply = script(
        "CREATE TEMPORARY VIEW v AS SELECT 1 AS n, 'a;b' AS t; SELECT * FROM v; SELECT 1 / 0;
         DROP VIEW one",
    )
    .await;
    let results = items(&reply["results"]).map(|result| pick(result, "tag rows numeric is_query"));
    assert_eq!(
        results.collect::<Vec<_>>(),
        [json!(["CREATE VIEW", [], [], false]), json!([null, [["1", "a;b"]], [true, false], true])]
    );
    assert_eq!((&reply["error"]["code"], &reply["statements"]), (&json!("22012"), &json!(4)));
    assert_eq!(pick(&script("DROP VIEW one; SELEC").await, "results statements"), json!([[], 0]));

    let download = async |sql: &str| api.post("/sql/csv", json!({ "sql": sql })).await;
    let file =
        download("SELECT value AS \"a,b\", '=1' AS f, NULL AS n FROM range(10001) ORDER BY 1");
    let file = file.await.with_status(200).text;
    assert!(file.starts_with("\"a,b\",f,n\r\n0,'=1,\r\n") && file.ends_with("\n10000,'=1,\r\n"));
    download("SELECT 1 / 0").await.with_status(422);
    download("DROP VIEW one").await.with_status(400);

    let catalog = api.get("/sql/catalog").await.json(200);
    assert_contains(
        &catalog.to_string(),
        &[r#"["one"]"#, r#"["concord","runs"]"#, "reconcile_content", "mask_columns"],
    );
    let down =
        format!("CREATE SOURCE down FROM 'postgres://ana:s3cr3t@127.0.0.1:{}/a'", closed_port());
    let reply = script(&down).await;
    assert!(reply["error"].is_object() && !reply.to_string().contains("s3cr3t"), "{reply}");
    api.conforms().await;
}
