//! Files and Delta tables on Azure, as Azurite serves them, and on Google's XML API, as MinIO does.
//! Every client here has a local endpoint.

use std::sync::Arc;

use axum::http::StatusCode;
use axum::response::IntoResponse;
use concord_error::ErrorKind;
use object_store::aws::{AmazonS3Builder, AwsAuthorizer, AwsCredential};
use object_store::azure::MicrosoftAzureBuilder;
use object_store::client::{HttpConnector, HttpRequest, ReqwestConnector};
use object_store::{ClientOptions, ObjectStore, ObjectStoreExt};
use serde_json::json;

use crate::support::{
    Concord, Output, assert_contains, concord_command, literal, repository_path, service_variable,
};
use crate::warehouses::mock::Mock;

/// It has deletion vectors. Version 1 has 10,101 rows, and version 2 lacks two of them.
const DELTA: &str = "tests/cases/delta/sail/orders";

/// Puts a Delta table, a partitioned CSV table and an Iceberg table's folder under a prefix.
async fn fill(store: Arc<dyn ObjectStore>, prefix: &str) {
    let put = async |name: &str, bytes: Vec<u8>| {
        let key = object_store::path::Path::parse(format!("{prefix}/{name}")).unwrap();
        store.put(&key, bytes.into()).await.unwrap();
    };
    let (table, mut paths) = (repository_path(DELTA), vec![repository_path(DELTA)]);
    while let Some(path) = paths.pop() {
        if path.is_dir() {
            paths.extend(path.read_dir().unwrap().map(|entry| entry.unwrap().path()));
        } else {
            let name = format!("orders/{}", path.strip_prefix(&table).unwrap().display());
            put(&name, std::fs::read(&path).unwrap()).await;
        }
    }
    put("people/town=Köln/a b.csv", b"id,name\n1,Ana\n2,Bo\n".into()).await;
    put("people/town=Oslo/c.csv", b"id,name\n3,Cy\n".into()).await;
    put("ice/metadata/v1.metadata.json", b"{}".into()).await;
    put("ice/data/old.csv", b"id\n1\n".into()).await;
}

/// `url` gives the URL of a path below the prefix that [`fill`] was given.
async fn the_lake_is_read(url: impl Fn(&str) -> String, options: &str) {
    let concord = Concord::new().await;
    concord.add_url("lake", &url(""), options).await;
    let people = concord.lines("SELECT name, town FROM lake.people ORDER BY id").await;
    assert_eq!(people, ["Ana|Köln", "Bo|Köln", "Cy|Oslo"]);
    concord.add_url("old", &url("/orders@v1"), options).await;
    let on_disk = literal(repository_path(DELTA).to_str().unwrap());
    for (table, counts) in [("lake.orders", (0, 0, 0)), ("old.orders", (0, 2, 0))] {
        let check = format!("SELECT * FROM reconcile_content({on_disk}, '{table}', key => 'id')");
        let verdict = concord.row(&check).await;
        assert_eq!((verdict.int("source_rows"), verdict.counts()), (10_099, counts));
    }
    let refusal = concord.error("SELECT * FROM lake.ice").await;
    assert_contains(&format!("{refusal:?}"), &["Iceberg", "trino://"]);
}

/// Runs `concord diff` of a URL with itself, with no variables of any cloud but these.
async fn diff_with(url: &str, variables: &[(&str, &str)]) -> Output {
    let mut command = concord_command();
    for (name, _) in
        std::env::vars().filter(|(n, _)| n.starts_with("AZURE_") || n.starts_with("GOOGLE_"))
    {
        command.env_remove(name);
    }
    command.args(["diff", url, url, "--key", "id"]).envs(variables.iter().copied());
    Output::of(command.spawn().unwrap()).await
}

#[tokio::test]
async fn files_and_delta_are_read_from_azure() {
    let [endpoint, key, sas] = ["ENDPOINT", "KEY", "SAS"]
        .map(|name| service_variable(&format!("CONCORD_TEST_AZURE_{name}")));
    let builder = MicrosoftAzureBuilder::new().with_account("concord").with_container_name("lake");
    let builder = builder.with_access_key(&key).with_endpoint(endpoint.clone());
    let prefix = format!("test-{:x}", rand::random::<u64>());
    fill(Arc::new(builder.with_allow_http(true).build().unwrap()), &prefix).await;

    let short =
        |path: &str| format!("az://lake/{prefix}{path}?account_name=concord&endpoint={endpoint}");
    the_lake_is_read(short, &format!("account_key = '{key}'")).await;
    let long = |path: &str| {
        format!("abfss://lake@concord.dfs.core.windows.net/{prefix}{path}?endpoint={endpoint}")
    };
    the_lake_is_read(long, &format!("sas_token = '{sas}'")).await;

    let old = format!("SELECT count(*) FROM '{}'", long("/orders@v1"));
    let mut command = concord_command();
    command.args(["sql", "-c", &old]).env("AZURE_STORAGE_ACCOUNT_KEY", &key);
    assert_contains(&Output::of(command.spawn().unwrap()).await.exits(0).stdout, &["10101"]);

    let files = long("/people/*/*.csv");
    let pasted = diff_with(&format!("{files}&{sas}"), &[]).await.exits(2).stderr;
    assert_contains(&pasted, &["parts of a SAS token"]);
    diff_with(&files, &[("AZURE_STORAGE_ACCOUNT_KEY", &key)]).await.exits(0);
    assert_contains(&diff_with(&files, &[]).await.exits(2).stderr, &["no credentials for Azure"]);
    let forged = sas.replace("sig=", "sig=forged");
    let refused = diff_with(&files, &[("AZURE_STORAGE_SAS_TOKEN", &forged)]).await.exits(2).stderr;
    assert!(refused.contains("Azure refused") && !refused.contains("forged"), "{refused}");
}

#[tokio::test]
async fn files_and_delta_are_read_from_google_storage() {
    let s3 = url::Url::parse(&service_variable("CONCORD_TEST_S3_URL")).unwrap();
    let [endpoint, key_id, secret_key] = ["endpoint", "access_key_id", "secret_access_key"]
        .map(|name| s3.query_pairs().find(|pair| pair.0 == name).unwrap().1.into_owned());
    // MinIO takes none of Google's logins, so the bucket is public.
    let bucket = format!("public{:x}", rand::random::<u64>());
    let policy = json!({"Version": "2012-10-17", "Statement": [{
        "Effect": "Allow", "Principal": "*", "Action": ["s3:GetObject", "s3:ListBucket"],
        "Resource": [format!("arn:aws:s3:::{bucket}"), format!("arn:aws:s3:::{bucket}/*")],
    }]});
    let admin = AwsCredential { key_id, secret_key, token: None };
    let options = ClientOptions::new().with_allow_http(true);
    let client = ReqwestConnector::default().connect(&options).unwrap();
    for (query, body) in [("", String::new()), ("?policy=", policy.to_string())] {
        let mut request = HttpRequest::new(body.into());
        *request.method_mut() = axum::http::Method::PUT;
        *request.uri_mut() = format!("{endpoint}/{bucket}{query}").parse().unwrap();
        AwsAuthorizer::new(&admin, "s3", "us-east-1").authorize(&mut request, None);
        assert!(client.execute(request).await.unwrap().status().is_success());
    }
    let builder = AmazonS3Builder::new().with_bucket_name(&bucket).with_endpoint(&endpoint);
    let builder = builder.with_access_key_id(admin.key_id).with_secret_access_key(admin.secret_key);
    fill(Arc::new(builder.with_allow_http(true).build().unwrap()), "raw").await;

    let url = |path: &str| format!("gs://{bucket}/raw{path}?endpoint={endpoint}");
    the_lake_is_read(url, "credentials = 'anonymous'").await;
    let refused = diff_with(&url("/people"), &[]).await.exits(2).stderr;
    assert_contains(&refused, &["no credentials for Google Cloud Storage"]);
}

#[tokio::test]
async fn a_token_reaches_the_endpoint_and_no_error_shows_a_key() {
    let server = Mock::start(|_| StatusCode::FORBIDDEN.into_response()).await;
    let concord = Concord::new().await;
    let refusal = async |url: &str, option: &str| {
        let from = format!("'{url}endpoint={}' WITH ({option})", server.url);
        let error =
            concord.error(&format!("CREATE SOURCE lake FROM {from}; SELECT * FROM lake.t")).await;
        assert!(!format!("{error:?}").contains("s3cr3t"), "{error:?}");
        error.kind
    };
    for url in ["gs://google/t?", "az://azure/t?account_name=a&"] {
        assert_eq!(refusal(url, "token = 's3cr3t'").await, ErrorKind::Authentication);
        assert_eq!(refusal(url, "token = 's3cr3t\n'").await, ErrorKind::InvalidArgument);
    }
    for bucket in ["google", "azure"] {
        assert_eq!(server.requests(bucket)[0].header("authorization"), "Bearer s3cr3t");
    }
    let malformed = refusal("gs://b/t?", r#"service_account_key = '"s3cr3t"'"#).await;
    assert_eq!(malformed, ErrorKind::InvalidArgument);
}

#[tokio::test]
async fn an_iceberg_folder_and_a_duckdb_file_are_refused_with_the_next_step() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name).display().to_string();
    for (name, text) in [("t/metadata/v1.metadata.json", "{}"), ("t/data/day=1/a.csv", "id\n1\n")] {
        std::fs::create_dir_all(folder.path().join(name).parent().unwrap()).unwrap();
        std::fs::write(path(name), text).unwrap();
    }
    let database = path("shop.duckdb");
    let script =
        "import duckdb, sys; duckdb.connect(sys.argv[1]).sql('CREATE TABLE t AS SELECT 1')";
    let python = service_variable("CONCORD_TEST_WRITERS_PYTHON");
    let made = std::process::Command::new(python).args(["-c", script, &database]).status();
    assert!(made.unwrap().success());

    let concord = Concord::new().await;
    let select = |name| format!("SELECT * FROM '{}'", path(name));
    let create = |url: &str| format!("CREATE SOURCE s FROM '{url}'; SELECT * FROM s.t");
    let iceberg = ["t", "t/data", "t/data/day=1", "t/data/*/*.csv", "*/data/*/*.csv"].map(select);
    for sql in iceberg.into_iter().chain([create(&path("t"))]) {
        assert_contains(
            &format!("{:?} {sql}", concord.error(&sql).await),
            &["Iceberg", "trino://"],
        );
    }
    for sql in [select("shop.duckdb"), create(&database), create(&format!("duckdb://{database}"))] {
        assert_contains(&format!("{:?} {sql}", concord.error(&sql).await), &["EXPORT DATABASE"]);
    }
    let refused = crate::support::run_concord(&["diff", &database, "t", &database, "t"]).await;
    assert_contains(&refused.exits(2).stderr, &["DuckDB", "EXPORT DATABASE"]);
}
