//! The last run of each saved pair.

use concord_error::Result;
use concord_report::Status;
use rusqlite::{Row, params};

use super::{Time, all, status, time};
use crate::Store;

/// What one run found of a saved pair.
#[derive(Debug, Clone)]
pub struct PairRun {
    pub run_id: i64,
    pub started_at: Time,
    pub status: Status,
    pub differences: Option<i64>,
    pub summary: Option<String>,
}

impl Store {
    /// Makes a run the pair's last. `definition` stands for the pair's sides and options.
    pub fn save_pair_run(&self, pair: &str, definition: &str, run: &PairRun) -> Result<()> {
        let PairRun { run_id, status, differences, summary, .. } = run;
        let sql = "REPLACE INTO pair_runs VALUES (?1, ?2, ?3, ?4, ?5, ?6)";
        self.write(|store| {
            let values = params![pair, definition, run_id, status.name(), differences, summary];
            store.execute(sql, values).map(drop)
        })
    }

    /// The pair's last run, unless the pair had another definition then.
    pub fn pair_run(&self, pair: &str, definition: &str) -> Result<Option<PairRun>> {
        let sql = "SELECT pair_runs.*, started_at FROM pair_runs JOIN runs USING (run_id)
                   WHERE pair = ?1 AND definition = ?2";
        let read = |row: &Row| {
            Ok(PairRun {
                run_id: row.get("run_id")?,
                started_at: time(row, "started_at")?,
                status: status(row)?,
                differences: row.get("differences")?,
                summary: row.get("summary")?,
            })
        };
        Ok(self.read(|store| all(store, sql, (pair, definition), read))?.pop())
    }
}
