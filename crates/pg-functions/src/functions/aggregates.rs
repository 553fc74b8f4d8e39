//! The steps before and after DataFusion's aggregates and sorts that give PostgreSQL's results.
//!
//! A name that ends in `of` finishes the aggregate of that name.

use bigdecimal::{BigDecimal, Zero};
use concord_error::{Result, error};

use crate::datum::Datum;
use crate::overload::{Body, Call, Catalog};
use crate::sort_key::sort_key;
use crate::types::Type::{Any, Bool, Bytea, Element, Float8, Int8, Numeric, Text};
use crate::{decimal, text};

/// Gives bytes that Arrow compares as PostgreSQL compares the argument.
pub const SORT_KEY: &str = "sort_key";
/// Gives those bytes with the value's text after them, so that `min` and `max` can carry it along.
pub const WITH_SORT_KEY: &str = "with_sort_key";
/// Gives that text back.
pub const WITHOUT_SORT_KEY: &str = "without_sort_key";

pub fn add(catalog: &mut Catalog) {
    catalog.add(SORT_KEY, &[Any], Bytea, |call| sort_key(&call[0], &call.types[0]).map(Into::into));
    catalog.add(WITH_SORT_KEY, &[Any], Bytea, |call| {
        let (key, text) = (sort_key(&call[0], &call.types[0])?, call.printed(0));
        Ok([&key, text.as_bytes(), &text.len().to_be_bytes()].concat().into())
    });
    catalog.add(WITHOUT_SORT_KEY, &[Bytea], Text, |call| {
        let text = call[0].bytes()?.split_last_chunk().and_then(|(rest, length)| {
            str::from_utf8(&rest[rest.len().checked_sub(usize::from_be_bytes(*length))?..]).ok()
        });
        text.map(Into::into).ok_or_else(|| text::invalid(&call.printed(0), &Bytea))
    });
    let spreads: [(&str, Body); 4] = [
        ("var_pop of", |call| Ok(variance(call, 0)?.into())),
        ("var_samp of", |call| Ok(variance(call, 1)?.into())),
        ("stddev_pop of", |call| deviation(call, 0)),
        ("stddev_samp of", |call| deviation(call, 1)),
    ];
    for (name, body) in spreads {
        catalog.add(name, &[Int8, Numeric, Numeric], Numeric, body);
    }
    catalog.add("mode of", &[Element.array(), Bool], Element, |call| {
        let sorted = sorted(call)?;
        let most =
            sorted.chunk_by(|left, right| left.0 == right.0).rev().max_by_key(|run| run.len());
        Ok(most.map(|run| run[0].1.clone()).into())
    });
    catalog.add("percentile_disc of", &[Element.array(), Bool, Float8], Element, |call| {
        let sorted = sorted(call)?;
        let count = (fraction(call)? * sorted.len() as f64).ceil() as usize;
        Ok(sorted.get(count.saturating_sub(1)).map(|(_, value)| Datum::clone(value)).into())
    });
    catalog.add("percentile_cont of", &[Float8.array(), Bool, Float8], Float8, |call| {
        let sorted = sorted(call)?;
        let place = fraction(call)? * sorted.len().saturating_sub(1) as f64;
        let value =
            |place: f64| sorted.get(place as usize).and_then(|(_, value)| value.float().ok());
        let between = |(low, high): (f64, f64)| match place.fract() {
            0.0 => low,
            share => low + share * (high - low),
        };
        Ok(value(place.floor()).zip(value(place.ceil())).map(between).into())
    });
}

/// The variance from the count, the sum and the sum of squares. A sample `lacks` one degree of
/// freedom.
fn variance(call: &Call, lacks: i64) -> Result<Option<BigDecimal>> {
    let (count, sum, squares) = (call[0].int()?, call[1].numeric()?, call[2].numeric()?);
    if count <= lacks {
        return Ok(None);
    }
    let spread =
        decimal::add(&decimal::multiply(&count.into(), squares), &-decimal::multiply(sum, sum));
    if spread <= BigDecimal::zero() {
        return Ok(Some(BigDecimal::zero()));
    }
    decimal::divide(&spread, &(i128::from(count) * i128::from(count - lacks)).into()).map(Some)
}

fn deviation(call: &Call, lacks: i64) -> Result<Datum> {
    let root =
        |variance: BigDecimal| decimal::sqrt_with_scale(&variance, decimal::scale(&variance));
    Ok(variance(call, lacks)?.map(root).transpose()?.into())
}

/// The values that are not NULL, each after its key. The second argument says whether they ascend.
fn sorted<'a>(call: &'a Call) -> Result<Vec<(Vec<u8>, &'a Datum)>> {
    let element = call.types[0].element().unwrap_or(&Text);
    let values = call[0].array()?.iter().filter(|value| !value.is_null());
    let mut keyed =
        values.map(|value| Ok((sort_key(value, element)?, value))).collect::<Result<Vec<_>>>()?;
    keyed.sort_by(|left, right| left.0.cmp(&right.0));
    if !call[1].bool()? {
        keyed.reverse();
    }
    Ok(keyed)
}

fn fraction(call: &Call) -> Result<f64> {
    match call[2].float()? {
        fraction @ 0.0..=1.0 => Ok(fraction),
        other => Err(error!(OutOfRange, "percentile value {other} is not between 0 and 1")),
    }
}
