//! A figure of the source beside the same figure of the target.

use bigdecimal::{BigDecimal, ToPrimitive, Zero};
use concord_canon::{ColumnType, Kind, PerSide, SOURCE, TARGET, Value, number};

use crate::bind::{Mask, Shown};

/// Sums of floats depend on the order of the rows by about this much, relatively.
const FLOAT_SLACK_DIGITS: i64 = 9;
const SHOWN_DIGITS: u64 = 20;

#[derive(Debug, Clone)]
pub struct FigurePair {
    pub shown: PerSide<Shown>,
    /// How far apart they are. `None` when they differ and have no distance, as two texts do.
    pub distance: Option<BigDecimal>,
    /// The source's figure, which a percentage is of.
    pub base: BigDecimal,
    mask: Mask,
    are_counts: bool,
}

impl FigurePair {
    pub fn of_counts(counts: &PerSide<Value<'_>>) -> Self {
        Self { are_counts: true, ..Self::new(counts, false, Mask::NO_VALUES) }
    }

    /// `mask` is that of the columns whose values they are made from.
    pub fn new(values: &PerSide<Value<'_>>, are_float_sums: bool, mask: Mask) -> Self {
        let magnitude = |value: &Value<'_>| match value {
            Value::Date(days) if values.iter().all(|value| matches!(value, Value::Date(_))) => {
                Some((*days).into())
            }
            _ => number::to_big(&value.magnitude()?),
        };
        let [source, target] = values.each_ref().map(magnitude);
        let is_same = values[SOURCE] == values[TARGET]
            || values[SOURCE].compare(&values[TARGET]).is_some_and(|order| order.is_eq());
        let distance = match (&source, &target) {
            _ if is_same => Some(BigDecimal::zero()),
            // A month is as long as 30 days, and yet no distance of 0 from them.
            (Some(source), Some(target))
                if source == target && matches!(values[SOURCE], Value::Interval(_)) =>
            {
                None
            }
            (Some(source), Some(target)) => {
                let distance = (source - target).abs();
                let slack = BigDecimal::new(1.into(), FLOAT_SLACK_DIGITS);
                let is_noise = are_float_sums && distance <= slack * source.abs().max(target.abs());
                Some(if is_noise { BigDecimal::zero() } else { distance })
            }
            // A figure against none is as far from it as from zero, but never equal to it.
            (Some(only), None) | (None, Some(only))
                if values.contains(&Value::Null)
                    && values.iter().all(|v| v.as_nanos().is_none()) =>
            {
                Some(only.abs()).filter(|distance| !distance.is_zero())
            }
            _ => None,
        };
        let show = |value: &Value<'_>| match value {
            Value::Number(text) if let Some(number) = number::to_big(text) => {
                mask.show_derived(|| Some(shortened(&number)))
            }
            other => mask.show(other, &ColumnType::new(Kind::Other, "")),
        };
        let base = source.unwrap_or_default();
        Self { shown: values.each_ref().map(show), distance, base, mask, are_counts: false }
    }

    pub fn are_equal(&self) -> bool {
        self.distance.as_ref().is_some_and(Zero::is_zero)
    }

    /// With one side's figure, a distance gives the other's. So all but 0 is masked.
    pub fn shown_distance(&self) -> Shown {
        let mask = if self.are_equal() { Mask::NO_VALUES } else { self.mask };
        let show = |distance| mask.show_derived(|| Some(shortened(distance)));
        self.distance.as_ref().map(show).unwrap_or_default()
    }

    /// The distance as a percentage of the source's figure, unless that would tell of masked values.
    pub fn percent(&self) -> Option<f64> {
        let distance = self.distance.as_ref()?;
        (self.are_equal() || !self.mask.hides()).then(|| percent(distance, &self.base))
    }

    /// For counts, how far apart they are. For other figures, 1 if they differ.
    pub fn differences(&self) -> u64 {
        let apart =
            self.distance.as_ref().filter(|_| self.are_counts).and_then(ToPrimitive::to_u64);
        apart.unwrap_or((!self.are_equal()).into())
    }
}

/// A quotient can have a hundred digits; any other number is shown whole.
fn shortened(number: &BigDecimal) -> String {
    number::from_big(&if number.digits() > 80 && number.fractional_digit_count() > 40 {
        number.with_prec(SHOWN_DIGITS)
    } else {
        number.clone()
    })
}

/// A percentage of zero is 0 when both are zero, and else infinite.
pub fn percent(difference: &BigDecimal, base: &BigDecimal) -> f64 {
    match (difference.is_zero(), base.is_zero()) {
        (true, _) => 0.0,
        (_, true) => f64::INFINITY,
        _ => (difference * BigDecimal::from(100) / base.abs())
            .with_prec(17)
            .to_f64()
            .unwrap_or(f64::INFINITY),
    }
}
