//! `to_char` for numbers, with patterns such as `FM999G999D00`.

use bigdecimal::Signed;
use concord_error::{Result, error};

use crate::datum::Datum;
use crate::decimal;
use crate::overload::{Call, Catalog};
use crate::types::Type::{self, Float4, Float8, Int4, Int8, Numeric, Text};

pub fn add(catalog: &mut Catalog) {
    for ty in [Int4, Int8, Numeric, Float4, Float8] {
        catalog.add("to_char", &[ty, Text], Text, to_char);
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Piece {
    /// `9`, or `0`, which also prints a zero that is not significant.
    Digit {
        shows_zero: bool,
    },
    Point,
    Group,
    /// `S`: a plus or a minus, next to the digits.
    Sign,
    /// `MI`: a minus, in its own place.
    Minus,
    Text(char),
}

struct Template {
    pieces: Vec<Piece>,
    /// It has `FM`: no padding.
    is_bare: bool,
}

impl Template {
    fn parse(template: &str) -> Result<Self> {
        let refusal = || {
            error!(Unsupported, "the pattern \"{template}\" is not supported").with_hint(
                "A number takes 9, 0, a point or D, commas or G, FM, S or MI, and text in double quotes.",
            )
        };
        let mut parsed = Self { pieces: Vec::new(), is_bare: false };
        let mut characters = template.chars().peekable();
        while let Some(character) = characters.next() {
            let piece = match character {
                '9' | '0' => Piece::Digit { shows_zero: character == '0' },
                '.' | 'D' | 'd' => Piece::Point,
                ',' | 'G' | 'g' => Piece::Group,
                'S' | 's' if !matches!(characters.peek(), Some('G' | 'g' | 'P' | 'p')) => {
                    Piece::Sign
                }
                'M' | 'm'
                    if characters
                        .next_if(|next| matches!((character, next), ('M', 'I') | ('m', 'i')))
                        .is_some() =>
                {
                    Piece::Minus
                }
                'F' | 'f'
                    if characters
                        .next_if(|next| matches!((character, next), ('F', 'M') | ('f', 'm')))
                        .is_some() =>
                {
                    parsed.is_bare = true;
                    continue;
                }
                '"' if !template.contains('\\') => {
                    parsed.pieces.extend(
                        characters.by_ref().take_while(|next| *next != '"').map(Piece::Text),
                    );
                    continue;
                }
                other if other.is_ascii_alphabetic() || "\"\\".contains(other) => {
                    return Err(refusal());
                }
                other => Piece::Text(other),
            };
            parsed.pieces.push(piece);
        }
        let count =
            |kinds: &[Piece]| parsed.pieces.iter().filter(|piece| kinds.contains(piece)).count();
        let inner = parsed.pieces.get(1..parsed.pieces.len().saturating_sub(1)).unwrap_or_default();
        if count(&[Piece::Point]) > 1
            || count(&[Piece::Sign, Piece::Minus]) > 1
            || inner.contains(&Piece::Sign)
        {
            return Err(refusal());
        }
        Ok(parsed)
    }

    /// For each digit before the point, and for each after it, whether it is a `0`.
    fn digits(&self) -> [Vec<bool>; 2] {
        let mut sides = self.pieces.split(|piece| *piece == Piece::Point).map(|side| {
            let digit = |piece: &Piece| match piece {
                Piece::Digit { shows_zero } => Some(*shows_zero),
                _ => None,
            };
            side.iter().filter_map(digit).collect::<Vec<_>>()
        });
        [sides.next().unwrap_or_default(), sides.next().unwrap_or_default()]
    }
}

/// Whether a number is negative, and its digits with so many decimals. A float has only those that
/// are significant.
fn digits(value: &Datum, ty: &Type, decimals: usize) -> Result<(bool, String)> {
    let exact = match value {
        Datum::Int(number) => number.into(),
        Datum::Numeric(number) => number.clone(),
        Datum::Float(number) if number.is_finite() => {
            let significant: usize = if *ty == Float4 { 6 } else { 15 };
            let whole = format!("{:.0}", number.abs()).len();
            let decimals = decimals.min(significant.saturating_sub(whole));
            return Ok((number.is_sign_negative(), format!("{:.decimals$}", number.abs())));
        }
        _ => return Err(error!(InvalidArgument, "to_char takes only finite numbers")),
    };
    let rounded = decimal::round(&exact, decimals as i64);
    Ok((rounded.is_negative(), rounded.abs().to_plain_string()))
}

fn to_char(call: &Call) -> Result<Datum> {
    let template = Template::parse(call[1].text()?)?;
    let [before, after] = template.digits();
    let (is_negative, number) = digits(&call[0], &call.types[0], after.len())?;
    let (whole, fraction) = number.split_once('.').unwrap_or((&number, ""));
    if fraction.len() < after.len() {
        return Err(error!(Unsupported, "the pattern has more digits than the float holds")
            .with_hint("Cast the number to numeric."));
    }
    let overflows = whole.len() > before.len();
    let mut kept = if overflows { "#".repeat(after.len()) } else { fraction.into() };
    if template.is_bare {
        let wanted = after.iter().rposition(|shows_zero| *shows_zero).map_or(0, |last| last + 1);
        kept.truncate(kept.trim_end_matches('0').len().max(wanted));
    }
    let zeros =
        before.iter().position(|shows_zero| *shows_zero).map_or(0, |first| before.len() - first);
    let shown = match whole {
        _ if overflows => "#".repeat(before.len()),
        "0" if zeros == 0 && !kept.is_empty() => String::new(),
        _ => format!("{whole:0>zeros$}"),
    };

    let blank = if template.is_bare { "" } else { " " };
    let minus = if is_negative { "-" } else { blank };
    let sign = if is_negative { "-" } else { "+" };
    let mut leading_sign = match template
        .pieces
        .iter()
        .position(|piece| matches!(piece, Piece::Sign | Piece::Minus))
    {
        None => minus,
        Some(0) if template.pieces[0] == Piece::Sign => sign,
        Some(_) => "",
    };
    let padding = std::iter::repeat_n(None, before.len() - shown.len());
    let mut places = padding.chain(shown.chars().chain(kept.chars()).map(Some));
    let mut text = String::new();
    let mut has_begun = false;
    for (index, piece) in template.pieces.iter().enumerate() {
        let character = match piece {
            Piece::Digit { .. } => places.next().flatten(),
            Piece::Point => Some('.'),
            _ => None,
        };
        match (piece, character) {
            (_, Some(character)) => {
                text.push_str(std::mem::take(&mut leading_sign));
                text.push(character);
                has_begun = true;
            }
            (Piece::Group, _) if has_begun => text.push(','),
            (Piece::Sign, _) => text.push_str(if index > 0 { sign } else { "" }),
            (Piece::Minus, _) => text.push_str(minus),
            (Piece::Text(character), _) => text.push(*character),
            _ => text.push_str(blank),
        }
    }
    Ok(text.into())
}
