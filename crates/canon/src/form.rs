//! The forms in which a pair of columns can be compared.

use std::fmt;
use std::str::FromStr;

use concord_error::{Error, error};
use serde::{Deserialize, Serialize};

use crate::Kind;

/// What a pair of columns is compared as.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Form {
    Boolean,
    Number,
    /// With `single`, text is read as a single-precision float.
    Float {
        single: bool,
    },
    Text,
    Binary,
    Date,
    Time,
    Timestamp,
    Uuid,
    Json,
    /// Without `keeps_days`, a day equals 24 hours.
    Interval {
        keeps_days: bool,
    },
    Point,
    /// An array, a list or a set.
    List,
    /// A map, an hstore or a struct.
    Map,
}

impl Form {
    /// The form in which a type is compared with itself.
    pub fn of(kind: Kind) -> Self {
        match kind {
            Kind::Boolean | Kind::Flag => Self::Boolean,
            Kind::Integer { .. } | Kind::Decimal { .. } => Self::Number,
            Kind::Float { single } => Self::Float { single },
            Kind::Text { .. } | Kind::Other => Self::Text,
            Kind::Binary { .. } => Self::Binary,
            Kind::Date => Self::Date,
            Kind::Time { .. } => Self::Time,
            Kind::Timestamp { .. } => Self::Timestamp,
            Kind::Uuid => Self::Uuid,
            Kind::Json => Self::Json,
        }
    }

    /// The widest kind of this form.
    pub fn kind(self) -> Kind {
        match self {
            Self::Boolean => Kind::Boolean,
            Self::Number => Kind::NUMERIC,
            Self::Float { single } => Kind::Float { single },
            Self::Text => Kind::TEXT,
            Self::Binary => Kind::Binary { length: None },
            Self::Date => Kind::Date,
            Self::Time => Kind::Time { digits: None },
            Self::Timestamp => Kind::Timestamp { digits: None, zoned: false },
            Self::Uuid => Kind::Uuid,
            Self::Json => Kind::Json,
            Self::Interval { .. } | Self::Point | Self::List | Self::Map => Kind::Other,
        }
    }

    /// Whether its canonical text is a text of any length in quotes.
    pub fn is_quoted(self) -> bool {
        matches!(self, Self::Text | Self::Json | Self::Point | Self::List | Self::Map)
    }

    /// Whether its values have a fraction of a second.
    pub(crate) fn has_fraction_digits(self) -> bool {
        matches!(self, Self::Time | Self::Timestamp | Self::Interval { .. })
    }

    /// Its name after `a` or `an`.
    pub(crate) fn with_article(self) -> String {
        format!("{} {self}", if matches!(self, Self::Interval { .. }) { "an" } else { "a" })
    }
}

impl fmt::Display for Form {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Boolean => "boolean",
            Self::Number => "number",
            Self::Float { .. } => "float",
            Self::Text => "text",
            Self::Binary => "binary",
            Self::Date => "date",
            Self::Time => "time",
            Self::Timestamp => "timestamp",
            Self::Uuid => "uuid",
            Self::Json => "json",
            Self::Interval { .. } => "interval",
            Self::Point => "point",
            Self::List => "list",
            Self::Map => "map",
        })
    }
}

impl FromStr for Form {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        Ok(match name.to_lowercase().as_str() {
            "boolean" | "bool" => Self::Boolean,
            "number" | "integer" | "int" | "bigint" | "decimal" | "numeric" => Self::Number,
            "float" | "double" | "double precision" => Self::Float { single: false },
            "real" => Self::Float { single: true },
            "text" | "string" | "varchar" => Self::Text,
            "binary" | "bytea" => Self::Binary,
            "date" => Self::Date,
            "time" => Self::Time,
            "timestamp" | "timestamptz" | "datetime" => Self::Timestamp,
            "uuid" => Self::Uuid,
            "json" | "jsonb" => Self::Json,
            "interval" => Self::Interval { keeps_days: false },
            "point" => Self::Point,
            _ => {
                return Err(error!(InvalidArgument, "cannot compare as \"{name}\"").with_hint(
                    "Choose boolean, integer, decimal, float, text, binary, date, time, \
                     timestamp, interval, uuid, json or point.",
                ));
            }
        })
    }
}
