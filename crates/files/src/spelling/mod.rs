//! Decides how a column's numbers and dates are spelled, and brings them to the standard spelling.
//!
//! The evidence is, in this order: what the user gave, the column's own cells, that column in the
//! table's other files, and the file's other columns. The values of the other side are never
//! evidence, since a reading chosen to agree with them would hide a fault.

mod binary;
mod counter;
mod date;
mod number;
mod shape;
mod tally;

use concord_canon::{Kind, calendar};
use concord_error::{Result, error};
use serde::{Deserialize, Serialize};

pub use self::binary::BinaryFormat;
pub use self::counter::{Column, ShapeCounter};
use self::date::{DateFormat, FIRST_SHORT_YEAR, Order};
pub use self::date::{EpochUnit, is_date};
pub use self::number::{Currencies, Mark, is_number};
pub use self::tally::Tally;
use crate::text::{Cell, Sort};

/// What the user's options say of a column.
#[derive(Debug, Clone, Copy, Default)]
pub struct Given {
    pub mark: Option<Mark>,
    pub dates: Option<DateFormat>,
    pub binary: Option<BinaryFormat>,
}

/// What a check reads a column as.
#[derive(Debug, Clone, Copy)]
pub struct ReadAs {
    pub kind: Kind,
    /// Its partner has currency signs too, and not all are the same, so a number keeps its sign.
    pub keeps_currency: bool,
    /// The user has asked for JSON, so a string that holds a document is read as that document.
    pub opens_strings: bool,
}

impl From<Kind> for ReadAs {
    fn from(kind: Kind) -> Self {
        Self { kind, keeps_currency: false, opens_strings: false }
    }
}

/// What all the columns of a file agree on.
#[derive(Debug, Clone, Copy, Default)]
pub struct Habits {
    mark: Option<Mark>,
    order: Option<Order>,
}

impl Habits {
    pub fn of(tallies: &[Tally]) -> Self {
        fn agreed<T: PartialEq>(mut opinions: impl Iterator<Item = T>) -> Option<T> {
            opinions.next().filter(|first| opinions.all(|other| other == *first))
        }
        let numbers = tallies.iter().filter(|own| own.is_mostly(own.numbers) && own.codes == 0);
        // Dates with dots have the day first everywhere, so they say nothing of the others.
        let dates = tallies.iter().filter(|own| own.is_mostly(own.dates) && !own.has_open_dots);
        Self {
            mark: agreed(numbers.filter_map(Tally::mark)),
            order: agreed(dates.filter_map(Tally::order)),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Spelling {
    AsItIs,
    Number {
        mark: Mark,
        is_exact: bool,
        keeps_currency: bool,
    },
    Date {
        format: DateFormat,
        is_given: bool,
    },
    Time,
    Json {
        opens_strings: bool,
    },
    /// With no format, a cell is its own bytes unless it is in the standard spelling.
    Binary(Option<BinaryFormat>),
    EscapedBytes,
}

impl Spelling {
    /// A cell that is not in this spelling stays as it is.
    pub fn read<'a>(self, cell: Cell<'a>, out: &'a mut String) -> &'a str {
        let (text, is_written) = (cell.text, cell.sort.is_written());
        let respelled = match self {
            Self::Number { is_exact: true, .. } if cell.sort == Sort::Float => {
                number::without_noise(text)
            }
            Self::Number { mark, keeps_currency, .. } if is_written => {
                let is_plain =
                    |byte: u8| byte.is_ascii_digit() || (byte == b'.' && mark == Mark::Point);
                if text.bytes().all(is_plain) {
                    return text;
                }
                out.clear();
                let Some(written) = number::Written::split(text) else { return text };
                match (written.write(mark, out), written.currency.filter(|_| keeps_currency)) {
                    (None, _) => return text,
                    (Some(()), None) => return out,
                    (Some(()), Some(sign)) => {
                        concord_canon::number::parse(out).map(|amount| format!("{sign}{amount}"))
                    }
                }
            }
            Self::Date { format, is_given } if calendar::parse_timestamp(text).is_none() => {
                format.read(text, is_given)
            }
            Self::Time if calendar::parse_time(text).is_none() => match date::clock(text) {
                Some((nanos, None)) => Some(calendar::format_time(nanos)),
                _ => None,
            },
            Self::Json { opens_strings: true } if text.starts_with(['{', '[']) => None,
            Self::Json { .. } if cell.sort == Sort::String => serde_json::to_string(text).ok(),
            Self::Binary(Some(format)) => format.read(text),
            Self::EscapedBytes => binary::read_python(text).or_else(|| binary::read_escaped(text)),
            _ => None,
        };
        match respelled {
            Some(respelled) => {
                *out = respelled;
                out
            }
            None => text,
        }
    }
}

/// All that is known of one column of one file.
pub struct Clues<'a> {
    pub name: &'a str,
    pub given: Given,
    pub own: &'a Tally,
    /// Of that column in all the files.
    pub total: &'a Tally,
    pub habits: Habits,
    pub has_semicolons: bool,
}

impl Clues<'_> {
    /// The spelling in which the column holds values of a kind.
    pub fn spelling(&self, read_as: ReadAs) -> Result<Spelling> {
        let ReadAs { kind, keeps_currency, opens_strings } = read_as;
        Ok(match kind {
            _ if kind.is_number() => Spelling::Number {
                mark: self.mark(kind)?,
                is_exact: kind.is_exact_number(),
                keeps_currency,
            },
            Kind::Date | Kind::Timestamp { .. } => match self.date_format()? {
                _ if self.own.foreign_dates == 0 && self.own.dates == self.own.cells => {
                    Spelling::AsItIs
                }
                format => Spelling::Date { format, is_given: self.given.dates.is_some() },
            },
            Kind::Time { .. } => Spelling::Time,
            Kind::Json => Spelling::Json { opens_strings },
            Kind::Binary { .. } => match self.given.binary {
                None if self.total.escaped_bytes > 0 => Spelling::EscapedBytes,
                format => Spelling::Binary(format),
            },
            _ => Spelling::AsItIs,
        })
    }

    fn mark(&self, kind: Kind) -> Result<Mark> {
        let known = self.given.mark.or(self.own.mark()).or(self.total.mark()).or(self.habits.mark);
        let has_few_decimals =
            kind.is_whole() || matches!(kind, Kind::Decimal { scale: Some(..3), .. });
        match (known, self.own.open_marks, self.has_semicolons) {
            (Some(mark), ..) => Ok(mark),
            // No comma is in doubt, and a point is the standard.
            (None, [_, None], false) | (None, [None, None], true) => Ok(Mark::Point),
            // The mark that goes with the separator would not be the one in the cells, and the
            // partner has no room for three decimals.
            (None, [None, Some(_)], false) if has_few_decimals => Ok(Mark::Point),
            (None, [Some(_), None], true) if has_few_decimals => Ok(Mark::Comma),
            (None, [point, comma], _) => {
                let (line, example) = comma.map_or((point, "1.234"), |line| (Some(line), "1,234"));
                Err(self.doubt("numbers", line, "decimal_mark").with_hint(format!(
                    "A number like {example} may have decimals or thousands. \
                     Give decimal_mark => '.' or ','."
                )))
            }
        }
    }

    fn date_format(&self) -> Result<DateFormat> {
        let own = self.own;
        let order =
            own.order().or(self.total.order()).or(self.habits.order.filter(|_| !own.has_open_dots));
        match (self.given.dates, order, own.open_order) {
            (Some(format), ..) => Ok(format),
            _ if own.dates == 0
                && own.is_mostly(own.numbers)
                && own.digits.iter().any(|most| most[0] == 5) =>
            {
                Ok(DateFormat::Serial)
            }
            (None, Some(order), _) => Ok(DateFormat::First(order)),
            // Whatever is left has dots, or reads alike in any order.
            (None, None, None) => Ok(DateFormat::First(Order::Day)),
            (None, None, line) => Err(self.doubt("dates", line, "date_format").with_hint(
                "A date like 03/04/2026 may be in March or in April. \
                 Give date_format => 'dd/MM/yyyy' or 'MM/dd/yyyy'.",
            )),
        }
    }

    /// It shows no value, since the column may be masked.
    fn doubt(&self, what: &str, line: Option<u64>, option: &str) -> concord_error::Error {
        let place = line.filter(|line| *line > 0).map(|line| format!(", as on line {line},"));
        error!(
            Ambiguous,
            "the {what} of column \"{}\"{} can be read in two ways, and {option} is not given",
            self.name,
            place.unwrap_or_default()
        )
    }

    /// What a reader of the verdict should know about reading the column in this spelling.
    pub fn notes(&self, spelling: Spelling) -> Vec<String> {
        let (own, mut notes) = (self.own, Vec::new());
        match spelling {
            Spelling::Number { mark, keeps_currency, .. } => {
                if mark == Mark::Comma && (own.marks[1] > 0 || own.open_marks[1].is_some()) {
                    notes.push("read with a decimal comma".to_owned());
                }
                if own.is_dressed[mark as usize] && !keeps_currency {
                    notes.push("read without thousands separators and currency signs".into());
                }
            }
            Spelling::Date { format: DateFormat::Serial, .. } => {
                notes.push("read as a spreadsheet's serial dates".into());
            }
            Spelling::Date { format: DateFormat::First(order), is_given } => {
                if own.open_order.is_some() || own.has_open_dots {
                    let first = if order == Order::Month { "month" } else { "day" };
                    notes.push(format!("dates read with the {first} first"));
                }
                let is_counts = !is_given && own.is_mostly(own.numbers);
                if let (true, Some(unit)) = (is_counts, EpochUnit::with_digits(own.digits[0][0])) {
                    let unit = unit.word();
                    notes.push(format!("its numbers are times only with date_format => '{unit}'"));
                }
                if own.short_years > 0 {
                    let last = FIRST_SHORT_YEAR + 99;
                    notes.push(format!("two-digit years read as {FIRST_SHORT_YEAR} to {last}"));
                }
            }
            Spelling::Binary(None) if own.cells > 0 && own.prefixed_bytes == 0 => {
                notes
                    .push("read as the bytes of its text, since binary_format is not given".into());
            }
            _ => {}
        }
        notes
    }

    /// The narrowest type that holds every cell, with no doubt and no loss.
    pub fn holds(&self) -> Holds {
        let own = self.own;
        let all = |count: u64| count == own.cells;
        if own.cells == 0 {
            Holds::Nothing
        } else if all(own.booleans) && own.strings == 0 {
            Holds::Booleans
        } else if all(own.numbers) && own.codes == 0 && self.total.currencies.count() <= 1 {
            match self.mark(Kind::NUMERIC).map(|mark| mark as usize) {
                Ok(mark) if own.marks[1 - mark] == 0 => Holds::Numbers(own.digits[mark]),
                _ => Holds::Texts,
            }
        } else if all(own.dates) && own.versions == 0 && (own.zoned == 0 || all(own.zoned)) {
            let is_sure = match self.date_format() {
                Ok(DateFormat::First(order)) => own.orders[usize::from(order != Order::Month)] == 0,
                Ok(_) => own.foreign_dates == 0,
                Err(_) => false,
            };
            match is_sure && !own.has_nanos {
                true if own.has_clock => Holds::Timestamps { zoned: own.zoned > 0 },
                true => Holds::Dates,
                false => Holds::Texts,
            }
        } else {
            Holds::Texts
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Holds {
    Nothing,
    Booleans,
    /// As [`Tally::digits`].
    Numbers([u32; 3]),
    Dates,
    Timestamps {
        zoned: bool,
    },
    Texts,
}

impl Holds {
    pub fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::Nothing, only) | (only, Self::Nothing) => only,
            (Self::Numbers(a), Self::Numbers(b)) => {
                Self::Numbers([0, 1, 2].map(|at| a[at].max(b[at])))
            }
            (Self::Dates, stamps @ Self::Timestamps { zoned: false })
            | (stamps @ Self::Timestamps { zoned: false }, Self::Dates) => stamps,
            _ if self == other => self,
            _ => Self::Texts,
        }
    }

    /// With its name in SQL. `None` for text.
    pub fn kind(self) -> Option<(Kind, String)> {
        Some(match self {
            Self::Booleans => (Kind::Boolean, "boolean".into()),
            Self::Numbers([..=18, 0, _]) => (Kind::BIGINT, "bigint".into()),
            Self::Numbers([whole, scale, _]) if whole + scale <= 38 => (
                Kind::Decimal { precision: Some(38), scale: Some(scale) },
                format!("numeric(38,{scale})"),
            ),
            Self::Numbers([..=308, ..=307, ..=17]) => (Kind::DOUBLE, "double precision".into()),
            Self::Dates => (Kind::Date, "date".into()),
            Self::Timestamps { zoned } => (
                Kind::Timestamp { digits: None, zoned },
                if zoned { "timestamptz" } else { "timestamp" }.into(),
            ),
            _ => return None,
        })
    }
}
