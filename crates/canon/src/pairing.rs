//! Gives the times around a change of the clocks one form, by which their rows find each other.
//!
//! A wall-clock time in an hour that came twice equals two instants, which do not equal each other.
//! So no canonical text can bring all equal keys together. Rows are sorted by the first of the two
//! instants instead, and [`Rule::compare`] then has the last word.

use crate::calendar::SECOND;
use crate::{Role, Rule, Value, Zone};

/// What a time is sorted and grouped by.
#[derive(Debug, Clone, PartialEq)]
pub struct Pairing {
    pub instant: Value<'static>,
    /// It equals any value of the other side that has the same instant, and is certain too.
    pub is_certain: bool,
}

impl Rule {
    /// `None` for a value that pairs up by its canonical text, as all do where no clocks change.
    pub fn pairing(&self, role: Role, value: &Value<'_>) -> Option<Pairing> {
        if !self.has_clock_changes() {
            return None;
        }
        let reading = &self.readings[role];
        // In a skipped hour the first is by the offset before the change, as in PostgreSQL and Java.
        let instants = reading.read_every_way(value.clone());
        let Some(&Value::Timestamp { mut nanos, .. }) = instants.first() else { return None };
        let mut is_repeated = false;
        for zone in self.readings.iter().map(|reading| reading.zone) {
            if let Some(seconds) = zone.repeats_after(nanos.div_euclid(SECOND) as i64) {
                is_repeated = true;
                nanos -= i128::from(seconds) * SECOND;
            }
        }
        let has_changes = |role: Role| matches!(self.readings[role].zone, Zone::Named(_));
        let has_two_readings = instants.len() > 1;
        let is_certain = match (has_two_readings, is_repeated) {
            _ if !has_changes(role) => true,
            (false, false) => true,
            (true, true) => !has_changes(role.other()),
            // A skipped hour, or one instant of the two that show the same time.
            (true, false) | (false, true) => false,
        };
        Some(Pairing { instant: Value::Timestamp { nanos, zoned: true }, is_certain })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::calendar::parse_timestamp;
    use crate::{ColumnType, Kind, Policy, SOURCE, SideType, TARGET};

    #[test]
    fn values_that_pair_for_certain_are_equal() {
        let ty = ColumnType {
            loose: true,
            ..ColumnType::new(Kind::Timestamp { digits: None, zoned: false }, "")
        };
        let around = |day: &str| {
            let midnight = parse_timestamp(day).unwrap().nanos;
            let times = (-4..12).map(move |halves| midnight + halves * 1800 * SECOND);
            times.flat_map(|nanos| [false, true].map(|zoned| Value::Timestamp { nanos, zoned }))
        };
        let values: Vec<_> = around("2026-03-29").chain(around("2026-10-25")).collect();
        for zones in [["Europe/Paris", "UTC"], ["Europe/Paris", "Europe/London"]] {
            let sides = zones.map(|zone| SideType { ty: &ty, zone: zone.parse().unwrap() });
            let rule = Rule::new(sides, &Policy::default()).unwrap();
            let mut certain = 0;
            for (a, b) in values.iter().flat_map(|a| values.iter().map(move |b| (a, b))) {
                let pairing = rule.pairing(SOURCE, a).unwrap();
                if pairing.is_certain && rule.pairing(TARGET, b) == Some(pairing) {
                    assert!(rule.accepts(a, b), "{a:?} against {b:?} in {zones:?}");
                    certain += 1;
                }
            }
            assert!(certain > 50);
        }
    }
}
