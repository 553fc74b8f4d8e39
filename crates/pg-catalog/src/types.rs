//! The types that only catalog queries have, beside those of [`pg_type`].

use arrow::datatypes::Field;
use concord_sql_compat::pg_type::{
    self, INT2, INT2VECTOR, OID, OID_KEY, OIDVECTOR, arrow_type, element,
};

pub const REGPROC: u32 = 24;
pub const REGCLASS: u32 = 2205;
pub const REGTYPE: u32 = 2206;
pub const REGNAMESPACE: u32 = 4089;
pub const TEXT_ARRAY: u32 = 1009;

/// The type of the items of an array, an `int2vector` or an `oidvector`.
pub fn item_type(array: u32) -> Option<u32> {
    match array {
        INT2VECTOR => Some(INT2),
        OIDVECTOR => Some(OID),
        _ => element(array),
    }
}

/// The type that a cast names, which may be `regclass` or the like.
pub fn type_from_name(name: &str) -> Option<u32> {
    match name.to_lowercase().trim_start_matches("pg_catalog.") {
        "regclass" => Some(REGCLASS),
        "regtype" => Some(REGTYPE),
        "regproc" | "regprocedure" => Some(REGPROC),
        "regnamespace" => Some(REGNAMESPACE),
        _ => pg_type::from_name(name),
    }
}

/// A nullable field that clients see with exactly this PostgreSQL type.
pub fn typed_field(name: &str, oid: u32) -> Field {
    Field::new(name, arrow_type(oid), true)
        .with_metadata([(OID_KEY.into(), oid.to_string())].into())
}
