//! The variance, covariance and regression aggregates of floats.
//!
//! DataFusion's let an overflow pass, and lose digits as a window's frame moves on. These keep the
//! sums of Youngs and Cramer, as PostgreSQL does.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, Field, FieldRef, Float64Type};
use concord_udfs::to_datafusion;
use datafusion::common::{ScalarValue, not_impl_err};
use datafusion::error::Result;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, Signature, Volatility,
};

use crate::columns::{canonical, float_overflow};

/// Gives an aggregate's result from the moments of at least one row.
type Finish = fn(&Moments) -> Option<f64>;

/// Each aggregate, with the number of its arguments.
const AGGREGATES: [(&str, usize, Finish); 15] = [
    ("var_pop", 1, |m| Some(m.xx / m.count)),
    ("var_samp", 1, |m| m.per_degree(m.xx)),
    ("stddev_pop", 1, |m| Some((m.xx / m.count).sqrt())),
    ("stddev_samp", 1, |m| m.per_degree(m.xx).map(f64::sqrt)),
    ("covar_pop", 2, |m| Some(m.xy / m.count)),
    ("covar_samp", 2, |m| m.per_degree(m.xy)),
    ("corr", 2, |m| (m.xx != 0.0 && m.yy != 0.0).then(|| m.xy / (m.xx * m.yy).sqrt())),
    ("regr_avgx", 2, |m| Some(m.x / m.count)),
    ("regr_avgy", 2, |m| Some(m.y / m.count)),
    ("regr_sxx", 2, |m| Some(m.xx)),
    ("regr_syy", 2, |m| Some(m.yy)),
    ("regr_sxy", 2, |m| Some(m.xy)),
    ("regr_slope", 2, |m| (m.xx != 0.0).then(|| m.xy / m.xx)),
    ("regr_intercept", 2, |m| (m.xx != 0.0).then(|| (m.y - m.x * m.xy / m.xx) / m.count)),
    ("regr_r2", 2, |m| {
        (m.xx != 0.0).then(|| if m.yy == 0.0 { 1.0 } else { m.xy * m.xy / (m.xx * m.yy) })
    }),
];

/// The aggregate of a name, such as `var_pop` or `corr`. It takes `double precision`.
pub fn float_statistic(name: &str) -> Option<Arc<AggregateUDF>> {
    let index = AGGREGATES.iter().position(|(known, ..)| *known == name)?;
    let signature =
        Signature::exact(vec![DataType::Float64; AGGREGATES[index].1], Volatility::Immutable);
    Some(Arc::new(Statistic { index, signature }.into()))
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Statistic {
    index: usize,
    signature: Signature,
}

impl Statistic {
    fn start(&self, call: &AccumulatorArgs, is_sliding: bool) -> Result<Box<dyn Accumulator>> {
        if call.is_distinct {
            return not_impl_err!("{} does not take DISTINCT", self.name());
        }
        let frame = is_sliding.then(VecDeque::new);
        Ok(Box::new(Rows { moments: Moments::default(), frame, finish: AGGREGATES[self.index].2 }))
    }
}

impl AggregateUDFImpl for Statistic {
    fn name(&self) -> &str {
        AGGREGATES[self.index].0
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Float64)
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }

    fn state_fields(&self, call: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        let field = |part| Field::new(format!("{}[{part}]", call.name), DataType::Float64, true);
        Ok(["count", "x", "y", "xx", "yy", "xy"].map(|part| Arc::new(field(part))).into())
    }

    fn accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        self.start(&call, false)
    }

    fn create_sliding_accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        self.start(&call, true)
    }
}

/// The count and the sums of some pairs, and the sums of the products of their deviations.
#[derive(Debug, Default, Clone, Copy)]
struct Moments {
    count: f64,
    x: f64,
    y: f64,
    xx: f64,
    yy: f64,
    xy: f64,
}

impl Moments {
    /// The moments of one pair. An infinite value has no deviation.
    fn single([y, x]: [f64; 2]) -> Self {
        let spread = |value: f64| if value.is_finite() { 0.0 } else { f64::NAN };
        Self { count: 1.0, x, y, xx: spread(x), yy: spread(y), xy: spread(x) + spread(y) }
    }

    fn parts(&self) -> [f64; 6] {
        [self.count, self.x, self.y, self.xx, self.yy, self.xy]
    }

    fn per_degree(&self, sum: f64) -> Option<f64> {
        (self.count > 1.0).then(|| sum / (self.count - 1.0))
    }

    fn merged(self, other: Self) -> Result<Self> {
        if self.count == 0.0 || other.count == 0.0 {
            return Ok(if self.count == 0.0 { other } else { self });
        }
        let count = self.count + other.count;
        let (x, y) = (self.x + other.x, self.y + other.y);
        let x_gap = other.x * count - x * other.count;
        let y_gap = other.y * count - y * other.count;
        let weight = 1.0 / (count * self.count * other.count);
        let merged = Self {
            count,
            x,
            y,
            xx: self.xx + other.xx + x_gap * x_gap * weight,
            yy: self.yy + other.yy + y_gap * y_gap * weight,
            xy: self.xy + other.xy + x_gap * y_gap * weight,
        };
        let is_finite = |moments: Self| moments.parts().iter().all(|part| part.is_finite());
        if is_finite(self) && is_finite(other) && !is_finite(merged) {
            return Err(to_datafusion(float_overflow()));
        }
        Ok(merged)
    }
}

#[derive(Debug)]
struct Rows {
    moments: Moments,
    /// In a moving frame, its rows. Their moments are found anew for each result.
    frame: Option<VecDeque<Option<[f64; 2]>>>,
    finish: Finish,
}

fn add_pairs(start: Moments, pairs: impl Iterator<Item = Option<[f64; 2]>>) -> Result<Moments> {
    pairs.flatten().map(Moments::single).try_fold(start, Moments::merged)
}

impl Accumulator for Rows {
    /// A lone argument stands for both of a pair.
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        let [ys, xs] = [0, values.len() - 1].map(|at| values[at].as_primitive::<Float64Type>());
        let pairs = ys.iter().zip(xs).map(|(y, x)| Some([y?, x?]));
        match &mut self.frame {
            Some(frame) => frame.extend(pairs),
            None => self.moments = add_pairs(self.moments, pairs)?,
        }
        Ok(())
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        if let Some(frame) = &mut self.frame {
            frame.drain(..values[0].len().min(frame.len()));
        }
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        self.frame.is_some()
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        for row in 0..states[0].len() {
            let [count, x, y, xx, yy, xy] =
                std::array::from_fn(|part| states[part].as_primitive::<Float64Type>().value(row));
            self.moments = self.moments.merged(Moments { count, x, y, xx, yy, xy })?;
        }
        Ok(())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(self.moments.parts().map(ScalarValue::from).into())
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let moments = add_pairs(self.moments, self.frame.iter().flatten().copied())?;
        let result = if moments.count > 0.0 { (self.finish)(&moments) } else { None };
        Ok(ScalarValue::Float64(result.map(canonical)))
    }

    fn size(&self) -> usize {
        let rows = self.frame.as_ref().map_or(0, VecDeque::capacity);
        size_of::<Self>() + rows * size_of::<Option<[f64; 2]>>()
    }
}
