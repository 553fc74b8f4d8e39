//! Files as tables: one file, a glob or a folder, on disk or in an object store.
//!
//! A [`Location`] finds the files, each is opened by what its first bytes say it is, and a
//! [`FileTable`] joins them. Opening a text file is a pass over all its rows, which finds its
//! dialect and its columns, and how its numbers and dates are spelled.
//!
//! Invariants: a file that cannot be read to its end, or that changes while it is in use, is an
//! error and never a shorter table; nothing in a file is dropped on a guess; and a cell that cannot
//! be read keeps its text.

mod format;
mod options;
mod parquet;
mod spelling;
mod store;
mod table;
mod text;
mod vector;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arrow::array::ArrayRef;
use concord_error::{Result, error};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

pub use crate::format::is_path;
pub use crate::options::{Partner, SOURCE_OPTIONS, TextOptions};
pub use crate::parquet::{Calendars, KeyFilter, Subset};
pub use crate::spelling::{BinaryFormat, Currencies, EpochUnit, ReadAs};
pub use crate::store::{Found, Location, Member, SCHEMES, is_in_bucket, redact};
pub use crate::table::{DigestedTables, FileTable, Guess, ParquetShare, RecentTables, TextShare};
pub use crate::text::{Leftover, NULL_WORDS, Quoting, RowMark};

/// Takes some columns and their number of rows. An error tells the reader to stop.
type Sink<'a> = &'a mut dyn FnMut(Vec<ArrayRef>, usize) -> Result<()>;

/// Tells blocking work that nobody waits for it any more.
#[derive(Debug, Clone, Default)]
struct Stop(Arc<AtomicBool>);

impl Stop {
    fn check(&self) -> Result<()> {
        match self.0.load(Ordering::Relaxed) {
            true => Err(error!(Canceled, "nobody is reading the result")),
            false => Ok(()),
        }
    }
}

struct StopOnDrop(Stop);

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        self.0.0.store(true, Ordering::Relaxed);
    }
}

/// Starts `work` at once, on a thread that may block.
fn blocking<T: Send + 'static>(
    work: impl FnOnce(&Stop) -> Result<T> + Send + 'static,
) -> futures::future::BoxFuture<'static, Result<T>> {
    let guard = StopOnDrop(Stop::default());
    let stop = guard.0.clone();
    let task = tokio::task::spawn_blocking(move || work(&stop));
    Box::pin(async move {
        let _guard = guard;
        // The decoders of Parquet and of workbooks panic on some corrupt files.
        task.await.map_err(|cause| error!(InvalidData, "a file cannot be decoded: {cause}"))?
    })
}

/// A name without its letter case, spaces and underscores.
fn fold(name: &str) -> String {
    name.to_lowercase().replace(['_', ' '], "")
}

/// The first few names, each in double quotes.
fn listed(names: &[impl AsRef<str>]) -> String {
    const MAX_NAMES: usize = 20;
    let first: Vec<_> = names.iter().take(MAX_NAMES).map(AsRef::as_ref).collect();
    let rest = if names.len() > MAX_NAMES { " and more" } else { "" };
    format!("\"{}\"{rest}", first.join("\", \""))
}

/// An option as a check takes it, and as a path does. The second form serves plain SQL, and a check
/// whose other side is a file too.
fn setting(option: &str, value: impl ToString) -> String {
    let value = value.to_string();
    let in_path = utf8_percent_encode(&value, NON_ALPHANUMERIC);
    let in_check = match value.parse::<u64>() {
        Ok(_) => value.clone(),
        Err(_) => format!("'{}'", value.replace('\'', "''")),
    };
    format!("{option} => {in_check} (for this file alone, ?{option}={in_path} after its path)")
}

fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
