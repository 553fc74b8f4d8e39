//! Decompresses Snappy's raw format, a stretch at a time.
//!
//! The usual compressors take their input in blocks of 64 KiB, and no copy reaches from one block
//! into another. So a block can be decompressed by itself, once it is known where it starts. No
//! library tells that, which is why this decoder is here.

use std::hint::select_unpredictable;

use fearless_simd::{Level, dispatch};

pub const BLOCK_BYTES: usize = 1 << 16;
/// No element gives more than this for each of its bytes.
const MAX_EXPANSION: usize = 22;

/// The lowest two bits of an element's first byte, its tag, give its kind.
const LITERAL: usize = 0;
const SHORT_COPY: usize = 1;
const COPY: usize = 2;
const FAR_COPY: usize = 3;
/// A longer literal has its length in the bytes after its tag.
const MAX_SHORT_LITERAL: usize = 60;
const MAX_COPY: usize = 64;

/// A place between two elements: how many bytes have been read, and how many written.
#[derive(Debug, Clone, Copy, Default)]
pub struct Position {
    pub read: usize,
    pub written: usize,
}

/// The length that a stream has once it is decompressed, and its elements.
pub fn split_length(stream: &[u8]) -> Option<(usize, &[u8])> {
    varint(stream).filter(|(length, elements)| *length <= elements.len() * MAX_EXPANSION)
}

/// A number in up to five bytes of seven bits each, the lowest first, and the bytes after it.
pub fn varint(bytes: &[u8]) -> Option<(usize, &[u8])> {
    let last = bytes.iter().take(5).position(|byte| byte & 0x80 == 0)?;
    let (digits, rest) = bytes.split_at(last + 1);
    Some((digits.iter().rfold(0, |high, byte| high << 7 | usize::from(byte & 0x7f)), rest))
}

/// Fills `output` from all the elements of a stream. Gives the offset in `input` of each block and
/// of the end, or no offsets if the blocks are not independent. `None` if the stream is corrupt.
pub fn decompress(input: &[u8], output: &mut [u8]) -> Option<Vec<u32>> {
    let mut offsets = vec![0];
    let mut at = Position::default();
    while at.written < output.len() {
        let end = output.len().min(at.written + BLOCK_BYTES);
        let block = &mut output[at.written..end];
        match advance(input, block, Position { written: 0, ..at }, block.len()) {
            Some(Position { read, .. }) => {
                at = Position { read, written: end };
                offsets.push(read.try_into().ok()?);
            }
            None => {
                at = advance(input, output, at, output.len())?;
                offsets.clear();
            }
        }
    }
    (at.read == input.len()).then_some(offsets)
}

/// Decompresses until `output` has at least `wanted` bytes. It may overwrite what lies after those.
/// `None` if an element is cut off, or reaches outside `output`.
pub fn advance(input: &[u8], output: &mut [u8], at: Position, wanted: usize) -> Option<Position> {
    dispatch!(Level::new(), _ => all_elements(input, output, at, wanted))
}

#[inline(always)]
fn all_elements(
    input: &[u8],
    output: &mut [u8],
    mut at: Position,
    wanted: usize,
) -> Option<Position> {
    loop {
        at = common_elements(input, output, at, wanted);
        if at.written >= wanted {
            return Some(at);
        }
        at = any_element(input, output, at)?;
    }
}

/// Takes short literals and plain copies, for as long as both buffers have room to spare. Each is
/// moved as a fixed number of bytes, which takes no call, and the next one overwrites the excess.
#[inline(always)]
fn common_elements(input: &[u8], output: &mut [u8], at: Position, wanted: usize) -> Position {
    let Position { mut read, mut written } = at;
    while written < wanted
        && written + 2 * MAX_COPY <= output.len()
        && let Some(next) = input.get(read..).and_then(<[u8]>::first_chunk::<{ MAX_COPY + 4 }>)
    {
        let mut literal_bytes = 0;
        if usize::from(next[0]) & 3 == LITERAL {
            let length = usize::from(next[0] >> 2) + 1;
            if length > MAX_SHORT_LITERAL {
                break;
            }
            output[written..written + 32].copy_from_slice(&next[1..33]);
            if length > 32 {
                output[written + 32..written + 64].copy_from_slice(&next[33..65]);
            }
            literal_bytes = 1 + length;
            read += literal_bytes;
            written += length;
        }
        let tag = usize::from(next[literal_bytes]);
        let kind = tag & 3;
        if kind == LITERAL {
            continue;
        }
        let word = u16::from_le_bytes([next[literal_bytes + 1], next[literal_bytes + 2]]).into();
        let (length, distance) = select_unpredictable(
            kind == SHORT_COPY,
            short_copy(tag, word & 0xff),
            ((tag >> 2) + 1, word),
        );
        if kind == FAR_COPY || distance > written || distance < length {
            break;
        }
        let from = written - distance;
        output.copy_within(from..from + 16, written);
        if length > 16 {
            output.copy_within(from + 16..from + MAX_COPY, written + 16);
        }
        read += 1 + kind;
        written += length;
    }
    Position { read, written }
}

/// The length and the distance of a copy of two bytes.
#[inline]
fn short_copy(tag: usize, second_byte: usize) -> (usize, usize) {
    ((tag >> 2 & 7) + 4, (tag >> 5) << 8 | second_byte)
}

/// Takes one element of any kind, with all its bounds checked.
fn any_element(input: &[u8], output: &mut [u8], at: Position) -> Option<Position> {
    let (tag, rest) = input.get(at.read..)?.split_first()?;
    let tag = usize::from(*tag);
    let number = |bytes: usize| {
        Some(rest.get(..bytes)?.iter().rfold(0, |high, byte| high << 8 | usize::from(*byte)))
    };
    let length_in_tag = (tag >> 2) + 1;
    let ((length, distance), bytes) = match tag & 3 {
        LITERAL => {
            let bytes = length_in_tag.saturating_sub(MAX_SHORT_LITERAL);
            let length = if bytes == 0 { length_in_tag } else { number(bytes)? + 1 };
            let literal = rest.get(bytes..bytes + length)?;
            output.get_mut(at.written..at.written + length)?.copy_from_slice(literal);
            let read = at.read + 1 + bytes + length;
            return Some(Position { read, written: at.written + length });
        }
        SHORT_COPY => (short_copy(tag, number(1)?), 1),
        COPY => ((length_in_tag, number(2)?), 2),
        _ => ((length_in_tag, number(4)?), 4),
    };
    let from = at.written.checked_sub(distance).filter(|_| distance > 0)?;
    let end = at.written + length;
    let output = output.get_mut(..end)?;
    // A copy may overlap itself, and then repeats what it has just written.
    let mut written = at.written;
    while written < end {
        let count = (written - from).min(end - written);
        output.copy_within(from..from + count, written);
        written += count;
    }
    Some(Position { read: at.read + 1 + bytes, written })
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{Rng, SeedableRng};

    use super::*;

    fn unpacked(stream: &[u8]) -> Option<(Vec<u8>, Vec<u32>)> {
        let (length, elements) = split_length(stream)?;
        let mut output = vec![0xAA; length];
        decompress(elements, &mut output).map(|offsets| (output, offsets))
    }

    /// Runs of noise, of one short pattern, and of earlier bytes.
    fn sample(random: &mut StdRng, length: usize) -> Vec<u8> {
        let mut bytes = vec![0];
        while bytes.len() < length {
            let most = [8, 70, 400][random.random_range(0..3)];
            let reach = [0, 9, 3000, 60_000][random.random_range(0..4)];
            let distance = random.random_range(0..=reach).min(bytes.len());
            for _ in 0..random.random_range(1..most) {
                let earlier = bytes.get(bytes.len() - distance).copied();
                bytes.push(earlier.unwrap_or_else(|| random.random()));
            }
        }
        bytes.truncate(length);
        bytes
    }

    #[test]
    fn each_block_of_the_reference_compressor_can_be_read_alone() {
        let mut random = StdRng::seed_from_u64(1);
        for length in [0, 1, 200, BLOCK_BYTES, 3 * BLOCK_BYTES + 77] {
            let bytes = sample(&mut random, length);
            let stream = snap::raw::Encoder::new().compress_vec(&bytes).unwrap();
            let (whole, offsets) = unpacked(&stream).unwrap();
            assert!(whole == bytes);
            assert_eq!(offsets.len(), length.div_ceil(BLOCK_BYTES) + 1);
            for (block, offset) in bytes.chunks(BLOCK_BYTES).zip(offsets) {
                let input = &split_length(&stream).unwrap().1[offset as usize..];
                let mut output = vec![0; BLOCK_BYTES];
                advance(input, &mut output, Position::default(), block.len()).unwrap();
                assert!(output.starts_with(block));
            }
        }
    }

    #[test]
    fn a_copy_may_reach_into_an_earlier_block() {
        let bytes = sample(&mut StdRng::seed_from_u64(2), BLOCK_BYTES);
        let length = [0x85, 0x80, 0x04];
        let literal_tag = [61 << 2, 0xff, 0xff];
        let far_copy = [4 << 2 | FAR_COPY as u8, 0, 0, 1, 0];
        let (whole, offsets) =
            unpacked(&[&length[..], &literal_tag, &bytes, &far_copy].concat()).unwrap();
        assert!(whole == [&bytes, &bytes[..5]].concat());
        assert!(offsets.is_empty());
    }

    #[test]
    fn a_damaged_stream_is_read_or_refused_as_the_reference_does() {
        let mut random = StdRng::seed_from_u64(3);
        let whole = snap::raw::Encoder::new().compress_vec(&sample(&mut random, 2000)).unwrap();
        for _ in 0..5000 {
            let mut stream = whole.clone();
            stream[random.random_range(2..whole.len())] = random.random();
            stream.truncate(random.random_range(2..8 * whole.len()));
            let expected = snap::raw::Decoder::new().decompress_vec(&stream).ok();
            assert!(unpacked(&stream).map(|(bytes, _)| bytes) == expected, "{stream:?}");
        }
    }
}
