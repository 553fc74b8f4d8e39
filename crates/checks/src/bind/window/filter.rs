//! Puts a window's bounds in the terms of one part's column.

use std::sync::Arc;

use concord_canon::calendar::{self, DAY};
use concord_canon::{ColumnType, Form, Kind, Reading, Value, Zone, number};

use super::Bounds;
use super::clock::{
    Clock, nanos_of, time_of, wall_clock, wall_clock_after_all_earlier, wall_clock_before_all_later,
};
use crate::bind::Mask;
use crate::bind::template::DatePattern;
use crate::side::{LocalWindow, Part, WindowFilter};

/// What keeps a part to the bounds: SQL, where its source can compare the column, or else a test.
pub fn for_part(
    part: &Part,
    column: usize,
    bounds: &Bounds,
    clock: &Clock,
    mask: Mask,
) -> Option<WindowFilter> {
    if bounds.iter().all(Option::is_none) {
        return None;
    }
    let Clock { zone, pattern, .. } = clock;
    let zone = *zone;
    let ty = part.column(column).ty.clone();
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
                let nanos = if zoned { instant } else { local };
                let tick = calendar::tick(kind.time_digits().unwrap_or(9));
                Value::Timestamp { nanos: nanos - nanos.rem_euclid(tick), zoned }
            }
        })
    };
    let stored = [in_column(0), in_column(1)];
    let is_typed = !ty.loose
        && pattern.as_ref().map_or(is_time || ty.kind.is_number(), |pattern| pattern.is_sortable);
    let as_sql = || {
        let dialect = &*part.remote()?.dialect;
        let output = part.output(column)?;
        let operand = output.operand(dialect);
        let mut tests = Vec::new();
        for (bound, sign) in stored.iter().zip([">", "<="]) {
            let Some(bound) = bound else { continue };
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
        Some(mask.condition(format!("({}{or_null})", tests.join(" AND "))))
    };
    if is_typed && let Some(condition) = as_sql() {
        return Some(WindowFilter::Remote(condition));
    }
    Some(WindowFilter::Local(LocalWindow {
        column,
        contains: Arc::new(local_test(&ty, stored.clone(), zone, pattern.clone())),
        bounds: if is_typed { stored } else { [None, None] },
        is_masked: mask.hides(),
    }))
}

/// Tests whether a value is within the bounds. One that cannot be placed is in every window, as NULL is.
fn local_test(
    ty: &ColumnType,
    bounds: Bounds,
    zone: Zone,
    pattern: Option<DatePattern>,
) -> impl Fn(Value<'_>) -> bool + Send + Sync + use<> {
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
    move |value: Value<'_>| {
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
    }
}
