//! Writes the digests of a batch of rows in few bytes, for a cache or a message.
//!
//! Most batches have integer keys, no groups and no second digest. Such a row is its digest and one
//! number, of no more bytes than the batch needs, that tells how far its key and its bucket are
//! from the batch's least. Any other batch has whole digests.

use super::RowDigest;
use super::digest::DIGEST_BYTES;

/// The least key, the least bucket, and the two sizes of a [`Frame`].
const FRAME_BYTES: usize = 14;
/// A row is written and read as this many bytes, of which the next row takes over the last.
const ROOM_BYTES: usize = size_of::<u64>() + size_of::<u128>();

/// What the rows of a batch are told from.
#[derive(Clone, Copy)]
struct Frame {
    least_key: i64,
    least_bucket: i32,
    bucket_bits: u8,
    /// [`DIGEST_BYTES`] if they are whole.
    row_bytes: u8,
}

impl Frame {
    const WHOLE: Self =
        Self { least_key: 0, least_bucket: 0, bucket_bits: 0, row_bytes: DIGEST_BYTES as u8 };

    fn around(digests: &[RowDigest]) -> Option<Self> {
        let (mut keys, mut buckets) = ([i64::MAX, i64::MIN], [i32::MAX, i32::MIN]);
        for digest in digests {
            let is_plain = digest.group == 0 && digest.decisive == 0;
            let key = i64::try_from(digest.key_id).ok().filter(|_| is_plain)?;
            keys = [keys[0].min(key), keys[1].max(key)];
            buckets = [buckets[0].min(digest.bucket), buckets[1].max(digest.bucket)];
        }
        let key_bits = u64::BITS - keys[1].abs_diff(keys[0]).leading_zeros();
        let bucket_bits = u32::BITS - buckets[1].abs_diff(buckets[0]).leading_zeros();
        Some(Self {
            least_key: keys[0],
            least_bucket: buckets[0],
            bucket_bits: bucket_bits as u8,
            row_bytes: (u64::BITS + key_bits + bucket_bits).div_ceil(8) as u8,
        })
    }

    fn is_whole(self) -> bool {
        usize::from(self.row_bytes) == DIGEST_BYTES
    }

    fn to_bytes(self) -> Vec<u8> {
        let sizes = [self.bucket_bits, self.row_bytes];
        [&self.least_key.to_le_bytes()[..], &self.least_bucket.to_le_bytes(), &sizes].concat()
    }

    /// The frame that some bytes start with, and the rest of them.
    fn split_off(bytes: &[u8]) -> Option<(Self, &[u8])> {
        let (key, rest) = bytes.split_first_chunk()?;
        let (bucket, rest) = rest.split_first_chunk()?;
        let (&[bucket_bits, row_bytes], rest) = rest.split_first_chunk()?;
        let (least_key, least_bucket) = (i64::from_le_bytes(*key), i32::from_le_bytes(*bucket));
        let frame = Self { least_key, least_bucket, bucket_bits, row_bytes };
        let is_short = (size_of::<u64>()..ROOM_BYTES).contains(&row_bytes.into());
        (bucket_bits <= 32 && (is_short || frame.is_whole())).then_some((frame, rest))
    }

    #[inline]
    fn write(self, digest: &RowDigest, room: &mut [u8]) {
        let key = (digest.key_id as i64).abs_diff(self.least_key);
        let bucket = digest.bucket.abs_diff(self.least_bucket);
        let place = u128::from(key) << self.bucket_bits | u128::from(bucket);
        room[..8].copy_from_slice(&digest.row.to_le_bytes());
        room[8..ROOM_BYTES].copy_from_slice(&place.to_le_bytes());
    }

    #[inline]
    fn read(self, room: &[u8]) -> Option<RowDigest> {
        let (row, place) = room.split_first_chunk()?;
        let place =
            u128::from_le_bytes(*place.first_chunk()?) & ((1 << (8 * (self.row_bytes - 8))) - 1);
        let bucket = place as u64 & ((1 << self.bucket_bits) - 1);
        Some(RowDigest {
            key_id: self.least_key.wrapping_add_unsigned((place >> self.bucket_bits) as u64).into(),
            bucket: self.least_bucket.wrapping_add_unsigned(bucket as u32),
            row: u64::from_le_bytes(*row),
            ..RowDigest::default()
        })
    }
}

impl RowDigest {
    pub fn pack(digests: &[Self]) -> Vec<u8> {
        let frame = Frame::around(digests).unwrap_or(Frame::WHOLE);
        let row_bytes = usize::from(frame.row_bytes);
        let mut bytes = frame.to_bytes();
        bytes.resize(FRAME_BYTES + digests.len() * row_bytes + ROOM_BYTES, 0);
        for (row, digest) in digests.iter().enumerate() {
            let room = &mut bytes[FRAME_BYTES + row * row_bytes..];
            match frame.is_whole() {
                true => room[..DIGEST_BYTES].copy_from_slice(&digest.to_bytes()),
                false => frame.write(digest, room),
            }
        }
        bytes
    }

    /// `None` for bytes that [`Self::pack`] cannot have made.
    pub fn unpack(bytes: &[u8]) -> Option<impl Iterator<Item = Self>> {
        let (frame, rows) = Frame::split_off(bytes)?;
        let row_bytes = usize::from(frame.row_bytes);
        let length = rows.len().checked_sub(ROOM_BYTES)?;
        let read = move |row: usize| match frame.is_whole() {
            true => Some(Self::from_bytes(&rows[row * row_bytes..])),
            false => frame.read(&rows[row * row_bytes..]),
        };
        length.is_multiple_of(row_bytes).then(|| (0..length / row_bytes).filter_map(read))
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{Rng, SeedableRng};

    use super::*;

    #[test]
    fn digests_come_back_as_they_were_however_far_apart() {
        let random = &mut StdRng::seed_from_u64(1);
        for case in 0..2000 {
            let [key_shift, bucket_shift] = [128, 32].map(|bits| random.random_range(0..bits));
            let digest = |_| RowDigest {
                group: (case % 7 == 0).into(),
                key_id: random.random::<i128>() >> key_shift,
                row: random.random(),
                decisive: (case % 11 == 0).into(),
                bucket: random.random::<i32>() >> bucket_shift,
            };
            let digests: Vec<_> = (0..case % 9).map(digest).collect();
            let bytes = RowDigest::pack(&digests);
            assert_eq!(Vec::from_iter(RowDigest::unpack(&bytes).unwrap()), digests);
            assert!(RowDigest::unpack(&bytes[..bytes.len() - 1]).is_none());
        }
    }

    #[test]
    fn rows_in_the_order_of_their_key_take_eleven_bytes_each() {
        let digest = |row: i32| RowDigest {
            key_id: (5_000_000 + row).into(),
            bucket: 900 + row / 100,
            ..RowDigest::default()
        };
        assert_eq!(RowDigest::pack(&Vec::from_iter((0..8192).map(digest))).len() / 8192, 11);
    }
}
