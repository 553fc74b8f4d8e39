//! The settings of one session, which `SET` changes and `SHOW` reads.

use std::collections::BTreeMap;
use std::time::Duration;

use arrow::array::timezone::Tz;
use concord_error::{Error, Result, error};

const MAX_SETTING_BYTES: usize = 1024;
const MAX_SETTINGS: usize = 200;

/// What `SET` may do to a setting.
#[derive(Clone, Copy)]
enum Rule {
    Fixed,
    /// Clients set it out of habit, and any value is as good as another here.
    Free,
    /// Gives the value to keep, or nothing for one that Concord would not honour.
    Checked(fn(&str) -> Option<String>),
}

/// Each setting's name, default and rule.
const KNOWN: &[(&str, &str, Rule)] = &[
    ("application_name", "", Rule::Free),
    ("bytea_output", "hex", Rule::Checked(|value| only(value, &["hex"]))),
    ("client_encoding", "UTF8", Rule::Checked(encoding)),
    ("client_min_messages", "notice", Rule::Free),
    ("DateStyle", "ISO, MDY", Rule::Checked(date_style)),
    ("default_table_access_method", "heap", Rule::Free),
    ("default_tablespace", "", Rule::Free),
    ("default_transaction_isolation", "read committed", Rule::Free),
    ("default_transaction_read_only", "off", Rule::Free),
    ("extra_float_digits", "1", Rule::Free),
    ("idle_in_transaction_session_timeout", "0", Rule::Free),
    ("integer_datetimes", "on", Rule::Fixed),
    ("IntervalStyle", "postgres", Rule::Checked(|value| only(value, &["postgres"]))),
    ("jit", "off", Rule::Free),
    ("lc_collate", "C", Rule::Fixed),
    ("lc_ctype", "C", Rule::Fixed),
    ("lc_messages", "C", Rule::Free),
    ("lc_monetary", "C", Rule::Free),
    ("lock_timeout", "0", Rule::Free),
    ("max_identifier_length", "255", Rule::Fixed),
    ("max_index_keys", "32", Rule::Fixed),
    ("row_security", "on", Rule::Free),
    ("search_path", "public", Rule::Free),
    ("server_encoding", "UTF8", Rule::Fixed),
    ("server_version", "15.0", Rule::Fixed),
    ("server_version_num", "150000", Rule::Fixed),
    ("standard_conforming_strings", "on", Rule::Checked(|value| only(value, &["on", "true"]))),
    ("statement_timeout", "0", Rule::Checked(|value| duration(value).map(duration_text))),
    ("synchronous_commit", "on", Rule::Free),
    ("TimeZone", "UTC", Rule::Checked(time_zone)),
    ("transaction_isolation", "read committed", Rule::Fixed),
    ("transaction_read_only", "off", Rule::Free),
    ("work_mem", "4MB", Rule::Free),
];

#[derive(Debug, Clone, Default)]
pub struct Settings {
    /// What the client asked for when it connected, which `RESET` goes back to.
    initial: BTreeMap<String, String>,
    session: BTreeMap<String, String>,
    /// Those of `SET LOCAL`, which last until the transaction ends.
    local: BTreeMap<String, String>,
}

impl Settings {
    pub fn get(&self, name: &str) -> Result<String> {
        let key = name.to_lowercase();
        let set = [&self.local, &self.session, &self.initial]
            .into_iter()
            .find_map(|values| values.get(&key));
        set.cloned()
            .or_else(|| find_known(name).map(|(_, default, _)| (*default).into()))
            .ok_or_else(|| unknown(name))
    }

    /// Sets a value, or with `None` goes back to the first one.
    pub fn set(&mut self, name: &str, value: Option<&str>, local: bool) -> Result<()> {
        let key = name.to_lowercase();
        let rule = match find_known(name) {
            Some((_, _, rule)) => *rule,
            // As in PostgreSQL, a dotted name is the client's own.
            None if key.contains('.') && !key.starts_with("datafusion.") => Rule::Free,
            None => return Err(unknown(name)),
        };
        let value = match (rule, value) {
            (Rule::Fixed, _) => {
                return Err(error!(InvalidArgument, "parameter \"{name}\" cannot be changed"));
            }
            (_, None) => None,
            (Rule::Free, Some(value)) => Some(value.to_owned()),
            (Rule::Checked(check), Some(value)) => Some(check(value).ok_or_else(|| {
                error!(InvalidArgument, "invalid value for parameter \"{name}\": \"{value}\"")
            })?),
        };
        let values = if local { &mut self.local } else { &mut self.session };
        match value {
            Some(value)
                if key.len() + value.len() > MAX_SETTING_BYTES || values.len() > MAX_SETTINGS =>
            {
                return Err(error!(LimitExceeded, "settings are too long or too many"));
            }
            Some(value) => values.insert(key.clone(), value),
            None => values.remove(&key),
        };
        if !local {
            self.local.remove(&key);
        }
        Ok(())
    }

    pub fn keep_as_initial(&mut self) {
        self.initial.append(&mut self.session);
    }

    pub fn reset(&mut self) {
        self.session.clear();
        self.local.clear();
    }

    pub fn end_transaction(&mut self) {
        self.local.clear();
    }

    pub fn all(&self) -> Vec<(&'static str, String)> {
        KNOWN.iter().map(|(name, ..)| (*name, self.get(name).unwrap_or_default())).collect()
    }

    pub fn statement_timeout(&self) -> Option<Duration> {
        duration(&self.get("statement_timeout").ok()?).filter(|timeout| !timeout.is_zero())
    }

    pub fn search_path(&self) -> Vec<String> {
        let path = self.get("search_path").unwrap_or_default();
        let names = path.split(',').map(|name| name.trim().trim_matches('"'));
        names.filter(|name| !["", "$user"].contains(name)).map(String::from).collect()
    }
}

/// A setting's name as PostgreSQL spells it.
pub fn spelling(name: &str) -> &str {
    find_known(name).map_or(name, |(name, ..)| name)
}

fn find_known(name: &str) -> Option<&'static (&'static str, &'static str, Rule)> {
    KNOWN.iter().find(|(known, ..)| known.eq_ignore_ascii_case(name))
}

fn unknown(name: &str) -> Error {
    error!(UndefinedObject, "unrecognized configuration parameter \"{name}\"")
        .suggesting(name, KNOWN.iter().map(|(name, ..)| *name))
}

/// The first of several spellings, if the value is one of them.
fn only(value: &str, spellings: &[&str]) -> Option<String> {
    spellings.iter().any(|known| known.eq_ignore_ascii_case(value)).then(|| spellings[0].into())
}

fn encoding(value: &str) -> Option<String> {
    // SQL_ASCII asks for the server's bytes as they are.
    only(value.trim_matches('\''), &["UTF8", "UTF-8", "UNICODE", "SQL_ASCII"])
}

fn date_style(value: &str) -> Option<String> {
    let is_iso = |part: &str| only(part.trim(), &["ISO", "MDY", "DMY", "YMD"]).is_some();
    value.split(',').all(is_iso).then(|| "ISO, MDY".into())
}

fn time_zone(value: &str) -> Option<String> {
    // POSIX counts hours west of Greenwich, and JDBC sends a fixed offset in that form.
    let posix = value.strip_prefix("GMT").or_else(|| value.strip_prefix("UTC"));
    let zone = match posix.and_then(|offset| offset.split_at_checked(1)) {
        Some(("+", offset)) => format!("-{offset:0>2}"),
        Some(("-", offset)) => format!("+{offset:0>2}"),
        _ => chrono_tz::TZ_VARIANTS
            .iter()
            .map(|zone| zone.name())
            .find(|name| name.eq_ignore_ascii_case(value))
            .unwrap_or(value)
            .to_owned(),
    };
    zone.parse::<Tz>().is_ok().then_some(zone)
}

/// Milliseconds, or a number with a unit.
fn duration(value: &str) -> Option<Duration> {
    let parsed = value.trim().parse().map(Duration::from_millis).ok();
    let parsed = parsed.or_else(|| humantime::parse_duration(value).ok());
    parsed.filter(|duration| duration.as_millis() <= i32::MAX as u128)
}

fn duration_text(duration: Duration) -> String {
    match duration.as_micros().div_ceil(1000) {
        0 => "0".into(),
        ms if ms % 60_000 == 0 => format!("{}min", ms / 60_000),
        ms if ms % 1000 == 0 => format!("{}s", ms / 1000),
        ms => format!("{ms}ms"),
    }
}
