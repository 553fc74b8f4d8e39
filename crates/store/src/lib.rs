//! Saved objects and history, on SQLite.
//!
//! One process holds a store at a time, and a change is on disk before the call that makes it
//! returns. Other processes can read it meanwhile.

mod checkpoints;
mod drafts;
pub mod history;
mod migrations;
mod objects;

use std::fs::{DirBuilder, File, OpenOptions, Permissions, TryLockError};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

use concord_error::{Error, Result, error};
use parking_lot::{Mutex, RwLock};
use rusqlite::{Connection, ErrorCode, OpenFlags, Transaction};

pub use checkpoints::CHECKPOINT_LIFE;
pub use drafts::Change;
pub use objects::SavedObject;

pub struct Store {
    connection: Mutex<Connection>,
    /// A copy of the `objects` table, so that planning never waits for a write of history.
    objects: RwLock<objects::Objects>,
    /// Why the last write failed, if its disk was the cause.
    write_failure: Mutex<Option<Error>>,
    is_read_only: bool,
    // Declared after the connection: closing any descriptor of the file drops SQLite's own locks.
    lock: Option<File>,
}

impl Store {
    /// Opens the store at `path`, or makes it, and brings it up to this version.
    pub fn open(path: &Path) -> Result<Self> {
        let open = || {
            let lock = lock(path)?;
            let connection = Connection::open(path).map_err(failure)?;
            migrations::check(&connection)?;
            lock.set_permissions(Permissions::from_mode(0o600))?;
            connection
                .execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;")
                .map_err(failure)?;
            Self::new(connection, Some(lock))
        };
        open().map_err(|cause| cause.within(format!("could not open \"{}\"", path.display())))
    }

    /// Opens the store at `path` without holding it, so also while another process does. Its saved
    /// objects stay as they are now, and every write is an error.
    pub fn open_read_only(path: &Path) -> Result<Self> {
        let open = || -> Result<Self> {
            let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX;
            let connection = Connection::open_with_flags(path, flags).map_err(failure)?;
            migrations::check(&connection)?;
            Ok(Self { is_read_only: true, ..Self::load(connection, None)? })
        };
        open().map_err(|cause| cause.within(format!("could not read \"{}\"", path.display())))
    }

    pub fn in_memory() -> Result<Self> {
        Self::new(Connection::open_in_memory().map_err(failure)?, None)
    }

    fn new(mut connection: Connection, lock: Option<File>) -> Result<Self> {
        connection
            .execute_batch("PRAGMA foreign_keys = ON; PRAGMA secure_delete = FAST;")
            .map_err(failure)?;
        migrations::apply(&mut connection).map_err(failure)?;
        Self::load(connection, lock)
    }

    fn load(connection: Connection, lock: Option<File>) -> Result<Self> {
        let objects = objects::Objects::load(&connection).map_err(failure)?;
        Ok(Self {
            connection: Mutex::new(connection),
            objects: RwLock::new(objects),
            write_failure: Mutex::default(),
            is_read_only: false,
            lock,
        })
    }

    pub fn is_read_only(&self) -> bool {
        self.is_read_only
    }

    /// Whether what is written to it outlives the process.
    pub fn is_on_disk(&self) -> bool {
        self.lock.is_some()
    }

    pub fn read<T>(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        work(&self.connection.lock()).map_err(failure)
    }

    /// Runs `work` in one transaction, which is kept only if it succeeds.
    pub fn write<T>(&self, work: impl FnOnce(&Transaction) -> rusqlite::Result<T>) -> Result<T> {
        let mut connection = self.connection.lock();
        let outcome = connection.transaction().and_then(|transaction| {
            let value = work(&transaction)?;
            transaction.commit().map(|()| value)
        });
        self.note_write(outcome)
    }

    /// Why the store cannot be written, if a write has failed and [`Self::probe`] has not succeeded
    /// since. It does not wait for a write that is under way.
    pub fn write_failure(&self) -> Option<Error> {
        self.write_failure.lock().clone()
    }

    /// Makes a write that changes nothing, to learn whether writing works.
    pub fn probe(&self) -> Result<()> {
        self.write(|store| {
            let version: i64 = store.pragma_query_value(None, "user_version", |row| row.get(0))?;
            store.pragma_update(None, "user_version", version)
        })?;
        self.write_failure.lock().take();
        Ok(())
    }

    /// Remembers a failure of the disk. A success says nothing, since it may have changed no row.
    fn note_write<T>(&self, outcome: rusqlite::Result<T>) -> Result<T> {
        use ErrorCode::{CannotOpen, DatabaseCorrupt, DiskFull, ReadOnly, SystemIoFailure};
        outcome.map_err(|cause| {
            if self.is_read_only {
                return in_use();
            }
            let code = cause.sqlite_error_code();
            let error = failure(cause);
            if let Some(CannotOpen | DatabaseCorrupt | DiskFull | ReadOnly | SystemIoFailure) = code
            {
                *self.write_failure.lock() = Some(error.clone());
            }
            error
        })
    }
}

/// Takes a lock that the system releases when the process ends, however it ends.
fn lock(path: &Path) -> Result<File> {
    if let Some(folder) = path.parent() {
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    }
    let file = OpenOptions::new()
        .read(true)
        .write(true)
        .create(true)
        .truncate(false)
        .mode(0o600)
        .open(path)?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => Err(in_use()),
        Err(TryLockError::Error(cause)) => Err(cause.into()),
    }
}

fn in_use() -> Error {
    error!(ObjectInUse, "the store is in use by another Concord process")
        .with_hint("Connect to that server, or name another store with --state.")
}

fn failure(cause: rusqlite::Error) -> Error {
    error!(Io, "the store failed: {cause}")
}
