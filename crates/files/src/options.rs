//! What the user says where detection is not enough.

use std::collections::BTreeMap;

use concord_error::{Result, error};

use crate::fold;
use crate::spelling::{BinaryFormat, EpochUnit, Given, Mark};
use crate::text::Quoting;

/// What `CREATE SOURCE … WITH` and a URL take. The first [`TEXT_OPTIONS`] are a check's too.
pub const SOURCE_OPTIONS: &[&str] = &[
    "separator",
    "encoding",
    "header_row",
    "sheet",
    "date_format",
    "decimal_mark",
    "null_text",
    "quoting",
    "footer_rows",
    "binary_format",
    "version",
    "endpoint",
    "region",
    "access_key_id",
    "secret_access_key",
    "session_token",
    "credentials",
    "token",
    "account_name",
    "account_key",
    "sas_token",
    "client_id",
    "client_secret",
    "tenant_id",
    "federated_token_file",
    "authority_host",
    "credentials_file",
    "service_account_key",
];
const TEXT_OPTIONS: usize = 10;

/// How to read a text file. The typed getters hold once [`Self::check`] has passed.
#[derive(Debug, Clone, Default)]
pub struct TextOptions {
    values: BTreeMap<&'static str, Vec<String>>,
    pub partner: Partner,
    /// The first column of a check's key, if that is given. It changes how fast, and not what, is read.
    pub key: Option<String>,
}

/// What a file is compared with.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Partner {
    /// Nothing, as in plain SQL.
    #[default]
    Absent,
    /// A side that is not open yet. The caller must see to the table's leftovers, which are
    /// otherwise an error.
    Pending,
    /// A table with these column names, which tell where a file's header is.
    Named(Vec<String>),
}

impl TextOptions {
    /// `values_of` is asked for each option by name.
    pub fn new(mut values_of: impl FnMut(&'static str) -> Vec<String>) -> Self {
        let options = SOURCE_OPTIONS[..TEXT_OPTIONS].iter().map(|name| (*name, values_of(name)));
        let values = options.filter(|(_, values)| !values.is_empty()).collect();
        Self { values, ..Self::default() }
    }

    /// These options with `others` over them.
    pub fn overlaid(&self, others: &Self) -> Self {
        let values = self.values.clone().into_iter().chain(others.values.clone()).collect();
        let with_partner = if others.partner == Partner::Absent { self } else { others };
        Self { values, partner: with_partner.partner.clone(), key: with_partner.key.clone() }
    }

    pub(crate) fn without_header(&self) -> Self {
        let mut options = self.clone();
        options.values.insert("header_row", vec!["0".into()]);
        options
    }

    /// Refuses a value that makes no sense.
    pub(crate) fn check(&self) -> Result<()> {
        let counts = "a whole number from 0 up";
        for (name, is_valid, wanted) in [
            ("header_row", self.header_row().is_some(), counts),
            ("footer_rows", self.count("footer_rows").is_some(), counts),
            ("quoting", self.quoting().is_some(), "'standard', 'backslash', 'none' or 'copy'"),
            ("binary_format", self.binary_format().is_some(), "'hex' or 'base64'"),
        ] {
            if let (Some(text), false) = (self.text(name), is_valid) {
                return Err(error!(InvalidArgument, "{name} must be {wanted}, not \"{text}\""));
            }
        }
        if let (Some(label), None) = (self.text("encoding"), self.encoding()) {
            return Err(error!(InvalidArgument, "encoding \"{label}\" is not known")
                .with_hint("Use a name such as 'utf-8', 'utf-16le' or 'windows-1252'."));
        }
        if self.separator().is_some_and(|text| text.is_empty() || text.contains(['"', '\r', '\n']))
        {
            return Err(error!(
                InvalidArgument,
                "separator must be some characters other than quotes and line ends"
            ));
        }
        self.given("").map(|_| ())
    }

    fn list(&self, name: &str) -> &[String] {
        self.values.get(name).map_or(&[], Vec::as_slice)
    }

    fn text(&self, name: &str) -> Option<&str> {
        self.list(name).first().map(String::as_str)
    }

    fn count(&self, name: &str) -> Option<u64> {
        self.text(name)?.trim().parse().ok()
    }

    pub(crate) fn sheet(&self) -> Option<&str> {
        self.text("sheet")
    }

    pub(crate) fn null_texts(&self) -> &[String] {
        self.list("null_text")
    }

    /// From 1, and 0 for a file that has no header.
    pub(crate) fn header_row(&self) -> Option<u64> {
        self.count("header_row")
    }

    pub(crate) fn footer_rows(&self) -> u64 {
        self.count("footer_rows").unwrap_or(0)
    }

    pub(crate) fn separator(&self) -> Option<&str> {
        self.text("separator").map(|text| if matches!(text, "\\t" | "tab") { "\t" } else { text })
    }

    pub(crate) fn quoting(&self) -> Option<Quoting> {
        let word = self.text("quoting")?;
        Quoting::ALL.into_iter().find(|quoting| quoting.word().eq_ignore_ascii_case(word))
    }

    fn binary_format(&self) -> Option<BinaryFormat> {
        let word = self.text("binary_format")?;
        BinaryFormat::ALL.into_iter().find(|format| format.word().eq_ignore_ascii_case(word))
    }

    pub(crate) fn encoding(&self) -> Option<&'static encoding_rs::Encoding> {
        // As Python spells them.
        let label = self.text("encoding")?.to_lowercase().replace("-sig", "");
        let label = label.replace("latin-", "latin").replace("16-", "16");
        encoding_rs::Encoding::for_label_no_replacement(label.as_bytes())
    }

    /// The unit in which `date_format` says that a column counts from 1970.
    pub fn epoch_unit(&self, column: &str) -> Result<Option<EpochUnit>> {
        Ok(self.given(column)?.dates.and_then(|format| format.epoch_unit()))
    }

    /// What the options say of one column.
    pub(crate) fn given(&self, column: &str) -> Result<Given> {
        let mark = |text: &str| match text {
            "." => Ok(Mark::Point),
            "," => Ok(Mark::Comma),
            _ => Err(error!(InvalidArgument, "decimal_mark must be '.' or ',', not \"{text}\"")),
        };
        Ok(Given {
            mark: self.for_column("decimal_mark", column, mark)?,
            dates: self.for_column("date_format", column, str::parse)?,
            binary: self.binary_format(),
        })
    }

    /// An item is `value` or `column = value`, and the second kind wins.
    fn for_column<T>(
        &self,
        option: &str,
        column: &str,
        parse: impl Fn(&str) -> Result<T>,
    ) -> Result<Option<T>> {
        let (mut general, mut particular) = (None, None);
        for item in self.list(option).iter().flat_map(|items| items.split(';')) {
            let (name, value) = item.rsplit_once('=').unwrap_or(("", item));
            let value = Some(parse(value.trim())?);
            if name.is_empty() {
                general = value;
            } else if fold(name.trim().trim_matches('"')) == fold(column) {
                particular = value;
            }
        }
        Ok(particular.or(general))
    }
}
