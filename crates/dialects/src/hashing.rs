//! The pieces of SQL from which canonical text, digests and buckets are built.

use concord_canon::{ColumnType, Reading};

use crate::native::NativeHash;
use crate::quote_with;
use crate::selftest::Probe;

/// Every argument is SQL. A method named `…_text` returns SQL for text in the canonical spelling
/// of `concord_canon`, and may take its argument to be other than NULL unless it says otherwise.
pub trait Hashing: Send + Sync {
    /// The longest text that an expression may build, in bytes, where that is a real limit.
    fn max_text_bytes(&self) -> Option<usize> {
        None
    }

    /// Values of each type for the self-test.
    fn samples(&self) -> Vec<Sample>;

    /// Questions for the self-test that [`Self::samples`] cannot put.
    fn own_probes(&self) -> Vec<Probe> {
        Vec::new()
    }

    /// What keeps the planner from working out the self-test's answers by itself.
    fn run_time_truth(&self) -> RunTimeTruth {
        RunTimeTruth { condition: "RAND() < 2", from: "" }
    }

    /// Whether Concord's tests run this SQL on the real engine. If not, each check first holds it
    /// to some of the table's rows.
    fn is_tested_on_real_servers(&self) -> bool {
        false
    }

    /// A faster hash, for when every side of a check has it.
    fn native(&self) -> Option<&dyn NativeHash> {
        None
    }

    /// Whether a value of this type can stand in a row's text itself, and not only as its MD5.
    fn fits_in_row(&self, _ty: &ColumnType) -> bool {
        true
    }

    /// For a column that may hold values which [`Self::text`] or the MD5 would not see unchanged.
    fn escape(&self, _operand: &str, _ty: &ColumnType) -> Option<Escape> {
        None
    }

    /// A text constant of printable ASCII with no backslash.
    fn constant(&self, text: &str) -> String {
        quote_with('\'', text)
    }

    /// Joins any number of texts, none of them NULL. It must never cut the result.
    fn concat(&self, texts: &[String]) -> String;

    /// Whether joining passes over a NULL in silence. A column that is declared `NOT NULL` is then
    /// not taken at its word.
    fn skips_nulls(&self) -> bool {
        false
    }

    /// Joins the texts of each field and puts `|` after it, where that is cheaper than [`Self::concat`].
    fn separated(&self, _fields: &[Vec<String>]) -> Option<String> {
        None
    }

    /// A column of text, JSON or a type without a rule, as Unicode text with no `CHAR` padding,
    /// in a collation under which `REPLACE` is exact. `None` keeps the hash local.
    fn text(&self, operand: &str, ty: &ColumnType) -> Option<String>;

    fn char_length(&self, text: &str) -> String {
        format!("CHAR_LENGTH({text})")
    }

    /// Whether [`Self::char_length`] counts the code points of a column of this type.
    fn counts_code_points(&self, _ty: &ColumnType) -> bool {
        true
    }

    fn is_empty(&self, text: &str) -> String {
        format!("{} = 0", self.char_length(text))
    }

    /// Removes trailing spaces, and leading ones too with `both`.
    fn trim(&self, text: &str, both: bool) -> String {
        if both { format!("LTRIM(RTRIM({text}))") } else { format!("RTRIM({text})") }
    }

    /// Upper-cases a text of ASCII. In any other text it may change ASCII letters, and nothing else.
    fn upper_ascii(&self, text: &str) -> String;

    fn replace(&self, text: &str, from: &str, to: &str) -> String {
        format!("REPLACE({text}, {}, {})", self.constant(from), self.constant(to))
    }

    /// A condition: the text is 32 hexadecimal digits, with all the usual hyphens or none, and with
    /// both braces or none.
    fn is_uuid(&self, _text: &str) -> Option<String> {
        None
    }

    /// `1` or `0`.
    fn boolean_text(&self, operand: &str) -> String {
        format!("CASE WHEN {operand} THEN {} ELSE {} END", self.constant("1"), self.constant("0"))
    }

    /// An exact number with no exponent, no trailing zeros and a digit before the point. `scale`
    /// is the expression's own, where it has one.
    fn number_text(&self, number: &str, scale: Option<u32>) -> String;

    /// An exact number with just `decimals` decimals, rounded half away from zero.
    fn fixed_text(&self, _number: &str, _decimals: u32) -> Option<String> {
        None
    }

    /// Rounds an exact number half away from zero.
    fn round(&self, number: &str, decimals: u32) -> String {
        format!("ROUND({number}, {decimals})")
    }

    /// A float operand as a double.
    fn double(&self, operand: &str) -> String;

    fn double_constant(&self, value: f64) -> String {
        format!("{value:e}")
    }

    fn natural_log(&self, double: &str) -> String {
        format!("LN({double})")
    }

    /// Two to a power, which is from -1,000 to 1,000 wherever the result is used.
    fn power_of_two(&self, exponent: &str) -> String {
        format!("POWER({}, {exponent})", self.double_constant(2.0))
    }

    /// Every digit of a double that holds an integer below 2^55.
    fn whole_double_text(&self, double: &str) -> String;

    /// `NaN`, `Infinity` or `-Infinity`; `None` where the engine has none of them.
    fn special_float_text(&self, _double: &str) -> Option<String> {
        None
    }

    /// A float's shortest decimal, rounded if asked, and whether that is always its canonical
    /// spelling. Where it is not, it must still spell that same number.
    fn float_decimal_text(
        &self,
        _operand: &str,
        _single: bool,
        _round_to: Option<u32>,
    ) -> Option<(String, bool)> {
        None
    }

    /// The same for a single-precision float that declares its decimals, where that makes it easier.
    fn rounded_float_text(
        &self,
        _operand: &str,
        _ty: &ColumnType,
        _round_to: Option<u32>,
    ) -> Option<String> {
        None
    }

    fn date_text(&self, operand: &str) -> String;

    /// A date or timestamp operand as a timestamp without a zone: an instant is given in UTC.
    fn timestamp(&self, operand: &str, ty: &ColumnType) -> String;

    /// `text` is `YYYY-MM-DD HH:MM:SS`.
    fn timestamp_constant(&self, text: &str) -> String {
        format!("TIMESTAMP '{text}'")
    }

    /// NULL when `seconds` is.
    fn minus_seconds(&self, timestamp: &str, seconds: &str) -> String;

    /// What [`Self::timestamp`] gave for a column of type `ty`, with its fraction cut to `cut_to`
    /// digits and then stripped of trailing zeros. NULL for NULL.
    fn timestamp_text(&self, timestamp: &str, ty: &ColumnType, cut_to: Option<u8>) -> String;

    /// The same for a timestamp whose year has four digits, where that takes less SQL.
    fn recent_timestamp_text(
        &self,
        timestamp: &str,
        ty: &ColumnType,
        cut_to: Option<u8>,
    ) -> String {
        self.timestamp_text(timestamp, ty, cut_to)
    }

    fn time_text(&self, operand: &str, ty: &ColumnType, cut_to: Option<u8>) -> String;

    /// An operand whose type has the shape of a time with a zone, as the time of day in UTC.
    fn time_in_utc(&self, _operand: &str) -> Option<String> {
        None
    }

    /// An operand whose type has the shape of an interval. Without `keeps_days`, each 24 hours are
    /// made a day. With `None`, the engine's own text stands for it.
    fn interval_text(&self, _operand: &str, _keeps_days: bool) -> Option<String> {
        None
    }

    /// An operand whose type has the shape of a point or a collection, and whether that is always
    /// its canonical spelling. Where it is not, it must still spell that same value. `None` keeps
    /// the hash local.
    fn shaped_text(&self, _operand: &str, _reading: &Reading) -> Option<(String, bool)> {
        None
    }

    /// 32 hexadecimal digits in lower case.
    fn uuid_text(&self, operand: &str) -> String;

    /// Hexadecimal digits in lower case. `None` keeps the hash local.
    fn binary_text(&self, operand: &str, ty: &ColumnType) -> Option<String>;

    /// A condition: a binary operand has no bytes.
    fn has_no_bytes(&self, operand: &str, ty: &ColumnType) -> Option<String> {
        Some(self.is_empty(&self.binary_text(operand, ty)?))
    }

    /// The MD5 of a text's UTF-8, in lower-case hexadecimal.
    fn md5_text(&self, text: &str) -> String;

    /// The MD5 of a long column for `Node::Long`: of its bytes if it is binary, else of `value`,
    /// which [`Self::text`] gave. `None` keeps the hash local.
    fn long_md5_text(&self, value: &str, ty: &ColumnType) -> Option<String>;

    /// The first 60 bits of the MD5 of a text's UTF-8, as an integer.
    fn digest(&self, text: &str) -> String;

    /// The exact sum of digests. If the engine can fail to hash a row without raising an error,
    /// that must make the sum negative.
    fn sum_digests(&self, digest: &str) -> String {
        format!("SUM(CAST({digest} AS DECIMAL(38, 0)))")
    }

    /// The remainder of an integer, which has that integer's sign.
    fn modulo(&self, integer: &str, divisor: u64) -> String {
        format!("MOD({integer}, {divisor})")
    }

    /// `floor((integer - low) / width)`, exactly, where the difference is from 0 to 2^63.
    fn range_index(&self, integer: &str, low: i64, width: u64) -> String;

    /// The first 60 bits of a UUID as an integer, where the engine orders this type by its 16 bytes.
    fn uuid_prefix(&self, _operand: &str, _ty: &ColumnType) -> Option<String> {
        None
    }

    /// Days since 1970.
    fn day_number(&self, date: &str) -> String;
}

/// A condition that always holds, which the planner cannot know.
#[derive(Debug, Clone, Copy)]
pub struct RunTimeTruth {
    pub condition: &'static str,
    /// The table of one row that the condition is about. Empty where it needs none.
    pub from: &'static str,
}

/// Spells some values as `"digits"u`, which is no value's canonical text.
#[derive(Debug, Clone)]
pub struct Escape {
    /// The condition under which a value is escaped. It does not hold for NULL.
    pub when: String,
    /// Hexadecimal digits of a hash of the value as it is stored. Engines that store text in
    /// different encodings must give different numbers of digits.
    pub digits: String,
    /// Only values that are not Unicode text are escaped, so all others are still canonical.
    pub exact: bool,
}

/// A constant of one of the engine's types, with the value that it must be found to hold.
#[derive(Debug, Clone)]
pub struct Sample {
    pub ty: ColumnType,
    pub sql: String,
    /// In the standard spelling of `concord_canon::Cell`.
    pub text: String,
}

impl Sample {
    pub fn new(ty: ColumnType, sql: impl Into<String>, text: &str) -> Self {
        Self { ty, sql: sql.into(), text: text.into() }
    }
}
