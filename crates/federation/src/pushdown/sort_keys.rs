//! Translates comparisons of an enum, or of the time between two timestamps, with a constant.
//!
//! A plan compares such values by `sort_key(value)`, and has the constant as its key. For these two
//! types the key is one number: the position of a label, or the nanoseconds of an interval.

use concord_canon::{Kind, calendar};
use concord_dialects::expressions::UTC;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::Expr;

use super::terms::Terms;
use crate::Output;
use crate::remote::{Comparison, Constant};

/// An interval of more days than this could take a timestamp out of its range.
const MAX_DAYS: i32 = 365_000;

impl Terms<'_> {
    /// A condition that compares the sort key of `value` with `key`.
    pub fn compare_sort_key(&self, value: &Expr, how: Comparison, key: &[u8]) -> Option<String> {
        // The sign bit is flipped, so that the bytes sort as the numbers do.
        let number = i128::from_be_bytes(key.try_into().ok()?) ^ i128::MIN;
        match value {
            Expr::ScalarFunction(call)
                if let ("-", [end, start]) = (call.name(), &call.args[..]) =>
            {
                self.compare_elapsed(start, end, how, number)
            }
            _ => self.compare_label(value, how, number),
        }
    }

    /// Lists the labels that meet the comparison.
    fn compare_label(&self, value: &Expr, how: Comparison, position: i128) -> Option<String> {
        let value = self.term(value).filter(Output::is_stored)?;
        let labels = (0..).zip(&value.column.ty.labels);
        let labels = labels.filter(|(other, _): &(i128, _)| how.holds(other.cmp(&position)));
        let constants = labels.map(|(_, label)| Constant::new(&ScalarValue::from(label.as_str())));
        let constants = constants.collect::<Option<Vec<_>>>().filter(|all| !all.is_empty())?;
        self.abilities().is_one_of(&value, &constants)
    }

    /// Compares `end` with `start` plus the interval, in UTC, where every day has 24 hours.
    fn compare_elapsed(
        &self,
        start: &Expr,
        end: &Expr,
        how: Comparison,
        nanos: i128,
    ) -> Option<String> {
        let days = i32::try_from(nanos / calendar::DAY).ok()?;
        if !self.may_compute() || !(-MAX_DAYS..=MAX_DAYS).contains(&days) || nanos % 1000 != 0 {
            return None;
        }
        let micros = i64::try_from(nanos % calendar::DAY / 1000).ok()?;
        let in_utc = |time| match self.kind(time)? {
            Kind::Timestamp { digits: Some(..=6), .. } => self.wall_clock(time, Some(UTC)),
            _ => None,
        };
        let bound = self.sql()?.add_interval(&in_utc(start)?, (0, days, micros))?;
        let [end, bound] = [in_utc(end)?, bound].map(Output::from_operand);
        self.abilities().compare(&end, how, &bound)
    }
}
