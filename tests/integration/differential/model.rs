//! Values and column types as the test knows them. Nothing here comes from the product's code.

use chrono::{DateTime, NaiveDateTime};
use chrono_tz::Tz;
use rand::prelude::*;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Datum {
    Null,
    /// In ten-thousandths.
    Number(i128),
    /// The bits of a double.
    Float(u64),
    Text(String),
    /// In microseconds since 1970, or since midnight.
    Moment(i64),
    Bytes(Vec<u8>),
    /// The position of a document in [`DOCUMENTS`].
    Json(usize),
}

/// What a column holds. Each side stores it in a [`Storage`] of its own.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Family {
    Integer,
    Decimal,
    Float,
    Text,
    Boolean,
    Date,
    Timestamp,
    /// Instants that one side stores as the clocks of a zone show them.
    Zoned,
    Time,
    Uuid,
    Bytes,
    Json,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Storage {
    Int16,
    Int32,
    Int64,
    /// `decimal(30, scale)`.
    Decimal(u32),
    Double,
    Single,
    /// In a collation that ignores case and accents, where there is one.
    Varchar,
    Long,
    Padded,
    Latin1,
    Boolean,
    Date,
    /// With its fraction digits.
    Timestamp(u32),
    Instant,
    /// A timestamp with no zone, which holds the time in this one.
    WallClock(Tz),
    /// With its fraction digits.
    Time(u32),
    Uuid,
    Bytes,
    /// With which of a document's spellings it is given.
    Json(usize),
}

pub const ONE: i128 = 10_000;
const DAY: i64 = 86_400_000_000;

/// Texts that collations, separators, quotes and markers for NULL confuse.
const TEXTS: &str = "¦a¦A¦a ¦ a¦ ¦b¦ab¦|¦a|b¦\"¦\"|\"¦a,b¦NULL¦null¦\\N¦\\¦'¦é¦É¦e¦e\u{301}¦ß¦ss¦SS¦雪¦🙂¦🙃¦\
    x\ny¦x\r\ny¦x\ty¦\u{1}¦\u{a0}¦\u{200b}¦0¦00¦1.0¦-¦_¦%¦?¦ı¦i¦İ";
const INTEGERS: [i128; 9] =
    [0, 1, 255, 32_767, 1 << 31, 1 << 32, (1 << 53) + 1, i64::MAX as i128, u64::MAX as i128];
const FLOATS: [f64; 13] = [
    0.0,
    0.1,
    0.5,
    1.0,
    0.30000000000000004,
    16_777_217.0,
    9.007199254740992e15,
    1e23,
    1e-30,
    f64::MAX,
    5e-324,
    f64::INFINITY,
    f64::NAN,
];
const DAYS: [&str; 8] = [
    "1000-01-01",
    "1582-10-10",
    "1969-12-31",
    "1970-01-02",
    "2000-02-29",
    "2026-03-29",
    "2038-01-18",
    "9999-12-30",
];

pub const ZONES: [Tz; 3] = [Tz::Europe__Paris, Tz::America__New_York, Tz::Australia__Lord_Howe];
/// When the clocks of those zones change.
const CLOCK_CHANGES: [&str; 7] = [
    "2026-03-29T01:00:00",
    "2026-10-25T01:00:00",
    "2026-11-01T06:00:00",
    "2026-04-04T15:00:00",
    "2026-10-03T15:30:00",
    "1968-10-27T06:00:00",
    "2045-10-29T01:00:00",
];
const MINUTE: i64 = 60_000_000;

/// Documents that all differ, though some only just. Each has three spellings.
const DOCUMENTS: [[&str; 3]; 16] = [
    [r#"{"a":1,"bb":[1,2]}"#, r#"{"bb": [1, 2], "a": 1}"#, r#"{ "a": 1.0, "bb": [1, 2e0] }"#],
    [r#"{"a":1,"bb":[2,1]}"#, r#"{"bb": [2, 1], "a": 1}"#, "{\"a\":1,\n\"bb\":[2,1]}"],
    [r#"{"a":"1","bb":[1,2]}"#, r#"{"bb": [1, 2], "a": "1"}"#, r#"{"a":"\u0031","bb":[1,2]}"#],
    [r#"{"A":1,"bb":[1,2]}"#, r#"{"bb": [1, 2], "A": 1}"#, r#"{"A": 1, "bb": [1, 2]}"#],
    [r#"{"a":null}"#, r#"{"a": null}"#, r#"{ "a" : null }"#],
    ["{}", "{ }", "{}"],
    ["[]", "[ ]", "[]"],
    ["null"; 3],
    [r#""null""#; 3],
    [r#"{"t":"é|a b"}"#, r#"{"t": "\u00e9|a b"}"#, r#"{"t": "é|a b"}"#],
    [r#"{"t":"é|ab"}"#, r#"{"t": "\u00E9|ab"}"#, r#"{"t": "é|ab"}"#],
    ["[1.5]", "[1.50]", "[15e-1]"],
    ["[9007199254740993]", "[ 9007199254740993 ]", "[9007199254740993]"],
    ["[9007199254740992]", "[ 9007199254740992 ]", "[9007199254740992]"],
    [
        r#"{"z":{"y":true,"xx":0}}"#,
        r#"{"z": {"xx": 0, "y": true}}"#,
        r#"{"z":{"xx":0.0,"y":true}}"#,
    ],
    [r#"{"z":{"y":1,"xx":0}}"#, r#"{"z": {"xx": 0, "y": 1}}"#, r#"{"z":{"xx":0.0,"y":1}}"#],
];

/// What the clocks of a zone show at an instant.
pub fn wall_clock(micros: i64, zone: Tz) -> i64 {
    let instant = DateTime::from_timestamp_micros(micros).unwrap();
    instant.with_timezone(&zone).naive_local().and_utc().timestamp_micros()
}

impl Family {
    pub const ALL: [Self; 12] = [
        Self::Integer,
        Self::Decimal,
        Self::Float,
        Self::Text,
        Self::Boolean,
        Self::Date,
        Self::Timestamp,
        Self::Zoned,
        Self::Time,
        Self::Uuid,
        Self::Bytes,
        Self::Json,
    ];

    /// Whether some of its storages hold fewer digits than others.
    pub fn has_precision(self) -> bool {
        matches!(self, Self::Decimal | Self::Float | Self::Timestamp | Self::Time)
    }

    /// The first holds every value of the family.
    pub fn storages(self) -> &'static [Storage] {
        use Storage::*;
        match self {
            Self::Integer => &[Decimal(0), Int64, Int64, Int32, Int16, Varchar],
            Self::Decimal => &[Decimal(4), Decimal(2)],
            Self::Float => &[Double, Double, Single],
            Self::Text => &[Varchar, Long, Padded, Latin1],
            Self::Boolean => &[Boolean, Int16],
            Self::Date => &[Date, Date, Timestamp(0)],
            Self::Timestamp => &[Timestamp(6), Timestamp(3), Timestamp(0), Instant],
            Self::Zoned => &[Timestamp(6), Instant],
            Self::Time => &[Time(6), Time(3), Time(0)],
            Self::Json => &[Json(0), Json(1), Json(2)],
            Self::Uuid => &[Uuid, Varchar],
            Self::Bytes => &[Bytes],
        }
    }

    pub fn draw(self, rng: &mut StdRng) -> Datum {
        let (is_edge, sign) = (rng.random_bool(0.4), if rng.random() { 1 } else { -1 });
        let day = |rng: &mut StdRng| match is_edge {
            true => {
                let text = format!("{}T00:00:00", DAYS.choose(rng).unwrap());
                text.parse::<NaiveDateTime>().unwrap().and_utc().timestamp_micros()
            }
            false => rng.random_range(19_000..19_400) * DAY,
        };
        match self {
            Self::Integer if is_edge => {
                Datum::Number((sign * INTEGERS.choose(rng).unwrap() - rng.random_range(0..2)) * ONE)
            }
            Self::Integer => Datum::Number(rng.random_range(-20..300) * ONE),
            Self::Decimal if is_edge => {
                let sizes = [0, 1, 50, 150, 9_950, ONE, 100 * ONE, 10_i128.pow(24) + 1];
                Datum::Number(sign * sizes.choose(rng).unwrap())
            }
            Self::Decimal => Datum::Number(rng.random_range(-ONE..1000 * ONE)),
            Self::Float if is_edge => {
                Datum::Float((sign as f64 * FLOATS.choose(rng).unwrap()).to_bits())
            }
            Self::Float => Datum::Float(rng.random_range(-1e3..1e6_f64).to_bits()),
            Self::Text => {
                let texts: Vec<_> = TEXTS.split('¦').collect();
                Datum::Text(
                    (0..rng.random_range(1..=2)).map(|_| *texts.choose(rng).unwrap()).collect(),
                )
            }
            Self::Boolean => Datum::Number(rng.random_range(0..2) * ONE),
            Self::Date => Datum::Moment(day(rng)),
            Self::Timestamp => {
                let fraction = [0, 1, 500, 120_000, 500_000, 999_500, 999_999].choose(rng).unwrap();
                let second = [0, 9_000, 43_210, 86_399].choose(rng).unwrap();
                Datum::Moment(day(rng) + second * 1_000_000 + fraction)
            }
            Self::Zoned if is_edge || sign > 0 => {
                let change = CLOCK_CHANGES.choose(rng).unwrap().parse::<NaiveDateTime>().unwrap();
                let near = rng.random_range(-5..5) * 15 * MINUTE - [0, 1_000].choose(rng).unwrap();
                Datum::Moment(change.and_utc().timestamp_micros() + near)
            }
            Self::Zoned => Datum::Moment(day(rng) + rng.random_range(0..1440) * MINUTE),
            Self::Time => {
                let fraction = [0, 1, 500, 120_000, 500_000, 999_500, 999_999].choose(rng).unwrap();
                let second = [0, 59, 9_000, 43_210, 86_398].choose(rng).unwrap();
                Datum::Moment(second * 1_000_000 + fraction)
            }
            Self::Json => Datum::Json(rng.random_range(0..DOCUMENTS.len())),
            Self::Uuid => {
                let (head, tail) = (rng.random::<u8>(), rng.random::<u8>());
                Datum::Text(format!("{head:02x}0000ab-0000-4000-8000-0000000000{tail:02x}"))
            }
            Self::Bytes => {
                let byte = |_| *[0, b' ', b'a', b'A', b'|', 0xff].choose(&mut *rng).unwrap();
                Datum::Bytes((0..usize::from(is_edge) + usize::from(sign > 0)).map(byte).collect())
            }
        }
    }

    /// A value as near to `datum` as can be, which a careless comparison takes for the same.
    pub fn nudge(self, datum: &Datum, rng: &mut StdRng) -> Datum {
        match (self, datum) {
            (Self::Integer, Datum::Number(n)) => {
                Datum::Number(*[n + ONE, -n, n + (ONE << 32)].choose(rng).unwrap())
            }
            (Self::Decimal, Datum::Number(n)) => {
                Datum::Number(n + [1, -50, 100, 500, 501].choose(rng).unwrap())
            }
            (Self::Float, Datum::Float(bits)) => {
                let value = f64::from_bits(*bits);
                Datum::Float(
                    [value.next_up(), -value, value * 1.000001].choose(rng).unwrap().to_bits(),
                )
            }
            (Self::Text, Datum::Text(text)) => {
                let near =
                    [format!("{text} "), format!(" {text}"), text.to_uppercase(), String::new()];
                Datum::Text(near.choose(rng).unwrap().clone())
            }
            (Self::Json, Datum::Json(at)) => Datum::Json(at ^ 1),
            (Self::Zoned, Datum::Moment(at)) => {
                Datum::Moment(at + [60, -60, 30, -30, 1].choose(rng).unwrap() * MINUTE)
            }
            (Self::Timestamp | Self::Time, Datum::Moment(at)) => {
                Datum::Moment(at + [1, -1, 1_000, 1_000_000, 3_600_000_000].choose(rng).unwrap())
            }
            (Self::Bytes, Datum::Bytes(bytes)) => Datum::Bytes([&bytes[..], &[0]].concat()),
            _ => self.draw(rng),
        }
    }
}

impl Storage {
    /// The least step between two of its values, in the unit of their [`Datum`].
    pub fn step(self) -> i128 {
        match self {
            Self::Decimal(scale) => 10_i128.pow(4 - scale),
            Self::Timestamp(digits) | Self::Time(digits) => 10_i128.pow(6 - digits),
            _ => 1,
        }
    }

    /// What is left of a value in it. A loader may round a time, or cut it.
    pub fn keep(self, datum: &Datum, rounds: bool) -> Datum {
        let step = self.step();
        match *datum {
            Datum::Number(n) => Datum::Number(n.signum() * ((n.abs() + step / 2) / step * step)),
            Datum::Moment(at) => {
                let at = i128::from(at) + if rounds { step / 2 } else { 0 };
                Datum::Moment((at - at.rem_euclid(step)) as i64)
            }
            Datum::Float(bits) if self == Self::Single => {
                Datum::Float(f64::from(f64::from_bits(bits) as f32).to_bits())
            }
            _ => datum.clone(),
        }
    }

    pub fn holds(self, datum: &Datum) -> bool {
        let within = |n: i128, bits: u32| (-(1 << bits)..1 << bits).contains(&(n / ONE));
        match (self, datum) {
            (Self::Int16, Datum::Number(n)) => within(*n, 15),
            (Self::Int32, Datum::Number(n)) => within(*n, 31),
            (Self::Int64, Datum::Number(n)) => within(*n, 63),
            (Self::Single, Datum::Float(bits)) => {
                let value = f64::from_bits(*bits);
                value == 0.0 || !value.is_finite() || (1e-35..1e35).contains(&value.abs())
            }
            (Self::Padded, Datum::Text(text)) => !text.ends_with(' '),
            (Self::Latin1, Datum::Text(text)) => text.chars().all(|own| own <= 'ÿ'),
            (Self::Instant, Datum::Moment(at)) => (DAY..24_855 * DAY).contains(at),
            // The last second could be rounded up to the next day.
            (Self::Time(_), Datum::Moment(at)) => (0..DAY - 1_000_000).contains(at),
            _ => true,
        }
    }
}

impl Datum {
    /// As most engines and files spell it. `None` for NULL.
    pub fn text(&self, storage: Storage) -> Option<String> {
        Some(match self {
            Self::Null => return None,
            Self::Number(n) if storage == Storage::Boolean => (*n != 0).to_string(),
            Self::Number(n) => {
                let sign = if *n < 0 { "-" } else { "" };
                let text = format!("{sign}{}.{:04}", n.abs() / ONE, n.abs() % ONE);
                text.trim_end_matches('0').trim_end_matches('.').to_owned()
            }
            Self::Float(bits) => format!("{:e}", f64::from_bits(*bits)).replace("inf", "Infinity"),
            Self::Text(text) => text.clone(),
            Self::Moment(at) => {
                let (at, format) = match storage {
                    Storage::Date => (*at, "%Y-%m-%d"),
                    Storage::Time(_) => (*at, "%H:%M:%S%.f"),
                    Storage::WallClock(zone) => (wall_clock(*at, zone), "%Y-%m-%d %H:%M:%S%.f"),
                    _ => (*at, "%Y-%m-%d %H:%M:%S%.f"),
                };
                DateTime::from_timestamp_micros(at).unwrap().format(format).to_string()
            }
            Self::Json(at) => {
                let spelling = if let Storage::Json(spelling) = storage { spelling } else { 0 };
                DOCUMENTS[*at][spelling].into()
            }
            Self::Bytes(bytes) => bytes.iter().map(|byte| format!("{byte:02x}")).collect(),
        })
    }
}
