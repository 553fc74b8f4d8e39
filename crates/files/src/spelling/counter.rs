//! Tallies the cells of a block by their shapes. The first cell of each shape is parsed, and counts
//! for all.

use super::shape::{self, Head, PREFIXES, Shape};
use super::{Given, Tally};
use crate::text::{Block, Span, Syntax};

const SLOTS: usize = 256;
/// How many cells tell what is usual in a column.
const TRIAL_CELLS: usize = 6;
/// Added to the shape of a cell that is in quotes.
const QUOTED: Shape = shape::LIMIT;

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
        let prefixes = &*PREFIXES;
        // A loop that looks for one kind of shape is several times as fast as one for any.
        let is_counted = self.count_if_usual(column, shape::short_number)
            || self.count_if_usual(column, |head, _| prefixes.words(head))
            || self.count_if_usual(column, shape::date)
            || self.count_if_usual(column, shape::timestamp)
            || self.count_if_usual(column, shape::literal)
            || self.count_if_usual(column, shape::number);
        if !is_counted {
            self.count::<true>(column, |head, length| prefixes.any(head, length));
        }
        self.flush(column);
    }

    /// Counts the column if `find` knows the shapes of its first cells.
    fn count_if_usual(
        &mut self,
        column: &mut Column<'_>,
        find: impl Fn(&Head, usize) -> Option<Shape> + Copy,
    ) -> bool {
        let Column { block, position, null_texts, .. } = *column;
        let spans = block.column(position).filter(|span| !span.range().is_empty());
        let is_known = |span| shape_at::<true>(block, span, find).is_some();
        let is_usual = spans.take(TRIAL_CELLS).all(is_known);
        let is_bare = !may_be_quoted(block) && !block.has_backslashes && null_texts.is_empty();
        match is_bare {
            _ if !is_usual => {}
            true => self.count::<false>(column, find),
            false => self.count::<true>(column, find),
        }
        is_usual
    }

    /// With `IS_WARY`, it looks out for quotes, backslashes and texts that stand for NULL.
    #[inline(never)]
    fn count<const IS_WARY: bool>(
        &mut self,
        column: &mut Column<'_>,
        find: impl Fn(&Head, usize) -> Option<Shape> + Copy,
    ) {
        let block = column.block;
        let may_be_odd = IS_WARY && (block.has_backslashes || !column.null_texts.is_empty());
        for (row, span) in block.column(column.position).enumerate() {
            if may_be_odd && self.is_odd(column, span) {
                self.parse(column, row);
                continue;
            }
            match shape_at::<IS_WARY>(block, span, find) {
                Some(shape) if self.slots[home(shape)].shape == shape => {
                    self.slots[home(shape)].cells += 1;
                }
                shape => self.count_unusual(column, row, shape),
            }
        }
    }

    /// Whether a cell means more than its shape shows.
    fn is_odd(&mut self, column: &Column<'_>, span: Span) -> bool {
        let Column { block, null_texts, .. } = column;
        let has_backslash = block.has_backslashes && block.text[span.range()].contains('\\');
        has_backslash
            || null_texts.iter().any(|null| null == block.cell(span, &mut self.scratch).text)
    }

    /// Counts a cell whose shape is not known yet, or is not in the first slot that it could have.
    #[cold]
    fn count_unusual(&mut self, column: &mut Column<'_>, row: usize, shape: Option<Shape>) {
        let any = |head: &Head, length| PREFIXES.any(head, length);
        let span = column.block.span(row, column.position);
        let Some(shape) = shape.or_else(|| shape_at::<true>(column.block, span, any)) else {
            return self.parse(column, row);
        };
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

#[inline(always)]
fn may_be_quoted(block: &Block<'_>) -> bool {
    block.has_quoted_cells || block.syntax == Syntax::Json
}

/// `None` also for a cell that is too near the end of the text.
#[inline(always)]
fn shape_at<const IS_WARY: bool>(
    block: &Block<'_>,
    span: Span,
    find: impl Fn(&Head, usize) -> Option<Shape>,
) -> Option<Shape> {
    let (bytes, range) = (block.text.as_bytes(), span.range());
    let mut length = range.end - range.start;
    let is_quoted = IS_WARY && may_be_quoted(block) && length > 0 && bytes[range.start] == b'"';
    let start = range.start + usize::from(is_quoted);
    length -= 2 * usize::from(is_quoted);
    let found = find(bytes.get(start..start + size_of::<Head>())?.first_chunk()?, length);
    let shape = if length == 0 { Some(shape::EMPTY) } else { found };
    Some(shape? | (u32::from(is_quoted) * QUOTED))
}
