//! Files as people save them, and lakes on disk and on S3.

mod clouds;
mod delimited;
mod exports;
mod faults;
mod footers;
mod headers;
mod hints;
mod json;
mod lakes;
mod offsets;
mod pages;
mod s3;
mod spelling;
mod workbooks;
pub mod writers;

use concord_error::Error;
use tempfile::TempDir;

use crate::support::{Concord, Database, Kind, Row, assert_contains, literal};

/// What `pg.people` holds, as PostgreSQL would export it.
const PEOPLE: &str = "id,full_name,code,amount,born\n\
                      1,Zoë,007,1234.50,2026-01-31\n\
                      2,\"O\"\"Neil, Pat\",010,-0.25,2026-03-04\n\
                      3,\"two\nlines\",,,\n";

const PEOPLE_TABLE: &str = "
    CREATE TABLE people (
      id int PRIMARY KEY, full_name text, code varchar(5), amount numeric(12,2), born date);
    INSERT INTO people VALUES (1, 'Zoë', '007', 1234.5, '2026-01-31'),
      (2, 'O\"Neil, Pat', '010', -0.25, '2026-03-04'), (3, E'two\\nlines', NULL, NULL, NULL);";

/// A scratch folder, and Concord.
struct Desk {
    concord: Concord,
    folder: TempDir,
    _database: Option<Database>,
}

impl Desk {
    async fn new() -> Self {
        Self { concord: Concord::new().await, folder: TempDir::new().unwrap(), _database: None }
    }

    /// With a source `pg` that has `people`, and what `sql` makes.
    async fn with_postgres(sql: &str) -> Self {
        let pg = Database::with(Kind::Postgres, &format!("{PEOPLE_TABLE}{sql}")).await;
        let desk = Self::new().await;
        desk.concord.add_source("pg", &pg).await;
        Self { _database: Some(pg), ..desk }
    }

    fn path(&self, name: &str) -> String {
        format!("{}/{name}", self.folder.path().display())
    }

    /// Writes a file, and gives its path as a literal.
    fn write(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        let path = self.folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, content).unwrap();
        literal(&self.path(name))
    }

    /// The rows of a file or a folder, in plain SQL and in the order of their first column.
    async fn select(&self, name: &str) -> Vec<String> {
        self.concord.lines(&format!("SELECT * FROM {} ORDER BY 1", literal(&self.path(name)))).await
    }

    async fn content(&self, arguments: &str) -> Row {
        self.concord.row(&format!("SELECT * FROM reconcile_content({arguments})")).await
    }

    /// Fails unless the content check passes, and gives its notes.
    async fn same(&self, arguments: &str) -> String {
        let row = self.content(arguments).await;
        if &row["status"] != "pass" {
            panic!("{arguments}\n{row:?}\n{:?}", self.differences(arguments).await);
        }
        row.get("notes").unwrap_or_default().to_owned()
    }

    async fn differences(&self, arguments: &str) -> Vec<String> {
        let columns = "kind, row_key, column_name, source_value, target_value";
        let sql = format!("SELECT {columns} FROM reconcile_diff({arguments}) ORDER BY 2, 3");
        self.concord.lines(&sql).await
    }

    /// Fails unless the content check ends in an error that says all of `parts`.
    async fn refuses(&self, arguments: &str, parts: &[&str]) {
        let sql = format!("SELECT * FROM reconcile_content({arguments})");
        assert_contains(&whole(&self.concord.error(&sql).await), parts);
    }

    /// Fails unless plain SQL on a file ends in an error that says all of `parts`.
    async fn refuses_to_select(&self, name: &str, parts: &[&str]) {
        let sql = format!("SELECT * FROM {}", literal(&self.path(name)));
        assert_contains(&whole(&self.concord.error(&sql).await), parts);
    }

    /// Fails if the content check passes.
    async fn never_passes(&self, arguments: &str) {
        let sql = format!("SELECT status FROM reconcile_content({arguments})");
        if let Ok(rows) = self.concord.try_rows(&sql).await {
            assert_eq!(&rows[0]["status"], "fail", "{arguments}");
        }
    }
}

/// An error's message, detail and hint.
fn whole(error: &Error) -> String {
    let parts = [Some(&error.message), error.detail.as_ref(), error.hint.as_ref()];
    parts.into_iter().flatten().cloned().collect::<Vec<_>>().join("\n")
}
