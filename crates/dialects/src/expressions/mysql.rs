//! Plain SQL on MySQL and MariaDB. The session is in UTC, so an instant is its own wall clock.

use concord_canon::{Kind, Value};

use super::{
    Arithmetic, Expressions, Features, LIKE_ESCAPE, Operand, TimeField, UTC, WALL_CLOCK,
    decimal_arithmetic, standard_type_name,
};
use crate::Dialect;
use crate::mysql::MySql;

/// A whole decimal as an integer of so many bits, or an error. `DIV` raises one for what no
/// `BIGINT` holds, so a narrower number is first scaled up to that range.
fn checked_integer(number: &str, bits: u8) -> String {
    match 1_u64 << (64 - bits) {
        1 => format!("({number} DIV 1)"),
        factor => format!("({number} * {factor} DIV 1 DIV {factor})"),
    }
}

impl Expressions for MySql {
    fn features(&self) -> Features {
        Features {
            has_full_joins: false,
            // MariaDB makes no hash joins by default.
            joins_need_an_index: true,
            has_general_exists: true,
            has_scalar_subqueries: true,
            has_boolean_values: true,
            has_null_order: false,
            compares_any_times: true,
            strips_padding: true,
            compares_floats: true,
            has_postgres_types: false,
            decimal_limits: Some((65, 30)),
        }
    }

    fn type_name(&self, kind: Kind) -> Option<String> {
        let name = match kind {
            Kind::Boolean | Kind::Integer { signed: true, .. } => "SIGNED",
            Kind::Text { .. } => "CHAR",
            Kind::Date => "DATE",
            Kind::Timestamp { .. } => "DATETIME(6)",
            _ => return standard_type_name(kind),
        };
        Some(name.into())
    }

    fn ordered_text(&self, text: &Operand) -> Option<String> {
        self.exact_text(&text.sql, &text.ty)
    }

    fn neutral_text(&self, text: &Operand) -> Option<String> {
        Some(format!("CONVERT({} USING utf8mb4)", text.sql))
    }

    /// MariaDB takes a constant that is no valid UUID to it for NULL.
    fn is_uuid_equal(&self, uuid: &str, constant: &str) -> String {
        format!("({uuid} = {constant} AND CAST({uuid} AS CHAR) = {constant})")
    }

    /// On bytes, `_` would match a part of a character. `LIKE` never pads.
    fn like(&self, text: &Operand, pattern: &str) -> Option<String> {
        let pattern = self.literal(&Value::Text(pattern.into()), &text.ty)?;
        let text = self.neutral_text(text)?;
        Some(format!("{text} COLLATE utf8mb4_bin LIKE {pattern} ESCAPE '{LIKE_ESCAPE}'"))
    }

    fn arithmetic(
        &self,
        operator: Arithmetic,
        operands: [&Operand; 2],
        result: Kind,
        divisor: Option<i64>,
    ) -> Option<Operand> {
        let Kind::Integer { bits, signed: true } = result else {
            return decimal_arithmetic(self, operator, operands, result);
        };
        let [left, right] = operands.map(|operand| &operand.sql);
        // A division by zero gives NULL here, so a divisor must be a constant.
        let divisor = divisor.filter(|divisor| *divisor > 0);
        let sql = match operator {
            Arithmetic::Divide => format!("(CAST({left} AS SIGNED) DIV {})", divisor?),
            Arithmetic::Remainder => format!("(CAST({left} AS SIGNED) MOD {})", divisor?),
            _ => {
                let symbol = operator.symbol();
                checked_integer(&format!("(CAST({left} AS DECIMAL(19, 0)) {symbol} {right})"), bits)
            }
        };
        Some(Operand::new(sql, result))
    }

    fn convert(&self, value: &Operand, to: Kind) -> Option<Operand> {
        let number = &value.sql;
        match (value.ty.kind, to) {
            (from, Kind::Integer { bits, signed: true }) if from.is_exact_number() => {
                // The cast rounds a half away from zero.
                let whole = format!("CAST({number} AS DECIMAL(65, 0))");
                Some(Operand::new(checked_integer(&whole, bits), to))
            }
            (Kind::Boolean, Kind::Integer { .. }) => Some(Operand::new(number.clone(), to)),
            (Kind::Float { .. }, Kind::DOUBLE) => Some(Operand::new(number.clone(), to)),
            (Kind::Integer { .. }, Kind::Text { .. }) => {
                let kind = Kind::Text { length: Some(20), padded: false };
                Some(Operand::new(format!("CAST({number} AS CHAR)"), kind))
            }
            _ => None,
        }
    }

    fn wall_clock(&self, instant: &Operand, zone: &str) -> Option<Operand> {
        let kind = match instant.ty.kind {
            Kind::Timestamp { digits, .. } => Kind::Timestamp { digits, zoned: false },
            other => other,
        };
        (zone == UTC).then(|| Operand::new(instant.sql.clone(), kind))
    }

    fn truncate(&self, field: TimeField, wall_clock: &Operand) -> Option<Operand> {
        let time = &wall_clock.sql;
        let formatted = |pattern: &str| format!("DATE_FORMAT({time}, '{pattern}')");
        let start = match field {
            TimeField::Year => formatted("%Y-01-01"),
            TimeField::Quarter => {
                format!("{} + INTERVAL QUARTER({time}) - 1 QUARTER", formatted("%Y-01-01"))
            }
            TimeField::Month => formatted("%Y-%m-01"),
            TimeField::Week => format!("{time} - INTERVAL WEEKDAY({time}) DAY"),
            TimeField::Day => time.clone(),
            TimeField::Hour => formatted("%Y-%m-%d %H:00:00"),
            TimeField::Minute => formatted("%Y-%m-%d %H:%i:00"),
            TimeField::Second => formatted("%Y-%m-%d %H:%i:%s"),
            _ => return None,
        };
        let kind = if field.is_below_a_day() { WALL_CLOCK } else { Kind::Date };
        let name = self.type_name(kind)?;
        // A zero date stays one, and is an error when it is read.
        let sql = format!("CAST(IF(TO_DAYS({time}) IS NULL, {time}, {start}) AS {name})");
        Some(Operand::new(sql, kind))
    }

    fn extract(&self, field: TimeField, wall_clock: &Operand) -> Option<Operand> {
        let time = &wall_clock.sql;
        let sql = match field {
            TimeField::Second | TimeField::Epoch => return None,
            TimeField::Week => format!("WEEK({time}, 3)"),
            TimeField::DayOfWeek => format!("(DAYOFWEEK({time}) - 1)"),
            TimeField::IsoDayOfWeek => format!("(WEEKDAY({time}) + 1)"),
            TimeField::DayOfYear => format!("DAYOFYEAR({time})"),
            _ => format!("{}({time})", field.name().to_uppercase()),
        };
        // A zero date has no fields. The only way to raise an error in an expression is to overflow.
        let error = format!("(YEAR({time}) + 3) * {}", i64::MAX);
        let sql = format!("CAST(IF(TO_DAYS({time}) IS NULL, {error}, {sql}) AS SIGNED)");
        Some(Operand::new(sql, Kind::BIGINT))
    }
}
