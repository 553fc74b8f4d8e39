//! A target that lacks one of the source's columns is never taken for a match.

use crate::support::{Concord, Database, Kind, assert_contains};

#[tokio::test]
async fn reconcile_buckets_names_the_column_that_the_target_lacks() {
    let source = "CREATE TABLE t (id int PRIMARY KEY, salary int); INSERT INTO t VALUES (1, 700)";
    let target = "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)";
    let pg = Database::with(Kind::Postgres, source).await;
    let my = Database::with(Kind::Mysql, target).await;
    let concord = Concord::over(&[("pg", &pg), ("my", &my)]).await;
    let buckets =
        |option| format!("SELECT diagnosis FROM reconcile_buckets('pg.t', 'my.t', {option})");

    assert_eq!(concord.lines(&buckets("ignore_columns => 'salary'")).await, ["clean"]);
    for option in ["strategy => 'pushdown'", "strategy => 'stream'"] {
        assert_contains(&concord.error(&buckets(option)).await.to_string(), &["salary"]);
    }
}
