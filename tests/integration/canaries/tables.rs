//! The tables that hold the canaries, and how to recognise one.

use regex::Regex;
use tempfile::TempDir;

use crate::support::{Database, Kind};

/// The columns in which every value is a canary.
pub const GUARDED_COLUMNS: &str = "secret,salary,born";

/// A table with a primary key, and one with the same rows and no key.
pub const KEYED: &str = "staff";
pub const KEYLESS: &str = "staff_without_key";

/// Rows take turns to have a salary just above one of these. The least and the largest salary are
/// then canaries, and their sum and their mean are not.
const SALARIES: [i64; 2] = [314_159_265_500, 864_209_753_500];

/// What the copy adds to one salary.
const RAISE: i64 = 271_828_182_000;

/// The first digits of each salary, the raised one included, and the spellings of the other canaries.
const VALUES: &str = "314159265|864209753|585987447|canary|63616e617279|1871-0";

/// The first digits of the sum and mean of the source's salaries, of the copy's, and of the raise.
const TOTALS: &str = "589184509|616367327|271828182";

const EXCERPT_BYTES: usize = 70;

/// The same rows on PostgreSQL and in CSV files, and a faulty copy of them on MariaDB.
pub struct Tables {
    pub postgres: Database,
    pub mariadb: Database,
    pub files: TempDir,
    /// Files with other values in place of the canaries, for a side that no guard protects.
    pub plain_files: TempDir,
}

fn salary(id: i64) -> i64 {
    SALARIES[id as usize % 2] + id
}

/// The cells of a row: `id`, `name`, `secret`, `salary` and `born`.
fn row(id: i64) -> [String; 5] {
    let secret = format!("canary {id} sings");
    [id.to_string(), format!("n{id}"), secret, salary(id).to_string(), format!("1871-03-{id:02}")]
}

fn plain_row(id: i64) -> [String; 5] {
    [id.to_string(), format!("n{id}"), format!("s{id}"), id.to_string(), format!("2001-03-{id:02}")]
}

/// Makes both tables with the rows of these ids, and `changes` made to them.
fn script(ids: impl Iterator<Item = i64>, changes: &str) -> String {
    let rows: Vec<_> = ids.map(|id| format!("('{}')", row(id).join("', '"))).collect();
    format!(
        "CREATE TABLE {KEYED} (id int PRIMARY KEY, name varchar(9), secret varchar(40),
                               salary bigint, born date);
         INSERT INTO {KEYED} VALUES {}; {changes}
         CREATE TABLE {KEYLESS} AS SELECT * FROM {KEYED}",
        rows.join(", ")
    )
}

fn csv_files(row: fn(i64) -> [String; 5]) -> TempDir {
    let lines: Vec<_> = (1..=10).map(|id| row(id).join(",")).collect();
    let text = format!("id,name,secret,salary,born\n{}\n", lines.join("\n"));
    let folder = TempDir::new().unwrap();
    for table in [KEYED, KEYLESS] {
        std::fs::write(folder.path().join(format!("{table}.csv")), &text).unwrap();
    }
    folder
}

impl Tables {
    /// The copy lacks row 3, has a row 11, and has changes of several causes.
    pub async fn create() -> Self {
        let changes = format!(
            "UPDATE {KEYED} SET salary = salary + {RAISE} WHERE id = 2;
             UPDATE {KEYED} SET secret = upper(secret) WHERE id = 4;
             UPDATE {KEYED} SET secret = left(secret, 10) WHERE id = 5;
             UPDATE {KEYED} SET secret = NULL WHERE id = 6;
             UPDATE {KEYED} SET born = '1871-04-01' WHERE id = 7;
             UPDATE {KEYED} SET name = 'other' WHERE id = 8;"
        );
        let copy = script((1..=11).filter(|id| *id != 3), &changes);
        Self {
            postgres: Database::with(Kind::Postgres, &script(1..=10, "")).await,
            mariadb: Database::with(Kind::Mysql, &copy).await,
            files: csv_files(row),
            plain_files: csv_files(plain_row),
        }
    }
}

/// Recognises canaries in any letter case, in hexadecimal, and with commas between their digits.
pub struct Canaries(Regex);

impl Canaries {
    pub fn values() -> Self {
        Self(Regex::new(&format!("(?i){VALUES}")).unwrap())
    }

    /// Also what is computed from the salaries.
    pub fn values_and_totals() -> Self {
        Self(Regex::new(&format!("(?i){VALUES}|{TOTALS}")).unwrap())
    }

    /// The first canary in a text, with what stands around it.
    pub fn find(&self, text: &str) -> Option<String> {
        let text = text.replace(',', "");
        let found = self.0.find(&text)?;
        let start = found.start().saturating_sub(EXCERPT_BYTES);
        let end = text.len().min(found.end() + EXCERPT_BYTES);
        Some(String::from_utf8_lossy(&text.as_bytes()[start..end]).escape_debug().to_string())
    }

    /// As [`Self::find`], and also for a salary in PostgreSQL's binary `bigint` or `numeric`.
    pub fn find_in_bytes(&self, bytes: &[u8]) -> Option<String> {
        let holds = |part: &[u8]| bytes.windows(part.len()).any(|window| window == part);
        let is_sent = |salary: &i64| {
            let base_10000 = [salary / 100_000_000, salary / 10_000 % 10_000, salary % 10_000];
            let numeric = base_10000.map(|digit| (digit as i16).to_be_bytes()).concat();
            holds(&salary.to_be_bytes()) || holds(&numeric)
        };
        let in_binary = (1..=10).map(salary).find(is_sent);
        let in_binary = in_binary.map(|salary| format!("{salary}, in binary"));
        in_binary.or_else(|| self.find(&String::from_utf8_lossy(bytes)))
    }
}
