//! Tallies the cells of a block by their shapes. The first cell of each shape is parsed, and counts
//! for all.

use std::hint::select_unpredictable;

use fearless_simd::{Level, dispatch};

use super::shape::{self, Head, PREFIXES, Prefixes, Shape};
use super::{Given, Tally};
use crate::text::{Block, Span, Syntax};

const SLOTS: usize = 256;
/// How many cells tell what is usual in a column.
const TRIAL_CELLS: usize = 6;
/// Added to the shape of a cell that is in quotes.
const QUOTED: Shape = shape::LIMIT;
/// Stands for a shape that has not been found. No slot has it.
const UNKNOWN: Shape = Shape::MAX;

/// The shapes that one loop looks for. As a constant, it is compiled into that loop.
type ShapeKind = u8;
const SHORT_NUMBERS: ShapeKind = 0;
const WORDS: ShapeKind = 1;
const DATES: ShapeKind = 2;
const TIMESTAMPS: ShapeKind = 3;
const LITERALS: ShapeKind = 4;
const NUMBERS: ShapeKind = 5;
const ANY: ShapeKind = 6;

/// Counts the shapes of one column after another.
pub struct ShapeCounter {
    slots: Box<[Slot; SLOTS]>,
    /// The slots that are in use.
    used: Vec<usize>,
    scratch: String,
}

#[derive(Clone, Copy, Default)]
struct Slot {
    /// 0 in a free slot.
    shape: Shape,
    cells: u32,
    first_row: usize,
}

/// One column of a block, and where its cells are counted.
pub struct Column<'a> {
    pub block: &'a Block<'a>,
    pub position: usize,
    pub given: Given,
    pub null_texts: &'a [String],
    pub tally: &'a mut Tally,
}

impl Default for ShapeCounter {
    fn default() -> Self {
        Self { slots: Box::new([Slot::default(); SLOTS]), used: Vec::new(), scratch: String::new() }
    }
}

impl ShapeCounter {
    pub fn tally(&mut self, column: &mut Column<'_>) {
        // A loop that looks for one kind of shape is several times as fast as one for any.
        let is_counted = self.count_if_usual::<SHORT_NUMBERS>(column)
            || self.count_if_usual::<WORDS>(column)
            || self.count_if_usual::<DATES>(column)
            || self.count_if_usual::<TIMESTAMPS>(column)
            || self.count_if_usual::<LITERALS>(column)
            || self.count_if_usual::<NUMBERS>(column);
        if !is_counted {
            self.count::<ANY, true>(column);
        }
        self.flush(column);
    }

    /// Counts the column if its first cells have shapes of this kind.
    fn count_if_usual<const KIND: ShapeKind>(&mut self, column: &mut Column<'_>) -> bool {
        let Column { block, position, null_texts, .. } = *column;
        let finder = Finder::new(block);
        let spans = block.column(position).filter(|span| !span.range().is_empty());
        let is_known = |span| finder.shape_at::<KIND, true>(span) != UNKNOWN;
        let is_usual = spans.take(TRIAL_CELLS).all(is_known);
        let is_bare = !finder.may_be_quoted && !block.has_backslashes && null_texts.is_empty();
        match is_bare {
            _ if !is_usual => {}
            true => self.count::<KIND, false>(column),
            false => self.count::<KIND, true>(column),
        }
        is_usual
    }

    /// With `IS_WARY`, it looks out for quotes, backslashes and texts that stand for NULL.
    fn count<const KIND: ShapeKind, const IS_WARY: bool>(&mut self, column: &mut Column<'_>) {
        let level = Level::new();
        let mut first = 0;
        while let Some(row) =
            dispatch!(level, _ => self.count_known::<KIND, IS_WARY>(column, first))
        {
            self.count_unusual(column, row);
            first = row + 1;
        }
    }

    /// Counts from the row `first` on. Gives the row whose cell stops it, by being odd or by having
    /// a shape that is not in the first slot that it could have.
    #[inline(always)]
    fn count_known<const KIND: ShapeKind, const IS_WARY: bool>(
        &mut self,
        column: &Column<'_>,
        first: usize,
    ) -> Option<usize> {
        let block = column.block;
        let finder = Finder::new(block);
        let may_be_odd = IS_WARY && (block.has_backslashes || !column.null_texts.is_empty());
        let (spans, width, slots) = (block.spans(), block.width, &mut *self.slots);
        let mut at = first * width + column.position;
        loop {
            let span = *spans.get(at)?;
            let shape = finder.shape_at::<KIND, IS_WARY>(span);
            let slot = &mut slots[home(shape)];
            if slot.shape != shape || (may_be_odd && is_odd(column, span, &mut self.scratch)) {
                return Some(at / width);
            }
            slot.cells += 1;
            at += width;
        }
    }

    fn count_unusual(&mut self, column: &mut Column<'_>, row: usize) {
        let span = column.block.span(row, column.position);
        let shape = Finder::new(column.block).shape_at::<ANY, true>(span);
        if shape == UNKNOWN || is_odd(column, span, &mut self.scratch) {
            return self.parse(column, row);
        }
        if self.used.len() >= SLOTS / 2 {
            self.flush(column);
        }
        let mut at = home(shape);
        while ![0, shape].contains(&self.slots[at].shape) {
            at = (at + 1) % SLOTS;
        }
        if self.slots[at].shape == 0 {
            self.slots[at] = Slot { shape, cells: 0, first_row: row };
            self.used.push(at);
        }
        self.slots[at].cells += 1;
    }

    fn parse(&mut self, column: &mut Column<'_>, row: usize) {
        let cell = column.block.cell(column.block.span(row, column.position), &mut self.scratch);
        if let Some(cell) = cell.unless_null(column.null_texts) {
            column.tally.add(cell, column.block.line(row), column.given);
        }
    }

    fn flush(&mut self, column: &mut Column<'_>) {
        while let Some(at) = self.used.pop() {
            let Slot { cells, first_row, .. } = std::mem::take(&mut self.slots[at]);
            let tally = &mut Tally::default();
            self.parse(&mut Column { tally, ..*column }, first_row);
            column.tally.merge(tally, cells.into(), 0);
        }
    }
}

/// The first slot to try for a shape.
#[inline(always)]
fn home(shape: Shape) -> usize {
    (shape.wrapping_mul(0x9E37_79B1) >> 24) as usize
}

/// Whether a cell means more than its shape shows.
fn is_odd(column: &Column<'_>, span: Span, scratch: &mut String) -> bool {
    let Column { block, null_texts, .. } = column;
    let has_backslash = block.has_backslashes && block.text[span.range()].contains('\\');
    has_backslash || null_texts.iter().any(|null| null == block.cell(span, scratch).text)
}

/// Finds the shapes of a block's cells.
#[derive(Clone, Copy)]
struct Finder<'a> {
    bytes: &'a [u8],
    may_be_quoted: bool,
    prefixes: &'static Prefixes,
}

impl<'a> Finder<'a> {
    #[inline(always)]
    fn new(block: &Block<'a>) -> Self {
        let may_be_quoted = block.has_quoted_cells || block.syntax == Syntax::Json;
        Self { bytes: block.text.as_bytes(), may_be_quoted, prefixes: &PREFIXES }
    }

    /// [`UNKNOWN`] for a cell of another kind, or one that is too near the end of the text. Which
    /// cells are empty is seldom foreseeable, so that takes no branch.
    #[inline(always)]
    fn shape_at<const KIND: ShapeKind, const IS_WARY: bool>(self, span: Span) -> Shape {
        let range = span.range();
        let mut length = range.end - range.start;
        let is_quoted =
            IS_WARY && self.may_be_quoted && length > 0 && self.bytes[range.start] == b'"';
        let start = range.start + usize::from(is_quoted);
        length -= 2 * usize::from(is_quoted);
        let head = self.bytes.get(start..start + size_of::<Head>());
        let Some(head) = head.and_then(<[u8]>::first_chunk) else { return UNKNOWN };
        let found = match KIND {
            SHORT_NUMBERS => shape::short_number(head, length),
            WORDS => self.prefixes.words(head),
            DATES => shape::date(head, length),
            TIMESTAMPS => shape::timestamp(head, length),
            LITERALS => shape::literal(head, length),
            NUMBERS => shape::number(head, length),
            _ => self.prefixes.any(head, length),
        };
        select_unpredictable(length == 0, shape::EMPTY, found.unwrap_or(UNKNOWN))
            | (u32::from(is_quoted) * QUOTED)
    }
}
