//! Translates operators, casts and the functions of PostgreSQL's that a source can be left.
//!
//! A plan has an operator as a function that is named by its symbol, and any cast that may change
//! a value as the function `cast`. The arguments already have the types that PostgreSQL gives them.

use arrow::datatypes::DataType;
use concord_canon::Kind;
use concord_dialects::expressions::{Arithmetic, Function, Operand, TimeField, UTC};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Cast, Expr, ExprSchemable, Operator};

use super::terms::Terms;

/// The name under which a source knows a time zone. An abbreviation or an offset may mean another
/// zone there.
pub fn zone_name(zone: &str) -> Option<String> {
    if ["UTC", "Etc/UTC", "GMT", "+00:00", "+00"].iter().any(|utc| utc.eq_ignore_ascii_case(zone)) {
        return Some(UTC.into());
    }
    let is_region = zone.contains('/') && zone.parse::<arrow::array::timezone::Tz>().is_ok();
    is_region.then(|| zone.into())
}

impl Terms<'_> {
    /// A call of a function or an operator, or a cast that is more than a widening.
    pub fn call(&self, expr: &Expr) -> Option<Operand> {
        let result = self.kind(expr)?;
        let session_zone = self.rule.time_zone.as_deref();
        let call = match expr {
            Expr::ScalarFunction(call) => call,
            Expr::Cast(Cast { expr: value, field }) => {
                return self.coercion(value, field.data_type());
            }
            _ => return None,
        };
        match (call.name(), &call.args[..]) {
            ("coalesce", [values @ .., last]) if !values.is_empty() => {
                let branch = |value| Some((self.test(&Expr::clone(value).is_not_null())?, value));
                self.choice(&values.iter().map(branch).collect::<Option<Vec<_>>>()?, Some(last))
            }
            ("nullif", [value, other]) => {
                let null = Expr::Literal(ScalarValue::Null, None);
                self.choice(&[(self.compare(value, Operator::Eq, other)?, &null)], Some(value))
            }
            ("cast", [value]) if result.is_textual() => self.cast_to_text(value, expr),
            ("cast", [value]) => self.cast(value, result, session_zone),
            _ if !self.may_compute() => None,
            ("-", [value]) if result.is_exact_number() => {
                let minus_one = self.constant(&ScalarValue::Int32(Some(-1)))?;
                let operands = [&self.operand(value)?, &minus_one];
                self.sql()?.arithmetic(Arithmetic::Multiply, operands, result, None)
            }
            (symbol, [left, right]) if let Some(operator) = Arithmetic::parse(symbol) => {
                self.arithmetic(operator, left, right, result)
            }
            ("date_trunc", [field, time]) => self.truncate(time_field(field)?, time),
            ("extract" | "date_part", [field, time]) => {
                self.extract(time_field(field)?, time, result)
            }
            ("timezone", [zone, time]) => {
                let zone = zone_name(zone.as_literal()?.try_as_str()??)?;
                match self.kind(time)? {
                    Kind::Timestamp { zoned: true, .. } => self.wall_clock(time, Some(&zone)),
                    Kind::Timestamp { .. } => self.sql()?.instant(&self.operand(time)?, &zone),
                    _ => None,
                }
            }
            (name, [value, settings @ ..]) => {
                let function = function(name, settings)?;
                let term = self.term(value)?;
                let fits = match function {
                    Function::Length | Function::PadRight(_) | Function::Substring(..) => {
                        self.abilities().is_plain_text(&term)
                    }
                    _ => term.column.ty.kind.is_number(),
                };
                let operand = term.typed_operand(&*self.dialect);
                self.sql()?.call(function, &operand, result).filter(|_| fits)
            }
            _ => None,
        }
    }

    /// A cast that DataFusion makes to bring two types together. It goes by the zone of its type.
    fn coercion(&self, value: &Expr, to: &DataType) -> Option<Operand> {
        match (self.data_type(value)?, to) {
            (from, DataType::Float64) if from.is_integer() || from.is_floating() => {
                self.cast(value, Kind::DOUBLE, None)
            }
            (DataType::Date32, DataType::Timestamp(_, zone)) => {
                let is_utc = |zone: &str| zone_name(zone).as_deref() == Some(UTC);
                self.operand(value).filter(|_| zone.as_deref().is_none_or(is_utc))
            }
            _ => None,
        }
    }

    fn cast_to_text(&self, value: &Expr, cast: &Expr) -> Option<Operand> {
        // A field with metadata holds the text of another type, such as a UUID.
        if !cast.to_field(&self.schema).ok()?.1.metadata().is_empty() {
            return None;
        }
        let term = self.term(value)?;
        let operand = term.typed_operand(&*self.dialect);
        match self.kind(value)? {
            Kind::Text { .. } => self.abilities().is_plain_text(&term).then_some(operand),
            Kind::Integer { .. } | Kind::Boolean | Kind::Date | Kind::Uuid
                if self.may_compute() =>
            {
                self.sql()?.convert(&operand, Kind::TEXT)
            }
            _ => None,
        }
    }

    /// No text is cast to another type: the source's error for one that does not parse would quote it.
    fn cast(&self, value: &Expr, to: Kind, zone: Option<&str>) -> Option<Operand> {
        let sql = self.sql()?;
        let from = self.kind(value)?;
        if from.time_digits() > to.time_digits().or(Some(6)) && to != Kind::Date {
            return None;
        }
        let is_instant = |kind| matches!(kind, Kind::Timestamp { zoned: true, .. });
        match (from, to) {
            (Kind::Date | Kind::Timestamp { .. }, Kind::Timestamp { .. }) => {
                match (is_instant(from), is_instant(to)) {
                    (false, true) => sql.instant(&self.operand(value)?, zone?),
                    (true, false) => self.wall_clock(value, zone),
                    _ => self.operand(value),
                }
            }
            _ if !self.may_compute() => None,
            (Kind::Timestamp { .. }, Kind::Date) => {
                sql.truncate(TimeField::Day, &self.wall_clock(value, zone)?)
            }
            _ if to.is_number() && (from.is_number() || from == Kind::Boolean) => {
                sql.convert(&self.operand(value)?, to)
            }
            _ => None,
        }
    }

    fn arithmetic(
        &self,
        operator: Arithmetic,
        left: &Expr,
        right: &Expr,
        result: Kind,
    ) -> Option<Operand> {
        let sql = self.sql()?;
        match (self.kind(left)?, self.kind(right)?) {
            (a, b) if a.is_number() && b.is_number() => {
                let operands = [&self.operand(left)?, &self.operand(right)?];
                sql.arithmetic(operator, operands, result, whole_constant(right))
            }
            (Kind::Date, Kind::Date | Kind::Integer { .. }) => {
                sql.date_arithmetic(operator, [&self.operand(left)?, &self.operand(right)?])
            }
            (Kind::Timestamp { digits: Some(..=6), zoned }, _) => {
                let ScalarValue::IntervalMonthDayNano(Some(interval)) = right.as_literal()? else {
                    return None;
                };
                let sign = match operator {
                    Arithmetic::Add => 1,
                    Arithmetic::Subtract => -1,
                    _ => return None,
                };
                // Where the clocks change, a day is not always 24 hours.
                if zoned && self.rule.time_zone.as_deref() != Some(UTC)
                    || interval.nanoseconds % 1000 != 0
                {
                    return None;
                }
                let (months, days) =
                    (interval.months.checked_mul(sign)?, interval.days.checked_mul(sign)?);
                let micros = interval.nanoseconds / 1000 * i64::from(sign);
                sql.add_interval(&self.wall_clock(left, Some(UTC))?, (months, days, micros))
            }
            _ => None,
        }
    }

    fn truncate(&self, field: TimeField, time: &Expr) -> Option<Operand> {
        let (sql, operand) = (self.sql()?, self.operand(time)?);
        let zone = self.rule.time_zone.as_deref();
        match self.kind(time)? {
            _ if !field.is_a_period() => None,
            _ if field.is_below_a_day() && operand.ty.kind == Kind::Date => None,
            Kind::Timestamp { zoned: true, .. } => sql.truncate_instant(field, &operand, zone?),
            Kind::Timestamp { .. } => sql.truncate(field, &operand),
            _ => None,
        }
    }

    fn extract(&self, field: TimeField, time: &Expr, result: Kind) -> Option<Operand> {
        let is_of_a_time = field.is_below_a_day() || field == TimeField::Epoch;
        if is_of_a_time && self.kind(time)? == Kind::Date {
            return None;
        }
        let zone =
            if field == TimeField::Epoch { Some(UTC) } else { self.rule.time_zone.as_deref() };
        let sql = self.sql()?;
        let number = sql.extract(field, &self.wall_clock(time, zone)?)?;
        match result {
            Kind::DOUBLE => sql.convert(&number, result),
            _ => result.is_exact_number().then_some(number),
        }
    }

    /// A date or a timestamp as the clocks of a zone show it.
    pub fn wall_clock(&self, time: &Expr, zone: Option<&str>) -> Option<Operand> {
        match self.kind(time)? {
            Kind::Timestamp { zoned: true, .. } => {
                self.sql()?.wall_clock(&self.operand(time)?, zone?)
            }
            Kind::Timestamp { .. } | Kind::Date => self.operand(time),
            _ => None,
        }
    }
}

/// The function of this name, whose arguments after the first must be constants.
fn function(name: &str, settings: &[Expr]) -> Option<Function> {
    let count = |expr| u32::try_from(i32::try_from(whole_constant(expr)?).ok()?).ok();
    Some(match (name, settings) {
        ("abs", []) => Function::Abs,
        ("ceil" | "ceiling", []) => Function::Ceil,
        ("floor", []) => Function::Floor,
        ("round", []) => Function::Round(0),
        ("round", [decimals]) => Function::Round(count(decimals)?),
        ("length" | "char_length" | "character_length", []) => Function::Length,
        // A pattern sees a `character(n)` through this.
        ("rpad", [length]) => Function::PadRight(count(length)?),
        ("substr" | "substring", [start]) => Function::Substring(count(start)?, None),
        ("substr" | "substring", [start, length]) => {
            Function::Substring(count(start)?, Some(count(length)?))
        }
        _ => return None,
    })
}

fn time_field(name: &Expr) -> Option<TimeField> {
    TimeField::parse(name.as_literal()?.try_as_str()??)
}

fn whole_constant(expr: &Expr) -> Option<i64> {
    match expr.as_literal()? {
        ScalarValue::Int16(number) => number.map(Into::into),
        ScalarValue::Int32(number) => number.map(Into::into),
        ScalarValue::Int64(number) => *number,
        _ => None,
    }
}
