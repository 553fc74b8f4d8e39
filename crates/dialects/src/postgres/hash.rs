//! The 64-bit hashes behind PostgreSQL's hash partitioning, which no release may change.
//!
//! Those of `bigint`, `numeric`, timestamps and records are not used: the first folds its halves,
//! the second ignores the sign, and the others are built on them.

use concord_canon::{ColumnType, Kind, PostgresHash, Reading, Value};

use crate::native::{NativeHash, Step};
use crate::selftest::Probe;

pub struct Extended;

impl NativeHash for Extended {
    fn name(&self) -> &'static str {
        "postgres"
    }

    /// A big-endian server gives other answers, and so does an old one for a negative NaN.
    fn probes(&self) -> Vec<Probe> {
        let known = [
            ("hashint4extended(1, -7)", "-7474253914743946148"),
            (
                "hashtextextended(E'a\"|\\\\b è雪😀 0123456789' COLLATE \"C\", 7)",
                "-1882097708567145722",
            ),
            ("hashfloat8extended(0.1::float8, 7)", "5633642110734346436"),
            ("hashfloat8extended('-0'::float8, 7)", "7"),
            ("hashfloat8extended(-('NaN'::float8), 7)", "4630774196508139456"),
        ];
        let probe =
            |(sql, expected): (&str, &str)| Probe::new("native hash", sql, sql.into(), expected);
        known.map(probe).into_iter().chain([self.row_probe()]).collect()
    }

    fn is_known_to_concord(&self) -> bool {
        true
    }

    /// An integer is mixed into the seed whole. Each step ends by hashing whether the value is NULL,
    /// which also moves the seed that `hashfloat8extended` gives back unchanged for zero.
    fn digest(&self, values: &[(Step, String)]) -> String {
        let add = |seed: String, (step, value): &(Step, String)| {
            let hashed = match step {
                Step::Integer => format!("{seed} # COALESCE(({value})::int8, 0)"),
                Step::Boolean => format!("{seed} # COALESCE(({value})::int, 0)::int8"),
                Step::Double => {
                    format!("hashfloat8extended(COALESCE(({value})::float8, 0), {seed})")
                }
                Step::Text => {
                    format!("hashtextextended(COALESCE({value}, '') COLLATE \"C\", {seed})")
                }
                Step::Printed => return format!("hashtextextended({value} COLLATE \"C\", {seed})"),
            };
            format!("hashint4extended((({value}) IS NULL)::int, {hashed})")
        };
        let seed = format!("{}::int8", PostgresHash::SEED);
        format!("({} & {})", values.iter().fold(seed, add), i64::MAX)
    }
}

impl Extended {
    /// Holds Concord's digest of a row to the server's. The row has a value and a NULL for each
    /// step, and texts that end at each place in the hash's blocks of 12 bytes.
    fn row_probe(&self) -> Probe {
        let steps = [
            (Step::Integer, Kind::BIGINT, "int8", "-9007199254740993"),
            (Step::Boolean, Kind::Boolean, "bool", "true"),
            (Step::Double, Kind::DOUBLE, "float8", "-0.1"),
            (Step::Text, Kind::TEXT, "text", "è雪😀"),
        ];
        let letters = "abcdefghijklmnopqrstuvwx";
        let texts = (12..=24).map(|length| (Step::Text, Kind::TEXT, "text", &letters[..length]));
        let mut values = Vec::new();
        let mut hash = PostgresHash::START;
        for (index, (step, kind, name, text)) in steps.into_iter().chain(texts).enumerate() {
            let reading = Reading::own(ColumnType::new(kind, name));
            values.push((step, format!("'{text}'::{name}")));
            hash = hash.add_value(step, &reading, Value::parse(text.into(), kind));
            if index < steps.len() {
                values.push((step, format!("NULL::{name}")));
                hash = hash.add_value(step, &reading, Value::Null);
            }
        }
        values.push((Step::Printed, "'1.5|'".into()));
        let expected = hash.add_printed("1.5|").finish().to_string();
        Probe::new("native hash", "a whole row", self.digest(&values), &expected)
    }
}
