//! Looks at many bytes at a time. Each answer has a bit for each byte, the first in the lowest.
//!
//! Every CPU has vectors of 16 bytes. Wider ones are chosen as the program runs, by `fearless_simd`.

use fearless_simd::prelude::*;
use fearless_simd::u8x64;
use wide::u8x16;

/// 16 bytes of a text. Past its end they are NUL.
#[derive(Clone, Copy)]
pub struct Vector(u8x16);

impl Vector {
    pub const BYTES: usize = 16;

    #[inline(always)]
    pub fn load(bytes: &[u8], at: usize) -> Self {
        Self(u8x16::from(padded(bytes, at)))
    }

    #[inline(always)]
    pub fn equal_to(self, byte: u8) -> u32 {
        self.equal_to_each([byte; Self::BYTES])
    }

    /// The same, with another byte for each place.
    #[inline(always)]
    pub fn equal_to_each(self, bytes: [u8; Self::BYTES]) -> u32 {
        self.0.simd_eq(u8x16::from(bytes)).to_bitmask()
    }

    /// The bytes from `first` to `last`.
    #[inline(always)]
    pub fn between(self, first: u8, last: u8) -> u32 {
        self.within([first; Self::BYTES], [last; Self::BYTES])
    }

    /// The same, with other ends for each byte.
    #[inline(always)]
    pub fn within(self, first: [u8; Self::BYTES], last: [u8; Self::BYTES]) -> u32 {
        let clamped = self.0.max(u8x16::from(first)).min(u8x16::from(last));
        clamped.simd_eq(self.0).to_bitmask()
    }

    #[inline(always)]
    pub fn digits(self) -> u32 {
        self.between(b'0', b'9')
    }
}

/// `N` bytes from `at` on, with NUL for those past the end.
#[inline(always)]
pub fn padded<const N: usize>(bytes: &[u8], at: usize) -> [u8; N] {
    #[cold]
    fn pad<const N: usize>(rest: &[u8]) -> [u8; N] {
        std::array::from_fn(|at| rest.get(at).copied().unwrap_or(0))
    }
    let rest = bytes.get(at..).unwrap_or_default();
    rest.first_chunk().copied().unwrap_or_else(|| pad(rest))
}

/// The value of 1 to 8 digits at `start`, of which the first is not 0.
#[inline(always)]
pub fn short_integer(bytes: &[u8], start: usize, length: usize) -> Option<i64> {
    let head = padded(bytes, start);
    let digits = Vector::load(bytes, start).digits().trailing_ones() as usize;
    if !(1..=digits.min(8)).contains(&length) || head[0] == b'0' {
        return None;
    }
    // Neighbours are joined: digits into pairs, those into fours, and those into one.
    let ones = (u64::from_le_bytes(head) << (64 - 8 * length)) & 0x0F0F_0F0F_0F0F_0F0F;
    let pairs = (ones * 10 + (ones >> 8)) & 0x00FF_00FF_00FF_00FF;
    let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_FFFF_0000_FFFF;
    Some(((fours & 0xFFFF) * 10_000 + (fours >> 32)) as i64)
}

/// The positions in a text of four bytes, in order. None of the four is NUL. Unlike `memchr`, it
/// does not start again after each, so it suits bytes that come every few positions.
pub struct Positions<'a, S: Simd> {
    bytes: &'a [u8],
    wanted: [u8x64<S>; 4],
    /// The end of the bytes that `found` is about.
    end: usize,
    found: u64,
}

impl<'a, S: Simd> Positions<'a, S> {
    const STEP: usize = u64::BITS as usize;

    /// Of those from `start` on.
    #[inline(always)]
    pub fn new(simd: S, bytes: &'a [u8], start: usize, wanted: [u8; 4]) -> Self {
        let [a, b, c, d] = wanted;
        let wanted = [
            u8x64::splat(simd, a),
            u8x64::splat(simd, b),
            u8x64::splat(simd, c),
            u8x64::splat(simd, d),
        ];
        Self { bytes, wanted, end: start, found: 0 }
    }

    #[inline(always)]
    fn find_in(&self, step: &[u8; u64::BITS as usize]) -> u64 {
        let [a, b, c, d] = self.wanted;
        let bytes = u8x64::from_slice(a.simd, step);
        (bytes.simd_eq(a) | bytes.simd_eq(b) | bytes.simd_eq(c) | bytes.simd_eq(d)).to_bitmask()
    }
}

impl<S: Simd> Iterator for Positions<'_, S> {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        while self.found == 0 {
            let rest = self.bytes.get(self.end..)?;
            self.found = match rest.first_chunk() {
                Some(step) => self.find_in(step),
                None => self.find_in(&padded(rest, 0)),
            };
            self.end += Self::STEP;
        }
        let position = self.end - Self::STEP + self.found.trailing_zeros() as usize;
        self.found &= self.found - 1;
        Some(position)
    }
}
