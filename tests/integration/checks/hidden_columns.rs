//! Two tables that differ in a column which the login may not read are never taken for a match.

use crate::support::{Concord, Database, Kind, assert_contains};

/// The tables `a.t` and `b.t`, which differ in `salary`, through a login with limited rights.
struct Restricted {
    concord: Concord,
    databases: [Database; 2],
}

impl Restricted {
    /// With `by_role`, the login has the rights through a role.
    async fn new(kind: Kind, columns: &str, rights: &str, by_role: bool) -> Self {
        let table = |salary| {
            format!("CREATE TABLE t ({columns}); INSERT INTO t (id, salary) VALUES (1, {salary})")
        };
        let databases =
            [Database::with(kind, &table(1)).await, Database::with(kind, &table(2)).await];
        let user = &databases[0].name;
        let role = format!("{user}_role");
        let password = if kind == Kind::Postgres { "PASSWORD" } else { "IDENTIFIED BY" };
        databases[0]
            .execute(&format!("CREATE USER {user} {password} 'pw'; CREATE ROLE {role}"))
            .await;
        if by_role {
            databases[0].execute(&format!("GRANT {role} TO {user}")).await;
            // MariaDB and MySQL spell this differently.
            let default_role = |word| format!("SET DEFAULT ROLE {role} {word} {user}");
            if databases[0].try_query(&default_role("FOR")).await.is_err() {
                databases[0].execute(&default_role("TO")).await;
            }
        }
        let concord = Concord::new().await;
        for (name, database) in ["a", "b"].into_iter().zip(&databases) {
            let grantee = if by_role { &role } else { user };
            database.execute(&format!("GRANT {rights} ON t TO {grantee}")).await;
            let mut url = url::Url::parse(&database.url).unwrap();
            url.set_username(user).and(url.set_password(Some("pw"))).unwrap();
            concord.add_url(name, url.as_str(), "").await;
        }
        Self { concord, databases }
    }

    /// Whether every row of a call passes. An error is no pass.
    async fn passes(&self, call: &str) -> bool {
        let rows = self.concord.try_rows(&format!("SELECT status FROM {call}")).await;
        rows.is_ok_and(|rows| rows.iter().all(|row| &row["status"] == "pass"))
    }

    async fn drop_login(self) {
        let user = &self.databases[0].name;
        for database in self.databases.iter().filter(|database| database.kind == Kind::Postgres) {
            database.execute(&format!("DROP OWNED BY {user}")).await;
        }
        self.databases[0].execute(&format!("DROP USER {user}; DROP ROLE {user}_role")).await;
    }
}

const IN_THE_MIDDLE: &str = "id int PRIMARY KEY, salary int, age int";
const AT_THE_END: &str = "id int PRIMARY KEY, age int, salary int";

#[tokio::test]
async fn a_column_without_rights_is_no_pass_until_it_is_ignored() {
    for (kind, columns, rights, by_role) in [
        (Kind::Mysql, IN_THE_MIDDLE, "SELECT (id, age)", false),
        (Kind::Mysql, AT_THE_END, "SELECT (id, age)", false),
        (Kind::Mysql, AT_THE_END, "SELECT (id, age)", true),
        (Kind::Mysql, AT_THE_END, "SELECT (id, age), INSERT (salary)", false),
        (Kind::Postgres, AT_THE_END, "SELECT (id, age)", false),
    ] {
        let login = Restricted::new(kind, columns, rights, by_role).await;
        let case = format!("{kind:?}, {columns}, {rights}, {by_role}");
        for (call, passes) in [
            ("reconcile_content('a.t', 'b.t')", false),
            ("reconcile_content('a.t', 'b.t', ignore_columns => 'age')", false),
            ("reconcile_profile('a.t', 'b.t')", false),
            ("reconcile('a.t', 'b.t')", false),
            ("reconcile_all('a', 'b')", false),
            ("reconcile_all('a', 'b', ignore_columns => 'updated_at')", false),
            ("reconcile_metric('a.t', 'b.t')", true),
            ("reconcile_content('a.t', 'b.t', ignore_columns => 'salary')", true),
            ("reconcile_content('a.t', 'b.t', columns => 'age')", true),
        ] {
            assert_eq!(login.passes(call).await, passes, "{call}: {case}");
        }
        login
            .concord
            .execute("CREATE PAIR t FROM a.t TO b.t WITH (ignore_columns = 'salary')")
            .await;
        assert!(login.passes("reconcile_all('a', 'b')").await, "{case}");
        login.drop_login().await;
    }
}

#[tokio::test]
async fn each_hidden_column_that_leaves_a_gap_must_be_ignored() {
    let columns = "id int PRIMARY KEY, salary int, bonus int, age int";
    let login = Restricted::new(Kind::Mysql, columns, "SELECT (id, age)", false).await;
    let ignoring = |names| {
        format!("SELECT * FROM reconcile_content('a.t', 'b.t', ignore_columns => '{names}')")
    };
    let error = login.concord.error(&ignoring("bonus")).await;
    assert_contains(&error.to_string(), &["a.t", "no right to 2 or more columns"]);
    let result = login.concord.row(&ignoring("bonus, salary")).await;
    assert_eq!(&result["status"], "pass");
    assert_contains(&result["notes"], &["hidden from this login"]);
    login.drop_login().await;
}

#[tokio::test]
async fn rights_to_each_column_are_enough() {
    let login = Restricted::new(Kind::Mysql, AT_THE_END, "SELECT (id, age, salary)", false).await;
    let result = login.concord.row("SELECT * FROM reconcile_content('a.t', 'b.t')").await;
    assert_eq!(result.counts(), (0, 0, 1));
    login.drop_login().await;
}
