//! Runs the manual's SQL, follows its links, and holds its reference to the code.
//!
//! A block marked `sql` runs, after those above it on its page. One marked `sql elsewhere` needs a
//! server that is not here, and is parsed. One marked `sql other` is an outline or another system's.

use std::fmt::Write;
use std::path::PathBuf;

use concord_checks::{FUNCTIONS, OPTIONS, OptionKind};
use regex::Regex;
use tempfile::TempDir;

use crate::monitors::receivers::Receiver;
use crate::support::{
    Database, Kind, Output, concord_command, literal, repository_path, run_concord,
    service_variable,
};

const TABLES: &str =
    "CREATE TABLE orders (id int PRIMARY KEY, name varchar(20), amount decimal(9,2),
      order_date date, updated_at timestamp, loaded_at timestamp, deleted boolean);
    INSERT INTO orders VALUES (1, 'Ada', 1.50, '2026-03-01', '2026-03-01', '2026-03-01', false);
    CREATE TABLE payments (id int PRIMARY KEY, paid decimal(9,2))";

/// The README and the pages in these folders.
fn pages(folders: &[&str]) -> Vec<PathBuf> {
    let files = folders.iter().flat_map(|name| std::fs::read_dir(repository_path(name)).unwrap());
    let pages = files
        .map(|file| file.unwrap().path())
        .filter(|path| path.extension() == Some("md".as_ref()));
    pages.chain([repository_path("README.md")]).collect()
}

#[tokio::test]
async fn its_sql_runs() {
    let (pg, my) =
        tokio::join!(Database::with(Kind::Postgres, TABLES), Database::with(Kind::Mysql, TABLES));
    let (receiver, mail) = (Receiver::start().await, service_variable("CONCORD_TEST_SMTP_URL"));
    let stand_ins =
        [("postgres", &pg.url), ("mysql", &my.url), ("smtp", &mail), ("https", &receiver.url)];
    let stand_ins = stand_ins
        .map(|(scheme, url)| (Regex::new(&format!("'{scheme}://[^']*'")).unwrap(), literal(url)));
    let (block, remote) = (
        Regex::new(r"(?s)```sql ?(\w*)\n(.*?)```").unwrap(),
        Regex::new(r"'(\w+)://([^']*)'").unwrap(),
    );
    let sources = ["shop", "dw", "bank"]
        .map(|name| format!("CREATE SOURCE IF NOT EXISTS {name} FROM {};", literal(&pg.url)));
    let mut blocks_run = 0;
    // The guides have tests of their own.
    for page in pages(&["docs", "docs/engines"]) {
        let (text, mut script) = (std::fs::read_to_string(&page).unwrap(), String::new());
        for (_, [mark, sql]) in block.captures_iter(&text).map(|found| found.extract()) {
            let sql = sql
                .replace("${var:day}", "2026-03-01")
                .replace("CREATE SOURCE", "CREATE OR REPLACE SOURCE");
            match mark {
                "" => script += &format!("{}{sql}\n;", sources.concat()),
                "elsewhere" => drop(concord_engine::parse(&sql).expect(&sql)),
                other => assert_eq!(other, "other"),
            }
            blocks_run += usize::from(mark.is_empty());
        }
        for (url, stand_in) in &stand_ins {
            script = url.replace_all(&script, regex::NoExpand(stand_in)).into();
        }
        for (url, [scheme, rest]) in remote.captures_iter(&script).map(|found| found.extract()) {
            assert!(scheme == "sqlite" || rest.contains("127.0.0.1"), "{url} must not be reached");
        }
        if script.is_empty() {
            continue;
        }
        let folder = TempDir::new().unwrap();
        run_concord(&["demo", "--folder", folder.path().join("demo").to_str().unwrap()])
            .await
            .exits(0);
        std::fs::write(folder.path().join("secret"), "x").unwrap();
        std::fs::create_dir(folder.path().join("export")).unwrap();
        std::fs::write(folder.path().join("export/orders.csv"), "id\n1\n").unwrap();
        let mut command = concord_command();
        command.current_dir(folder.path()).env("SLACK_URL", &receiver.url);
        let trusting =
            format!("(ca_file = {}, sender", literal(&service_variable("CONCORD_TEST_SMTP_CA")));
        command.args([
            "sql",
            "-c",
            &script.replace("/run/secrets/hook", "secret").replace("(sender", &trusting),
        ]);
        let output = Output::of(command.spawn().unwrap()).await;
        assert_eq!(output.status, Some(0), "{}: {}", page.display(), output.stderr);
    }
    assert!(blocks_run > 15, "{blocks_run}");
}

#[test]
fn its_links_lead_somewhere() {
    let link = Regex::new(r"\]\(([^):#]*)(?:#([\w-]+))?\)").unwrap();
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-");
        words.replace(|own: char| !own.is_alphanumeric() && !"-_".contains(own), "")
    };
    for page in pages(&["docs", "docs/engines", "docs/guides"]) {
        for found in link.captures_iter(&std::fs::read_to_string(&page).unwrap()) {
            let target =
                if found[1].is_empty() { page.clone() } else { page.with_file_name(&found[1]) };
            let has = |name: regex::Match<'_>| {
                let text = std::fs::read_to_string(&target).unwrap();
                text.lines().any(|line| line.starts_with('#') && anchor(line) == name.as_str())
            };
            assert!(
                target.exists() && found.get(2).is_none_or(has),
                "{}: {}",
                page.display(),
                &found[0]
            );
        }
    }
}

#[test]
fn its_reference_is_that_of_the_code() {
    let mut text = "# Reference\n\nThe functions and their options, generated from the code by \
        `CONCORD_TEST_UPDATE=1 tests/run manual::`. [Checks](checks.md) explains them.\n\n\
        ## Functions\n\nA verdict starts with the columns `check_name`, `source_table`, \
        `target_table`, `status`, `differences`, `summary` and `notes`.\n\n\
        | Function | Gives | Columns |\n|---|---|---|\n"
        .to_owned();
    for function in FUNCTIONS {
        let schema = function.schema();
        let own = schema.fields().iter().skip(if function.is_verdict { 7 } else { 0 });
        let verdict = function.is_verdict.then(|| "A verdict".to_owned());
        let columns: Vec<_> =
            verdict.into_iter().chain(own.map(|field| format!("`{}`", field.name()))).collect();
        writeln!(text, "| `{}` | {} | {} |", function.name, function.help, columns.join(", "))
            .unwrap();
    }
    text += "\n## Options\n\nFunctions are named here without `reconcile_`, and `reconcile_selftest` takes no option. \
        Each option is also a flag of `concord diff`, where it applies.\n\n| Option | Value | Meaning | Functions |\n|---|---|---|---|\n";
    for option in OPTIONS {
        let value = match option.kind {
            OptionKind::Text => "Text".into(),
            OptionKind::Condition => "SQL".into(),
            OptionKind::Names => "Names".into(),
            OptionKind::Flag => "`true` or `false`".into(),
            OptionKind::FlagOrNames => "`true`, `false` or columns".into(),
            OptionKind::List => "A list".into(),
            OptionKind::Count(least, u64::MAX) => format!("{least} or more"),
            OptionKind::Count(least, most) => format!("{least} to {most}"),
            OptionKind::Number => "A number".into(),
            OptionKind::Duration => "A duration".into(),
            OptionKind::Choice(choices) => format!("`{}`", choices.join("`, `")),
        };
        let names = FUNCTIONS
            .iter()
            .map(|function| function.name)
            .filter(|name| *name != "reconcile_selftest");
        let (taken, others): (Vec<_>, Vec<_>) = names.partition(|name| option.accepted_by(name));
        let listed = |names: &[&str]| format!("`{}`", names.join("`, `").replace("reconcile_", ""));
        let functions = match others.len() {
            0 => "Every one".into(),
            1..=2 => format!("Every one but {}", listed(&others)),
            _ => listed(&taken),
        };
        let help = option.help.replace('*', "\\*").replace('<', "\\<");
        writeln!(text, "| `{}` | {value} | {help} | {functions} |", option.name).unwrap();
    }
    let path = repository_path("docs/reference.md");
    if std::env::var_os("CONCORD_TEST_UPDATE").is_some() {
        std::fs::write(&path, &text).unwrap();
    }
    assert!(std::fs::read_to_string(path).unwrap() == text, "run with CONCORD_TEST_UPDATE=1");
}

#[test]
fn its_crates_depend_only_on_those_below_them() {
    let page = std::fs::read_to_string(repository_path("docs/architecture.md")).unwrap();
    let table = page.split("## ").find(|section| section.starts_with("Crates")).unwrap();
    let listed: Vec<_> =
        table.lines().filter_map(|line| line.strip_prefix("| `")?.split('`').next()).collect();
    assert_eq!(listed.len(), std::fs::read_dir(repository_path("crates")).unwrap().count() + 1);
    for (at, name) in listed.iter().enumerate() {
        let folder = if *name == "udfs" { "udfs".into() } else { format!("crates/{name}") };
        let manifest =
            std::fs::read_to_string(repository_path(&folder).join("Cargo.toml")).unwrap();
        for used in
            manifest.lines().filter_map(|line| line.strip_prefix("concord-")?.split('.').next())
        {
            assert!(listed[at + 1..].contains(&used), "{name} depends on {used}");
        }
    }
}

#[tokio::test]
async fn bash_completes_commands_and_flags() {
    let script = run_concord(&["completions", "bash"]).await.exits(0).stdout;
    let folder = TempDir::new().unwrap();
    let ask = "COMP_WORDS=(concord diff --ignore-c); COMP_CWORD=2; _concord concord --ignore-c diff; echo ${COMPREPLY[@]}";
    std::fs::write(folder.path().join("ask"), format!("{script}\n{ask}")).unwrap();
    let output =
        std::process::Command::new("bash").arg(folder.path().join("ask")).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout).trim(), "--ignore-columns --ignore-case");
}
