//! Large Snappy pages, of which a check reads only slices for the rows that differ.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, FixedSizeBinaryArray, Float64Array, Int64Array, RecordBatch, StringArray,
};
use datafusion::parquet::arrow::ArrowWriter;
use datafusion::parquet::basic::{Compression, Encoding};
use datafusion::parquet::file::properties::{WriterProperties, WriterVersion};

use super::Desk;

const ROWS: i64 = 9000;
const GROUP_ROWS: usize = 4000;

/// Each column of a row group is one page. With `changes`, that many rows in a hundred differ in
/// every column, as do the first and the last of each row group.
fn file(compression: Compression, version: WriterVersion, changes: Option<i64>) -> Vec<u8> {
    let is_at_an_end = |id: i64| (id + 1) % GROUP_ROWS as i64 <= 1 || id == ROWS - 1;
    let is_changed = |id: i64| changes.is_some_and(|some| id % 100 < some || is_at_an_end(id));
    let values = || (0..ROWS).map(|id| if is_changed(id) { -id - 1 } else { id });
    // One value is longer than a block of Snappy.
    let text = |n: i64| format!("{n} é").repeat(if n == 77 { 30_000 } else { n as usize % 23 });
    let texts: ArrayRef = Arc::new(StringArray::from_iter_values(values().map(text)));
    let gaps = values().map(|n| (n % 1000 != 500).then(|| text(n)));
    let fixed = values().map(|n| n.to_le_bytes().repeat(11));
    let columns: [(_, ArrayRef, _); 6] = [
        ("id", Arc::new(Int64Array::from_iter_values(0..ROWS)), false),
        ("required", Arc::clone(&texts), false),
        ("optional", texts, true),
        ("with_nulls", Arc::new(StringArray::from_iter(gaps)), true),
        ("fixed", Arc::new(FixedSizeBinaryArray::try_from_iter(fixed).unwrap()), true),
        ("small", Arc::new(Float64Array::from_iter_values(values().map(|n| n as f64))), true),
    ];
    let batch = RecordBatch::try_from_iter_with_nullable(columns).unwrap();
    let properties = WriterProperties::builder()
        .set_compression(compression)
        .set_writer_version(version)
        .set_dictionary_enabled(false)
        .set_encoding(Encoding::PLAIN)
        .set_max_row_group_row_count(Some(GROUP_ROWS))
        .set_data_page_size_limit(usize::MAX);
    let mut writer =
        ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties.build())).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

#[tokio::test]
async fn slices_of_snappy_pages_have_the_values_of_uncompressed_files() {
    let desk = Desk::new().await;
    let (old, new) = (WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0);
    for (changes, rows) in [(0, 6), (3, 273)] {
        let mut found = Vec::new();
        for compression in [Compression::UNCOMPRESSED, Compression::SNAPPY] {
            let source = desk.write("source.parquet", file(compression, old, None));
            let target = desk.write("target.parquet", file(compression, new, Some(changes)));
            found.push(desk.differences(&format!("{source}, {target}, key => 'id'")).await);
        }
        let in_small = found[0].iter().filter(|line| line.contains("|small|"));
        assert_eq!(in_small.count(), rows);
        assert!(found[0] == found[1]);
    }
}
