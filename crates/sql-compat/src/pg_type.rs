//! The PostgreSQL type that stands for each Arrow type, in the catalog and on the wire.

use arrow::datatypes::{DataType, Field, IntervalUnit, TimeUnit};
pub use concord_pg_functions::text::{
    needs_quotes, parse_array, print_double, print_interval, print_real,
};
pub use concord_pg_functions::{listed_time, without_padding};
pub use concord_udfs::TRIM_ZEROS;

/// A field's metadata: the OID of a catalog column's type, where Arrow's type does not tell it.
pub const OID_KEY: &str = "concord.pg_type";

pub const BOOL: u32 = 16;
pub const BYTEA: u32 = 17;
pub const CHAR: u32 = 18;
pub const NAME: u32 = 19;
pub const INT8: u32 = 20;
pub const INT2: u32 = 21;
pub const INT2VECTOR: u32 = 22;
pub const INT4: u32 = 23;
pub const TEXT: u32 = 25;
pub const OID: u32 = 26;
pub const OIDVECTOR: u32 = 30;
pub const JSON: u32 = 114;
pub const FLOAT4: u32 = 700;
pub const FLOAT8: u32 = 701;
pub const UNKNOWN: u32 = 705;
pub const BPCHAR: u32 = 1042;
pub const VARCHAR: u32 = 1043;
pub const DATE: u32 = 1082;
pub const TIME: u32 = 1083;
pub const TIMESTAMP: u32 = 1114;
pub const TIMESTAMPTZ: u32 = 1184;
pub const INTERVAL: u32 = 1186;
pub const NUMERIC: u32 = 1700;
pub const RECORD: u32 = 2249;
pub const UUID: u32 = 2950;
pub const JSONB: u32 = 3802;

/// A PostgreSQL type that is not an array.
pub struct BaseType {
    pub oid: u32,
    pub array_oid: u32,
    /// As in `pg_type`: `int4`.
    pub name: &'static str,
    /// As in SQL: `integer`.
    pub sql_name: &'static str,
    /// In bytes, or -1 when it varies.
    pub size: i16,
    /// As in `pg_type.typcategory`: `N` for a number.
    pub category: &'static str,
}

const fn base(
    oid: u32,
    array_oid: u32,
    name: &'static str,
    sql_name: &'static str,
    size: i16,
    category: &'static str,
) -> BaseType {
    BaseType { oid, array_oid, name, sql_name, size, category }
}

/// Every base type that clients can be sent.
pub const BASE_TYPES: &[BaseType] = &[
    base(BOOL, 1000, "bool", "boolean", 1, "B"),
    base(BYTEA, 1001, "bytea", "bytea", -1, "U"),
    base(CHAR, 1002, "char", "\"char\"", 1, "Z"),
    base(NAME, 1003, "name", "name", 64, "S"),
    base(INT8, 1016, "int8", "bigint", 8, "N"),
    base(INT2, 1005, "int2", "smallint", 2, "N"),
    base(INT2VECTOR, 1006, "int2vector", "int2vector", -1, "A"),
    base(INT4, 1007, "int4", "integer", 4, "N"),
    base(TEXT, 1009, "text", "text", -1, "S"),
    base(OID, 1028, "oid", "oid", 4, "N"),
    base(OIDVECTOR, 1013, "oidvector", "oidvector", -1, "A"),
    base(JSON, 199, "json", "json", -1, "U"),
    base(FLOAT4, 1021, "float4", "real", 4, "N"),
    base(FLOAT8, 1022, "float8", "double precision", 8, "N"),
    base(BPCHAR, 1014, "bpchar", "character", -1, "S"),
    base(VARCHAR, 1015, "varchar", "character varying", -1, "S"),
    base(DATE, 1182, "date", "date", 4, "D"),
    base(TIME, 1183, "time", "time without time zone", 8, "D"),
    base(TIMESTAMP, 1115, "timestamp", "timestamp without time zone", 8, "D"),
    base(TIMESTAMPTZ, 1185, "timestamptz", "timestamp with time zone", 8, "D"),
    base(INTERVAL, 1187, "interval", "interval", 16, "T"),
    base(NUMERIC, 1231, "numeric", "numeric", -1, "N"),
    base(UUID, 2951, "uuid", "uuid", 16, "U"),
    base(JSONB, 3807, "jsonb", "jsonb", -1, "U"),
];

/// Looks up a base type by its OID.
pub fn base_type(oid: u32) -> Option<&'static BaseType> {
    BASE_TYPES.iter().find(|base| base.oid == oid)
}

/// The type of an array's items.
pub fn element(oid: u32) -> Option<u32> {
    BASE_TYPES.iter().find(|base| base.array_oid == oid).map(|base| base.oid)
}

/// The array of a type. An array of arrays has none, and is shown as text.
pub fn array(oid: u32) -> u32 {
    base_type(oid).map_or(TEXT, |base| base.array_oid)
}

/// The OID of a column's type: the one in its metadata, or else that of its Arrow type.
pub fn from_field(field: &Field) -> u32 {
    let stated = field.metadata().get(OID_KEY).and_then(|oid| oid.parse().ok());
    stated.unwrap_or_else(|| from_arrow(field.data_type()))
}

/// The OID of the narrowest type that holds every value of an Arrow type. Whatever has none is
/// shown as text.
pub fn from_arrow(data_type: &DataType) -> u32 {
    match data_type {
        DataType::Boolean => BOOL,
        DataType::Int8 | DataType::UInt8 | DataType::Int16 => INT2,
        DataType::UInt16 | DataType::Int32 => INT4,
        DataType::UInt32 | DataType::Int64 => INT8,
        DataType::Float16 | DataType::Float32 => FLOAT4,
        DataType::Float64 => FLOAT8,
        DataType::UInt64 => NUMERIC,
        decimal if decimal.is_decimal() => NUMERIC,
        DataType::Binary | DataType::LargeBinary | DataType::BinaryView => BYTEA,
        DataType::FixedSizeBinary(_) => BYTEA,
        DataType::Date32 | DataType::Date64 => DATE,
        DataType::Time32(_) | DataType::Time64(_) => TIME,
        DataType::Timestamp(_, None) => TIMESTAMP,
        DataType::Timestamp(_, Some(_)) => TIMESTAMPTZ,
        DataType::Interval(_) | DataType::Duration(_) => INTERVAL,
        DataType::Dictionary(_, values) => from_arrow(values),
        DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
            array(from_arrow(item.data_type()))
        }
        _ => TEXT,
    }
}

/// A column's type modifier: a decimal's precision and scale as PostgreSQL packs them, or -1.
pub fn modifier(field: &Field) -> i32 {
    match field.data_type() {
        _ if field.metadata().contains_key(TRIM_ZEROS) => -1,
        DataType::Decimal128(precision, scale) | DataType::Decimal256(precision, scale)
            if *scale >= 0 =>
        {
            (i32::from(*precision) << 16 | i32::from(*scale)) + 4
        }
        _ => -1,
    }
}

/// The Arrow type in which values of a type are planned and sent.
pub fn arrow_type(oid: u32) -> DataType {
    match oid {
        BOOL => DataType::Boolean,
        INT2 => DataType::Int16,
        INT4 => DataType::Int32,
        INT8 | OID => DataType::Int64,
        FLOAT4 => DataType::Float32,
        FLOAT8 => DataType::Float64,
        NUMERIC => DataType::Decimal128(38, 10),
        BYTEA => DataType::Binary,
        DATE => DataType::Date32,
        TIME => DataType::Time64(TimeUnit::Microsecond),
        TIMESTAMP => DataType::Timestamp(TimeUnit::Microsecond, None),
        TIMESTAMPTZ => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
        INTERVAL => DataType::Interval(IntervalUnit::MonthDayNano),
        _ => element(oid).map_or(DataType::Utf8, |item| DataType::new_list(arrow_type(item), true)),
    }
}

/// The type that SQL calls by a name such as `int4`, `VARCHAR(10)` or `pg_catalog.text[]`.
pub fn from_name(name: &str) -> Option<u32> {
    let name = name.trim().to_lowercase();
    if let Some(item) = name.strip_suffix("[]") {
        return from_name(item).map(array);
    }
    let name = match name.split_once('(').zip(name.split_once(')')) {
        Some(((before, _), (_, after))) => format!("{before}{after}"),
        None => name,
    };
    Some(match name.trim_start_matches("pg_catalog.") {
        "int" => INT4,
        "decimal" => NUMERIC,
        "float" | "double" => FLOAT8,
        "char" => BPCHAR,
        name => BASE_TYPES.iter().find(|base| base.name == name || base.sql_name == name)?.oid,
    })
}

/// The name that `format_type` gives.
pub fn sql_name(oid: u32, modifier: i32) -> Option<String> {
    if let Some(item) = element(oid) {
        return Some(format!("{}[]", sql_name(item, modifier)?));
    }
    let name = base_type(oid)?.sql_name;
    Some(match (oid, modifier.saturating_sub(4)) {
        (NUMERIC, packed @ 0..) => format!("{name}({},{})", packed >> 16, packed & 0xffff),
        _ => name.into(),
    })
}
