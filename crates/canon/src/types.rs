//! Column types, reduced to what equality and reading need.
//!
//! Invariant: all that a type means is in its typed fields, which the dialect or reader that makes
//! it sets. Only that dialect may read a meaning out of its name.

use serde::{Deserialize, Serialize};

use crate::Shape;

/// The type of one side's column.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ColumnType {
    pub kind: Kind,
    /// The type as its engine declares it, such as `numeric(12,2)`.
    pub native: String,
    /// The engine cannot tell empty text from NULL (Oracle, CSV).
    pub empty_is_null: bool,
    /// The type is not enforced, so a value of any kind may turn up (SQLite, CSV).
    pub loose: bool,
    /// What sets it apart from the other types of its kind, if anything does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub quirk: Option<Quirk>,
    /// The labels of a PostgreSQL enum, or of an array's, in the order in which they sort.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub labels: Vec<String>,
    /// What its values mean, if that is more than its kind tells.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shape: Option<Shape>,
}

/// A property of a type that its [`Kind`] does not tell, and that changes how it is compared.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Quirk {
    /// A column of a JSON file. Like a CSV file's it has no type, but it tells `''` from NULL.
    JsonValue,
    /// A column of an empty collection or topic, or one in which only NULL has been seen.
    Unknown,
    /// A float that is rounded to this many decimals, such as MySQL's `DOUBLE(10,2)`.
    RoundedFloat { decimals: u32 },
    /// A string of bits, such as `BIT(8)` or `BIT VARYING`.
    BitString,
    /// An array in PostgreSQL's spelling, such as `{1,2}`, with the delimiter of its elements.
    Array(char),
    /// A member of a JSON document whose partner is a typed collection. It takes its partner's type.
    DocumentMember,
    /// A timestamp that is also its engine's type for dates, such as `DATE` in Oracle and MongoDB.
    DateWithTime,
    /// PostgreSQL's `oid`, in a database that has large objects for it to name.
    LargeObjectId,
    /// SQL Server's `datetime`, which counts in 1/300 s and is read as the nearest millisecond.
    Ticks,
}

/// The family of a type, with its size and precision.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Kind {
    Boolean,
    /// An integer that stands for a boolean but can hold more: MySQL's `TINYINT(1)`.
    Flag,
    Integer {
        bits: u8,
        signed: bool,
    },
    /// `None` is an undeclared precision or scale. A negative scale is given as 0.
    Decimal {
        precision: Option<u32>,
        scale: Option<u32>,
    },
    Float {
        single: bool,
    },
    /// `length` is in characters. A `padded` value is filled with spaces up to it.
    Text {
        length: Option<u32>,
        padded: bool,
    },
    Binary {
        length: Option<u32>,
    },
    Date,
    /// `digits` counts the fraction digits of a second.
    Time {
        digits: Option<u8>,
    },
    /// A `zoned` timestamp is an instant; any other is a wall-clock time.
    Timestamp {
        digits: Option<u8>,
        zoned: bool,
    },
    Uuid,
    Json,
    /// A type that arrives as the text that its engine prints. Without a [`Shape`], that is compared.
    Other,
}

impl ColumnType {
    /// An enforced type that tells empty text from NULL and has no quirk.
    pub fn new(kind: Kind, native: impl Into<String>) -> Self {
        Self {
            kind,
            native: native.into(),
            empty_is_null: false,
            loose: false,
            quirk: None,
            labels: Vec::new(),
            shape: None,
        }
    }

    /// Whether it is a column of a text file, which has no type and takes its partner's.
    pub fn is_untyped(&self) -> bool {
        let is_json = matches!(self.quirk, Some(Quirk::JsonValue | Quirk::DocumentMember));
        self.loose && (self.empty_is_null || is_json)
    }

    /// Whether no value has been seen that would tell the type, as in an empty collection.
    pub fn is_unknown(&self) -> bool {
        self.quirk == Some(Quirk::Unknown)
    }

    /// The decimals of a float that is rounded to them, such as MySQL's `DOUBLE(10,2)`.
    pub fn declared_decimals(&self) -> Option<u32> {
        match self.quirk {
            Some(Quirk::RoundedFloat { decimals }) => Some(decimals),
            _ => None,
        }
    }

    /// The width of a string of bits that is read as an integer.
    pub fn bit_width(&self) -> Option<u8> {
        match (self.kind, self.quirk) {
            (Kind::Integer { bits, .. }, Some(Quirk::BitString)) => Some(bits),
            _ => None,
        }
    }

    /// The native type's name without its arguments, in lower case: `numeric` for `NUMERIC(12,2)`.
    pub fn base_name(&self) -> String {
        let name = self.native.split('(').next().unwrap_or_default();
        name.trim().to_lowercase()
    }
}

impl Kind {
    pub const BIGINT: Self = Self::Integer { bits: 64, signed: true };
    pub const NUMERIC: Self = Self::Decimal { precision: None, scale: None };
    pub const DOUBLE: Self = Self::Float { single: false };
    pub const TEXT: Self = Self::Text { length: None, padded: false };

    /// Whether it can hold no fraction.
    pub fn is_whole(self) -> bool {
        matches!(self, Self::Flag | Self::Integer { .. } | Self::Decimal { scale: Some(0), .. })
    }

    pub fn is_exact_number(self) -> bool {
        matches!(self, Self::Flag | Self::Integer { .. } | Self::Decimal { .. })
    }

    pub fn is_number(self) -> bool {
        self.is_exact_number() || matches!(self, Self::Float { .. })
    }

    pub fn is_textual(self) -> bool {
        matches!(self, Self::Text { .. } | Self::Other)
    }

    /// The declared fraction digits of a time or timestamp.
    pub fn time_digits(self) -> Option<u8> {
        match self {
            Self::Time { digits } | Self::Timestamp { digits, .. } => digits,
            _ => None,
        }
    }
}
