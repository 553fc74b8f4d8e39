//! Keeps the tables of text files that were opened last. To open one is a pass over all its rows,
//! which the statements of one command can so share.
//!
//! Invariant: a table is used again only under the same options, and if none of its files has changed.

use std::collections::VecDeque;

use concord_error::Result;
use parking_lot::Mutex;

use super::FileTable;
use crate::{Member, TextOptions};

/// The two sides of a check.
const MAX_TABLES: usize = 2;

/// Each table comes after what it was opened from. The newest is the first.
#[derive(Debug, Default)]
pub struct RecentTables(Mutex<VecDeque<(String, FileTable)>>);

impl RecentTables {
    /// As [`FileTable::open`], for a table whose rows are to be read.
    pub async fn open(&self, members: Vec<Member>, options: TextOptions) -> Result<FileTable> {
        let Some(origin) = origin(&members, &options) else {
            return FileTable::open(members, options, false).await;
        };
        if let Some(table) = self.find(&origin) {
            return Ok(table);
        }
        let table = FileTable::open(members, options, false).await?;
        if table.is_text() {
            self.keep(origin, table.clone());
        }
        Ok(table)
    }

    fn find(&self, origin: &str) -> Option<FileTable> {
        let tables = self.0.lock();
        tables.iter().find(|(known, _)| known == origin).map(|(_, table)| table.clone())
    }

    fn keep(&self, origin: String, table: FileTable) {
        let mut tables = self.0.lock();
        tables.push_front((origin, table));
        tables.truncate(MAX_TABLES);
    }
}

/// All that decides what a table holds. `None` if a file could change without a sign.
fn origin(members: &[Member], options: &TextOptions) -> Option<String> {
    let mut files = Vec::new();
    for member in members {
        files.push((member.object.version()?, &member.partitions));
    }
    Some(concord_canon::md5_hex(format!("{files:?} {options:?}")))
}
