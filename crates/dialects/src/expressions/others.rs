//! Plain SQL on SQL Server, Oracle, Snowflake and Databricks.
//!
//! None of them is left integer arithmetic or a division: whether those overflow, wrap or give NULL
//! depends on types and settings that Concord does not see.

use concord_canon::Kind;

use super::{Expressions, Features, Operand, TimeField, WALL_CLOCK, standard_type_name};
use crate::Dialect;
use crate::databricks::Databricks;
use crate::oracle::Oracle;
use crate::snowflake::Snowflake;
use crate::sqlserver::SqlServer;

/// What all four have. Snowflake rounds a product to 12 decimals.
const COMMON: Features = Features {
    has_full_joins: true,
    joins_need_an_index: false,
    has_general_exists: false,
    has_scalar_subqueries: false,
    has_boolean_values: false,
    has_null_order: true,
    compares_any_times: false,
    strips_padding: false,
    compares_floats: false,
    has_postgres_types: false,
    decimal_limits: Some((38, 12)),
};

const WAREHOUSE: Features = Features { has_boolean_values: true, strips_padding: true, ..COMMON };

fn warehouse_type_name(kind: Kind) -> Option<String> {
    match kind {
        Kind::Boolean => Some("BOOLEAN".into()),
        Kind::Text { .. } => Some("STRING".into()),
        Kind::Date => Some("DATE".into()),
        _ => standard_type_name(kind),
    }
}

impl Expressions for SqlServer {
    fn features(&self) -> Features {
        Features { has_general_exists: true, has_null_order: false, ..COMMON }
    }

    fn truncate(&self, field: TimeField, wall_clock: &Operand) -> Option<Operand> {
        let time = &wall_clock.sql;
        let first_of = |month: &str| format!("DATEFROMPARTS(YEAR({time}), {month}, 1)");
        let sql = match field {
            TimeField::Year => first_of("1"),
            TimeField::Quarter => first_of(&format!("DATEPART(quarter, {time}) * 3 - 2")),
            TimeField::Month => first_of(&format!("MONTH({time})")),
            TimeField::Day => format!("CAST({time} AS date)"),
            _ => return None,
        };
        Some(Operand::new(sql, Kind::Date))
    }

    fn extract(&self, field: TimeField, wall_clock: &Operand) -> Option<Operand> {
        use TimeField::{Day, Month, Quarter, Year};
        let sql = format!("DATEPART({}, {})", field.name(), wall_clock.sql);
        matches!(field, Year | Quarter | Month | Day).then(|| Operand::new(sql, Kind::BIGINT))
    }
}

impl Expressions for Oracle {
    fn features(&self) -> Features {
        Features { has_general_exists: true, ..COMMON }
    }

    /// Only the bytes of UTF-8 are in the order of code points.
    fn ordered_text(&self, text: &Operand) -> Option<String> {
        let is_utf8 = self.utf8 && text.ty.base_name() == "varchar2";
        self.exact_text(&text.sql, &text.ty).filter(|_| is_utf8)
    }

    fn truncate(&self, field: TimeField, wall_clock: &Operand) -> Option<Operand> {
        let pattern = match field {
            TimeField::Year => "YYYY",
            TimeField::Quarter => "Q",
            TimeField::Month => "MM",
            TimeField::Day => "DD",
            TimeField::Hour => "HH24",
            TimeField::Minute => "MI",
            _ => return None,
        };
        let kind = Kind::Timestamp { digits: Some(0), zoned: false };
        Some(Operand::new(format!("TRUNC({}, '{pattern}')", wall_clock.sql), kind))
    }
}

impl Expressions for Snowflake {
    fn features(&self) -> Features {
        WAREHOUSE
    }

    fn type_name(&self, kind: Kind) -> Option<String> {
        warehouse_type_name(kind)
    }

    fn ordered_text(&self, text: &Operand) -> Option<String> {
        self.exact_text(&text.sql, &text.ty)
    }

    fn neutral_text(&self, text: &Operand) -> Option<String> {
        self.exact_text(&text.sql, &text.ty)
    }

    /// The first day of a week is a setting.
    fn truncate(&self, field: TimeField, wall_clock: &Operand) -> Option<Operand> {
        let sql = format!("DATE_TRUNC('{}', {})", field.name(), wall_clock.sql);
        match field {
            TimeField::Week => None,
            _ if field.is_below_a_day() => Some(Operand::new(sql, WALL_CLOCK)),
            _ => Some(Operand::new(format!("CAST({sql} AS DATE)"), Kind::Date)),
        }
    }
}

impl Expressions for Databricks {
    fn features(&self) -> Features {
        WAREHOUSE
    }

    fn type_name(&self, kind: Kind) -> Option<String> {
        warehouse_type_name(kind)
    }

    fn ordered_text(&self, text: &Operand) -> Option<String> {
        self.exact_text(&text.sql, &text.ty)
    }

    fn neutral_text(&self, text: &Operand) -> Option<String> {
        self.exact_text(&text.sql, &text.ty)
    }

    /// `date_trunc` would pass the time through the session's zone.
    fn truncate(&self, field: TimeField, wall_clock: &Operand) -> Option<Operand> {
        let date = format!("CAST({} AS DATE)", wall_clock.sql);
        let sql = match field {
            _ if field.is_below_a_day() => return None,
            TimeField::Day => date,
            _ => format!("trunc({date}, '{}')", field.name()),
        };
        Some(Operand::new(sql, Kind::Date))
    }
}
