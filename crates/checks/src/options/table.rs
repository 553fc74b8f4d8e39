//! The one list of options. It feeds the parser, the command line's flags and the manual.

use std::marker::PhantomData;

use super::Scope::{self, OnePair, Only, Sides};
use super::kinds::{FunctionName as F, *};
use super::{Opt, OptionName, OptionSpec};

const OF_CONTENT: Scope =
    Only(&[F::Reconcile, F::Content, F::Keys, F::Buckets, F::Diff, F::Explain, F::Repair, F::All]);
const OF_VERDICTS: Scope =
    Only(&[F::Reconcile, F::Metric, F::Content, F::Keys, F::Profile, F::Rules, F::All]);
const OF_MANY: Scope = Only(&[F::All, F::Pairs, F::Repair, F::Structure]);
const OF_METRIC: Scope = Only(&[F::Metric]);

/// Declares a constant for each option, by which code reads it, and [`OPTIONS`].
macro_rules! options {
    ($($constant:ident = $name:literal: $kind:ty, $scope:expr, $help:literal;)*) => {
        $(pub const $constant: Opt<$kind> = Opt { name: OptionName($name), kind: PhantomData };)*

        pub const OPTIONS: &[OptionSpec] = &[
            $(OptionSpec { name: $name, kind: <$kind>::KIND, scope: $scope, help: $help }),*
        ];
    };
}

options! {
    PAIR = "pair": Text, OnePair, "A saved pair, in place of the two sides";
    KEY = "key": Names, Sides, "The key columns. Default: a primary key, else a unique index, else none";
    KEY_INDEX = "key_index": Text, Sides, "A unique index whose columns are the key";
    INFER_KEY = "infer_key": Flag, Only(&[F::Reconcile, F::Content, F::Buckets, F::Diff, F::Explain, F::All, F::Pairs]), "With no key, use columns that are unique on both sides and pair most rows. On by default in concord diff";
    COLUMNS = "columns": Names, Sides, "Compare only these columns";
    IGNORE_COLUMNS = "ignore_columns": Names, Sides, "Leave out these columns of either side; * stands for any text";
    MAPPING = "mapping": Assignments, Sides, "'source = target', each a column or an expression in that side's SQL";
    COMPARE_AS = "compare_as": Assignments, Sides, "'column = type': the type that a pair of columns is compared as";
    SOURCE_TIME_ZONE = "source_time_zone": List, Sides, "The zone of the source's zoneless timestamps, or 'column = zone'";
    TARGET_TIME_ZONE = "target_time_zone": List, Sides, "The zone of the target's zoneless timestamps, or 'column = zone'";
    FILTER = "filter": Conditions, Sides, "A condition for both sides, in each side's own SQL";
    SOURCE_FILTER = "source_filter": Conditions, Sides, "A condition in the source's own SQL";
    TARGET_FILTER = "target_filter": Conditions, Sides, "A condition in the target's own SQL";
    NORMALIZE = "normalize": Normalize, Sides, "When two values are equal: strict, standard (the default) or relaxed";
    IGNORE_CASE = "ignore_case": FlagOrNames, Sides, "Ignore letter case, everywhere or in these columns";
    TRIM = "trim": FlagOrNames, Sides, "Ignore leading and trailing spaces, everywhere or in these columns";
    EMPTY_IS_NULL = "empty_is_null": FlagOrNames, Sides, "Take '' for NULL, everywhere or in these columns";
    ALLOW_ROUNDING = "allow_rounding": FlagOrNames, Sides, "Accept what a narrower type has rounded or cut, everywhere or in these columns";
    DECIMALS = "decimals": Count<0, 1000>, Sides, "Round numbers to this many decimals first";
    TIME_PRECISION = "time_precision": Count<0, 9>, Sides, "Cut times to this many fraction digits first";
    TOLERANCE = "tolerance": Assignments, Sides, "'column = 0.01', 'column = 0.1%' or 'column = 2 seconds': differences to accept";
    ACCEPT = "accept": Text, OF_CONTENT, "A table or file of known differences, in the columns of reconcile_diff";
    MASK_COLUMNS = "mask_columns": Names, Sides, "Compare these columns, but show them as ***";
    MIN_ROWS = "min_rows": Count<0>, Only(&[F::Reconcile, F::Metric, F::Content, F::Keys, F::Columns, F::Profile, F::Rules, F::All]), "Fail when the source has fewer rows than this";
    SEPARATOR = "separator": Text, Sides, "A text file's separator";
    ENCODING = "encoding": Text, Sides, "A text file's encoding. Default: that of its byte-order mark, else UTF-8";
    HEADER_ROW = "header_row": Count<0>, Sides, "The line of a file that holds the header, or 0 if there is none";
    SHEET = "sheet": Text, Sides, "A workbook's sheet, by name or number, or the key of the rows in JSON";
    DATE_FORMAT = "date_format": List, Sides, "How a file writes dates: 'dd/MM/yyyy', or 'column = MM/dd/yyyy'";
    DECIMAL_MARK = "decimal_mark": List, Sides, "A file's decimal mark: '.' or ',', or 'column = ,'";
    NULL_TEXT = "null_text": List, Sides, "The texts that stand for NULL in a text file";
    QUOTING = "quoting": QuotingName, Sides, "How a text file quotes its cells: standard, backslash, none or copy";
    FOOTER_ROWS = "footer_rows": Count<0>, Sides, "How many lines at the end of a file are not data";
    BINARY_FORMAT = "binary_format": BinaryFormatName, Sides, "How a text file writes bytes: hex or base64";
    OPERATOR = "operator": Operator, OF_VERDICTS, "Pass when 'difference operator threshold'. Default: <=";
    THRESHOLD = "threshold": Number, OF_VERDICTS, "The difference to measure against. Default: 0";
    DIFFERENCE_TYPE = "difference_type": DifferenceType, OF_VERDICTS, "Whether the threshold is absolute, or a percent of the source";
    ON_FAIL = "on_fail": OnFail, Only(&[F::Reconcile, F::Metric, F::Schema, F::Structure, F::Content, F::Keys, F::Columns, F::Profile, F::Rules, F::All]), "What a verdict that is not a pass does: report (the default) gives its row, and error raises";
    GROUP_BY = "group_by": Names, Only(&[F::Metric, F::Content]), "Give a verdict for each value of these columns";
    WINDOW_COLUMN = "window_column": Text, Sides, "Check only the rows in a window of this column";
    WINDOW_FROM = "window_from": Text, Sides, "The window starts after this value";
    WINDOW_TO = "window_to": Text, Sides, "The window ends at this value";
    WINDOW_LAG = "window_lag": Text, Sides, "The window ends this long before the run's start";
    WINDOW_OVERLAP = "window_overlap": Text, Sides, "The window starts this much earlier";
    WINDOW_ROUND = "window_round": Text, Sides, "The window's end is rounded down to this, such as '1 hour'";
    WINDOW_FORMAT = "window_format": Text, Sides, "How a date is kept as text or a number, such as 'yyyyMMdd'";
    WINDOW_TIME_ZONE = "window_time_zone": Text, Sides, "The zone of the window's times, and of time templates";
    WINDOW_ADVANCE = "window_advance": WindowAdvance, Sides, "Whether a monitor's watermark moves on pass, or always";
    RECHECK = "recheck": TimeSpan, OF_CONTENT, "Wait for a replica's position, or else this long, and count the rows that have caught up as in flight";
    AUDIT_ROWS = "audit_rows": Count<0>, OF_CONTENT, "Compare this many random rows again from raw values, and raise an error if the hashes disagree";
    STRATEGY = "strategy": Strategy, Sides, "Where rows are hashed: auto (the default), pushdown or stream";
    BUCKETS = "buckets": Count<1, { 1 << 20 }>, OF_CONTENT, "How many buckets to split the rows into";
    INCREMENTAL = "incremental": Flag, OF_CONTENT, "Hash only the rows that may have changed since a run found them equal";
    RANGE_ROWS = "range_rows": Count<1>, OF_CONTENT, "About how many rows to compare under one snapshot. Default: as many as take a few seconds";
    TIMEOUT = "timeout": TimeSpan, Sides, "Give up after this long";
    METRIC = "metric": MetricName, OF_METRIC, "The figure to compare. Default: row_count";
    COLUMN_NAME = "column_name": Names, OF_METRIC, "The column that the metric is of";
    SOURCE_SQL = "source_sql": Text, OF_METRIC, "For custom: an aggregate or a SELECT in the source's SQL";
    TARGET_SQL = "target_sql": Text, OF_METRIC, "For custom: an aggregate or a SELECT in the target's SQL";
    EQUIVALENT_TYPES = "equivalent_types": Assignments, Only(&[F::Reconcile, F::Schema, F::Structure, F::All]), "'type = type': further types that match";
    RULES = "rules": List, Only(&[F::Rules]), "'source column >= target column', with any of = <> < <= > >=";
    MAX_DIFFS = "max_diffs": Count<1>, Only(&[F::Diff]), "Stop after this many rows";
    MAX_ROWS = "max_rows": Count<0>, Only(&[F::Preview]), "How many rows of each side to show. Default: 10";
    CHECKS = "checks": Names, Only(&[F::All]), "Any of schema, row_count, content (the default three), keys, columns, profile, structure, replication";
    TABLES = "tables": Names, OF_MANY, "Only these tables; * stands for any text";
    IGNORE_TABLES = "ignore_tables": Names, OF_MANY, "Leave out these tables of either side; * stands for any text";
    TABLE_MAPPING = "table_mapping": Assignments, OF_MANY, "'source table = target table', such as '* = RAW_*'";
    UNMATCHED_TABLES = "unmatched_tables": FailOrSkip, OF_MANY, "What a table on one side only does: fail (the default) or skip";
    INVALID_PAIRS = "invalid_pairs": FailOrSkip, OF_MANY, "What a pair that cannot be checked does: fail (the default) or skip";
}
