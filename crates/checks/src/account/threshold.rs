//! How many differences a check may have and still pass.

use std::cmp::Ordering;

use bigdecimal::{BigDecimal, Zero};

use crate::options::{DIFFERENCE_TYPE, DifferenceType, OPERATOR, Operator, Options, THRESHOLD};

/// A check passes when `difference operator limit`.
#[derive(Debug, Clone)]
pub struct Threshold {
    pub operator: Operator,
    pub limit: BigDecimal,
    is_percent: bool,
}

impl Threshold {
    pub fn new(options: &Options) -> Self {
        Self {
            operator: options.get(OPERATOR).unwrap_or(Operator::AtMost),
            limit: options.get(THRESHOLD).unwrap_or_default(),
            is_percent: options.get(DIFFERENCE_TYPE) == Some(DifferenceType::Percent),
        }
    }

    /// `base` is the source's figure, which a percentage is of.
    pub(super) fn passes(&self, difference: &BigDecimal, base: &BigDecimal) -> bool {
        let order = match self.is_percent {
            true if base.is_zero() && !difference.is_zero() => Ordering::Greater,
            true if !base.is_zero() => {
                (difference * BigDecimal::from(100)).cmp(&(&self.limit * base.abs()))
            }
            _ => difference.cmp(&self.limit),
        };
        match self.operator {
            Operator::Equal => order.is_eq(),
            Operator::Less => order.is_lt(),
            Operator::AtMost => order.is_le(),
            Operator::Greater => order.is_gt(),
            Operator::AtLeast => order.is_ge(),
        }
    }

    pub(super) fn passes_count(&self, difference: u64, base: u64) -> bool {
        self.passes(&difference.into(), &base.into())
    }
}
