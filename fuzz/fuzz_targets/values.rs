//! Values of each type as text. A value must read back from its own spelling.
#![no_main]

use concord_canon::{
    Cell, ColumnType, Fingerprint, Kind, Policy, Reading, Rule, Shape, SideType, Value, Zone,
};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let stamp = Kind::Timestamp { digits: None, zoned: false };
    for kind in [
        Kind::Boolean,
        Kind::NUMERIC,
        Kind::DOUBLE,
        Kind::Date,
        Kind::Time { digits: None },
        stamp,
        Kind::Uuid,
        Kind::Json,
    ] {
        let reading = Reading::own(ColumnType::new(kind, ""));
        let value = Value::parse(text.into(), kind);
        let spelled = value.text().unwrap().into_owned();
        let [first, again] = [text, &spelled].map(|own| Cell::Text(own.into()));
        let canonical = |cell: &Cell<'_>| reading.canonical(reading.ty.value(cell.clone()));
        assert_eq!(canonical(&first), canonical(&again), "{kind:?}");
        let print = Fingerprint::new(&reading);
        assert_eq!(print.add(1, first), print.add(1, again), "{kind:?}");
        let zone: Zone = "Europe/Paris".parse().unwrap();
        Reading { zone, round_to: Some(2), cut_to: Some(3), ..reading }.canonical(value);
    }
    let plain = ColumnType::new(Kind::TEXT, "");
    for shape in [
        Shape::Interval { digits: 6, keeps_days: true },
        Shape::ZonedTime { digits: 6 },
        Shape::Point,
        Shape::list(ColumnType::new(Kind::NUMERIC, "")),
        Shape::map(plain.clone()),
    ] {
        let shaped = ColumnType::new(Kind::Other, "").with_shape(shape);
        let sides = [&plain, &shaped].map(|ty| SideType { ty, zone: Zone::UTC });
        let [reading, _] = Rule::new(sides, &Policy::default()).unwrap().readings;
        let spelled = reading.read(Value::Text(text.into())).text().unwrap().into_owned();
        let [first, again] = [text, &spelled].map(|text| Value::Text(text.into()));
        assert_eq!(reading.canonical(first), reading.canonical(again), "{shaped:?}");
    }
});
