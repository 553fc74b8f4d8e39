//! Concord's own functions, as the catalog lists them.

use concord_pg_catalog::Function;
use concord_sql_compat::pg_type::{BOOL, INT8, NUMERIC, RECORD, TEXT};

/// The table function that passes a query to a source.
pub const NATIVE_QUERY: &str = "native_query";

/// The check functions, `native_query`, and the `recon_*` functions.
pub fn functions() -> Vec<Function> {
    let functions = [
        (
            NATIVE_QUERY,
            "source text, query text",
            RECORD,
            "Passes one read-only query to a source.",
        ),
        (
            concord_udfs::ASSERT,
            "condition boolean, message text",
            BOOL,
            "Raises an error unless the condition holds.",
        ),
        (
            "recon_bucket",
            "buckets bigint, VARIADIC key \"any\"",
            INT8,
            "The bucket of a key, by its hash.",
        ),
        ("recon_checksum", "VARIADIC value \"any\"", NUMERIC, "The sum of the rows' hashes."),
        (
            "recon_hash",
            "VARIADIC value \"any\"",
            INT8,
            "A hash of values that is the same on every engine.",
        ),
        (
            "recon_normalize",
            "value \"any\", profile text, decimals integer",
            TEXT,
            "A value's canonical text.",
        ),
    ];
    let checks = concord_checks::FUNCTIONS.iter().map(|check| {
        let arguments = if check.name == "reconcile_selftest" {
            "source text"
        } else {
            "source text, target text, option => value, ..."
        };
        (check.name, arguments, RECORD, check.help)
    });
    checks
        .chain(functions)
        .map(|(name, arguments, result, help)| Function {
            name,
            arguments,
            result,
            help,
            is_aggregate: name == concord_udfs::CHECKSUM,
        })
        .collect()
}
