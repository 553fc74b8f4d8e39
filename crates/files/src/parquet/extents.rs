//! The least and the greatest value of each column of integers, as a file's footer gives them.

use parquet::arrow::arrow_reader::ArrowReaderMetadata;
use parquet::file::metadata::RowGroupMetaData;
use parquet::file::statistics::Statistics;

/// One for each stored column. `None` unless it holds signed integers, and each of its row groups
/// has statistics.
pub fn from_footer(metadata: &ArrowReaderMetadata) -> Vec<Option<[i64; 2]>> {
    let schema = metadata.parquet_schema();
    let fields = metadata.schema().fields();
    let mut extents = vec![None; fields.len()];
    for leaf in 0..schema.num_columns() {
        let column = schema.get_column_root_idx(leaf);
        if fields.get(column).is_some_and(|field| field.data_type().is_signed_integer()) {
            let groups = metadata.metadata().row_groups().iter();
            let groups = groups.filter(|group| group.num_rows() > 0);
            let each: Option<Vec<_>> = groups.map(|group| in_chunk(group, leaf)).collect();
            extents[column] = each.and_then(hull);
        }
    }
    extents
}

/// The least extent that covers all of these.
pub fn hull(extents: Vec<[i64; 2]>) -> Option<[i64; 2]> {
    extents.into_iter().reduce(|[a, b], [c, d]| [a.min(c), b.max(d)])
}

fn in_chunk(group: &RowGroupMetaData, leaf: usize) -> Option<[i64; 2]> {
    let extent = match group.columns().get(leaf)?.statistics()? {
        Statistics::Int32(known) => [*known.min_opt()?, *known.max_opt()?].map(i64::from),
        Statistics::Int64(known) => [*known.min_opt()?, *known.max_opt()?],
        _ => return None,
    };
    extent.is_sorted().then_some(extent)
}
