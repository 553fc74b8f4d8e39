//! A decoded value of any format.

use std::borrow::Cow;

use concord_canon::{ColumnType, Kind, Quirk, Value, calendar, number};

pub type Members<'a> = Vec<(Cow<'a, str>, Datum<'a>)>;

#[derive(Debug, Clone, PartialEq)]
pub enum Datum<'a> {
    Null,
    /// In the standard spelling of `concord_canon::Cell`.
    Scalar(Type, Cow<'a, str>),
    Array(Vec<Datum<'a>>),
    Object(Members<'a>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Type {
    pub kind: Kind,
    /// Where MongoDB has the type, this is what its `$type` calls it.
    pub name: &'static str,
    pub quirk: Option<Quirk>,
}

impl Type {
    pub const BOOLEAN: Self = Self::new(Kind::Boolean, "bool");
    pub const INT: Self = Self::new(Kind::Integer { bits: 32, signed: true }, "int");
    pub const LONG: Self = Self::new(Kind::BIGINT, "long");
    pub const FLOAT: Self = Self::new(Kind::Float { single: true }, "float");
    pub const DOUBLE: Self = Self::new(Kind::DOUBLE, "double");
    pub const DECIMAL: Self = Self::new(Kind::NUMERIC, "decimal");
    pub const STRING: Self = Self::new(Kind::TEXT, "string");
    pub const BINARY: Self = Self::new(Kind::Binary { length: None }, "binData");
    pub const UUID: Self = Self::new(Kind::Uuid, "uuid");
    pub const OBJECT: Self = Self::new(Kind::Json, "object");
    pub const ARRAY: Self = Self::new(Kind::Json, "array");

    pub const fn new(kind: Kind, name: &'static str) -> Self {
        Self { kind, name, quirk: None }
    }

    pub const fn timestamp(digits: u8, zoned: bool) -> Self {
        let name = if zoned { "timestamptz" } else { "timestamp" };
        Self::new(Kind::Timestamp { digits: Some(digits), zoned }, name)
    }

    pub fn of<'a>(self, text: impl Into<Cow<'a, str>>) -> Datum<'a> {
        Datum::Scalar(self, text.into())
    }

    /// A time or a timestamp that is counted in this type's last fraction digit.
    pub fn at(self, ticks: i64) -> Datum<'static> {
        let nanos = i128::from(ticks) * calendar::tick(self.kind.time_digits().unwrap_or(9));
        let value = match (self.kind, i64::try_from(nanos)) {
            (Kind::Timestamp { zoned, .. }, _) => Value::Timestamp { nanos, zoned },
            (_, Ok(nanos)) => Value::Time(nanos),
            // No clock reads this, so it will equal nothing.
            (_, Err(_)) => Value::Unparsed(ticks.to_string().into()),
        };
        self.of(value.display(&ColumnType::new(self.kind, "")).unwrap_or_default())
    }
}

impl<'a> Datum<'a> {
    pub fn boolean(flag: bool) -> Self {
        Type::BOOLEAN.of(if flag { "true" } else { "false" })
    }

    pub fn double(value: f64) -> Self {
        Type::DOUBLE.of(number::from_float(value, false))
    }

    pub fn binary(bytes: &[u8]) -> Self {
        Type::BINARY.of(hex::encode(bytes))
    }

    pub fn uuid(bytes: [u8; 16]) -> Self {
        Type::UUID
            .of(Value::Uuid(u128::from_be_bytes(bytes)).text().unwrap_or_default().into_owned())
    }

    /// `None` for null.
    pub fn ty(&self) -> Option<Type> {
        match self {
            Self::Null => None,
            Self::Scalar(ty, _) => Some(*ty),
            Self::Array(_) => Some(Type::ARRAY),
            Self::Object(_) => Some(Type::OBJECT),
        }
    }

    pub fn text(&self) -> Option<&str> {
        match self {
            Self::Scalar(_, text) => Some(text),
            _ => None,
        }
    }

    pub fn get(&self, name: &str) -> Option<&Self> {
        let Self::Object(members) = self else {
            return None;
        };
        members.iter().find(|(own, _)| own == name).map(|(_, member)| member)
    }

    pub fn into_owned(self) -> Datum<'static> {
        let member = |(name, member): (Cow<'_, str>, Self)| {
            (Cow::Owned(name.into_owned()), member.into_owned())
        };
        match self {
            Self::Null => Datum::Null,
            Self::Scalar(ty, text) => ty.of(text.into_owned()),
            Self::Array(items) => Datum::Array(items.into_iter().map(Self::into_owned).collect()),
            Self::Object(members) => Datum::Object(members.into_iter().map(member).collect()),
        }
    }

    /// What JSON has no type for becomes a string.
    pub fn to_json(&self) -> String {
        let quoted = |text: &str| serde_json::Value::from(text).to_string();
        match self {
            Self::Null => "null".into(),
            Self::Scalar(ty, text) => match ty.kind {
                Kind::Boolean | Kind::Json => text.to_string(),
                kind if kind.is_number() && text.ends_with(|last: char| last.is_ascii_digit()) => {
                    text.to_string()
                }
                Kind::Timestamp { digits: Some(digits), zoned } => {
                    quoted(&iso(text, digits, zoned))
                }
                _ => quoted(text),
            },
            Self::Array(items) => {
                format!("[{}]", items.iter().map(Self::to_json).collect::<Vec<_>>().join(", "))
            }
            Self::Object(members) => {
                let members = members.iter();
                let members =
                    members.map(|(name, own)| format!("{}: {}", quoted(name), own.to_json()));
                format!("{{{}}}", members.collect::<Vec<_>>().join(", "))
            }
        }
    }
}

/// A timestamp as JavaScript writes it: `2026-01-31T12:00:00.000Z`.
fn iso(text: &str, digits: u8, zoned: bool) -> String {
    let Some((day, clock)) = text.split_once(' ').filter(|_| !text.ends_with("BC")) else {
        return text.into();
    };
    let clock = clock.trim_end_matches("+00");
    let (whole, fraction) = clock.split_once('.').unwrap_or((clock, ""));
    let (width, zone) = (usize::from(digits), if zoned { "Z" } else { "" });
    format!("{day}T{whole}.{fraction:0<width$}{zone}")
}
