//! Recognizes a DuckDB database, which Concord does not read, and says what to do with it.

use concord_error::{Error, error};

/// Whether a file that starts with these bytes is one. Its signature stands between a
/// checksum and a version, whose zeros no text has.
pub fn is_duckdb_file(start: &[u8]) -> bool {
    matches!(start.get(8..16), Some([b'D', b'U', b'C', b'K', _, _, 0, 0]))
}

pub fn duckdb_refusal() -> Error {
    error!(Unsupported, "a DuckDB database cannot be read").with_hint(
        "Export it, and name the folder: duckdb FILE \"EXPORT DATABASE 'folder' (FORMAT parquet)\". \
         For one table, use COPY name TO 'name.parquet'.",
    )
}
