//! The wheel, made of the program that these tests run, and installed outside the checkout.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;

use crate::support::{Output, PATIENCE};
use crate::support::{assert_contains, concord_command, repository_path, service_variable};

/// A program that has `folder` for its home, and knows of nothing else but the path.
fn command(folder: &Path, program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", folder);
    command.current_dir(folder).kill_on_drop(true);
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

async fn succeed(command: &mut Command) -> String {
    Output::of(command.spawn().unwrap()).await.exits(0).stdout
}

#[tokio::test]
async fn the_wheel_runs_the_demo_and_the_console() {
    let folder = TempDir::new().unwrap();
    let home = folder.path();
    let python = PathBuf::from(service_variable("CONCORD_TEST_WHEEL_PYTHON"));
    let program = PathBuf::from(concord_command().as_std().get_program());
    let mut build = command(home, &python);
    build.arg(repository_path("packaging/build_wheel.py")).args(["dist", "--no-compression"]);
    let wheel = succeed(build.env("CONCORD_BIN", &program)).await;
    let wheel = wheel.trim();
    assert_contains(wheel, &[concat!("/concord-", env!("CARGO_PKG_VERSION"), "-py3-none-linux_")]);

    let mut uvx = command(home, python.with_file_name("uvx"));
    uvx.args(["--offline", "--no-index", "--python"]).arg(&python).args([wheel, "demo"]);
    assert_contains(&succeed(&mut uvx).await, &["20 rows missing", "Try next"]);

    succeed(command(home, &python).args(["-m", "venv", "--without-pip", "env"])).await;
    let pip = ["-m", "pip", "--python", "env", "--disable-pip-version-check"];
    succeed(command(home, &python).args(pip).args(["install", "--no-index", wheel])).await;
    let installed = home.join("env/bin/concord");
    let sections = succeed(command(home, "readelf").arg("--sections").arg(&installed)).await;
    assert!(sections.contains(".text") && !sections.contains(".symtab"), "{sections}");

    let mut serve = command(home, &installed);
    serve.args(["demo", "--serve"]).stderr(Stdio::null());
    for port in ["CONCORD_PG", "CONCORD_FLIGHT", "CONCORD_HTTP"] {
        serve.env(port, "127.0.0.1:0");
    }
    let mut server = serve.spawn().unwrap();
    let mut lines = BufReader::new(server.stdout.take().unwrap()).lines();
    let first = tokio::time::timeout(PATIENCE, lines.next_line()).await.unwrap().unwrap().unwrap();
    let console = url::Url::parse(first.rsplit(' ').next().unwrap()).unwrap();
    assert_eq!(console.host_str(), Some("127.0.0.1"));
    let client = reqwest::Client::builder().no_proxy().timeout(PATIENCE).build().unwrap();
    let get = async |path: &str| {
        let reply = client.get(console.join(path).unwrap()).send().await.unwrap();
        reply.error_for_status().unwrap().text().await.unwrap()
    };
    let page = get("").await;
    let files = regex::Regex::new(r#"(?:src|href)="([^":]+\.(?:js|css))""#).unwrap();
    assert!(files.is_match(&page), "{page}");
    for file in files.captures_iter(&page) {
        assert!(!get(&file[1]).await.is_empty());
    }
    assert_contains(&get("/reconciliation/tables").await, &["warehouse", "orders"]);
}
