//! The settings that each request carries, whatever the login's profile says.
//!
//! Invariant: no query runs under a setting that could cut a result short or change how a value is
//! spelled. A login that may not change such a setting is refused.

use std::collections::HashMap;
use std::time::Duration;

use concord_dialects::clickhouse::quote_text;
use concord_error::{Result, error};

use super::reply::{END_MARK, FORMAT, ROW_MARK};
use crate::limits::stricter;

/// The parameters of a request.
pub type Parameters = Vec<(&'static str, String)>;

/// How the rows of a table whose engine merges them are read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Merging {
    /// As the table will hold them once it has merged. Merges never cross partitions.
    WithinPartitions,
    /// As a plain `SELECT … FINAL` gives them.
    AcrossPartitions,
    AsStored,
}

/// What answers rest on.
const REQUIRED: &[(&str, &str)] = &[
    // Under `break` and `any`, a query that meets a limit gives a part of its answer.
    ("distinct_overflow_mode", "throw"),
    ("group_by_overflow_mode", "throw"),
    ("join_overflow_mode", "throw"),
    ("read_overflow_mode", "throw"),
    ("read_overflow_mode_leaf", "throw"),
    ("result_overflow_mode", "throw"),
    ("set_overflow_mode", "throw"),
    ("sort_overflow_mode", "throw"),
    ("timeout_overflow_mode", "throw"),
    ("timeout_overflow_mode_leaf", "throw"),
    ("transfer_overflow_mode", "throw"),
    // Rows that are left out, added or stale.
    ("limit", "0"),
    ("offset", "0"),
    ("extremes", "0"),
    ("skip_unavailable_shards", "0"),
    ("apply_deleted_mask", "1"),
    ("use_query_cache", "0"),
    ("use_skip_indexes_if_final", "0"),
    ("empty_result_for_aggregation_by_empty_set", "0"),
    // The meaning of our SQL.
    ("count_distinct_implementation", "uniqExact"),
    ("enable_positional_arguments", "1"),
    // The spelling of values.
    ("date_time_output_format", "iso"),
    ("output_format_decimal_trailing_zeros", "0"),
    ("output_format_json_quote_64bit_integers", "0"),
    ("output_format_json_quote_64bit_floats", "0"),
    ("output_format_json_quote_decimals", "0"),
    ("output_format_json_quote_denormals", "1"),
    ("output_format_json_escape_forward_slashes", "0"),
    ("output_format_json_named_tuples_as_objects", "1"),
    ("output_format_json_skip_null_value_in_named_tuples", "0"),
    ("bool_true_representation", "true"),
    ("bool_false_representation", "false"),
    ("print_pretty_type_names", "0"),
];

/// The shape of a reply. These are not looked up, since some hold tabs and line breaks.
const LAYOUT: &[(&str, &str)] = &[
    ("default_format", FORMAT),
    ("format_custom_escaping_rule", "Escaped"),
    ("format_custom_field_delimiter", "\t"),
    ("format_custom_row_before_delimiter", ROW_MARK),
    ("format_custom_row_after_delimiter", "\n"),
    ("format_custom_row_between_delimiter", ""),
    ("format_custom_result_before_delimiter", ""),
    ("format_custom_result_after_delimiter", END_MARK),
    ("format_tsv_null_representation", "\\N"),
];

/// What helps, and is left alone where the login has a constraint on it.
const PREFERRED: &[(&str, &str)] = &[
    ("cancel_http_readonly_queries_on_client_close", "1"),
    // Lists of keys, and the hashing of a wide row.
    ("max_query_size", "16777216"),
    ("max_ast_elements", "2000000"),
    ("max_expanded_ast_elements", "5000000"),
    // Keeps a balancer from dropping a query that is silent until it ends.
    ("send_progress_in_http_headers", "1"),
];

const FINAL: &str = "final";
const FINAL_BY_PARTITION: &str = "do_not_merge_across_partitions_select_final";
const TIME_LIMIT: &str = "max_execution_time";
const READ_ONLY: &str = "readonly";
const PROGRESS_INTERVAL: &str = "http_headers_progress_interval_ms";
/// Our HTTP client takes 100 headers in all.
const MAX_PROGRESS_HEADERS: u32 = 60;
const MIN_PROGRESS_INTERVAL: Duration = Duration::from_secs(10);

/// A setting as the login has it.
struct Current<'a> {
    value: &'a str,
    is_locked: bool,
    is_bounded: bool,
}

impl Merging {
    /// Reads the URL's parameter `final`.
    pub fn parse(text: Option<&str>) -> Result<Self> {
        match text {
            None | Some("true" | "1") => Ok(Self::WithinPartitions),
            Some("across_partitions") => Ok(Self::AcrossPartitions),
            Some("false" | "0") => Ok(Self::AsStored),
            _ => Err(error!(InvalidArgument, "final must be true, false or across_partitions")),
        }
    }
}

/// Asks for the login's settings. It runs under those very settings, so it gives one line that no
/// limit on rows can cut.
pub fn query() -> String {
    let listed = REQUIRED.iter().chain(PREFERRED).map(|(name, _)| *name);
    let others = [FINAL, FINAL_BY_PARTITION, TIME_LIMIT, READ_ONLY, PROGRESS_INTERVAL];
    let names: Vec<_> = listed.chain(others).map(quote_text).collect();
    format!(
        "SELECT arrayStringConcat(groupArray(concat(name, ',', toString(readonly), ',', \
         toString(toUInt8(min IS NOT NULL OR max IS NOT NULL)), ',', value)), ';') \
         FROM system.settings WHERE name IN ({}) FORMAT TabSeparatedRaw",
        names.join(", ")
    )
}

/// What to send with each request, given the answer to [`query`].
pub fn to_send(answer: &str, merging: Merging, timeout: Duration) -> Result<Parameters> {
    let current = parse(answer.lines().next().unwrap_or_default());
    let read_only = current
        .get(READ_ONLY)
        .ok_or_else(|| error!(Source, "the server did not list its settings as ClickHouse does"))?;
    if read_only.value == "1" {
        return Err(error!(
            PermissionDenied,
            "a login with readonly = 1 may not change any setting"
        )
        .with_detail("Concord needs some for exact answers, such as final.")
        .with_hint("ALTER USER <login> SETTINGS readonly = 2, which forbids writes too."));
    }
    if !current.contains_key(FINAL) && merging != Merging::AsStored {
        return Err(error!(Unsupported, "the server is too old to have the setting final")
            .with_hint("Add final=false to the URL to read the rows as they are stored."));
    }
    let flag = |is_on| if is_on { "1" } else { "0" };
    let merges = [
        (FINAL, flag(merging != Merging::AsStored)),
        (FINAL_BY_PARTITION, flag(merging == Merging::WithinPartitions)),
    ];
    let mut parameters: Parameters =
        LAYOUT.iter().map(|(name, value)| (*name, (*value).to_owned())).collect();
    for (name, value) in REQUIRED.iter().chain(&merges) {
        // One that seems right is sent too: `limit` reads as 0 whatever it is, and profiles change.
        // The server takes a locked setting at the value that it has.
        let Some(setting) = current.get(name) else { continue };
        if setting.is_locked && setting.value != *value {
            return Err(error!(PermissionDenied, "the login may not change setting \"{name}\"")
                .with_hint(format!("Concord needs it to be {value}, or changeable.")));
        }
        parameters.push((name, (*value).to_owned()));
    }

    let server_limit = current.get(TIME_LIMIT).and_then(|limit| limit.value.parse().ok());
    let server_limit = server_limit.and_then(|limit| Duration::try_from_secs_f64(limit).ok());
    let mut preferred: Parameters =
        PREFERRED.iter().map(|(name, value)| (*name, (*value).to_owned())).collect();
    if stricter(server_limit.unwrap_or_default(), timeout).is_none() {
        preferred.push((TIME_LIMIT, (timeout.as_secs() + 1).to_string()));
    }
    if read_only.value == "0" {
        preferred.push((READ_ONLY, "2".into()));
    }
    let interval = (timeout / MAX_PROGRESS_HEADERS).max(MIN_PROGRESS_INTERVAL);
    parameters.push((PROGRESS_INTERVAL, interval.as_millis().to_string()));
    let is_free = |name| current.get(name).is_some_and(|set| !set.is_locked && !set.is_bounded);
    parameters.extend(preferred.into_iter().filter(|(name, _)| is_free(*name)));
    Ok(parameters)
}

fn parse(line: &str) -> HashMap<&str, Current<'_>> {
    let mut settings = HashMap::new();
    for setting in line.split(';') {
        if let [name, locked, bounded, value] = setting.splitn(4, ',').collect::<Vec<_>>()[..] {
            let (is_locked, is_bounded) = (locked != "0", bounded != "0");
            settings.insert(name, Current { value, is_locked, is_bounded });
        }
    }
    settings
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sent(answer: &str) -> Result<HashMap<&'static str, String>> {
        let parameters = to_send(answer, Merging::WithinPartitions, Duration::from_secs(60))?;
        Ok(parameters.into_iter().collect())
    }

    #[test]
    fn a_stricter_limit_is_kept_and_a_locked_setting_that_matters_is_refused() {
        let usual = sent("readonly,0,0,0;final,0,0,0;max_execution_time,0,0,0").unwrap();
        assert_eq!([&usual[READ_ONLY], &usual[FINAL], &usual[TIME_LIMIT]], ["2", "1", "61"]);
        let strict = "readonly,1,0,2;final,1,0,1;max_execution_time,0,0,30;max_query_size,0,1,9";
        let strict = sent(strict).unwrap();
        for name in [READ_ONLY, TIME_LIMIT, "max_query_size"] {
            assert!(!strict.contains_key(name), "{name}");
        }
        let locked = sent("readonly,0,0,0;final,0,0,0;result_overflow_mode,1,0,break");
        assert!(locked.unwrap_err().message.contains("result_overflow_mode"));
    }
}
