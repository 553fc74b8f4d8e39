//! Flight SQL's questions about the server and its tables.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int32Array, RecordBatch, StringArray};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use arrow::error::ArrowError;
use arrow_flight::error::FlightError;
use arrow_flight::sql::metadata::{
    SqlInfoData, SqlInfoDataBuilder, XdbcTypeInfo, XdbcTypeInfoData, XdbcTypeInfoDataBuilder,
};
use arrow_flight::sql::{
    Command, CommandGetPrimaryKeys, Nullable, Searchable, SqlInfo, SqlNullOrdering,
    SqlSupportedCaseSensitivity, SqlSupportedTransaction, XdbcDataType,
};
use concord_error::{Result, error};
use concord_pg_catalog::Relation;
use concord_sql_compat::names::{DATABASE, VIEW_SCHEMA};

use super::statements::portable_schema;

pub fn needs_relations(command: &Command) -> bool {
    matches!(
        command,
        Command::CommandGetDbSchemas(_)
            | Command::CommandGetTables(_)
            | Command::CommandGetPrimaryKeys(_)
    )
}

pub fn answer(command: Command, relations: &[Arc<Relation>]) -> Result<RecordBatch> {
    let batch = match command {
        Command::CommandGetCatalogs(command) => {
            let mut builder = command.into_builder();
            builder.append(DATABASE);
            builder.build()
        }
        Command::CommandGetDbSchemas(command) => {
            let mut builder = command.into_builder();
            let schemas =
                relations.iter().map(|relation| relation.schema.as_str()).chain([VIEW_SCHEMA]);
            schemas
                .collect::<BTreeSet<_>>()
                .into_iter()
                .for_each(|schema| builder.append(DATABASE, schema));
            builder.build()
        }
        Command::CommandGetTables(command) => {
            let mut builder = command.into_builder();
            let appended = relations.iter().try_for_each(|relation| {
                let kind = if relation.is_view { "VIEW" } else { "TABLE" };
                builder.append(
                    DATABASE,
                    &relation.schema,
                    &relation.name,
                    kind,
                    &schema_of(relation),
                )
            });
            appended.and_then(|()| builder.build())
        }
        Command::CommandGetTableTypes(command) => {
            let mut builder = command.into_builder();
            builder.append("TABLE");
            builder.append("VIEW");
            builder.build()
        }
        Command::CommandGetSqlInfo(command) => {
            sql_info().and_then(|info| command.into_builder(&info).build())
        }
        Command::CommandGetXdbcTypeInfo(command) => {
            type_info().and_then(|info| command.into_builder(&info).build())
        }
        Command::CommandGetPrimaryKeys(command) => {
            primary_keys(&command, relations).map_err(FlightError::from)
        }
        Command::CommandGetExportedKeys(_)
        | Command::CommandGetImportedKeys(_)
        | Command::CommandGetCrossReference(_) => Ok(no_foreign_keys()),
        other => return Err(error!(Unsupported, "{} is not supported here", other.type_url())),
    };
    batch.map_err(|cause| error!(InvalidArgument, "could not answer the request: {cause}"))
}

pub fn schema_of(relation: &Relation) -> SchemaRef {
    portable_schema(&Schema::new(relation.fields.clone()))
}

fn sql_info() -> Result<SqlInfoData, FlightError> {
    let mut info = SqlInfoDataBuilder::new();
    info.append(SqlInfo::FlightSqlServerName, "Concord");
    info.append(SqlInfo::FlightSqlServerVersion, env!("CARGO_PKG_VERSION"));
    info.append(SqlInfo::FlightSqlServerArrowVersion, arrow::ARROW_VERSION);
    info.append(SqlInfo::FlightSqlServerReadOnly, true);
    info.append(SqlInfo::FlightSqlServerSql, true);
    info.append(SqlInfo::FlightSqlServerSubstrait, false);
    info.append(SqlInfo::FlightSqlServerTransaction, SqlSupportedTransaction::None as i32);
    info.append(SqlInfo::FlightSqlServerCancel, true);
    info.append(SqlInfo::FlightSqlServerBulkIngestion, false);
    info.append(SqlInfo::SqlDdlCatalog, false);
    info.append(SqlInfo::SqlDdlSchema, false);
    info.append(SqlInfo::SqlDdlTable, false);
    info.append(
        SqlInfo::SqlIdentifierCase,
        SqlSupportedCaseSensitivity::SqlCaseSensitivityLowercase as i32,
    );
    info.append(SqlInfo::SqlIdentifierQuoteChar, "\"");
    info.append(SqlInfo::SqlAllTablesAreSelectable, true);
    info.append(SqlInfo::SqlNullOrdering, SqlNullOrdering::SqlNullsSortedHigh as i32);
    info.append(SqlInfo::SqlSearchStringEscape, "\\");
    info.append(SqlInfo::SqlSupportsColumnAliasing, true);
    info.append(SqlInfo::SqlNullPlusNullIsNull, true);
    info.build()
}

fn type_info() -> Result<XdbcTypeInfoData, FlightError> {
    let types = [
        ("boolean", XdbcDataType::XdbcBit, 1, None),
        ("smallint", XdbcDataType::XdbcSmallint, 5, None),
        ("integer", XdbcDataType::XdbcInteger, 10, None),
        ("bigint", XdbcDataType::XdbcBigint, 19, None),
        ("numeric", XdbcDataType::XdbcDecimal, 76, None),
        ("real", XdbcDataType::XdbcReal, 9, None),
        ("double precision", XdbcDataType::XdbcDouble, 17, None),
        ("text", XdbcDataType::XdbcVarchar, i32::MAX, Some("'")),
        ("bytea", XdbcDataType::XdbcVarbinary, i32::MAX, Some("X'")),
        ("date", XdbcDataType::XdbcDate, 10, Some("DATE '")),
        ("time", XdbcDataType::XdbcTime, 15, Some("TIME '")),
        ("timestamp", XdbcDataType::XdbcTimestamp, 26, Some("TIMESTAMP '")),
    ];
    let mut info = XdbcTypeInfoDataBuilder::new();
    for (name, data_type, size, prefix) in types {
        info.append(XdbcTypeInfo {
            type_name: name.into(),
            data_type,
            sql_data_type: data_type,
            column_size: Some(size),
            literal_prefix: prefix.map(String::from),
            literal_suffix: prefix.map(|_| "'".into()),
            nullable: Nullable::NullabilityNullable,
            case_sensitive: name == "text",
            searchable: Searchable::Full,
            ..Default::default()
        });
    }
    info.build()
}

fn primary_keys(
    command: &CommandGetPrimaryKeys,
    relations: &[Arc<Relation>],
) -> Result<RecordBatch, ArrowError> {
    let is_asked = |relation: &&Arc<Relation>| {
        relation.name == command.table
            && command.db_schema.as_ref().is_none_or(|schema| *schema == relation.schema)
            && command.catalog.as_ref().is_none_or(|catalog| catalog == DATABASE)
    };
    let mut rows = Vec::new();
    for relation in relations.iter().filter(is_asked) {
        for key in relation.keys.iter().filter(|key| key.is_primary) {
            for (position, sequence) in key.columns.iter().zip(1..) {
                let column = relation.fields[*position].name();
                rows.push((
                    [DATABASE, &relation.schema, &relation.name, column, &key.name],
                    sequence,
                ));
            }
        }
    }
    let texts = |index: usize| -> ArrayRef {
        Arc::new(StringArray::from_iter_values(rows.iter().map(|(texts, _)| texts[index])))
    };
    RecordBatch::try_from_iter_with_nullable([
        ("catalog_name", texts(0), true),
        ("db_schema_name", texts(1), true),
        ("table_name", texts(2), false),
        ("column_name", texts(3), false),
        ("key_name", texts(4), true),
        (
            "key_sequence",
            Arc::new(Int32Array::from_iter_values(rows.iter().map(|row| row.1))),
            false,
        ),
    ])
}

fn no_foreign_keys() -> RecordBatch {
    let mut fields = Vec::new();
    for side in ["pk", "fk"] {
        for (name, nullable) in
            [("catalog", true), ("db_schema", true), ("table", false), ("column", false)]
        {
            fields.push(Field::new(format!("{side}_{name}_name"), DataType::Utf8, nullable));
        }
    }
    fields.extend([
        Field::new("key_sequence", DataType::Int32, false),
        Field::new("fk_key_name", DataType::Utf8, true),
        Field::new("pk_key_name", DataType::Utf8, true),
        Field::new("update_rule", DataType::UInt8, false),
        Field::new("delete_rule", DataType::UInt8, false),
    ]);
    RecordBatch::new_empty(Arc::new(Schema::new(fields)))
}
