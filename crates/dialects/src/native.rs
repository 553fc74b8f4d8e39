//! Row digests by an engine's own hash, which is cheaper than MD5 and needs fewer values printed.
//!
//! Invariant: two rows have the same steps just when they have the same canonical text.

pub use concord_canon::Step;
use concord_canon::{Kind, Layout};

use crate::Hashing;
use crate::render::{Input, row_text, tidy_text};
use crate::selftest::Probe;

/// Each field nests those before it in the expression, and a server's parser has only so much stack.
pub const MAX_FIELDS: usize = 250;

/// One of the values that a row is hashed from.
pub struct Operand {
    pub step: Step,
    pub sql: String,
    /// Of its column.
    pub kind: Kind,
}

/// A hash that takes a row's values as they are, and not as one text.
pub trait NativeHash: Send + Sync {
    /// Two servers hash alike if they have the same name here and pass the probes.
    fn name(&self) -> &'static str;

    /// Expressions whose answers are known.
    fn probes(&self) -> Vec<Probe>;

    /// Whether it is [`concord_canon::PostgresHash`], so that parts which are hashed in Concord can
    /// have it too.
    fn is_known_to_concord(&self) -> bool {
        false
    }

    /// An integer that is not negative, from the values in order.
    fn digest(&self, values: &[Operand]) -> String;
}

/// `None` when the engine has no hash of its own, or cannot render a field.
pub fn row_digest(sql: &dyn Hashing, fields: Vec<(Option<Step>, Input<'_>)>) -> Option<String> {
    let (mut values, mut printed) = (Vec::new(), Vec::new());
    for (step, input) in fields {
        let kind = input.reading.ty.kind;
        match step {
            Some(Step::Text) => {
                let text = tidy_text(sql, &input.operand, input.reading)?;
                let or_null = format!("NULLIF({text}, {})", sql.constant(""));
                let sql = if input.reading.empty_is_null { or_null } else { text };
                values.push(Operand { step: Step::Text, sql, kind });
            }
            Some(step) => values.push(Operand { step, sql: input.operand, kind }),
            None => printed.push(input),
        }
    }
    if !printed.is_empty() {
        let text = row_text(sql, &Layout::flat(printed.len()), &printed).ok()?;
        values.push(Operand { step: Step::Printed, sql: text.sql, kind: Kind::TEXT });
    }
    Some(sql.native()?.digest(&values))
}
