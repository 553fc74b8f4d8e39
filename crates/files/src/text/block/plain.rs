//! Splits rows that have no quotes or escapes, without a look at each cell.
//!
//! The places of all separators and line feeds in some text are listed. If every last one of a row
//! is a line feed, and the text has no other, then the list is just where its cells end.

use fearless_simd::prelude::*;
use fearless_simd::{mask8x64, u8x64};

use super::Span;

/// How much is looked at in one step. A longer row is not plain.
const STEP_BYTES: usize = 8 << 10;
const VECTOR_BYTES: usize = 64;

/// How the rows are written.
#[derive(Clone, Copy)]
pub struct Plain {
    pub width: usize,
    pub separator: u8,
    /// A row that has this byte is not plain.
    pub escape: Option<u8>,
    /// A CR before the LF belongs to the line end. Any other CR is not plain.
    pub allows_crlf: bool,
}

/// How many of these a step has listed or met.
#[derive(Default)]
struct Found {
    ends: usize,
    line_feeds: usize,
    returns: usize,
}

impl Plain {
    /// Fills `cells` with those of some whole rows from `start` on, and gives their number. It may
    /// stop short of a row that is plain. `ends` is room to work in.
    #[inline(always)]
    pub fn split(
        self,
        simd: impl Simd,
        bytes: &[u8],
        start: usize,
        cells: &mut [Span],
        ends: &mut Vec<u32>,
    ) -> usize {
        ends.resize(STEP_BYTES + VECTOR_BYTES, 0);
        let found = self.list_ends(simd, bytes, start, ends);
        let rows = found.ends / self.width;
        let (mut line_feeds, mut returns) = (0, 0);
        for row in ends[..found.ends].chunks_exact(self.width) {
            let before = &bytes[..=row[self.width - 1] as usize];
            line_feeds += usize::from(before.ends_with(b"\n"));
            returns +=
                usize::from(found.returns > 0 && self.allows_crlf && before.ends_with(b"\r\n"));
        }
        let rows_that_fit = rows.min(cells.len() / self.width);
        if (line_feeds, found.line_feeds, found.returns) != (rows, rows, returns)
            || rows_that_fit == 0
        {
            return 0;
        }
        let cells = &mut cells[..rows_that_fit * self.width];
        cells[0] = Span { start: start as u32, end: ends[0] };
        for ((cell, before), end) in cells[1..].iter_mut().zip(&ends[..]).zip(&ends[1..]) {
            *cell = Span { start: before + 1, end: *end };
        }
        if returns > 0 {
            for last in cells[self.width - 1..].iter_mut().step_by(self.width) {
                last.end -= u32::from(bytes[last.range()].ends_with(b"\r"));
            }
        }
        rows_that_fit
    }

    /// Lists the separators and line feeds of one step, up to the vector that has an escape.
    #[inline(always)]
    fn list_ends<S: Simd>(self, simd: S, bytes: &[u8], start: usize, ends: &mut [u32]) -> Found {
        let mut found = Found::default();
        let vectors = bytes[start..].as_chunks::<VECTOR_BYTES>().0;
        // No text has the byte 0xFF.
        let escape = self.escape.unwrap_or(0xFF);
        let mut base = start as u32;
        for vector in &vectors[..vectors.len().min(STEP_BYTES / VECTOR_BYTES)] {
            let vector = u8x64::from_slice(simd, vector);
            let room = ends[found.ends..].first_chunk_mut();
            let Some(room) = room.filter(|_| !vector.simd_eq(escape).any_true()) else { break };
            let line_feeds = vector.simd_eq(b'\n');
            let marks = vector.simd_eq(self.separator) | line_feeds;
            found.ends += write_places(simd, marks, base, room);
            found.line_feeds += line_feeds.to_bitmask().count_ones() as usize;
            found.returns += vector.simd_eq(b'\r').to_bitmask().count_ones() as usize;
            base += VECTOR_BYTES as u32;
        }
        found
    }
}

/// Writes the place of each mark, counted from `base`, and gives their number. It writes a few more
/// than there are, since a loop of the exact length would be mispredicted each time.
#[inline(always)]
fn write_places<S: Simd>(
    simd: S,
    marks: mask8x64<S>,
    base: u32,
    room: &mut [u32; VECTOR_BYTES],
) -> usize {
    let mut bits = marks.to_bitmask();
    let count = bits.count_ones() as usize;
    #[cfg(target_arch = "x86_64")]
    if count <= 16 && simd.level().as_avx512().is_some() {
        let places = u8x64::from_fn(simd, |place| place as u8).compress(marks);
        let places = places.widen().0.widen().0;
        (places + base).store_slice(&mut room[..16]);
        return count;
    }
    for group in room.as_chunks_mut::<8>().0 {
        for place in group {
            *place = base + bits.trailing_zeros();
            bits &= bits.wrapping_sub(1);
        }
        if bits == 0 {
            break;
        }
    }
    count
}
