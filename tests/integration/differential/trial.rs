//! Draws a schema, a table, a copy with mutations, and the options of a check.

use std::collections::BTreeSet;

use chrono_tz::Tz;
use rand::prelude::*;

use super::model::{Datum, Family, ONE, Storage, ZONES};
use super::places::{Place, Table};
use super::reference;

/// Column 0 is a small integer that is never NULL, for filters and windows. The key's columns follow it.
#[derive(Debug)]
pub struct Trial {
    pub families: Vec<Family>,
    pub key_length: usize,
    pub has_unique_keys: bool,
    pub tables: [Table; 2],
}

#[derive(Debug, Clone, Default)]
pub struct Options {
    pub key: Vec<usize>,
    pub profile: &'static str,
    pub ignore_case: Vec<usize>,
    pub trim: Vec<usize>,
    pub empty_is_null: Vec<usize>,
    /// Columns in which five hundredths, or a second, are no difference.
    pub tolerant: Vec<usize>,
    pub time_precision: Option<u32>,
    pub allow_rounding: bool,
    pub ignored: Vec<usize>,
    /// Only the rows in which column 0 is above this count.
    pub filter: Option<i128>,
    /// Only the rows in which column 0 is above the first of these, up to the second.
    pub window: Option<[i128; 2]>,
    /// Those that must not bear on the answer.
    pub others: Vec<String>,
}

impl Trial {
    pub fn draw(rng: &mut StdRng, places: [Place; 2]) -> Self {
        let key_length = *[0, 1, 1, 1, 2, 3].choose(rng).unwrap();
        let mut families = vec![Family::Integer];
        let has_meaning = |family: &&Family| {
            !matches!(family, Family::Json | Family::Zoned)
                || places.iter().any(|place| place.declares_types())
        };
        let possible: Vec<_> = Family::ALL.iter().filter(has_meaning).copied().collect();
        let count = key_length + rng.random_range(1..6);
        families.extend((0..count).map(|_| *possible.choose(rng).unwrap()));
        let mut tables = places.map(|place| Table {
            place,
            storages: Vec::new(),
            required: Vec::new(),
            rows: Vec::new(),
        });
        for (at, family) in families.iter().enumerate() {
            // Precision may differ only where both sides declare it, and not in the key.
            let may_be_coarser = places.iter().all(|place| place.is_typed()) && at > key_length;
            let is_allowed = |place: Place, storage: &&Storage| match (family, storage) {
                _ if family.has_precision() => {
                    may_be_coarser
                        || **storage == family.storages()[0]
                        || **storage == Storage::Instant
                }
                (_, Storage::Padded) => place.is_typed(),
                _ => true,
            };
            let required = at == 0 || rng.random_bool(0.3);
            for table in &mut tables {
                let allowed = family.storages().iter().filter(|own| is_allowed(table.place, own));
                table.storages.push(if at == 0 {
                    Storage::Int32
                } else {
                    *allowed.choose(rng).unwrap()
                });
                table.required.push(required);
            }
            if *family == Family::Zoned {
                let zone = *ZONES.choose(rng).unwrap();
                tables.choose_mut(rng).unwrap().storages[at] = Storage::WallClock(zone);
            }
            // The text `true` is no integer.
            if *family == Family::Boolean
                && tables.iter().any(|own| own.storages[at] == Storage::Int16)
            {
                let files = tables.iter_mut().filter(|own| own.place == Place::Csv);
                files.for_each(|own| own.storages[at] = Storage::Int16);
            }
        }
        let has_unique_keys = key_length > 0 && rng.random_bool(0.7);
        let mut trial = Self { families, key_length, has_unique_keys, tables };
        trial.fill(rng);
        trial
    }

    /// The side that stores a column as wall-clock times, and their zone.
    pub fn zone(&self, at: usize) -> Option<(usize, Tz)> {
        (0..2).find_map(|side| match self.tables[side].storages[at] {
            Storage::WallClock(zone) => Some((side, zone)),
            _ => None,
        })
    }

    /// Whether every source surely hashes some column of this key just as Concord does.
    pub fn has_exact_column(&self, key: &[usize]) -> bool {
        key.iter().any(|at| match self.families[*at] {
            Family::Text => true,
            Family::Integer => {
                self.tables.iter().all(|side| side.storages[*at] != Storage::Varchar)
            }
            _ => false,
        })
    }

    /// A value that both sides can hold: one near `near`, or else any.
    fn datum(&self, rng: &mut StdRng, at: usize, near: Option<&Datum>) -> Datum {
        loop {
            let datum = match near.filter(|_| rng.random_bool(0.7)) {
                _ if at == 0 => Datum::Number(rng.random_range(0..10) * ONE),
                _ if !self.tables[0].required[at] && rng.random_bool(0.1) => Datum::Null,
                Some(near) => self.families[at].nudge(near, rng),
                None => self.families[at].draw(rng),
            };
            if self.tables.iter().all(|table| table.place.holds(table.storages[at], &datum)) {
                return datum;
            }
        }
    }

    fn fill(&mut self, rng: &mut StdRng) {
        let (width, drift) = (self.families.len(), *[0.0, 0.03, 0.1, 0.4].choose(rng).unwrap());
        // A collection with no documents has no columns.
        let least = usize::from(self.tables.iter().any(|table| table.place == Place::Mongo));
        let length = (*[0, 1, 12, 12, 40, 40, 150].choose(rng).unwrap()).max(least);
        let (mut sides, mut keys) = ([Vec::new(), Vec::new()], BTreeSet::new());
        for number in 0..length {
            let row: Vec<_> = (0..width).map(|at| self.datum(rng, at, None)).collect();
            let key: Vec<_> =
                (1..=self.key_length).map(|at| reference::plain(self, at, &row[at])).collect();
            if !keys.insert(key) && self.has_unique_keys {
                continue;
            }
            let mut copy = row.clone();
            for at in (self.key_length + 1..width)
                .filter(|_| rng.random_bool(drift / 2.0))
                .collect::<Vec<_>>()
            {
                copy[at] = self.datum(rng, at, Some(&row[at]));
            }
            // A stale copy, which a window may hold on one side only.
            if self.has_unique_keys && rng.random_bool(drift / 3.0) {
                copy[0] = self.datum(rng, 0, None);
            }
            let repeats = !self.has_unique_keys && rng.random_bool(0.2);
            for (rows, row) in sides.iter_mut().zip([row, copy]) {
                let copies = (0..if repeats { 3 } else { 1 })
                    .filter(|_| number < least || !rng.random_bool(drift / 3.0));
                rows.extend(std::iter::repeat_n(row, copies.count()));
            }
        }
        let rounds = rng.random();
        for (table, mut rows) in self.tables.iter_mut().zip(sides) {
            rows.shuffle(rng);
            let keep = |row: Vec<Datum>| {
                row.iter()
                    .zip(&table.storages)
                    .map(|(datum, own)| own.keep(datum, rounds))
                    .collect()
            };
            table.rows = rows.into_iter().map(keep).collect();
        }
    }

    pub fn options(&self, rng: &mut StdRng) -> Options {
        let key: Vec<_> = (1..=self.key_length).filter(|_| self.key_length > 0).collect();
        let key = if rng.random_bool(0.15) { Vec::new() } else { key };
        // Which of several rows an inexact rule pairs up is Concord's to choose.
        let is_unique = self.has_unique_keys && !key.is_empty();
        let is_coarser = |at: usize| {
            let [a, b] = self.tables.each_ref().map(|table| table.storages[at]);
            a != b && self.families[at].has_precision()
        };
        let has_mongo = self.tables.iter().any(|table| table.place == Place::Mongo);
        let is_exact = !has_mongo && !(0..self.families.len()).any(is_coarser);
        let profiles: &[_] = if is_unique || is_exact {
            &["strict", "standard", "standard", "relaxed"]
        } else {
            &["strict"]
        };
        let mut some = |family: Option<Family>, chance: f64| -> Vec<usize> {
            let values = self.key_length + 1..self.families.len();
            let fits = |at: &usize| family.is_none_or(|family| self.families[*at] == family);
            values.filter(fits).filter(|_| rng.random_bool(chance)).collect()
        };
        let mut options = Options {
            ignore_case: some(Some(Family::Text), 0.2),
            trim: some(Some(Family::Text), 0.2),
            empty_is_null: some(Some(Family::Text), 0.2),
            tolerant: [Family::Decimal, Family::Timestamp]
                .map(|family| some(Some(family), if is_unique { 0.4 } else { 0.0 }))
                .concat(),
            ignored: some(None, 0.1),
            key,
            ..Options::default()
        };
        options.profile = profiles.choose(rng).unwrap();
        options.allow_rounding = is_unique && rng.random_bool(0.4);
        let is_typed = self.tables.iter().all(|table| table.place.is_typed());
        options.time_precision =
            (is_unique && is_typed && rng.random_bool(0.15)).then(|| rng.random_range(0..6));
        let has_rows = self.tables.iter().all(|table| !table.rows.is_empty());
        options.filter = (has_rows && rng.random_bool(0.2)).then(|| rng.random_range(0..10));
        // Which rows of a repeated key are looked up outside a window is Concord's to choose.
        let may_have_window = has_rows && (is_unique || options.key.is_empty());
        options.window = (may_have_window && rng.random_bool(0.3)).then(|| {
            let from = rng.random_range(-1..8);
            [from, from + rng.random_range(1..6)]
        });
        let others = [
            ("buckets", *["1", "3", "1000"].choose(rng).unwrap()),
            ("strategy", "'stream'"),
            ("audit_rows", *["5", "1000"].choose(rng).unwrap()),
        ];
        let others = others.into_iter().filter(|_| rng.random_bool(0.25));
        options.others = others.map(|(name, value)| format!("{name} => {value}")).collect();
        options
    }
}

impl Options {
    /// As the arguments that follow the two sides.
    /// `sides` are the positions in the trial of the source and the target.
    pub fn sql(&self, trial: &Trial, sides: [usize; 2]) -> String {
        let has_mongo = sides.iter().any(|side| trial.tables[*side].place == Place::Mongo);
        let list = |columns: &[usize]| {
            let names: Vec<_> = columns.iter().map(|at| format!("'c{at}'")).collect();
            format!("[{}]", names.join(", "))
        };
        let mut all =
            vec![format!("key => {}", list(&self.key)), format!("normalize => '{}'", self.profile)];
        for (name, columns) in [
            ("ignore_case", &self.ignore_case),
            ("trim", &self.trim),
            ("empty_is_null", &self.empty_is_null),
        ] {
            all.extend((!columns.is_empty()).then(|| format!("{name} => {}", list(columns))));
        }
        let mut set = |name: &str, items: Vec<String>| {
            all.extend((!items.is_empty()).then(|| format!("{name} => [{}]", items.join(", "))));
        };
        let tolerance = |at: &usize| match trial.families[*at] {
            Family::Decimal => format!("'c{at} = 0.05'"),
            _ => format!("'c{at} = 1 second'"),
        };
        set("tolerance", self.tolerant.iter().map(tolerance).collect());
        for (name, side) in ["source_time_zone", "target_time_zone"].into_iter().zip(sides) {
            let zone = |at| {
                let (_, zone) = trial.zone(at).filter(|(stored_by, _)| *stored_by == side)?;
                Some(format!("'c{at} = {zone}'"))
            };
            set(name, (0..trial.families.len()).filter_map(zone).collect());
        }
        all.extend(self.window.map(|[from, to]| {
            format!("window_column => 'c0', window_from => {from}, window_to => {to}")
        }));
        let ignored = self
            .ignored
            .iter()
            .map(|at| format!("'c{at}'"))
            .chain(has_mongo.then(|| "'_id'".into()));
        all.push(format!("ignore_columns => [{}]", ignored.collect::<Vec<_>>().join(", ")));
        all.extend(self.time_precision.map(|digits| format!("time_precision => {digits}")));
        all.extend(self.allow_rounding.then(|| "allow_rounding => true".into()));
        all.extend(self.filter.map(|least| format!("filter => 'c0 > {least}'")));
        [all, self.others.clone()].concat().join(", ")
    }
}
