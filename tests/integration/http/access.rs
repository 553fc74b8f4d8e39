use std::sync::Arc;

use reqwest::{Certificate, Client, Method, RequestBuilder};
use serde_json::json;
use tempfile::TempDir;

use super::{Api, USERS, pick, sides};
use crate::server::Server;
use crate::support::assert_contains;

fn ana(request: RequestBuilder) -> RequestBuilder {
    request.basic_auth("ana", Some("first-secret"))
}

fn rob(request: RequestBuilder) -> RequestBuilder {
    request.basic_auth("rob", Some("second-secret"))
}

fn statement(api: &Api, sql: &str) -> RequestBuilder {
    api.to(Method::POST, "/sql").json(&json!({ "sql": sql }))
}

#[tokio::test]
async fn without_users_only_this_machine_and_this_site_are_served() {
    let api = Api::without_sources("").await;
    let port = api.url.rsplit(':').next().unwrap();
    let (local, rebound) = (format!("localhost:{port}"), format!("example.com:{port}"));
    let rebound_origin = format!("http://{rebound}");
    for (headers, status) in [
        (&[("host", local.as_str())][..], 200),
        (&[("host", "[::1]:1")], 200),
        (&[("origin", api.url.as_str())], 200),
        (&[("origin", "https://example.com")], 403),
        (&[("origin", "http://127.0.0.1:1")], 403),
        (&[("origin", "null")], 403),
        (&[("sec-fetch-site", "cross-site")], 403),
        (&[("sec-fetch-site", "same-site")], 403),
        (&[("host", "127.0.0.1.example.com")], 403),
        (
            &[
                ("host", rebound.as_str()),
                ("origin", rebound_origin.as_str()),
                ("sec-fetch-site", "same-origin"),
            ],
            403,
        ),
    ] {
        for request in [statement(&api, "SELECT 1"), api.to(Method::GET, "/reconciliation/runs")] {
            let request =
                headers.iter().fold(request, |sent, (name, text)| sent.header(*name, *text));
            let reply = api.send(request).await;
            assert_eq!(reply.status, status, "{headers:?}");
            assert_eq!(reply.header("access-control-allow-origin"), "");
        }
    }
    api.conforms().await;

    // A link from a chat or a mail opens the console, but no page can frame it.
    for tab in ["", "/row-level", "/column-level", "/deep", "/history"] {
        let link = api.to(Method::GET, &format!("/data-quality/reconciliation{tab}"));
        let page = api.send(link.header("sec-fetch-site", "cross-site")).await.with_status(200);
        assert_contains(page.header("content-security-policy"), &["frame-ancestors 'none'"]);
        assert_contains(&page.text, &["/console/shell/main.js"]);
    }
}

#[tokio::test]
async fn users_have_the_rights_that_they_have_in_sql() {
    let monitor = "CREATE MONITOR m SCHEDULE '1 day' AS SELECT 'pass' AS status;";
    let api = Api::start(&format!("{USERS} {monitor}")).await;
    for path in ["/reconciliation/runs", "/reconciliation/runs/1/diff", "/metrics"] {
        assert_contains(
            api.get(path).await.with_status(401).header("www-authenticate"),
            &["Basic"],
        );
    }
    api.get("/healthz").await.with_status(200);
    let deep = |table| api.to(Method::POST, "/reconciliation/deep").json(&sides(table));
    api.send(deep("products").basic_auth("ana", Some("second-secret"))).await.with_status(401);
    let run = api.send(rob(deep("products"))).await.json(200);
    assert_eq!(pick(&run, "status user"), json!(["pass", "rob"]));

    let file = json!({ "source_fqn": "./init.sql.csv", "target_fqn": "dw.products" });
    let in_background = || deep("slow").header("prefer", "respond-async");
    let cancel = |run: i64| api.to(Method::POST, &format!("/reconciliation/runs/{run}/cancel"));
    let run_monitor = || api.to(Method::POST, "/reconciliation/monitors/m/runs");
    for (request, status) in [
        (ana(in_background()), 202),
        (rob(in_background()), 202),
        (rob(cancel(2)), 403),
        (rob(cancel(3)), 204),
        (ana(cancel(2)), 204),
        (rob(api.to(Method::POST, "/reconciliation/deep").json(&file)), 403),
        (rob(statement(&api, "DROP MONITOR m")), 403),
        (rob(run_monitor()), 403),
        (ana(run_monitor()), 202),
        // With users, the server may go by any name, but other sites are still kept out.
        (ana(statement(&api, "SELECT 1")).header("host", "concord.example.com"), 200),
        (ana(statement(&api, "SELECT 1")).header("origin", "https://example.com"), 403),
    ] {
        api.send(request).await.with_status(status);
    }
    api.conforms().await;
}

#[tokio::test]
async fn a_cookie_ends_with_a_logout_a_new_password_or_its_user() {
    let api = Api::without_sources(USERS).await;
    assert_eq!(pick(&api.get("/session").await.json(200), "user logins"), json!([null, true]));
    api.post("/session", json!({ "user": "rob", "password": "wrong" })).await.with_status(401);
    for (password, ending) in [
        ("second-secret", None),
        ("second-secret", Some("CREATE OR REPLACE USER rob PASSWORD 'third-secret' ROLE reader")),
        ("third-secret", Some("DROP USER rob")),
    ] {
        let login = api.post("/session", json!({ "user": "rob", "password": password })).await;
        let (cookie, flags) = login.header("set-cookie").split_once(';').unwrap();
        assert_contains(flags, &["HttpOnly", "SameSite=Strict"]);
        let who = || statement(&api, "SELECT current_user").header("cookie", cookie);
        assert_eq!(api.send(who()).await.json(200)["rows"], json!([["rob"]]));
        let log_out = api.to(Method::DELETE, "/session").header("cookie", cookie);
        api.send(ending.map_or(log_out, |sql| ana(statement(&api, sql)))).await;
        api.send(who()).await.with_status(401);
    }
    api.conforms().await;
}

#[tokio::test]
async fn tls_covers_the_http_port() {
    let folder = Arc::new(TempDir::new().unwrap());
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let pem = made.cert.pem() + &made.signing_key.serialize_pem();
    std::fs::write(folder.path().join("both.pem"), pem).unwrap();
    let flags = ["--tls-cert", "both.pem", "--tls-key", "both.pem"];
    let mut api = Api::of(Server::start_in(folder, USERS, |serve| serve.args(flags)).await);
    api.to(Method::GET, "/healthz").send().await.unwrap_err();

    let trusted = Certificate::from_der(made.cert.der()).unwrap();
    api.client = Client::builder().no_proxy().add_root_certificate(trusted).build().unwrap();
    api.url = api.url.replace("http:", "https:");
    let login = api.post("/session", json!({ "user": "ana", "password": "first-secret" })).await;
    assert_contains(login.with_status(200).header("set-cookie"), &["; Secure"]);
    api.conforms().await;
}
