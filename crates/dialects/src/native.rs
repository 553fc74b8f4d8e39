//! Row digests by an engine's own hash, which is cheaper than MD5 and needs fewer values printed.
//!
//! Invariant: two rows have the same steps just when they have the same canonical text.

use concord_canon::{Form, Kind, Layout, Reading};

use crate::Hashing;
use crate::render::{Input, row_text, tidy_text};
use crate::selftest::Probe;

/// Each step nests the one before it, and a server's parser has only so much stack.
pub const MAX_FIELDS: usize = 250;

/// A hash that takes a row's values one after the other, each with the hash so far as its seed.
pub trait NativeHash: Send + Sync {
    /// Two servers hash alike if they have the same name here and pass the probes.
    fn name(&self) -> &'static str;

    /// Expressions whose answers are known.
    fn probes(&self) -> Vec<Probe>;

    /// An integer that is not negative, from the values in order.
    fn digest(&self, values: &[(Step, String)]) -> String;
}

/// What a field is hashed as. Its SQL may be NULL.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Step {
    /// It fits in a signed 64-bit integer.
    Integer,
    Boolean,
    Double,
    Text,
    /// The joined canonical texts of all the other fields, which is never NULL.
    Printed,
}

impl Step {
    /// The step that serves all the readings of a field. With `None`, its canonical text is hashed.
    pub fn serving(readings: &[Reading]) -> Option<Self> {
        let step = |reading: &Reading| match (reading.ty.kind, reading.form) {
            _ if reading.ty.loose => None,
            (Kind::Integer { bits, signed }, Form::Number) if signed || bits < 64 => {
                Some(Self::Integer)
            }
            (Kind::Boolean, Form::Boolean) => Some(Self::Boolean),
            (Kind::Float { .. }, Form::Float { .. }) if !reading.to_single => Some(Self::Double),
            (Kind::Text { .. } | Kind::Other, Form::Text) if !reading.fold_case => Some(Self::Text),
            _ => None,
        };
        let first = step(readings.first()?)?;
        readings.iter().all(|reading| step(reading) == Some(first)).then_some(first)
    }
}

/// `None` when the engine has no hash of its own, or cannot render a field.
pub fn row_digest(sql: &dyn Hashing, fields: Vec<(Option<Step>, Input<'_>)>) -> Option<String> {
    let (mut values, mut printed) = (Vec::new(), Vec::new());
    for (step, input) in fields {
        match step {
            Some(Step::Text) => {
                let text = tidy_text(sql, &input.operand, input.reading)?;
                let or_null = format!("NULLIF({text}, {})", sql.constant(""));
                values.push((Step::Text, if input.reading.empty_is_null { or_null } else { text }));
            }
            Some(step) => values.push((step, input.operand)),
            None => printed.push(input),
        }
    }
    if !printed.is_empty() {
        let text = row_text(sql, &Layout::flat(printed.len()), &printed).ok()?;
        values.push((Step::Printed, text.sql));
    }
    Some(sql.native()?.digest(&values))
}
