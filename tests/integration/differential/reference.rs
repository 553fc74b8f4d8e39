//! The answer that a check must give, worked out in memory from `docs/equality.md` alone.

use std::collections::BTreeMap;

use super::model::{Datum, Family, ONE, Storage, wall_clock};
use super::trial::{Options, Trial};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Answer {
    pub rows: [usize; 2],
    pub missing: usize,
    pub extra: usize,
    pub changed: usize,
    pub tolerated: usize,
    pub accepted: usize,
    /// A filter, and no window, has left no row.
    pub is_skipped: bool,
    /// How many cells changed in each column. It is certain only where no key repeats.
    pub cells: BTreeMap<String, usize>,
}

/// How two values or rows stand to each other, from the best to the worst.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Agreement {
    Equal,
    Tolerated,
    Different,
}

impl Answer {
    /// The columns of `reconcile_content` that [`Self::line`] gives.
    pub const COLUMNS: &str = "status, source_rows, target_rows, missing, extra, changed, \
                               tolerated, accepted, in_flight, unsettled";

    pub fn line(&self) -> String {
        let Self { rows: [source, target], missing, extra, changed, tolerated, accepted, .. } =
            self;
        let status = match missing + extra + changed {
            0 if self.is_skipped => "skipped",
            0 => "pass",
            _ => "fail",
        };
        format!("{status}|{source}|{target}|{missing}|{extra}|{changed}|{tolerated}|{accepted}|0|0")
    }

    /// The answer when the sides change places.
    pub fn mirrored(&self) -> Self {
        let [source, target] = self.rows;
        Self { rows: [target, source], missing: self.extra, extra: self.missing, ..self.clone() }
    }
}

/// A value of a column without what is only representation: the sign of a zero or of a NaN, and
/// which of two instants a wall clock meant.
pub fn plain(trial: &Trial, at: usize, datum: &Datum) -> Datum {
    match (datum, trial.zone(at)) {
        (Datum::Float(bits), _) if f64::from_bits(*bits).is_nan() => {
            Datum::Float(f64::NAN.to_bits())
        }
        (Datum::Float(bits), _) if f64::from_bits(*bits) == 0.0 => Datum::Float(0),
        (Datum::Moment(micros), Some((_, zone))) => Datum::Moment(wall_clock(*micros, zone)),
        (other, _) => other.clone(),
    }
}

/// With `looks_outside`, a key that is in the window on one side is compared wherever the other
/// side has it.
pub fn answer(trial: &Trial, options: &Options, looks_outside: bool) -> Answer {
    let compared: Vec<_> =
        (0..trial.families.len()).filter(|at| !options.ignored.contains(at)).collect();
    let exact: Vec<_> = compared.iter().copied().filter(|at| trial.zone(*at).is_none()).collect();
    let key = if options.key.is_empty() { &exact } else { &options.key };
    let is_above = |row: &[Datum], least: i128| row[0] > Datum::Number(least * ONE);
    let is_in_window = |row: &[Datum]| {
        options.window.is_none_or(|[from, to]| is_above(row, from) && !is_above(row, to))
    };
    let (mut answer, mut by_key) = (Answer::default(), BTreeMap::<_, [Vec<&Vec<Datum>>; 2]>::new());
    for (side, table) in trial.tables.iter().enumerate() {
        let counts = |row: &&Vec<Datum>| {
            options.filter.is_none_or(|least| is_above(row, least))
                && (looks_outside || is_in_window(row))
        };
        for row in table.rows.iter().filter(counts) {
            answer.rows[side] += usize::from(is_in_window(row));
            let key: Vec<_> =
                key.iter().map(|at| reduced(trial, options, *at, &row[*at])).collect();
            by_key.entry(key).or_default()[side].push(row);
        }
    }
    by_key.retain(|_, rows| rows.iter().flatten().any(|row| is_in_window(row)));
    answer.is_skipped =
        answer.rows == [0; 2] && options.filter.is_some() && options.window.is_none();
    for [mut source, mut target] in by_key.into_values() {
        let columns_that = |wanted: Agreement, a: &[Datum], b: &[Datum]| -> Vec<usize> {
            let agreement = |at: usize| compare(trial, options, at, [&a[at], &b[at]]);
            compared.iter().copied().filter(|at| agreement(*at) == wanted).collect()
        };
        source.retain(|row| {
            let is_twin =
                |other: &&Vec<Datum>| columns_that(Agreement::Equal, row, other) == compared;
            target.iter().position(is_twin).map(|at| target.remove(at)).is_none()
        });
        answer.missing += source.len().saturating_sub(target.len());
        answer.extra += target.len().saturating_sub(source.len());
        for (a, b) in source.iter().zip(&target) {
            let changes = columns_that(Agreement::Different, a, b);
            *if changes.is_empty() { &mut answer.tolerated } else { &mut answer.changed } += 1;
            for at in changes {
                *answer.cells.entry(format!("c{at}")).or_default() += 1;
            }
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
    match &plain(trial, at, datum) {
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
        other => other.clone(),
    }
}

fn compare(trial: &Trial, options: &Options, at: usize, values: [&Datum; 2]) -> Agreement {
    let is_near = match values {
        [Datum::Number(a), Datum::Number(b)] => (a - b).abs() <= ONE / 20,
        [Datum::Moment(a), Datum::Moment(b)] => (a - b).abs() <= 1_000_000,
        _ => false,
    };
    if is_equal(trial, options, at, values) {
        Agreement::Equal
    } else if is_near && options.tolerant.contains(&at) {
        Agreement::Tolerated
    } else {
        Agreement::Different
    }
}

fn is_equal(trial: &Trial, options: &Options, at: usize, values: [&Datum; 2]) -> bool {
    if reduced(trial, options, at, values[0]) == reduced(trial, options, at, values[1]) {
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
            (Family::Timestamp | Family::Time, Datum::Moment(kept), Datum::Moment(fine)) => {
                let cut = own.keep(values[1 - coarse], false);
                let is_cut = reduced(trial, options, at, &cut)
                    == reduced(trial, options, at, values[coarse]);
                is_coarser && (is_cut || i128::from((kept - fine).abs()) * 2 <= own.step())
            }
            (Family::Float, Datum::Float(kept), Datum::Float(fine)) => {
                let [kept, fine] = [*kept, *fine].map(f64::from_bits);
                let nearest = f64::from(fine as f32);
                // A tie may go either way.
                (own, other) == (Storage::Single, Storage::Double)
                    && (kept == nearest || kept - fine == fine - nearest)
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
