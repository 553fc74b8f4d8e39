//! The one definition of equality. No I/O and no SQL: dialects only reproduce what is here.
//!
//! A value goes through these steps:
//!
//! 1. A side hands over a [`Cell`], which its [`ColumnType`] reads as a [`Value`] without loss.
//! 2. The [`Rule`] of a pair of columns has a [`Reading`] for each side, which brings the value to
//!    the pair's common [`Form`] and writes its canonical text.
//! 3. A [`Layout`] joins the canonical texts of a row and digests them. A [`Fingerprint`] is a
//!    faster hash of the same, which no source can reproduce, and a [`PostgresHash`] is one that
//!    PostgreSQL can.
//! 4. Where two canonical texts differ, [`Rule::accepts`] has the last word, and [`diagnose`] names
//!    the cause.

pub mod calendar;
mod cause;
mod collection;
mod currency;
mod fingerprint;
mod form;
mod interval;
mod json;
mod layout;
pub mod number;
mod pairing;
mod point;
mod postgres_hash;
mod precision;
mod reading;
mod respell;
mod role;
mod rule;
mod shape;
mod tolerance;
mod type_match;
mod types;
mod value;
mod zone;

pub use cause::{Cause, Diagnosis, Remedy, diagnose};
pub use collection::{Collection, Spelling};
pub use currency::CURRENCY_SIGNS;
pub use fingerprint::Fingerprint;
pub use form::Form;
pub use interval::Interval;
pub use json::{JsonMembers, JsonNode};
pub use layout::{Layout, Node, digest, md5_bits, md5_hex};
pub use pairing::Pairing;
pub use postgres_hash::{PostgresHash, Step};
pub use precision::Precision;
pub use reading::{FLOAT_EXPONENT_BIAS, Reading};
pub use role::{PerSide, Role, SOURCE, TARGET};
pub use rule::{Agreement, Policy, Profile, Rule, RuleNote, SideType};
pub use shape::{Members, Shape};
pub use tolerance::Tolerance;
pub use type_match::{Narrowing, TypeMatch, match_types};
pub use types::{ColumnType, Kind, Quirk};
pub use value::{Cell, Value};
pub use zone::Zone;
