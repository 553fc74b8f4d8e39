//! The 64-bit hashes behind PostgreSQL's hash partitioning, which no release may change.
//!
//! Those of `bigint`, timestamps and records are not used: the first folds its halves, and the others
//! are built on it. That of `numeric` ignores the sign, which is therefore hashed after it.

use concord_canon::{ColumnType, Kind, PostgresHash, Reading, Value};

use crate::native::{NativeHash, Operand, Step};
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

    fn digest(&self, values: &[Operand]) -> String {
        let field = |(place, value): (usize, &Operand)| {
            let hash = PostgresHash::nth(place);
            format!("COALESCE({}, {}::int8)", of_value(hash, value), hash.null)
        };
        let fields: Vec<_> = values.iter().enumerate().map(field).collect();
        format!("(hashint4extended(0, {}) & {})", fields.join(" # "), i64::MAX)
    }
}

/// The twin of [`PostgresHash::of_value`], but that it is NULL for NULL.
fn of_value(PostgresHash { number, seed, .. }: PostgresHash, operand: &Operand) -> String {
    let Operand { step, sql: value, kind } = operand;
    let seed = format!("{seed}::int8");
    let whole = |whole: String| format!("hashint4extended({number}, {whole}::int8)");
    let text = |text: &str| format!("hashtextextended({text} COLLATE \"C\", {seed})");
    // A type with no zone passes over that of a constant.
    let if_usual = |hashed: String, printed: String| {
        format!(
            "CASE WHEN ({value}) >= '0001-01-01 00:00+00' AND ({value}) < '10000-01-01 00:00+00' \
             THEN {hashed} ELSE hashint4extended({}, {}) END",
            PostgresHash::AS_TEXT,
            text(&format!("{printed}::text"))
        )
    };
    let sent = |function| format!("hash_array_extended(ARRAY[{function}({value})], {seed})");
    match (step, kind) {
        (Step::Integer, _) => whole(format!("({value})")),
        (Step::Boolean, _) => whole(format!("({value})::int")),
        (Step::Double, _) => format!("hashfloat8extended(({value})::float8, {seed})"),
        (Step::Decimal, _) => format!(
            "hashint4extended(numeric_cmp({value}, 0), hash_numeric_extended({value}, {seed}))"
        ),
        (Step::Date, _) => {
            if_usual(whole(format!("(({value}) - DATE '2000-01-01')")), format!("({value})"))
        }
        (Step::Timestamp, Kind::Timestamp { zoned: true, .. }) => {
            if_usual(sent("timestamptz_send"), format!("(({value}) AT TIME ZONE 'UTC')"))
        }
        (Step::Timestamp, _) => if_usual(sent("timestamp_send"), format!("({value})")),
        (Step::Uuid, _) => format!("uuid_hash_extended({value}, {seed})"),
        (Step::Text | Step::Printed, _) => text(value),
    }
}

impl Extended {
    /// Holds Concord's digest of a row to the server's. The row has values and a NULL for each
    /// step, and texts that end at each place in the hash's blocks of 12 bytes.
    fn row_probe(&self) -> Probe {
        let letters = "abcdefghijklmnopqrstuvwx";
        let texts: Vec<_> = (12..=24).map(|length| &letters[..length]).chain(["è雪😀"]).collect();
        let timestamp = |zoned| Kind::Timestamp { digits: Some(6), zoned };
        let moments = ["1999-12-31 23:59:59.999999", "9999-12-31 23:59:59", "infinity"];
        let decimals = ["-12345.678", "0.00005", "100000000", "0", "NaN"];
        let steps: [(Step, Kind, &str, &[&str]); 9] = [
            (Step::Integer, Kind::BIGINT, "int8", &["-9007199254740993", "0"]),
            (Step::Boolean, Kind::Boolean, "bool", &["true"]),
            (Step::Double, Kind::DOUBLE, "float8", &["-0.1"]),
            (Step::Decimal, Kind::NUMERIC, "numeric", &decimals),
            (Step::Date, Kind::Date, "date", &["0001-01-01", "2026-01-31", "-infinity"]),
            (Step::Timestamp, timestamp(false), "timestamp", &moments),
            (Step::Timestamp, timestamp(true), "timestamptz", &["2026-01-31 10:00:00.5+02"]),
            (Step::Uuid, Kind::Uuid, "uuid", &["0a1b2c3d-0000-4000-8000-00000000beef"]),
            (Step::Text, Kind::TEXT, "text", &texts),
        ];
        let mut values = Vec::new();
        let mut fields = 0;
        for (step, kind, name, texts) in steps {
            let reading = Reading::own(ColumnType::new(kind, name));
            let given =
                texts.iter().map(|text| (format!("'{text}'"), Value::parse((*text).into(), kind)));
            for (sql, value) in given.chain([("NULL".into(), Value::Null)]) {
                fields ^= PostgresHash::nth(values.len()).of_value(step, &reading, value);
                values.push(Operand { step, sql: format!("{sql}::{name}"), kind });
            }
        }
        let expected = PostgresHash::of_row(fields).to_string();
        Probe::new("native hash", "a whole row", self.digest(&values), &expected)
    }
}
