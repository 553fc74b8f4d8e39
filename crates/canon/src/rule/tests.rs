//! Which pairs of values each profile and option accepts.

use super::*;
use crate::{Cell, Quirk};

const SINGLE: Kind = Kind::Float { single: true };

fn decimal(scale: u32) -> Kind {
    Kind::Decimal { precision: Some(30), scale: Some(scale) }
}

fn stamp(digits: u8) -> Kind {
    Kind::Timestamp { digits: Some(digits), zoned: false }
}

/// Also checks that the answer is the same with the sides swapped.
fn equal(a: (Kind, &str), b: (Kind, &str), policy: &Policy) -> bool {
    let [forward, backward] = [[a, b], [b, a]].map(|pair| {
        let types = pair.map(|(kind, _)| ColumnType::new(kind, "t"));
        let rule = Rule::new(types.each_ref().map(|ty| SideType { ty, zone: Zone::UTC }), policy);
        let [a, b] = [0, 1].map(|side| types[side].value(Cell::Text(pair[side].1.into())));
        rule.unwrap().accepts(&a, &b)
    });
    assert_eq!(forward, backward, "{a:?} {b:?}");
    forward
}

#[test]
fn the_profiles_accept_what_the_manual_says() {
    let char5 = Kind::Text { length: Some(5), padded: true };
    let uuid = "0a1b2c3d-0000-4000-8000-00000000beef";
    for (a, b, expected) in [
        ((Kind::Boolean, "true"), (Kind::Flag, "1"), [true; 3]),
        ((Kind::Boolean, "true"), (Kind::Flag, "2"), [false; 3]),
        ((decimal(2), "1.50"), (decimal(4), "1.5000"), [true; 3]),
        ((Kind::DOUBLE, "-0"), (Kind::DOUBLE, "0"), [true; 3]),
        ((Kind::DOUBLE, "NaN"), (SINGLE, "NaN"), [true; 3]),
        ((Kind::Date, "2020-01-02"), (stamp(6), "2020-01-02 00:00:00"), [true; 3]),
        ((Kind::Date, "2020-01-02"), (stamp(6), "2020-01-02 00:00:00.1"), [false; 3]),
        ((char5, "x    "), (Kind::TEXT, "x"), [true; 3]),
        ((char5, "x"), (Kind::TEXT, "x    "), [true; 3]),
        ((char5, "x"), (Kind::TEXT, "x "), [false, false, true]),
        ((Kind::Uuid, uuid), (Kind::TEXT, &uuid.to_uppercase()), [true; 3]),
        ((decimal(3), "100.099"), (decimal(2), "100.10"), [false, false, true]),
        ((decimal(3), "0.125"), (decimal(2), "0.12"), [false, false, true]),
        ((decimal(4), "0.0049"), (decimal(1), "0.0"), [false, false, true]),
        ((decimal(3), "0.129"), (decimal(2), "0.12"), [false; 3]),
        ((decimal(3), "1.001"), (decimal(0), "1"), [false; 3]),
        ((Kind::DOUBLE, "0.1"), (SINGLE, "0.1"), [false, true, true]),
        ((Kind::DOUBLE, "16777217"), (SINGLE, "16777216"), [false, false, true]),
        ((Kind::DOUBLE, "0.30000000000000004"), (decimal(2), "0.30"), [false, true, true]),
        ((Kind::DOUBLE, "0.300000000000001"), (decimal(2), "0.30"), [false, false, true]),
        (
            (Kind::DOUBLE, "1.2345678901234568"),
            (decimal(18), "1.234567890123456789"),
            [false, true, true],
        ),
        ((Kind::DOUBLE, "9007199254740992"), (decimal(0), "9007199254740993"), [false; 3]),
        ((Kind::DOUBLE, "1e-300"), (decimal(2), "0"), [false, false, true]),
        ((Kind::DOUBLE, "1e300"), (SINGLE, "Infinity"), [false; 3]),
        ((Kind::DOUBLE, "0.1"), (decimal(2), "0.10"), [true; 3]),
        ((Kind::DOUBLE, "9007199254740992"), (Kind::BIGINT, "9007199254740993"), [false; 3]),
        ((stamp(6), "2020-01-01 00:00:00.9996"), (stamp(0), "2020-01-01"), [false, false, true]),
        ((stamp(6), "2020-01-01 00:00:00.4"), (stamp(0), "2020-01-01 00:00:01"), [false; 3]),
        ((Kind::TEXT, " Straße "), (Kind::TEXT, "STRASSE"), [false, false, true]),
        ((Kind::TEXT, "007"), (Kind::BIGINT, "7"), [true; 3]),
        ((Kind::TEXT, "1.004"), (decimal(2), "1.00"), [false; 3]),
        ((Kind::TEXT, "0p9007199254740992"), (Kind::DOUBLE, "1"), [false; 3]),
    ] {
        let profiles = [Profile::Strict, Profile::Standard, Profile::Relaxed];
        let actual = profiles.map(|profile| equal(a, b, &Policy { profile, ..Policy::default() }));
        assert_eq!(actual, expected, "{a:?} against {b:?}");
    }
}

#[test]
fn a_quirk_of_a_type_is_only_its_spelling() {
    let with = |kind, quirk| ColumnType { quirk: Some(quirk), ..ColumnType::new(kind, "t") };
    let plain = |kind| ColumnType::new(kind, "t");
    let ticks = with(stamp(3), Quirk::Ticks);
    let cents = with(Kind::DOUBLE, Quirk::RoundedFloat { decimals: 2 });
    let single_cents = with(SINGLE, Quirk::RoundedFloat { decimals: 2 });
    for (a, b, expected) in [
        ((&ticks, "2020-01-01 00:00:00.003"), (stamp(6), "2020-01-01 00:00:00.003333"), true),
        ((&ticks, "2020-01-01 00:00:00.007"), (stamp(7), "2020-01-01 00:00:00.0066667"), true),
        ((&ticks, "1960-01-01 00:00:00.997"), (stamp(6), "1960-01-01 00:00:00.996666"), true),
        ((&ticks, "2020-01-01 00:00:00.003"), (stamp(6), "2020-01-01 00:00:00.003"), true),
        ((&ticks, "2020-01-01 00:00:00.003"), (stamp(6), "2020-01-01 00:00:00.0034"), false),
        ((&cents, "1.2300000000000002"), (decimal(4), "1.23"), true),
        ((&cents, "1.23"), (decimal(4), "1.2301"), false),
        ((&cents, "1.23"), (Kind::DOUBLE, "1.234"), false),
        ((&single_cents, "1.23"), (Kind::DOUBLE, "1.23"), true),
        ((&single_cents, "1.23"), (Kind::DOUBLE, "1.2300000190734863"), true),
    ] {
        let types = [a.0, &plain(b.0)];
        let rule = Rule::new(types.map(|ty| SideType { ty, zone: Zone::UTC }), &Policy::default());
        let [source, target] =
            [(types[0], a.1), (types[1], b.1)].map(|(ty, text)| ty.value(Cell::Text(text.into())));
        assert_eq!(rule.unwrap().accepts(&source, &target), expected, "{a:?} against {b:?}");
    }
}

#[test]
fn compared_as_a_date_a_timestamp_at_midnight_is_its_day() {
    let as_date = Policy { compare_as: Some(Form::Date), ..Policy::default() };
    assert!(equal((Kind::Date, "2020-01-02"), (stamp(6), "2020-01-02 00:00:00"), &as_date));
    assert!(equal((Kind::TEXT, "2020-01-02"), (stamp(6), "2020-01-02 00:00:00"), &as_date));
    assert!(!equal((Kind::Date, "2020-01-02"), (stamp(6), "2020-01-02 00:00:01"), &as_date));
}

#[test]
fn no_bytes_in_a_text_file_equal_no_bytes_in_a_table() {
    let cell =
        ColumnType { loose: true, empty_is_null: true, ..ColumnType::new(Kind::TEXT, "text") };
    let types = [cell, ColumnType::new(Kind::Binary { length: None }, "bytea")];
    let sides = types.each_ref().map(|ty| SideType { ty, zone: Zone::UTC });
    let rule = Rule::new(sides, &Policy::default()).unwrap();
    assert!(rule.accepts(&Value::Text("\\x".into()), &Value::Bytes(Vec::new().into())));
}

#[test]
fn a_tolerance_includes_its_bound() {
    let within = |text: &str| Policy { tolerance: Some(text.into()), ..Policy::default() };
    assert!(equal((Kind::DOUBLE, "1.01"), (Kind::DOUBLE, "1"), &within("0.01")));
    assert!(!equal((Kind::DOUBLE, "1.011"), (Kind::DOUBLE, "1"), &within("0.01")));
    assert!(equal((Kind::BIGINT, "999"), (Kind::BIGINT, "1000"), &within("0.1%")));
    let (early, late) = ((stamp(6), "2020-01-01 00:00:00"), (stamp(6), "2020-01-01 00:00:02"));
    assert!(equal(early, late, &within("2 seconds")));
    assert!(!equal(early, late, &within("1999 ms")));
}

#[test]
fn neighbouring_doubles_have_different_canonical_texts() {
    let reading = Reading::own(ColumnType::new(Kind::DOUBLE, "double"));
    let text = |value: f64| reading.canonical(Value::Float { value, single: false });
    for bits in (1..f64::MAX.to_bits()).step_by(1 << 49).chain((1..2047).map(|e| (e << 52) - 1)) {
        let value = f64::from_bits(bits);
        assert_ne!(text(value), text(value.next_up()), "{value:e}");
    }
}
