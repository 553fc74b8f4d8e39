//! Counts what the cells of one column could be.

use std::array::from_fn;

use concord_canon::calendar::{self, DAY, Stamp};

use super::date::{self, DateFormat, Order};
use super::number::{self, Currencies, MARKS, Mark};
use super::{Given, binary};
use crate::text::{Cell, Sort};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Tally {
    /// Those that are not NULL.
    pub cells: u64,
    pub booleans: u64,
    pub documents: u64,
    pub times: u64,
    /// JSON's strings, which are no numbers, booleans or documents whatever they look like.
    pub strings: u64,
    /// Those of them that look like one: `"5"`, `"true"`, `"[1]"`.
    pub lookalikes: u64,
    /// Bytes such as `\x0a1b`, and such as `a\x00b` or `b'a'`.
    pub prefixed_bytes: u64,
    pub escaped_bytes: u64,

    pub numbers: u64,
    /// Numbers that would lose something by being read as one: `007`, `+49 170 123`, `12E3`,
    /// and any string of JSON.
    pub codes: u64,
    /// For each mark, the cells that are numbers with it alone.
    pub marks: [u64; 2],
    /// For each mark, the first line with a number such as `1.234` or `1,234`.
    pub open_marks: [Option<u64>; 2],
    /// With each mark, the most digits before it, after it, and that are significant.
    pub digits: [[u32; 3]; 2],
    /// With each mark, whether any number has more than digits, that mark and a sign.
    pub is_dressed: [bool; 2],
    pub currencies: Currencies,

    pub dates: u64,
    /// Those that are not in the standard spelling.
    pub foreign_dates: u64,
    /// The cells that are dates with the day first alone, and with the month first alone.
    pub orders: [u64; 2],
    /// The first line with a date that hangs on the order, and that has no dots.
    pub open_order: Option<u64>,
    pub has_open_dots: bool,
    /// Those with a year of two digits; and of them, those that could be a version: `1.2.10`.
    pub short_years: u64,
    pub versions: u64,
    pub has_clock: bool,
    pub zoned: u64,
    pub has_nanos: bool,
}

impl Tally {
    pub fn add(&mut self, cell: Cell<'_>, line: u64, given: Given) {
        self.cells += 1;
        let string = u64::from(cell.sort == Sort::String);
        self.strings += string;
        let denoised =
            if cell.sort == Sort::Float { number::without_noise(cell.text) } else { None };
        let text = denoised.as_deref().unwrap_or(cell.text);
        if self.add_number(text, cell.sort, line).is_some() {
            self.lookalikes += string;
            return;
        }
        if binary::is_prefixed_hex(text) {
            self.prefixed_bytes += 1;
            return;
        }
        if text.starts_with('b') && binary::read_python(text).is_some() {
            self.escaped_bytes += 1;
        } else if memchr::memchr(b'\\', text.as_bytes()).is_some() {
            self.escaped_bytes += u64::from(binary::read_escaped(text).is_some());
        }
        match text.as_bytes() {
            [b'{', .., b'}'] | [b'[', .., b']'] => {
                self.documents += 1 - string;
                self.lookalikes += string;
            }
            [b'0'..=b'9', b':', ..] | [b'0'..=b'9', _, b':', ..] => {
                self.times += u64::from(date::clock(text).is_some());
            }
            _ if ["true", "false"].iter().any(|word| word.eq_ignore_ascii_case(text)) => {
                self.booleans += 1;
                self.lookalikes += string;
            }
            bytes if bytes.iter().take(32).any(u8::is_ascii_digit) => {
                match calendar::parse_timestamp(text) {
                    Some(stamp) => self.add_stamp(stamp, text.len() > 10),
                    None => self.add_foreign_date(text, line, given),
                }
            }
            _ => {}
        }
    }

    fn add_number(&mut self, text: &str, sort: Sort, line: u64) -> Option<()> {
        let written = number::Written::split(text)?;
        let is_whole = number::is_digits(written.body);
        let by_point = written.parts(Mark::Point);
        let same = is_whole || !sort.is_written();
        let readings = [by_point, if same { by_point } else { written.parts(Mark::Comma) }];
        let (whole, fraction) = readings[0].or(readings[1])?;
        self.numbers += 1;
        written.currency.into_iter().for_each(|sign| self.currencies.add(sign));
        match readings {
            [Some(_), None] => self.marks[0] += 1,
            [None, Some(_)] => self.marks[1] += 1,
            _ if !same && readings[0] != readings[1] => {
                self.open_marks[usize::from(written.body.contains(','))].get_or_insert(line);
            }
            _ => {}
        }
        let is_code = (whole.len() > 1 && whole.starts_with('0'))
            || (text.starts_with('+') && fraction.is_empty())
            || (!is_whole && fraction.is_empty() && whole.contains(' '))
            || (is_whole
                && written.exponent.is_some()
                && !text.trim_start_matches('-').contains(['+', '-']));
        self.codes += u64::from(sort == Sort::String || (is_code && sort.is_written()));
        let shift = i32::from(written.exponent.unwrap_or(0));
        for (index, (whole, fraction)) in
            readings.into_iter().enumerate().filter_map(|(index, parts)| Some((index, parts?)))
        {
            let before = whole.bytes().filter(u8::is_ascii_digit).count();
            let significant = match whole {
                "" | "0" => fraction.trim_start_matches('0').len(),
                _ => before + fraction.len(),
            };
            let seen = [before as i32 + shift, fraction.len() as i32 - shift, significant as i32];
            for (most, digits) in self.digits[index].iter_mut().zip(seen) {
                *most = (*most).max(digits.max(0) as u32);
            }
            self.is_dressed[index] |= written.is_dressed || before < whole.len();
        }
        Some(())
    }

    fn add_stamp(&mut self, stamp: Stamp, has_clock: bool) {
        self.dates += 1;
        self.has_clock |= has_clock || stamp.nanos % DAY != 0;
        self.zoned += u64::from(stamp.has_offset);
        self.has_nanos |= has_clock && stamp.nanos % 1000 != 0;
    }

    fn add_foreign_date(&mut self, text: &str, line: u64, given: Given) {
        let Some(written) = date::Written::split(text) else { return };
        let stamps = match given.dates {
            Some(DateFormat::First(order)) => [written.stamp(order); 2],
            _ => [Order::Day, Order::Month].map(|order| written.stamp(order)),
        };
        let Some(stamp) = stamps[0].or(stamps[1]) else { return };
        self.add_stamp(stamp, written.has_clock());
        self.foreign_dates += 1;
        self.short_years += u64::from(written.has_short_year());
        let is_padded = text.len() >= 8;
        self.versions += u64::from(written.has_short_year() && written.is_dotted && !is_padded);
        if stamps[0] == stamps[1] {
            return;
        }
        if let Some(impossible) = stamps.iter().position(Option::is_none) {
            self.orders[1 - impossible] += 1;
        }
        match written.is_dotted {
            true => self.has_open_dots = true,
            false => self.open_order = self.open_order.or(Some(line)),
        }
    }

    /// Adds the cells of another tally, each this many `times`. Its line 1 comes after `lines_before`
    /// others.
    pub fn merge(&mut self, other: &Self, times: u64, lines_before: u64) {
        let earlier = |known: Option<u64>, more: Option<u64>| {
            known.into_iter().chain(more.map(|line| line + lines_before)).min()
        };
        *self = Self {
            cells: self.cells + times * other.cells,
            booleans: self.booleans + times * other.booleans,
            documents: self.documents + times * other.documents,
            times: self.times + times * other.times,
            strings: self.strings + times * other.strings,
            lookalikes: self.lookalikes + times * other.lookalikes,
            prefixed_bytes: self.prefixed_bytes + times * other.prefixed_bytes,
            escaped_bytes: self.escaped_bytes + times * other.escaped_bytes,
            numbers: self.numbers + times * other.numbers,
            codes: self.codes + times * other.codes,
            marks: from_fn(|at| self.marks[at] + times * other.marks[at]),
            open_marks: from_fn(|at| earlier(self.open_marks[at], other.open_marks[at])),
            digits: from_fn(|mark| from_fn(|at| self.digits[mark][at].max(other.digits[mark][at]))),
            is_dressed: from_fn(|at| self.is_dressed[at] | other.is_dressed[at]),
            currencies: self.currencies.union(other.currencies),
            dates: self.dates + times * other.dates,
            foreign_dates: self.foreign_dates + times * other.foreign_dates,
            orders: from_fn(|at| self.orders[at] + times * other.orders[at]),
            open_order: earlier(self.open_order, other.open_order),
            has_open_dots: self.has_open_dots | other.has_open_dots,
            short_years: self.short_years + times * other.short_years,
            versions: self.versions + times * other.versions,
            has_clock: self.has_clock | other.has_clock,
            zoned: self.zoned + times * other.zoned,
            has_nanos: self.has_nanos | other.has_nanos,
        };
    }

    pub fn mark(&self) -> Option<Mark> {
        winner(self.marks).map(|index| MARKS[index])
    }

    pub fn order(&self) -> Option<Order> {
        winner(self.orders).map(|index| [Order::Day, Order::Month][index])
    }

    pub fn is_mostly(&self, count: u64) -> bool {
        count * 2 > self.cells
    }
}

fn winner(votes: [u64; 2]) -> Option<usize> {
    (votes[0] != votes[1]).then_some(usize::from(votes[1] > votes[0]))
}
