//! The answer that a check must give, worked out in memory from `docs/equality.md` alone.

use std::collections::BTreeMap;

use super::model::{Datum, Family, ONE, Storage};
use super::trial::{Options, Trial};

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Answer {
    pub rows: [usize; 2],
    pub missing: usize,
    pub extra: usize,
    pub changed: usize,
    /// How many cells changed in each column. It is certain only where no key repeats.
    pub cells: BTreeMap<String, usize>,
}

/// Without what is only representation: the sign of a zero or of a NaN.
pub fn plain(datum: &Datum) -> Datum {
    match datum {
        Datum::Float(bits) if f64::from_bits(*bits).is_nan() => Datum::Float(f64::NAN.to_bits()),
        Datum::Float(bits) if f64::from_bits(*bits) == 0.0 => Datum::Float(0),
        other => other.clone(),
    }
}

pub fn answer(trial: &Trial, options: &Options) -> Answer {
    let compared: Vec<_> =
        (0..trial.families.len()).filter(|at| !options.ignored.contains(at)).collect();
    let key = if options.key.is_empty() { &compared } else { &options.key };
    let (mut answer, mut by_key) = (Answer::default(), BTreeMap::<_, [Vec<&Vec<Datum>>; 2]>::new());
    for (side, table) in trial.tables.iter().enumerate() {
        let counts = |row: &&Vec<Datum>| {
            options.filter.is_none_or(|least| row[0] > Datum::Number(least * ONE))
        };
        for row in table.rows.iter().filter(counts) {
            answer.rows[side] += 1;
            let key: Vec<_> =
                key.iter().map(|at| reduced(trial, options, *at, &row[*at])).collect();
            by_key.entry(key).or_default()[side].push(row);
        }
    }
    for [mut source, mut target] in by_key.into_values() {
        let changes = |a: &[Datum], b: &[Datum]| -> Vec<usize> {
            compared
                .iter()
                .copied()
                .filter(|at| !is_equal(trial, options, *at, [&a[*at], &b[*at]]))
                .collect()
        };
        source.retain(|row| {
            let twin = target.iter().position(|other| changes(row, other).is_empty());
            twin.map(|at| target.remove(at)).is_none()
        });
        let paired = source.len().min(target.len());
        answer.changed += paired;
        answer.missing += source.len() - paired;
        answer.extra += target.len() - paired;
        for at in source.iter().zip(&target).flat_map(|(a, b)| changes(a, b)) {
            *answer.cells.entry(format!("c{at}")).or_default() += 1;
        }
    }
    answer
}

/// A value without what the options say to ignore.
fn reduced(trial: &Trial, options: &Options, at: usize, datum: &Datum) -> Datum {
    let is_key = options.key.contains(&at);
    let is_on = |named: &[usize]| named.contains(&at) || (options.profile == "relaxed" && !is_key);
    let has_csv = trial.tables.iter().any(|table| table.place == super::places::Place::Csv);
    let is_blind = has_csv && options.profile != "strict" && !is_key;
    match datum {
        Datum::Text(text) => {
            let mut text =
                if is_on(&options.trim) { text.trim_matches(' ') } else { text }.to_owned();
            if is_on(&options.ignore_case) {
                text = text.to_lowercase().to_uppercase();
            }
            let is_null = is_on(&options.empty_is_null) || is_blind;
            if text.is_empty() && is_null { Datum::Null } else { Datum::Text(text) }
        }
        Datum::Bytes(bytes) if bytes.is_empty() && (is_on(&options.empty_is_null) || is_blind) => {
            Datum::Null
        }
        Datum::Moment(micros) if !is_key => {
            let step = options.time_precision.map_or(1, |digits| 10_i64.pow(6 - digits));
            Datum::Moment(micros - micros.rem_euclid(step))
        }
        other => plain(other),
    }
}

fn is_equal(trial: &Trial, options: &Options, at: usize, values: [&Datum; 2]) -> bool {
    if reduced(trial, options, at, values[0]) == reduced(trial, options, at, values[1]) {
        return true;
    }
    if let [Datum::Number(a), Datum::Number(b)] = values
        && options.tolerant.contains(&at)
        && (a - b).abs() <= ONE / 20
    {
        return true;
    }
    let storages = trial.tables.each_ref().map(|table| table.storages[at]);
    let is_excused = |coarse: usize| {
        let (own, other) = (storages[coarse], storages[1 - coarse]);
        let is_coarser = own.step() > other.step();
        match (trial.families[at], values[coarse], values[1 - coarse]) {
            (Family::Decimal, Datum::Number(kept), Datum::Number(fine)) => {
                is_coarser && (kept - fine).abs() * 2 <= own.step()
            }
            (Family::Timestamp, Datum::Moment(kept), Datum::Moment(fine)) => {
                let cut = own.keep(values[1 - coarse], false);
                let is_cut = reduced(trial, options, at, &cut)
                    == reduced(trial, options, at, values[coarse]);
                is_coarser && (is_cut || i128::from((kept - fine).abs()) * 2 <= own.step())
            }
            (Family::Float, kept, fine @ Datum::Float(_)) => {
                (own, other) == (Storage::Single, Storage::Double)
                    && plain(&own.keep(fine, true)) == plain(kept)
            }
            _ => false,
        }
    };
    let shortest = |side: usize| match (values[side], storages[side]) {
        (Datum::Float(bits), Storage::Single) => Some((f64::from_bits(*bits) as f32).to_string()),
        (Datum::Float(bits), _) => Some(f64::from_bits(*bits).to_string()),
        _ => None,
    };
    let is_spelled_alike =
        options.profile != "strict" && shortest(0).is_some() && shortest(0) == shortest(1);
    let allows_rounding = options.allow_rounding || options.profile == "relaxed";
    is_spelled_alike || (allows_rounding && (is_excused(0) || is_excused(1)))
}
