//! Column types, reduced to what equality and reading need.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ColumnType {
    pub kind: Kind,
    /// The type as its engine declares it, such as `numeric(12,2)`.
    pub native: String,
    /// The engine cannot tell empty text from NULL (Oracle, CSV).
    pub empty_is_null: bool,
    /// The type is not enforced, so a value of any kind may turn up (SQLite, CSV).
    pub loose: bool,
}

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
    /// A type with no rule of its own, compared by the text that its engine prints.
    Other,
}

impl ColumnType {
    /// The native type of a JSON file's column, which has no type and yet tells `''` from NULL.
    pub const JSON_VALUE: &str = "json value";

    pub fn new(kind: Kind, native: impl Into<String>) -> Self {
        Self { kind, native: native.into(), empty_is_null: false, loose: false }
    }

    /// A column of a text file: it has no type of its own, and takes its partner's.
    pub fn is_untyped(&self) -> bool {
        self.loose && (self.empty_is_null || self.native == Self::JSON_VALUE)
    }

    /// The decimals of a float that is rounded to them, such as MySQL's `DOUBLE(10,2)`.
    pub fn declared_decimals(&self) -> Option<u32> {
        let scale = self.native.split([',', ')']).nth(1)?.trim().parse().ok()?;
        (scale > 0 && matches!(self.kind, Kind::Float { .. }) && !self.loose).then_some(scale)
    }

    /// The width of a string of bits that is read as an integer.
    pub fn bit_width(&self) -> Option<u8> {
        match self.kind {
            Kind::Integer { bits, .. } if !self.loose && self.base_name() == "bit" => Some(bits),
            _ => None,
        }
    }

    /// The name of the elements' type, if this is one of PostgreSQL's arrays.
    pub fn element(&self) -> Option<&str> {
        let element = self.native.strip_suffix("[]").filter(|_| self.kind == Kind::Other)?;
        element.split('(').next()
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
