//! The SQL with which an engine works out the expressions of plain SQL.
//!
//! Invariant: each method gives SQL that has PostgreSQL's value, and an error where PostgreSQL
//! raises one. Where an engine has no such SQL the method gives `None`, and Concord does the work.
//!
//! A value may be held in a narrower type than the query gives it: an integer for a decimal, a date
//! for its midnight, or a wall-clock time in UTC for an instant.

mod mysql;
mod others;
mod postgres;

use concord_canon::{ColumnType, Kind, Value};

use crate::Dialect;

/// The name of the time zone in which instants and wall-clock times are alike.
pub const UTC: &str = "UTC";
/// The escape character of `LIKE`. Unlike a backslash, it needs no escape in any engine's strings.
pub const LIKE_ESCAPE: char = '!';

const WALL_CLOCK: Kind = Kind::Timestamp { digits: Some(6), zoned: false };

/// SQL that can stand beside any operator, in the engine's usual type of its kind.
#[derive(Debug, Clone)]
pub struct Operand {
    pub sql: String,
    pub ty: ColumnType,
}

/// What an engine's SQL can do, beyond what all can.
#[derive(Debug, Clone, Copy)]
pub struct Features {
    pub has_full_joins: bool,
    /// Without an index on a key, it may compare every pair of rows.
    pub joins_need_an_index: bool,
    /// `EXISTS` may stand in any condition, and refer to the outer query in any way.
    pub has_general_exists: bool,
    /// A subquery of one row may stand wherever a value may.
    pub has_scalar_subqueries: bool,
    /// A condition may be selected as a value.
    pub has_boolean_values: bool,
    /// It has `NULLS FIRST` and `NULLS LAST`. An engine without them sorts NULL below all values.
    pub has_null_order: bool,
    /// The session is in UTC, and groups by values and not by their text.
    pub compares_any_times: bool,
    /// The operand of a `CHAR(n)` has no padding.
    pub strips_padding: bool,
    /// Its floats compare as PostgreSQL's do.
    pub compares_floats: bool,
    /// It groups and sums floats, and sorts UUIDs, enums and intervals, as PostgreSQL does.
    pub has_postgres_types: bool,
    /// The most digits, and the most decimals, of a result that it never rounds. `None` is no limit.
    pub decimal_limits: Option<(u32, u32)>,
}

/// An operator of arithmetic.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

/// A field of a date or a timestamp.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TimeField {
    Year,
    Quarter,
    Month,
    Week,
    Day,
    Hour,
    Minute,
    Second,
    DayOfWeek,
    IsoDayOfWeek,
    DayOfYear,
    Epoch,
}

/// A scalar function of PostgreSQL's that takes no setting from its session.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Function {
    Abs,
    Ceil,
    Floor,
    /// To this many decimals.
    Round(u32),
    Length,
    /// With spaces, to this many characters.
    PadRight(u32),
    /// From the first number of characters, counted from 1, and for the second.
    Substring(u32, Option<u32>),
}

/// What an engine can work out of plain SQL. The defaults are standard SQL, or `None`.
pub trait Expressions: Dialect {
    fn features(&self) -> Features;

    /// The type that a constant of this kind is cast to.
    fn type_name(&self, kind: Kind) -> Option<String> {
        standard_type_name(kind)
    }

    /// Text that compares and sorts by code point.
    fn ordered_text(&self, _text: &Operand) -> Option<String> {
        None
    }

    /// Text that can stand beside any other in a `CASE`, whatever their collations.
    fn neutral_text(&self, _text: &Operand) -> Option<String> {
        None
    }

    /// Whether a column of any character set can be compared with this constant without an error.
    fn can_compare_with(&self, text: &str) -> bool {
        text.is_ascii()
    }

    /// A condition: a UUID is this constant.
    fn is_uuid_equal(&self, uuid: &str, constant: &str) -> String {
        format!("{uuid} = {constant}")
    }

    /// A condition: the text matches a pattern whose escape is [`LIKE_ESCAPE`], by code point.
    fn like(&self, text: &Operand, pattern: &str) -> Option<String> {
        let pattern = self.literal(&Value::Text(pattern.into()), &text.ty)?;
        Some(format!("{} LIKE {pattern} ESCAPE '{LIKE_ESCAPE}'", self.ordered_text(text)?))
    }

    /// The same, ignoring case.
    fn like_in_any_case(&self, _text: &Operand, _pattern: &str) -> Option<String> {
        None
    }

    /// Arithmetic on numbers whose result is of this kind, as are both operands unless it is a
    /// decimal. `divisor` is the right operand, if that is a whole constant.
    fn arithmetic(
        &self,
        operator: Arithmetic,
        operands: [&Operand; 2],
        result: Kind,
        _divisor: Option<i64>,
    ) -> Option<Operand> {
        decimal_arithmetic(self, operator, operands, result)
    }

    /// A cast of a number or a boolean to a number, or of an integer, a boolean, a date or a
    /// UUID to text.
    fn convert(&self, _value: &Operand, _to: Kind) -> Option<Operand> {
        None
    }

    /// A call of a function whose result is of this kind.
    fn call(&self, _function: Function, _value: &Operand, _result: Kind) -> Option<Operand> {
        None
    }

    /// What the clocks of a zone show at an instant.
    fn wall_clock(&self, instant: &Operand, zone: &str) -> Option<Operand> {
        let Kind::Timestamp { digits, zoned: true } = instant.ty.kind else {
            return (zone == UTC).then(|| instant.clone());
        };
        let sql = self.hashing()?.timestamp(&instant.sql, &instant.ty);
        (zone == UTC).then(|| Operand::new(sql, Kind::Timestamp { digits, zoned: false }))
    }

    /// The instant at which the clocks of a zone show this time.
    fn instant(&self, wall_clock: &Operand, zone: &str) -> Option<Operand> {
        (zone == UTC).then(|| wall_clock.clone())
    }

    /// `date_trunc` of a wall-clock time. To a day, it is also a cast to a date.
    fn truncate(&self, _field: TimeField, _wall_clock: &Operand) -> Option<Operand> {
        None
    }

    /// `date_trunc` of an instant, by the clocks of a zone.
    fn truncate_instant(&self, field: TimeField, instant: &Operand, zone: &str) -> Option<Operand> {
        self.instant(&self.truncate(field, &self.wall_clock(instant, zone)?)?, zone)
    }

    /// `extract` from a wall-clock time.
    fn extract(&self, field: TimeField, wall_clock: &Operand) -> Option<Operand> {
        let is_standard = matches!(field, TimeField::Year | TimeField::Month | TimeField::Day);
        let sql = format!("EXTRACT({} FROM {})", field.name().to_uppercase(), wall_clock.sql);
        is_standard.then(|| Operand::new(sql, Kind::BIGINT))
    }

    /// A wall-clock time plus months, days and microseconds.
    fn add_interval(&self, _wall_clock: &Operand, _interval: (i32, i32, i64)) -> Option<Operand> {
        None
    }

    /// A date plus or minus a number of days, or minus a date.
    fn date_arithmetic(&self, _operator: Arithmetic, _operands: [&Operand; 2]) -> Option<Operand> {
        None
    }
}

impl Operand {
    pub fn new(sql: String, kind: Kind) -> Self {
        Self { sql, ty: ColumnType::new(kind, "") }
    }
}

impl Features {
    /// Whether the engine holds every number of this kind without rounding it.
    pub fn holds(self, kind: Kind) -> bool {
        self.decimal_limits.is_none_or(|(max_digits, max_decimals)| {
            digits(kind).is_some_and(|(whole, decimals)| {
                whole + decimals <= max_digits && decimals <= max_decimals
            })
        })
    }
}

impl Arithmetic {
    const ALL: [Self; 5] =
        [Self::Add, Self::Subtract, Self::Multiply, Self::Divide, Self::Remainder];

    pub fn parse(symbol: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|operator| operator.symbol() == symbol)
    }

    fn symbol(self) -> &'static str {
        match self {
            Self::Add => "+",
            Self::Subtract => "-",
            Self::Multiply => "*",
            Self::Divide => "/",
            Self::Remainder => "%",
        }
    }
}

impl TimeField {
    const NAMES: [(Self, &str); 12] = [
        (Self::Year, "year"),
        (Self::Quarter, "quarter"),
        (Self::Month, "month"),
        (Self::Week, "week"),
        (Self::Day, "day"),
        (Self::Hour, "hour"),
        (Self::Minute, "minute"),
        (Self::Second, "second"),
        (Self::DayOfWeek, "dow"),
        (Self::IsoDayOfWeek, "isodow"),
        (Self::DayOfYear, "doy"),
        (Self::Epoch, "epoch"),
    ];

    /// Reads PostgreSQL's name of a field.
    pub fn parse(name: &str) -> Option<Self> {
        let found = Self::NAMES.iter().find(|(_, known)| known.eq_ignore_ascii_case(name));
        found.map(|(field, _)| *field)
    }

    fn name(self) -> &'static str {
        Self::NAMES[self as usize].1
    }

    /// Whether it is a part of the time of day.
    pub fn is_below_a_day(self) -> bool {
        matches!(self, Self::Hour | Self::Minute | Self::Second)
    }

    /// Whether `date_trunc` takes it.
    pub fn is_a_period(self) -> bool {
        !matches!(self, Self::DayOfWeek | Self::IsoDayOfWeek | Self::DayOfYear | Self::Epoch)
    }
}

/// The most digits that an exact number has before its point and after it, if its type says.
pub fn digits(kind: Kind) -> Option<(u32, u32)> {
    match kind {
        Kind::Flag => Some((3, 0)),
        Kind::Integer { bits, signed } => {
            Some(((1_u128 << (bits - u8::from(signed))).ilog10() + 1, 0))
        }
        Kind::Decimal { precision: Some(precision), scale: Some(scale) } => {
            Some((precision.saturating_sub(scale), scale))
        }
        _ => None,
    }
}

/// The decimal with so many digits before its point and after it.
pub fn decimal(whole: u32, decimals: u32) -> Kind {
    Kind::Decimal { precision: Some((whole + decimals).max(1)), scale: Some(decimals) }
}

fn standard_type_name(kind: Kind) -> Option<String> {
    let (whole, decimals) = digits(kind)?;
    Some(format!("DECIMAL({}, {decimals})", whole + decimals))
}

/// Adds, subtracts or multiplies decimals, if the result is sure to fit. Engines round what does not.
fn decimal_arithmetic(
    dialect: &(impl Expressions + ?Sized),
    operator: Arithmetic,
    [left, right]: [&Operand; 2],
    result: Kind,
) -> Option<Operand> {
    let (left_whole, left_decimals) = digits(left.ty.kind)?;
    let (right_whole, right_decimals) = digits(right.ty.kind)?;
    let kind = match operator {
        _ if !matches!(result, Kind::Decimal { .. }) => return None,
        Arithmetic::Add | Arithmetic::Subtract => {
            decimal(left_whole.max(right_whole) + 1, left_decimals.max(right_decimals))
        }
        Arithmetic::Multiply => {
            decimal(left_whole + right_whole + 1, left_decimals + right_decimals)
        }
        Arithmetic::Divide | Arithmetic::Remainder => return None,
    };
    // An engine may hold an operand in an integer, or in a wider decimal than its values need.
    let as_decimal = |operand: &Operand| {
        Some(format!("CAST({} AS {})", operand.sql, standard_type_name(operand.ty.kind)?))
    };
    let sql = format!("({} {} {})", as_decimal(left)?, operator.symbol(), as_decimal(right)?);
    dialect.features().holds(kind).then(|| Operand::new(sql, kind))
}
