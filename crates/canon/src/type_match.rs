//! Says whether two columns' types mean the same, and where the target's holds less.

use std::fmt;

use crate::collection::member_types;
use crate::shape::shaped_form;
use crate::{ColumnType, Kind, Members, Quirk, Shape};

/// Snowflake has no unlimited text or binary type, and declares these lengths in their place.
const UNLIMITED_CHARACTERS: u32 = 1 << 24;
const UNLIMITED_BYTES: u32 = 1 << 23;

/// Short names that users write for types, each with the name that catalogs give.
const ALIASES: [(&str, &str); 9] = [
    ("bool", "boolean"),
    ("int", "integer"),
    ("int4", "integer"),
    ("int8", "bigint"),
    ("decimal", "numeric"),
    ("varchar", "character varying"),
    ("char", "character"),
    ("timestamp", "timestamp without time zone"),
    ("timestamptz", "timestamp with time zone"),
];

/// How a target column's type stands to its source's.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TypeMatch {
    pub matches: bool,
    /// For types that match: how the target holds less than the source, or holds it in another way.
    pub narrowing: Option<Narrowing>,
}

/// What a target's type is limited to, where its source's is not. It prints as a note.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Narrowing {
    NoNegativeNumbers,
    Bits(u8),
    /// The digits before the decimal point.
    WholeDigits(u32),
    /// The digits after the decimal point.
    Decimals(u32),
    WholeDigitsAndDecimals {
        whole_digits: u32,
        decimals: u32,
    },
    SinglePrecision,
    Characters(u32),
    Bytes(u32),
    NoTimeOfDay,
    NoTimeZone,
    /// The fraction digits of a second.
    FractionDigits(u8),
    /// The source holds instants, and the target wall-clock times.
    InstantsOnlyInSource,
    /// The target holds instants, and the source wall-clock times.
    InstantsOnlyInTarget,
}

/// Compares two types by their meaning, whatever their engines call them.
pub fn match_types(source: &ColumnType, target: &ColumnType) -> TypeMatch {
    if takes_any_type(source) || takes_any_type(target) {
        return TypeMatch { matches: true, narrowing: None };
    }
    if let Some(members) = member_types([source, target]) {
        let pairs = members.all().into_iter();
        let found: Vec<_> = pairs.map(|[source, target]| match_types(source, target)).collect();
        let matches = have_same_layout(source, target) && found.iter().all(|each| each.matches);
        let narrowing = found.iter().find_map(|each| each.narrowing).filter(|_| matches);
        return TypeMatch { matches, narrowing };
    }
    if shaped_form([source, target]).is_some() {
        let has_zone = |ty: &ColumnType| matches!(ty.shape, Some(Shape::ZonedTime { .. }));
        let narrowing = match (source.kind, target.kind) {
            (_, Kind::Time { .. }) if has_zone(source) => Some(Narrowing::NoTimeZone),
            (_, Kind::Text { .. }) => None,
            _ => narrowing(source.kind_with_digits(), target.kind_with_digits()),
        };
        return TypeMatch { matches: true, narrowing };
    }
    if stands_for(source, target) || stands_for(target, source) {
        return TypeMatch { matches: true, narrowing: narrowing(source.kind, target.kind) };
    }
    TypeMatch { matches: false, narrowing: None }
}

impl ColumnType {
    /// Whether a user's name for a type means this one, in full or without its arguments.
    pub fn is_named(&self, name: &str) -> bool {
        let name = name.to_lowercase();
        let declared = [self.native.to_lowercase(), self.base_name()];
        declared.iter().any(|declared| catalog_name(declared) == catalog_name(&name))
    }
}

fn catalog_name(name: &str) -> &str {
    ALIASES.iter().find(|(alias, _)| *alias == name).map_or(name, |(_, full)| full)
}

/// Whether the column declares nothing that its partner could disagree with.
fn takes_any_type(ty: &ColumnType) -> bool {
    ty.is_untyped() || (ty.loose && ty.kind == Kind::Other)
}

/// Whether two collections both have keys or both have none, and two structs the same keys.
fn have_same_layout(source: &ColumnType, target: &ColumnType) -> bool {
    match (source.members(), target.members()) {
        (Some(Members::Struct(fields)), Some(other @ Members::Struct(others))) => {
            fields.len() == others.len() && fields.iter().all(|(key, _)| other.get(key).is_some())
        }
        (Some(source), Some(target)) => source.has_keys() == target.has_keys(),
        _ => true,
    }
}

/// Whether `candidate` is a usual way to store what `meaning` holds. It is not symmetric.
fn stands_for(candidate: &ColumnType, meaning: &ColumnType) -> bool {
    match (meaning.kind, candidate.kind) {
        (Kind::Boolean, Kind::Flag | Kind::Decimal { precision: Some(1), scale: Some(0) }) => true,
        (Kind::Decimal { scale: None, .. }, stored) => stored.is_exact_number(),
        (meant, stored) if meant.is_exact_number() => {
            stored.is_exact_number() && meant.is_whole() == stored.is_whole()
        }
        (Kind::Date, _) if candidate.quirk == Some(Quirk::DateWithTime) => true,
        // For engines and loaders that have no type for these.
        (Kind::Uuid, Kind::Text { length: None | Some(32..), .. })
        | (Kind::Uuid, Kind::Binary { length: None | Some(16) })
        | (Kind::Time { .. } | Kind::Json | Kind::Other, Kind::Text { .. }) => true,
        // Nothing is known of these but their names.
        (Kind::Other, Kind::Other) => meaning.base_name() == candidate.base_name(),
        (meant, stored) => std::mem::discriminant(&meant) == std::mem::discriminant(&stored),
    }
}

fn narrowing(source: Kind, target: Kind) -> Option<Narrowing> {
    match (source, target) {
        (Kind::Integer { signed: true, .. }, Kind::Integer { signed: false, .. }) => {
            Some(Narrowing::NoNegativeNumbers)
        }
        (
            Kind::Integer { bits: source_bits, signed: source_signed },
            Kind::Integer { bits, signed },
        ) => {
            let is_narrower = value_bits(bits, signed) < value_bits(source_bits, source_signed);
            is_narrower.then_some(Narrowing::Bits(bits))
        }
        _ if source.is_exact_number() && target.is_exact_number() => fewer_digits(source, target),
        (Kind::Float { single: false }, Kind::Float { single: true }) => {
            Some(Narrowing::SinglePrecision)
        }
        (Kind::Text { length: source, .. }, Kind::Text { length: target, .. }) => {
            let length = tighter_limit(source, target)?;
            (length < UNLIMITED_CHARACTERS).then_some(Narrowing::Characters(length))
        }
        (Kind::Binary { length: source }, Kind::Binary { length: target }) => {
            let length = tighter_limit(source, target)?;
            (length < UNLIMITED_BYTES).then_some(Narrowing::Bytes(length))
        }
        (Kind::Timestamp { zoned: true, .. }, Kind::Timestamp { zoned: false, .. }) => {
            Some(Narrowing::InstantsOnlyInSource)
        }
        (Kind::Timestamp { zoned: false, .. }, Kind::Timestamp { zoned: true, .. }) => {
            Some(Narrowing::InstantsOnlyInTarget)
        }
        (Kind::Timestamp { .. }, Kind::Date) => Some(Narrowing::NoTimeOfDay),
        (Kind::Time { digits } | Kind::Timestamp { digits, .. }, _) => {
            tighter_limit(digits, target.time_digits()).map(Narrowing::FractionDigits)
        }
        _ => None,
    }
}

/// The narrowing between two exact numbers, of which at least one is a decimal.
fn fewer_digits(source: Kind, target: Kind) -> Option<Narrowing> {
    let whole_digits = tighter_limit(whole_digits(source), whole_digits(target));
    let decimals = tighter_limit(decimals(source), decimals(target));
    match (whole_digits, decimals) {
        (Some(whole_digits), Some(decimals)) => {
            Some(Narrowing::WholeDigitsAndDecimals { whole_digits, decimals })
        }
        (Some(whole_digits), None) => Some(Narrowing::WholeDigits(whole_digits)),
        (None, decimals) => decimals.map(Narrowing::Decimals),
    }
}

/// The target's limit, if it is below the source's. `None` is no limit.
fn tighter_limit<T: Ord + Copy>(source: Option<T>, target: Option<T>) -> Option<T> {
    target.filter(|target| source.is_none_or(|source| *target < source))
}

/// The bits of an integer that are not its sign.
fn value_bits(bits: u8, signed: bool) -> u8 {
    bits.saturating_sub(signed.into())
}

/// The most digits that an exact number has before its decimal point. `None` is no limit.
fn whole_digits(kind: Kind) -> Option<u32> {
    match kind {
        Kind::Integer { bits, signed } => {
            let largest = u64::MAX >> (64 - value_bits(bits, signed).clamp(1, 64));
            Some(largest.ilog10() + 1)
        }
        Kind::Decimal { precision, scale } => Some(precision?.saturating_sub(scale?)),
        _ => Some(1),
    }
}

/// The most digits that an exact number has after its decimal point. `None` is no limit.
fn decimals(kind: Kind) -> Option<u32> {
    match kind {
        Kind::Decimal { scale, .. } => scale,
        _ => Some(0),
    }
}

impl fmt::Display for Narrowing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const ONLY_INSTANTS: &str = "holds instants; the other is read in its time zone";
        let before_the_point = |digits| counted(digits, "digit") + " before the point";
        let holds = match *self {
            Self::InstantsOnlyInSource => return write!(f, "only the source {ONLY_INSTANTS}"),
            Self::InstantsOnlyInTarget => return write!(f, "only the target {ONLY_INSTANTS}"),
            Self::NoNegativeNumbers => "no negative numbers".into(),
            Self::Bits(bits) => format!("{bits} bits"),
            Self::WholeDigits(digits) => before_the_point(digits),
            Self::Decimals(decimals) => counted(decimals, "decimal"),
            Self::WholeDigitsAndDecimals { whole_digits, decimals } => {
                format!("{} and {}", before_the_point(whole_digits), counted(decimals, "decimal"))
            }
            Self::SinglePrecision => "single precision".into(),
            Self::Characters(length) => format!("{length} characters"),
            Self::Bytes(length) => format!("{length} bytes"),
            Self::NoTimeOfDay => "no time of day".into(),
            Self::NoTimeZone => "no time zone, and is read in UTC".into(),
            Self::FractionDigits(digits) => format!("{digits} fraction digits"),
        };
        write!(f, "the target is narrower: it holds {holds}")
    }
}

/// `1 digit`, `12 digits`, `1,000 digits`. No engine declares a million.
fn counted(count: u32, noun: &str) -> String {
    match count {
        1 => format!("1 {noun}"),
        1000.. => format!("{},{:03} {noun}s", count / 1000, count % 1000),
        _ => format!("{count} {noun}s"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decimal(precision: u32, scale: u32) -> Kind {
        Kind::Decimal { precision: Some(precision), scale: Some(scale) }
    }

    fn timestamp(digits: u8, zoned: bool) -> Kind {
        Kind::Timestamp { digits: Some(digits), zoned }
    }

    #[test]
    fn a_narrower_target_matches_with_a_note() {
        let integer = |bits, signed| Kind::Integer { bits, signed };
        let text = |length| Kind::Text { length: Some(length), padded: false };
        for (source, target, ending) in [
            (Kind::BIGINT, integer(64, false), Some("it holds no negative numbers")),
            (integer(32, false), integer(32, true), Some("it holds 32 bits")),
            (integer(32, false), Kind::BIGINT, None),
            (Kind::BIGINT, decimal(18, 0), Some("it holds 18 digits before the point")),
            (Kind::BIGINT, decimal(19, 0), None),
            (decimal(9, 4), decimal(6, 1), Some("it holds 1 decimal")),
            (Kind::NUMERIC, decimal(1000, 0), Some("1,000 digits before the point and 0 decimals")),
            (Kind::DOUBLE, Kind::Float { single: true }, Some("it holds single precision")),
            (Kind::TEXT, text(40), Some("it holds 40 characters")),
            (Kind::TEXT, text(UNLIMITED_CHARACTERS), None),
            (timestamp(6, false), timestamp(3, false), Some("it holds 3 fraction digits")),
            (timestamp(6, false), timestamp(3, true), Some("the other is read in its time zone")),
        ] {
            let found = match_types(&ColumnType::new(source, "a"), &ColumnType::new(target, "b"));
            let note = found.narrowing.map(|narrowing| narrowing.to_string());
            assert!(found.matches, "{source:?} to {target:?}");
            assert_eq!(note.is_some(), ending.is_some(), "{source:?} to {target:?}");
            assert!(note.as_deref().unwrap_or("").ends_with(ending.unwrap_or("")), "{note:?}");
        }
    }

    #[test]
    fn a_timestamp_matches_a_date_by_its_quirk_and_not_by_its_name() {
        let date = ColumnType::new(Kind::Date, "date");
        let mut stamp = ColumnType::new(timestamp(0, false), "date");
        assert!(!match_types(&stamp, &date).matches);
        stamp.quirk = Some(Quirk::DateWithTime);
        assert_eq!(match_types(&date, &stamp), TypeMatch { matches: true, narrowing: None });
        assert_eq!(match_types(&stamp, &date).narrowing, Some(Narrowing::NoTimeOfDay));
    }

    #[test]
    fn a_type_is_named_in_full_without_its_arguments_or_by_an_alias() {
        let ty = ColumnType::new(decimal(12, 2), "NUMERIC(12,2)");
        assert!(["numeric(12,2)", "Numeric", "decimal"].iter().all(|name| ty.is_named(name)));
        assert!(!ty.is_named("numeric(12,3)"));
        assert!(!ty.is_named("integer"));
    }
}
