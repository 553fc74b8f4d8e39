use std::path::Path;

use tempfile::TempDir;
use tokio::process::Command;

use super::write;
use crate::support::{Output, assert_contains, concord_command, run_concord};

#[tokio::test]
async fn it_names_each_planted_fault_and_its_advice_works() {
    let home = TempDir::with_prefix("it's a home ").unwrap();
    let mut demo = concord_command();
    demo.arg("demo").env("HOME", home.path()).env_remove("XDG_CACHE_HOME");
    let output = Output::of(demo.spawn().unwrap()).await.exits(0);
    assert_eq!(output.stderr, "");
    assert!(!output.stdout.contains("Schema differences"), "{}", output.stdout);
    let findings = ["one hour later", "letter case", "cut at 24", "multiplied by 100", "empty"];
    assert_contains(&output.stdout, &findings);
    assert_contains(&output.stdout, &["✗ FAIL", "20 rows missing, 1 extra"]);

    let advice = output.stdout.split_once("Try next\n").unwrap().1;
    let script: Vec<_> = advice.lines().filter(|line| line.starts_with("    ")).collect();
    let programs = Path::new(env!("CARGO_BIN_EXE_concord")).parent().unwrap();
    let tried =
        Command::new("/bin/sh").args(["-c", &script.join("\n")]).env("PATH", programs).output();
    let tried = tried.await.unwrap();
    assert_eq!(String::from_utf8_lossy(&tried.stderr), "");
    let tried = String::from_utf8(tried.stdout).unwrap();
    assert!(!tried.contains("letter case"), "{tried}");
    assert_contains(
        &tried,
        &["one hour later", "1 of 3 tables passed", "(encoding)", "time_shift"],
    );
}

#[tokio::test]
async fn it_replaces_its_own_files_and_no_others() {
    let folder = TempDir::new().unwrap();
    let demo = ["demo", "--folder", folder.path().to_str().unwrap()];
    run_concord(&demo).await.exits(0);
    run_concord(&demo).await.exits(0);

    let own = write(&folder, "shop.db", "my shop");
    assert_contains(&run_concord(&demo).await.exits(2).stderr, &["shop.db", "not the demo's"]);
    assert_eq!(std::fs::read_to_string(own).unwrap(), "my shop");
}
