//! The `concord` program, as a user or a CI job runs it.

mod check;
mod demo;
mod diff;
mod doctor;
mod findings;
mod formats;
mod sides;
mod sql;

use tempfile::TempDir;

/// Writes a file into the folder, and gives its path.
fn write(folder: &TempDir, name: &str, content: impl AsRef<[u8]>) -> String {
    let path = folder.path().join(name);
    std::fs::write(&path, content).unwrap();
    path.to_str().unwrap().into()
}
