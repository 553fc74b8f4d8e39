//! Gives an Arrow type to each of PostgreSQL's type names that DataFusion lacks or reads differently.

use arrow::datatypes::{DataType, FieldRef, TimeUnit};
use datafusion::common::datatype::DataTypeExt;
use datafusion::logical_expr::planner::TypePlanner;
use datafusion::sql::sqlparser::ast::{self, ExactNumberInfo, TimezoneInfo};

use crate::names::name_parts;

/// Plans the type names in casts and typed constants.
#[derive(Debug)]
pub struct TypeNamePlanner;

impl TypePlanner for TypeNamePlanner {
    fn plan_type_field(
        &self,
        sql_type: &ast::DataType,
    ) -> datafusion::error::Result<Option<FieldRef>> {
        use ast::DataType as Sql;
        let data_type = match sql_type {
            Sql::JSON | Sql::JSONB | Sql::Uuid | Sql::Character(_) => DataType::Utf8,
            Sql::CharacterVarying(_) | Sql::CharVarying(_) | Sql::Nvarchar(_) => DataType::Utf8,
            Sql::Float(ExactNumberInfo::None) => DataType::Float64,
            // DataFusion's nanoseconds end in the year 2262.
            Sql::Timestamp(None, TimezoneInfo::None | TimezoneInfo::WithoutTimeZone) => {
                DataType::Timestamp(TimeUnit::Microsecond, None)
            }
            Sql::Time(digits, TimezoneInfo::None | TimezoneInfo::WithoutTimeZone) => {
                DataType::Time64(if *digits > Some(6) {
                    TimeUnit::Nanosecond
                } else {
                    TimeUnit::Microsecond
                })
            }
            Sql::Custom(name, _) => match name_parts(name).pop().as_deref() {
                Some("text" | "name" | "varchar" | "bpchar" | "char" | "unknown") => DataType::Utf8,
                Some("oid" | "int8") => DataType::Int64,
                Some("int4") => DataType::Int32,
                Some("int2") => DataType::Int16,
                Some("bool") => DataType::Boolean,
                _ => return Ok(None),
            },
            _ => return Ok(None),
        };
        Ok(Some(data_type.into_nullable_field_ref()))
    }
}
