//! Plain SQL on PostgreSQL, which has only to be kept from its collations. Its session is in UTC.

use concord_canon::{Kind, Value};

use super::{
    Arithmetic, Expressions, Features, Function, LIKE_ESCAPE, Operand, TimeField, UTC, WALL_CLOCK,
};
use crate::postgres::Postgres;
use crate::{Dialect, quote_with};

const INSTANT: Kind = Kind::Timestamp { digits: Some(6), zoned: true };

impl Postgres {
    /// A number in the type of this kind. A decimal keeps its scale, on which a quotient's depends.
    fn number(&self, value: &Operand, kind: Kind) -> Option<String> {
        let kind = if matches!(kind, Kind::Decimal { .. }) { Kind::NUMERIC } else { kind };
        Some(format!("{}::{}", value.sql, self.type_name(kind)?))
    }
}

impl Expressions for Postgres {
    fn features(&self) -> Features {
        Features {
            has_full_joins: true,
            joins_need_an_index: false,
            has_general_exists: true,
            has_scalar_subqueries: true,
            has_boolean_values: true,
            has_null_order: true,
            compares_any_times: true,
            strips_padding: true,
            compares_floats: true,
            has_postgres_types: true,
            decimal_limits: None,
        }
    }

    fn type_name(&self, kind: Kind) -> Option<String> {
        let name = match kind {
            Kind::Boolean => "boolean",
            Kind::Integer { bits: bits @ (16 | 32 | 64), signed: true } => {
                return Some(format!("int{}", bits / 8));
            }
            Kind::Decimal { precision: Some(precision), scale: Some(scale) } => {
                return Some(format!("numeric({precision}, {scale})"));
            }
            Kind::Decimal { .. } => "numeric",
            Kind::Float { single: true } => "float4",
            Kind::Float { single: false } => "float8",
            Kind::Text { .. } => "text",
            Kind::Date => "date",
            Kind::Timestamp { zoned: true, .. } => "timestamptz",
            Kind::Timestamp { zoned: false, .. } => "timestamp",
            _ => return None,
        };
        Some(name.into())
    }

    fn ordered_text(&self, text: &Operand) -> Option<String> {
        self.neutral_text(text).filter(|_| self.utf8)
    }

    fn neutral_text(&self, text: &Operand) -> Option<String> {
        Some(format!("({})", self.exact_text(&text.sql, &text.ty)?))
    }

    fn can_compare_with(&self, text: &str) -> bool {
        self.utf8 || text.is_ascii()
    }

    /// Under "C" only ASCII has cases. The Kelvin sign and the long s are the two other letters
    /// that fold to it.
    fn like_in_any_case(&self, text: &Operand, pattern: &str) -> Option<String> {
        let folded = format!("translate({}, U&'\\212A\\017F', 'ks')", self.ordered_text(text)?);
        let constant = self.literal(&Value::Text(pattern.into()), &text.ty)?;
        pattern.is_ascii().then(|| format!("{folded} ILIKE {constant} ESCAPE '{LIKE_ESCAPE}'"))
    }

    fn arithmetic(
        &self,
        operator: Arithmetic,
        [left, right]: [&Operand; 2],
        result: Kind,
        _divisor: Option<i64>,
    ) -> Option<Operand> {
        if operator == Arithmetic::Remainder && !result.is_exact_number() {
            return None;
        }
        let (left, right) = (self.number(left, result)?, self.number(right, result)?);
        Some(Operand::new(format!("({left} {} {right})", operator.symbol()), result))
    }

    fn convert(&self, value: &Operand, to: Kind) -> Option<Operand> {
        let has_cast = match (value.ty.kind, to) {
            (Kind::Boolean, Kind::Integer { bits, .. }) => bits == 32,
            (Kind::Integer { .. } | Kind::Date | Kind::Boolean | Kind::Uuid, Kind::Text { .. }) => {
                true
            }
            (from, to) => from.is_number() && to.is_number(),
        };
        let sql = format!("{}::{}", value.sql, self.type_name(to)?);
        has_cast.then(|| Operand::new(sql, to))
    }

    fn call(&self, function: Function, value: &Operand, result: Kind) -> Option<Operand> {
        let sql = match function {
            Function::Abs => format!("abs({})", self.number(value, result)?),
            Function::Ceil | Function::Floor | Function::Round(_)
                if matches!(result, Kind::Integer { .. } | Kind::Float { single: true }) =>
            {
                return None;
            }
            Function::Ceil => format!("ceil({})", self.number(value, result)?),
            Function::Floor => format!("floor({})", self.number(value, result)?),
            Function::Round(0) => format!("round({})", self.number(value, result)?),
            Function::Round(_) if !result.is_exact_number() => return None,
            Function::Round(decimals) => {
                format!("round({}, {decimals})", self.number(value, result)?)
            }
            Function::Length => format!("length({})", self.ordered_text(value)?),
            Function::PadRight(length) => format!("rpad({}, {length})", self.ordered_text(value)?),
            Function::Substring(start, length) => {
                let length = length.map(|length| format!(", {length}")).unwrap_or_default();
                format!("substr({}, {start}{length})", self.ordered_text(value)?)
            }
        };
        Some(Operand::new(sql, result))
    }

    fn wall_clock(&self, instant: &Operand, zone: &str) -> Option<Operand> {
        let sql = format!("({}::timestamptz AT TIME ZONE {})", instant.sql, quote_with('\'', zone));
        Some(Operand::new(sql, WALL_CLOCK))
    }

    fn instant(&self, wall_clock: &Operand, zone: &str) -> Option<Operand> {
        if zone == UTC {
            return Some(wall_clock.clone());
        }
        let zone = quote_with('\'', zone);
        Some(Operand::new(format!("({}::timestamp AT TIME ZONE {zone})", wall_clock.sql), INSTANT))
    }

    fn truncate(&self, field: TimeField, wall_clock: &Operand) -> Option<Operand> {
        let time = &wall_clock.sql;
        Some(match field {
            TimeField::Day => Operand::new(format!("{time}::date"), Kind::Date),
            _ => Operand::new(
                format!("date_trunc('{}', {time}::timestamp)", field.name()),
                WALL_CLOCK,
            ),
        })
    }

    /// Going by the wall clock would merge the hour that comes twice in autumn.
    fn truncate_instant(&self, field: TimeField, instant: &Operand, zone: &str) -> Option<Operand> {
        let (field, zone) = (field.name(), quote_with('\'', zone));
        let sql = format!("date_trunc('{field}', {}::timestamptz, {zone})", instant.sql);
        Some(Operand::new(sql, INSTANT))
    }

    /// `extract` gives a float before version 14, so this puts it together from whole numbers.
    fn extract(&self, field: TimeField, wall_clock: &Operand) -> Option<Operand> {
        let time = format!("{}::timestamp", wall_clock.sql);
        let micros = format!("date_part('microseconds', {time})::int8");
        let sql = match field {
            TimeField::Second => format!("({micros} * 0.000001)"),
            TimeField::Epoch => format!(
                "(date_part('epoch', date_trunc('second', {time}))::int8 \
                 + {micros} % 1000000 * 0.000001)"
            ),
            _ => {
                let sql = format!("date_part('{}', {time})::int8", field.name());
                return Some(Operand::new(sql, Kind::BIGINT));
            }
        };
        Some(Operand::new(sql, Kind::NUMERIC))
    }

    fn add_interval(&self, wall_clock: &Operand, interval: (i32, i32, i64)) -> Option<Operand> {
        let (months, days, micros) = interval;
        // Before version 15, a constant's number of microseconds has only 32 bits.
        let interval =
            format!("(interval '{months:+} months {days:+} days' + interval '1 us' * {micros})");
        Some(Operand::new(format!("({}::timestamp + {interval})", wall_clock.sql), WALL_CLOCK))
    }

    fn date_arithmetic(
        &self,
        operator: Arithmetic,
        [left, right]: [&Operand; 2],
    ) -> Option<Operand> {
        let (date, symbol) = (&left.sql, operator.symbol());
        match (left.ty.kind, operator, right.ty.kind) {
            (Kind::Date, Arithmetic::Subtract, Kind::Date) => {
                Some(Operand::new(format!("({date} - {})", right.sql), Kind::BIGINT))
            }
            (Kind::Date, Arithmetic::Add | Arithmetic::Subtract, Kind::Integer { .. }) => {
                Some(Operand::new(format!("({date} {symbol} {}::int4)", right.sql), Kind::Date))
            }
            _ => None,
        }
    }
}
