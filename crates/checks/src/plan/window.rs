//! Windows: only the rows after `from`, up to and including `to`, and those whose column is NULL.
//!
//! Invariant: a window that starts at the last one's watermark leaves no gap after it.

use std::sync::Arc;

use chrono::{DateTime, Datelike, NaiveDateTime};
use concord_canon::calendar::{self, DAY, SECOND};
use concord_canon::{ColumnType, Form, Kind, Reading, SOURCE, Value, Zone, number};
use concord_error::{Error, Result, error};
use concord_report::ProposedWatermark;

use super::template::DatePattern;
use super::{Columns, Policies, Use};
use crate::aggregate::largest;
use crate::context::Context;
use crate::options::{Options, duration};
use crate::output::MASK;
use crate::side::{Part, Restriction, Side};

#[derive(Debug, Clone)]
pub struct Window {
    pub pair: usize,
    column_name: String,
    /// As they are shown.
    pub bounds: [Option<String>; 2],
    pub watermark: Option<ProposedWatermark>,
    is_past_the_source: bool,
}

/// `from` and `to`: numbers, or instants.
type Bounds = [Option<Value<'static>>; 2];

struct Span {
    bounds: Bounds,
    /// Where the next window must start: `to`, or before it if rows may still come up to there.
    next_from: Option<Value<'static>>,
    /// The source's largest value is behind the watermark, as after a sequence was restarted.
    is_past_the_source: bool,
}

/// How one side's column keeps time.
struct Clock {
    kind: Kind,
    zone: Zone,
    /// Only for a column of text or numbers.
    pattern: Option<DatePattern>,
}

const MICROSECOND: i128 = 1000;
const PARTS: [&str; 8] = ["from", "to", "lag", "overlap", "round", "format", "advance", "column"];

pub fn zone(options: &Options) -> Result<Zone> {
    options.text("window_time_zone").map_or(Ok(Zone::UTC), str::parse)
}

impl Window {
    pub async fn apply(
        cx: &Arc<Context>,
        sides: &mut [Side; 2],
        columns: &Columns,
        policies: &Policies,
        options: &Options,
    ) -> Result<Option<Self>> {
        let Some(name) = options.text("window_column") else {
            return match PARTS.iter().find(|part| options.has(&format!("window_{part}"))) {
                Some(part) => Err(error!(InvalidArgument, "window_{part} needs window_column")),
                None => Ok(None),
            };
        };
        let pair = columns.require(name, "window column", sides.each_ref())?;
        let indexes = columns.pairs[pair].columns;
        let types = [0, 1].map(|side| &sides[side].column(indexes[side]).ty);
        let form = policies.rule(types, Some(pair), Use::Figure)?.form();
        let pattern = options.text("window_format").map(DatePattern::new).transpose()?;
        let tables = (sides[0].label.clone(), sides[1].label.clone());
        let saved = cx.run.watermarks.as_ref().and_then(|saved| saved.get(&tables));
        let kinds = types.map(|ty| ty.kind);
        let (zone, clocks) = clocks(kinds, policies.zones(Some(pair)), form, &pattern, options)?;
        let settings = Settings { options, saved, in_monitor: cx.run.watermarks.is_some(), zone };
        let Span { bounds, next_from, is_past_the_source } = match form {
            _ if pattern.is_some() => settings.times(cx, pattern.as_ref(), &clocks)?,
            Form::Date | Form::Timestamp => settings.times(cx, None, &clocks)?,
            Form::Number => settings.numbers(cx, &sides[SOURCE], indexes[SOURCE]).await?,
            _ => {
                return Err(error!(
                    InvalidArgument,
                    "window column \"{name}\" is a {form}, not a number or a time"
                )
                .with_hint("For a date kept as text, give window_format."));
            }
        };
        for (side, clock) in sides.iter_mut().zip(&clocks) {
            let column = indexes[side.role];
            for part in &mut side.parts {
                part.window = restriction(part, column, &bounds, clock);
            }
        }
        let shown =
            |bound: &Option<Value<'_>>| bound.as_ref()?.display(&ColumnType::new(Kind::Other, ""));
        let even_on_failure = options.is("window_advance", "always");
        // A number may be the column's largest value.
        let is_masked = columns.masked[SOURCE][indexes[SOURCE]]
            && bounds.iter().any(|bound| matches!(bound, Some(Value::Number(_))));
        let masked = |bound| shown(bound).map(|text| if is_masked { MASK.into() } else { text });
        Ok(Some(Self {
            pair,
            column_name: columns.pairs[pair].name.clone(),
            bounds: bounds.each_ref().map(masked),
            watermark: shown(&next_from).map(|value| ProposedWatermark {
                window_column: name.into(),
                value,
                even_on_failure,
                is_masked,
            }),
            is_past_the_source,
        }))
    }

    pub fn note(&self) -> String {
        let [from, to] = &self.bounds;
        let from = from.as_ref().map_or("from the start".into(), |from| format!("after {from}"));
        let to = to.as_ref().map_or(String::new(), |to| format!(" up to {to}"));
        let warning = match self.is_past_the_source {
            true => "; the source's largest value is behind the watermark, so new rows may be too",
            false => "",
        };
        let column = &self.column_name;
        format!("window on {column} {from}{to}; deletes behind the window are not seen{warning}")
    }
}

/// The zone of the bounds, and each side's clock. The two sides must select the same rows, so
/// partitions share one zone, and timestamps keep any zone in which the check compares them.
fn clocks(
    kinds: [Kind; 2],
    own_zones: [Zone; 2],
    form: Form,
    pattern: &Option<DatePattern>,
    options: &Options,
) -> Result<(Zone, [Clock; 2])> {
    let is_partition = |kind| match kind {
        Kind::Date => true,
        Kind::Timestamp { .. } => false,
        _ => form == Form::Date || pattern.is_some(),
    };
    let zone = match is_partition(kinds[SOURCE]) && !options.has("window_time_zone") {
        true => own_zones[SOURCE],
        false => zone(options)?,
    };
    let has_zones = own_zones != [Zone::UTC; 2]
        || kinds.iter().any(|kind| matches!(kind, Kind::Timestamp { zoned: true, .. }))
        || ["source_time_zone", "target_time_zone"].iter().any(|name| options.has(name));
    let clock = |side: usize| {
        let kind = kinds[side];
        Clock {
            kind,
            zone: if has_zones && !is_partition(kind) { own_zones[side] } else { zone },
            pattern: pattern
                .clone()
                .filter(|_| !matches!(kind, Kind::Date | Kind::Timestamp { .. })),
        }
    };
    Ok((zone, [0, 1].map(clock)))
}

impl Clock {
    /// The first instant that the column keeps as the same value. `None` if each has its own.
    fn start_of(&self, time: i128) -> Option<i128> {
        let local = wall_clock(time, self.zone);
        let start = match (&self.pattern, self.kind) {
            (Some(pattern), _) => nanos_of(pattern.parse(&pattern.format(time_of(local)?))?),
            (None, Kind::Date) => local - local.rem_euclid(DAY),
            (None, kind) => {
                let tick = calendar::tick(kind.time_digits()?);
                return (tick > MICROSECOND).then(|| time - time.rem_euclid(tick));
            }
        };
        Some(instant(start, self.zone))
    }

    /// The last instant whose rows are all there, given that those written by `settled` are. A lag
    /// of a whole partition or more says that the partition which it reaches is complete.
    fn complete_until(&self, settled: i128, lag: i128) -> i128 {
        let filling =
            self.start_of(settled).filter(|start| self.start_of(start + lag) == Some(*start));
        filling.map_or(settled, |start| start - MICROSECOND)
    }
}

struct Settings<'a> {
    options: &'a Options,
    saved: Option<&'a String>,
    in_monitor: bool,
    zone: Zone,
}

impl Settings<'_> {
    /// An option of the window, read by `parse`.
    fn read<T>(
        &self,
        part: &str,
        wanted: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Result<Option<T>> {
        let name = format!("window_{part}");
        let wrong = |text| error!(InvalidArgument, "{name} must be {wanted}, not \"{text}\"");
        self.options
            .text(&name)
            .map(|text| parse(text.trim()).ok_or_else(|| wrong(text)))
            .transpose()
    }

    /// The start and the given end. In a monitor, `window_from` is where the first run starts.
    fn ends<T: Ord>(
        &self,
        wanted: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Result<(Option<T>, Option<T>)> {
        let stale = |saved| -> Error {
            error!(InvalidArgument, "the saved watermark \"{saved}\" is not {wanted}")
                .with_hint("Run ALTER MONITOR … RESET WINDOW.")
        };
        let (from, to) = (self.read("from", wanted, &parse)?, self.read("to", wanted, &parse)?);
        if to.is_some() && from > to {
            return Err(error!(InvalidArgument, "window_from is after window_to"));
        }
        let saved = self.saved.map(|saved| parse(saved).ok_or_else(|| stale(saved))).transpose()?;
        Ok((saved.or(from), to))
    }

    async fn numbers(&self, cx: &Arc<Context>, source: &Side, column: usize) -> Result<Span> {
        if self.options.has("window_round") {
            return Err(error!(
                InvalidArgument,
                "window_round is for times, and the window column is a number"
            ));
        }
        let parse = |text: &str| number::to_big(&number::parse(text)?);
        let amount = |part| {
            let wanted = "a number from 0 up, as the window column is a number";
            self.read(part, wanted, |text| parse(text).filter(|_| !text.starts_with('-')))
        };
        let (from, given) = self.ends("a number, as the window column is", parse)?;
        let (lag, overlap) = (amount("lag")?, amount("overlap")?.unwrap_or_default());
        let (mut to, mut next_from, mut is_past_the_source) = (given.clone(), given, false);
        let is_needed = match to {
            Some(_) => self.in_monitor && source.keeps_values().is_none(),
            None => self.in_monitor || lag.is_some(),
        };
        if is_needed {
            let largest = largest(cx, source, column).await?;
            is_past_the_source = self.saved.is_some() && largest < from;
            let settled = largest.map(|largest| largest - lag.unwrap_or_default());
            to = to.or(settled.clone().max(from.clone()));
            next_from = to.clone().min(settled).max(from.clone());
        }
        let value = |bound: Option<_>| Some(Value::Number(number::from_big(&bound?).into()));
        let bounds = [from.map(|from| from - overlap), to].map(value);
        Ok(Span { bounds, next_from: value(next_from), is_past_the_source })
    }

    fn times(&self, cx: &Context, pattern: Option<&DatePattern>, clocks: &[Clock]) -> Result<Span> {
        let parse = |text: &str| {
            let by_pattern = pattern.and_then(|pattern| pattern.parse(text)).map(nanos_of);
            match by_pattern
                .map(|nanos| (nanos, false))
                .or(calendar::parse_timestamp(text).map(|s| (s.nanos, s.has_offset)))?
            {
                (nanos, true) => Some(nanos),
                (nanos, false) => Some(instant(nanos, self.zone)),
            }
        };
        let length = |part| {
            self.read(part, "a duration such as '5 minutes'", |text| {
                Some(duration(text)?.as_nanos() as i128)
            })
        };
        let (from, mut to) = self.ends("a time such as '2026-01-31 12:00'", parse)?;
        let (lag, overlap) = (length("lag")?, length("overlap")?.unwrap_or(0));
        let settled =
            i128::from(cx.run.started_at.timestamp_micros()) * MICROSECOND - lag.unwrap_or(0);
        let rounded =
            self.read("round", "a length such as '1 hour', 'week' or 'month'", |unit| {
                Some(instant(round_down(wall_clock(settled, self.zone), unit)?, self.zone))
            })?;
        if to.is_none() && (self.in_monitor || lag.is_some() || rounded.is_some()) {
            to = Some(rounded.unwrap_or(settled)).max(from);
        }
        let complete = clocks.iter().map(|clock| clock.complete_until(settled, lag.unwrap_or(0)));
        let next_from = to.min(complete.min()).max(from);
        let value = |bound: Option<i128>| Some(Value::Timestamp { nanos: bound?, zoned: true });
        let bounds = [from.map(|from| from - overlap), to].map(value);
        Ok(Span { bounds, next_from: value(next_from), is_past_the_source: false })
    }
}

fn round_down(nanos: i128, unit: &str) -> Option<i128> {
    let unit = unit.to_lowercase();
    let date = time_of(nanos)?.date();
    let midnight = |date: chrono::NaiveDate| nanos_of(date.into());
    match unit.trim_start_matches("1 ") {
        "year" => date.with_ordinal(1).map(midnight),
        "month" => date.with_day(1).map(midnight),
        "week" => Some(midnight(date.week(chrono::Weekday::Mon).first_day())),
        _ => {
            let length =
                duration(&unit).or_else(|| duration(&format!("1 {unit}")))?.as_nanos() as i128;
            Some(nanos - nanos.checked_rem_euclid(length)?)
        }
    }
}

fn nanos_of(time: NaiveDateTime) -> i128 {
    i128::from(time.and_utc().timestamp_micros()) * MICROSECOND
}

fn time_of(nanos: i128) -> Option<NaiveDateTime> {
    Some(
        DateTime::from_timestamp_micros(nanos.div_euclid(MICROSECOND).try_into().ok()?)?
            .naive_utc(),
    )
}

fn instant(wall_clock: i128, zone: Zone) -> i128 {
    let offset = zone.readings_of(wall_clock.div_euclid(SECOND) as i64).first().copied();
    wall_clock - i128::from(offset.unwrap_or(0)) * SECOND
}

fn wall_clock(instant: i128, zone: Zone) -> i128 {
    instant + i128::from(zone.offset_at(instant.div_euclid(SECOND) as i64)) * SECOND
}

/// The wall clock at an instant, or earlier if the clocks are about to go back: rows will then be
/// stamped with those times again.
fn wall_clock_before_all_later(instant: i128, zone: Zone) -> i128 {
    let next_minute = instant - instant.rem_euclid(60 * SECOND) + 60 * SECOND;
    let later = (0..=120).map(|minutes| wall_clock(next_minute + minutes * 60 * SECOND, zone) - 1);
    later.fold(wall_clock(instant, zone), i128::min)
}

/// The wall clock at an instant, or later if the clocks have just gone back: rows were stamped with
/// those times before.
fn wall_clock_after_all_earlier(instant: i128, zone: Zone) -> i128 {
    let minute = instant - instant.rem_euclid(60 * SECOND);
    let earlier = (0..=120).map(|minutes| wall_clock(minute - minutes * 60 * SECOND - 1, zone));
    earlier.fold(wall_clock(instant, zone), i128::max)
}

fn restriction(part: &Part, column: usize, bounds: &Bounds, clock: &Clock) -> Option<Restriction> {
    if bounds.iter().all(Option::is_none) {
        return None;
    }
    let (ty, zone, pattern) = (part.column(column).ty.clone(), clock.zone, &clock.pattern);
    let is_time = matches!(ty.kind, Kind::Date | Kind::Timestamp { .. });
    let in_column = |which: usize| {
        let bound = bounds[which].clone()?;
        let Some(instant) = bound.as_nanos() else { return Some(bound) };
        let local =
            [wall_clock_before_all_later, wall_clock_after_all_earlier][which](instant, zone);
        Some(match (pattern, ty.kind) {
            (Some(pattern), _) => Value::Text(pattern.format(time_of(local)?).into()),
            (_, Kind::Date) => Value::Date(local.div_euclid(DAY) as i64),
            (_, kind) => {
                let zoned = matches!(kind, Kind::Timestamp { zoned: true, .. });
                let (nanos, tick) = (
                    if zoned { instant } else { local },
                    calendar::tick(kind.time_digits().unwrap_or(9)),
                );
                Value::Timestamp { nanos: nanos - nanos.rem_euclid(tick), zoned }
            }
        })
    };
    let own = [in_column(0), in_column(1)];
    let is_typed = !ty.loose
        && pattern.as_ref().map_or(is_time || ty.kind.is_number(), |pattern| pattern.is_sortable);
    let as_sql = || {
        let (dialect, output) =
            (&*part.remote().filter(|_| is_typed)?.dialect, part.output(column)?);
        let (operand, mut tests) = (output.operand(dialect), Vec::new());
        for (bound, sign) in
            own.iter().zip([">", "<="]).filter_map(|(bound, sign)| Some((bound.as_ref()?, sign)))
        {
            let literal = match ty.kind.is_number() {
                true => dialect.literal(
                    &Value::Number(number::parse(&bound.text()?)?),
                    &ColumnType::new(Kind::NUMERIC, ""),
                )?,
                false => dialect.literal(bound, &ty)?,
            };
            tests.push(format!("{operand} {sign} {literal}"));
        }
        let or_null =
            if output.column.nullable { format!(" OR {operand} IS NULL") } else { String::new() };
        Some(Restriction::Sql(format!("({}{or_null})", tests.join(" AND "))))
    };
    as_sql().or_else(|| Some(local_test(column, &ty, own.clone(), zone, pattern.clone(), is_typed)))
}

/// A value that cannot be placed is in every window, as NULL is.
fn local_test(
    column: usize,
    ty: &ColumnType,
    bounds: Bounds,
    zone: Zone,
    pattern: Option<DatePattern>,
    is_typed: bool,
) -> Restriction {
    let offered = if is_typed { bounds.clone() } else { [None, None] };
    let is_numeric = bounds.iter().flatten().all(|bound| matches!(bound, Value::Number(_)));
    let reading =
        Reading::plain(ty.clone(), if is_numeric { Form::Number } else { Form::Timestamp });
    let place = move |value: Value<'_>| match &pattern {
        Some(pattern) => {
            // A file's dates come in the standard spelling when they are compared as dates.
            let text = value.text()?;
            let standard = || Some(calendar::parse_timestamp(&text)?.nanos);
            let nanos = pattern.parse(text.trim()).map(nanos_of).or_else(standard)?;
            Some(Value::Timestamp { nanos, zoned: false })
        }
        None => Some(reading.read(value).into_owned()),
    };
    let on_the_wall = move |value: &Value<'static>| match *value {
        Value::Timestamp { nanos, zoned: true } => {
            Value::Timestamp { nanos: wall_clock(nanos, zone), zoned: false }
        }
        _ => value.clone(),
    };
    let [from, to] = bounds.map(|bound| place(bound?));
    let test = move |value: Value<'_>| {
        let Some(value) = place(value) else { return true };
        let order = |bound: &Option<Value<'static>>| match (&value, bound.as_ref()?) {
            // The wall clock would put the two halves of a repeated hour out of order.
            (
                Value::Timestamp { nanos, zoned: true },
                Value::Timestamp { nanos: end, zoned: true },
            ) => Some(nanos.cmp(end)),
            (_, bound) => on_the_wall(&value).compare(&on_the_wall(bound)),
        };
        order(&from).is_none_or(|order| order.is_gt())
            && order(&to).is_none_or(|order| order.is_le())
    };
    Restriction::Local(column, Arc::new(test), offered)
}
