//! Amounts that have a currency sign, such as `$5`.

use crate::{Value, number};

/// The signs that a number in a text file may have.
pub const CURRENCY_SIGNS: [char; 6] = ['$', '€', '£', '¥', '₹', '₩'];

/// The sign that a value starts with, if it is an amount, and the value without it.
pub(crate) fn split<'a>(value: &'a Value<'a>) -> (Option<char>, Value<'a>) {
    if let Value::Text(text) = value
        && let Some(amount) = text.strip_prefix(CURRENCY_SIGNS)
        && number::parse(amount).is_some()
    {
        return (text.chars().next(), Value::Text(amount.into()));
    }
    (None, value.clone())
}
