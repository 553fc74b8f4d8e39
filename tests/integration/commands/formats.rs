//! `concord diff --format markdown` and `--format csv`.

use std::process::Stdio;

use regex::Regex;
use tempfile::TempDir;
use tokio::process::Command;

use super::write;
use crate::support::{Database, Kind, Output};
use crate::support::{assert_contains, literal, run_concord, service_variable};

const GITHUB_LIMIT: usize = 65_536;

/// Texts that Markdown, HTML or GitHub would act on. Each holds `XX`.
const MARKUP: [&str; 9] = [
    "XX|a\\|b",
    "`XX``",
    "XX\n```\n# XX",
    "</details><img src=XX>",
    "@XX #1 :XX:",
    "[XX](http://XX.example)",
    "**XX** $XX$",
    "<!-- XX",
    "XX\r\u{1b}[31m\\",
];

async fn diff(words: &[&str], flags: &[&str]) -> Output {
    run_concord(&[&["diff"], words, flags].concat()).await
}

/// The HTML that GitHub's parser makes of a comment.
async fn rendered(comment: &str) -> String {
    let folder = TempDir::new().unwrap();
    let script = "import sys, cmarkgfm
text = open(sys.argv[1], encoding='utf-8').read()
html = cmarkgfm.github_flavored_markdown_to_html(text, cmarkgfm.Options.CMARK_OPT_UNSAFE)
sys.stdout.buffer.write(html.encode())";
    let mut python = Command::new(service_variable("CONCORD_TEST_DBT_PYTHON"));
    python.args(["-c", script, &write(&folder, "comment.md", comment)]);
    Output::of(python.stdout(Stdio::piped()).spawn().unwrap()).await.exits(0).stdout
}

fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

#[tokio::test]
async fn markdown_keeps_names_and_values_as_text() {
    let tables = |ending: &str| {
        let table = |text: &str| {
            let (name, value) = (quoted(text), literal(&format!("{text}{ending}")));
            format!(
                "CREATE TABLE {name} (id text PRIMARY KEY, {name} text);
                 INSERT INTO {name} VALUES ({}, {value}), ({value}, 'a');",
                literal("XX")
            )
        };
        MARKUP.map(table).concat()
    };
    let a = Database::with(Kind::Sqlite, &tables("")).await;
    let b = Database::with(Kind::Sqlite, &tables("2")).await;
    let code = Regex::new(r"(?s)<code[^>]*>.*?</code>").unwrap();
    for (table, pairs) in [(None, MARKUP.len()), (Some(MARKUP[0]), 1)] {
        let sides: Vec<_> = [a.url.as_str(), &b.url].into_iter().chain(table).collect();
        let comment = diff(&sides, &["--format", "markdown"]).await.exits(1).stdout;
        assert!(!comment.contains(['\u{1b}', '\r']), "{comment}");
        let html = rendered(&comment).await;
        let outside_code = code.replace_all(&html, "");
        assert!(!outside_code.contains("XX"), "{html}");
        assert_eq!(outside_code.matches("<td>❌ differs</td>").count(), pairs, "{html}");
        assert_eq!(outside_code.matches("<td align=\"right\">1</td>").count(), 3 * pairs, "{html}");
        assert_eq!(html.matches("<details>").count(), html.matches("</details>").count());
        assert_contains(&html, &["<td><code>XX|a\\|b</code></td>"]);
    }
}

#[tokio::test]
async fn markdown_fits_a_comment_and_says_what_it_leaves_out() {
    let rows = |value: &str, count: usize| {
        format!(
            "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {count})
             SELECT i AS id, '{}' AS v FROM n;",
            value.repeat(300)
        )
    };
    let name = "n".repeat(100);
    let lone: String = (0..300).map(|n| format!("CREATE TABLE {name}{n} (id int);")).collect();
    let source = format!("BEGIN; CREATE TABLE big AS {} {lone} COMMIT", rows("é", 1000));
    let a = Database::with(Kind::Sqlite, &source).await;
    let b = Database::with(Kind::Sqlite, &format!("CREATE TABLE big AS {}", rows("ü", 1000))).await;
    let flags = ["--format", "markdown", "--key", "id", "--show", "1000"];

    let comment = diff(&[&a.url, &b.url, "big"], &flags).await.exits(1).stdout;
    assert!((GITHUB_LIMIT / 2..GITHUB_LIMIT).contains(&comment.len()), "{}", comment.len());
    assert_contains(
        &comment,
        &["| 1,000 | 1,000 | 0 | 0 | 1,000 | `v` |", "lines not shown\n```\n"],
    );

    let comment = diff(&[&a.url, &b.url], &flags).await.exits(1).stdout;
    assert!(comment.len() < GITHUB_LIMIT, "{}", comment.len());
    assert_contains(
        &comment,
        &["FAIL · 301 tables: 301 differ\n", "no room to list another", "no room for the details"],
    );
    assert!(comment.ends_with("</details>\n"));
}

#[tokio::test]
async fn markdown_names_a_column_that_is_gone_or_has_another_type() {
    let source = "CREATE TABLE t (id int PRIMARY KEY, pop int, gone int)";
    let target = "CREATE TABLE t (id int PRIMARY KEY, pop text, added int)";
    let a = Database::with(Kind::Sqlite, source).await;
    let b = Database::with(Kind::Sqlite, target).await;
    let comment = diff(&[&a.url, &b.url], &["--format", "markdown"]).await.exits(1).stdout;
    assert_contains(&comment, &["| `pop`, `gone`; not compared: `added` |"]);
}

#[tokio::test]
async fn csv_is_an_accept_list() {
    let tables = |rows: &str| {
        format!(
            "CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES {rows};
             CREATE TABLE keyless AS SELECT * FROM t; CREATE TABLE same AS SELECT 1 AS id"
        )
    };
    let long = "x".repeat(5000);
    let source = format!("(1, ''), (2, 'a,\"b\"\nc'), (3, '=1+1'), (4, '{long}'), (5, 'gone')");
    let target = format!("(1, NULL), (2, ' a'), (3, 'NULL'), (4, '{long}y'), (6, 'new')");
    let a = Database::with(Kind::Sqlite, &tables(&source)).await;
    let b = Database::with(Kind::Sqlite, &tables(&target)).await;
    let folder = TempDir::new().unwrap();
    let (one_table, all_tables) = ([&*a.url, &b.url, "t"], [&*a.url, &b.url]);
    for sides in [&one_table[..], &[&a.url, &b.url, "keyless"], &all_tables] {
        let list = diff(sides, &["--format", "csv"]).await.exits(1).stdout;
        let header = "kind,row_key,column_name,source_value,target_value,cause,hint,source_table,\
            target_table,row_values\n";
        assert!(list.starts_with(header), "{list}");
        let known = write(&folder, "known.csv", list);
        diff(sides, &["--accept", &known]).await.exits(0);
        assert_eq!(
            diff(sides, &["--accept", &known, "--format", "csv"]).await.exits(0).stdout,
            header
        );
    }

    b.execute("UPDATE t SET v = 'newer' WHERE id = 6; DROP TABLE same").await;
    let known = folder.path().join("known.csv");
    let flags = ["--accept", known.to_str().unwrap(), "--format", "csv"];
    let output = diff(&all_tables, &flags).await.exits(1);
    assert_eq!(output.stdout.lines().count(), 2, "{}", output.stdout);
    assert_contains(&output.stdout, &["newer"]);
    assert_contains(&output.stderr, &["source.same"]);

    for sides in [&one_table[..], &all_tables] {
        let cut = diff(sides, &["--format", "csv", "--show", "1"]).await.exits(1);
        assert_contains(&cut.stderr, &["notice:"]);
        let refused = diff(sides, &["--format", "csv", "--egress", "hashes"]).await.exits(2);
        assert_eq!(refused.stdout, "");
    }
}
