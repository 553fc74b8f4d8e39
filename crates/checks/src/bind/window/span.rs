//! Works out where a window starts and ends, from the options, the watermark and the source.

use std::sync::Arc;

use bigdecimal::BigDecimal;
use concord_canon::{Form, Reading, Value, Zone, calendar, number};
use concord_error::{Result, error};
use concord_federation::{Abilities, Disclosure, Extreme};
use futures::TryStreamExt;

use super::Bounds;
use super::clock::{Clock, MICROSECOND, instant, nanos_of, round_down, wall_clock};
use crate::bind::Mask;
use crate::bind::template::DatePattern;
use crate::context::Context;
use crate::options::*;
use crate::side::{PinnedSide, Reach, RowRequest, Side, cells_of};

pub struct Span {
    pub bounds: Bounds,
    /// Where the next window must start: `to`, or before it if rows may still come up to there.
    pub next_from: Option<Value<'static>>,
    /// The source's largest value is behind the watermark, as after a sequence was restarted.
    pub is_past_the_source: bool,
}

/// What the bounds are worked out from.
pub struct Settings<'a> {
    pub options: &'a Options,
    /// The watermark that the last run of this monitor reached.
    pub saved: Option<&'a String>,
    pub in_monitor: bool,
    pub zone: Zone,
    /// Of the window's column.
    pub mask: Mask,
}

impl Settings<'_> {
    /// An option of the window, read by `parse`.
    fn read<T>(
        &self,
        option: Opt<Text>,
        wanted: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Result<Option<T>> {
        let name = option.name;
        let wrong = |text| error!(InvalidArgument, "{name} must be {wanted}, not \"{text}\"");
        self.options
            .get(option)
            .map(|text| parse(text.trim()).ok_or_else(|| wrong(text)))
            .transpose()
    }

    /// The start and the given end. In a monitor, `window_from` is where the first run starts.
    fn ends<T: Ord>(
        &self,
        wanted: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Result<(Option<T>, Option<T>)> {
        let stale = |saved: &String| {
            let saved = self.mask.show_derived(|| Some(saved.clone()));
            error!(InvalidArgument, "the saved watermark \"{saved}\" is not {wanted}")
                .with_hint("Run ALTER MONITOR … RESET WINDOW.")
        };
        let (from, to) =
            (self.read(WINDOW_FROM, wanted, &parse)?, self.read(WINDOW_TO, wanted, &parse)?);
        if to.is_some() && from > to {
            return Err(error!(InvalidArgument, "window_from is after window_to"));
        }
        let saved = self.saved.map(|saved| parse(saved).ok_or_else(|| stale(saved))).transpose()?;
        Ok((saved.or(from), to))
    }

    /// The span of a window on a number, which ends at the source's largest.
    pub async fn numbers(&self, cx: &Arc<Context>, source: &Side, column: usize) -> Result<Span> {
        if self.options.has(WINDOW_ROUND) {
            return Err(error!(
                InvalidArgument,
                "window_round is for times, and the window column is a number"
            ));
        }
        let parse = |text: &str| number::to_big(&number::parse(text)?);
        let amount = |option| {
            let wanted = "a number from 0 up, as the window column is a number";
            self.read(option, wanted, |text| parse(text).filter(|_| !text.starts_with('-')))
        };
        let (from, given) = self.ends("a number, as the window column is", parse)?;
        let (lag, overlap) = (amount(WINDOW_LAG)?, amount(WINDOW_OVERLAP)?.unwrap_or_default());
        let mut to = given.clone();
        let mut next_from = given;
        let mut is_past_the_source = false;
        let is_needed = match to {
            Some(_) => self.in_monitor && source.may_disclose(Disclosure::Value),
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

    /// The span of a window on a time, which ends at the run's start.
    pub fn times(
        &self,
        cx: &Context,
        pattern: Option<&DatePattern>,
        clocks: &[Clock],
    ) -> Result<Span> {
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
        let length = |option| {
            self.read(option, "a duration such as '5 minutes'", |text| {
                Some(duration(text)?.as_nanos() as i128)
            })
        };
        let (from, mut to) = self.ends("a time such as '2026-01-31 12:00'", parse)?;
        let (lag, overlap) = (length(WINDOW_LAG)?, length(WINDOW_OVERLAP)?.unwrap_or(0));
        let settled =
            i128::from(cx.run.started_at.timestamp_micros()) * MICROSECOND - lag.unwrap_or(0);
        let rounded =
            self.read(WINDOW_ROUND, "a length such as '1 hour', 'week' or 'month'", |unit| {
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

/// The largest number in a column.
async fn largest(cx: &Arc<Context>, side: &Side, column: usize) -> Result<Option<BigDecimal>> {
    side.allow(Disclosure::Value, "a window that ends at the largest value")?;
    let mut pinned = PinnedSide::pin(cx, &Arc::new(side.clone())).await?;
    let mut largest = None;
    for table in &pinned.parts {
        let reading = Reading::plain(table.part.column(column).ty.clone(), Form::Number);
        let is_typed = reading.ty.kind.is_number() && !reading.ty.loose;
        let mut batches = match table.query(Reach::Window).zip(table.part.output(column)) {
            Some((query, output)) if is_typed => {
                let max = Abilities::new(&*query.dialect, false).key_extreme(Extreme::Max, &output);
                table.run(&query.selecting(vec![max]))
            }
            _ => table.rows(RowRequest::new(vec![column], Disclosure::Value)),
        };
        while let Some(batch) = batches.try_next().await? {
            let columns = cells_of(&batch)?;
            for row in 0..batch.num_rows() {
                let value = reading.read(columns[0].value(row, &reading.ty));
                let Some(number) = value.as_number() else { continue };
                // No window would ever reach it, nor get past the rows before it.
                if ["NaN", "Infinity"].contains(&&*number) {
                    let name = &table.part.column(column).name;
                    let fault = error!(
                        InvalidData,
                        "window column \"{name}\" holds {number}, so it has no largest number"
                    );
                    return Err(
                        side.in_error(fault.with_hint("Leave those rows out with a filter."))
                    );
                }
                largest = largest.max(number::to_big(&number));
            }
        }
    }
    pinned.release().await;
    Ok(largest)
}
