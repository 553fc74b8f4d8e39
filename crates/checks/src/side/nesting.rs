//! Which of a table's nested fields are columns of a check.
//!
//! A nested document is one JSON column until an option names a path into it. Then all its members
//! take its place, so that those that nobody named are still compared, or missed.

use concord_federation::adapter::Dataset;

use crate::options::*;

/// Filters and masks are not here: they can name any path without changing what is compared.
const OPTIONS_THAT_NAME_COLUMNS: &[OptionName] = &[
    KEY.name,
    COLUMNS.name,
    IGNORE_COLUMNS.name,
    MAPPING.name,
    COMPARE_AS.name,
    SOURCE_TIME_ZONE.name,
    TARGET_TIME_ZONE.name,
    IGNORE_CASE.name,
    TRIM.name,
    EMPTY_IS_NULL.name,
    TOLERANCE.name,
    GROUP_BY.name,
    WINDOW_COLUMN.name,
    COLUMN_NAME.name,
    RULES.name,
];

/// The positions of the dataset's columns that the check has.
pub fn columns_of_check(dataset: &dyn Dataset, options: &Options) -> Vec<usize> {
    let texts = OPTIONS_THAT_NAME_COLUMNS.iter().flat_map(|option| options.written(*option));
    let texts: Vec<_> = texts.map(|text| text.to_lowercase().replace('"', "")).collect();
    let is_entered = |name: &str| {
        let path = name.to_lowercase() + ".";
        let is_in_a_name = |last: char| last.is_alphanumeric() || "_.".contains(last);
        texts.iter().any(|text| {
            text.match_indices(&path).any(|(at, _)| !text[..at].ends_with(is_in_a_name))
        })
    };
    let columns = &dataset.info().columns;
    let mut is_unfolded = vec![false; columns.len()];
    for parent in (0..columns.len()).filter_map(|column| dataset.parent(column)) {
        is_unfolded[parent] = is_entered(&columns[parent].name);
    }
    let is_shown = |column: &usize| {
        dataset.parent(*column).is_none_or(|parent| is_unfolded[parent]) && !is_unfolded[*column]
    };
    (0..columns.len()).filter(is_shown).collect()
}
