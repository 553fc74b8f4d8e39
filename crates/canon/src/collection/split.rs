//! Splits the text of a list or a map into its members, in the spellings that writers use.

use std::borrow::Cow;

use serde_json::value::RawValue;

use crate::JsonMembers;

/// One member, as it is written.
#[derive(Debug, Clone)]
pub enum Member<'a> {
    Null,
    /// Without its quotes and escapes.
    Text(Cow<'a, str>),
    /// A JSON string, number, boolean or object.
    Json(&'a str),
    /// A list within the list, with its brackets.
    List(&'a str),
}

/// The members of a map, each with its key.
pub type Entries<'a> = Vec<(Cow<'a, str>, Member<'a>)>;

/// How a spelling other than JSON quotes and nests.
#[derive(Clone, Copy)]
struct Syntax {
    quotes: &'static [char],
    opening: &'static [char],
    closing: &'static [char],
    /// A backslash may start `\n` or `\u00e9`. Otherwise it only protects the next character.
    has_escape_codes: bool,
    /// `None` with no quotes is NULL, as in Python, and not a text.
    has_none: bool,
}

const ARRAY: Syntax = Syntax {
    quotes: &['"'],
    opening: &['{'],
    closing: &['}'],
    has_escape_codes: false,
    has_none: false,
};
const HSTORE: Syntax = Syntax { opening: &[], closing: &[], ..ARRAY };
/// DuckDB's casts to text, and Python's `repr`.
const PRINTED: Syntax = Syntax {
    quotes: &['\'', '"'],
    opening: &['[', '{', '('],
    closing: &[']', '}', ')'],
    has_escape_codes: true,
    has_none: true,
};

impl<'a> Member<'a> {
    fn from_json(value: &'a RawValue) -> Self {
        match value.get() {
            "null" => Self::Null,
            list if list.starts_with('[') => Self::List(list),
            other => Self::Json(other),
        }
    }

    /// Its text, which for a JSON string is its content. `None` if that is not Unicode.
    pub fn text(&self) -> Option<Cow<'a, str>> {
        Some(match self {
            Self::Null => "".into(),
            Self::Text(text) => text.clone(),
            Self::Json(string) if string.starts_with('"') => {
                serde_json::from_str::<String>(string).ok()?.into()
            }
            Self::Json(text) | Self::List(text) => (*text).into(),
        })
    }
}

pub fn json_list(text: &str) -> Option<Vec<Member<'_>>> {
    let items: Vec<&RawValue> = serde_json::from_str(text).ok()?;
    Some(items.into_iter().map(Member::from_json).collect())
}

pub fn json_map(text: &str) -> Option<Entries<'_>> {
    let JsonMembers(members) = serde_json::from_str(text).ok()?;
    Some(members.into_iter().map(|(key, value)| (key, Member::from_json(value))).collect())
}

/// Splits `[0:1]={a,b}` before its brace. An array that starts at 1 has no such bounds.
pub fn bounds(text: &str) -> (&str, &str) {
    let is_of_bounds = |c: char| c.is_ascii_digit() || "[]:-=".contains(c);
    let (bounds, rest) = text.split_at(text.find(|c| !is_of_bounds(c)).unwrap_or(0));
    if bounds.ends_with("]=") && rest.starts_with('{') { (bounds, rest) } else { ("", text) }
}

/// PostgreSQL's `{1,"a b",NULL}`.
pub fn array(text: &str, delimiter: char) -> Option<Vec<Member<'_>>> {
    let items = ARRAY.split(text.strip_prefix('{')?.strip_suffix('}')?, delimiter)?;
    items.into_iter().map(|item| ARRAY.member(item)).collect()
}

/// PostgreSQL's `"a"=>"1", "b"=>NULL`.
pub fn hstore(text: &str) -> Option<Entries<'_>> {
    HSTORE.split(text, ',')?.into_iter().map(|entry| HSTORE.entry(entry, &["=>"])).collect()
}

/// MySQL's `a,b`.
pub fn set(text: &str) -> Vec<Member<'_>> {
    let labels = text.split(',').take_while(|_| !text.is_empty());
    labels.map(|label| Member::Text(label.into())).collect()
}

/// `[a, 'b c', NULL]` or `['a', None]`.
pub fn printed_list(text: &str) -> Option<Vec<Member<'_>>> {
    let items = PRINTED.split(text.strip_prefix('[')?.strip_suffix(']')?, ',')?;
    let syntax = printed_syntax(&items);
    items.into_iter().map(|item| syntax.member(item)).collect()
}

/// `{a=1, b=NULL}` or `{'a': 1}`.
pub fn printed_map(text: &str) -> Option<Entries<'_>> {
    let entries = PRINTED.split(text.strip_prefix('{')?.strip_suffix('}')?, ',')?;
    let syntax = printed_syntax(&entries);
    entries.into_iter().map(|entry| syntax.entry(entry, &["=", ":"])).collect()
}

/// Python puts every text in quotes, so a bare word shows that DuckDB has printed these items.
fn printed_syntax(items: &[&str]) -> Syntax {
    let is_bare_word = |item: &&str| {
        item.starts_with(char::is_alphabetic)
            && !["None", "True", "False", "nan", "inf"].contains(item)
            && !item.ends_with(')')
    };
    Syntax { has_none: !items.iter().any(is_bare_word), ..PRINTED }
}

/// The white space that PostgreSQL drops around an element with no quotes.
pub fn is_space(c: char) -> bool {
    matches!(c, ' ' | '\t'..='\r')
}

impl Syntax {
    /// Splits at each `separator` that is outside quotes and brackets.
    fn split(self, text: &str, separator: char) -> Option<Vec<&str>> {
        let mut pieces = Vec::new();
        let mut start = 0;
        let mut depth = 0_usize;
        let mut open_quote = None;
        let mut characters = text.char_indices();
        while let Some((at, character)) = characters.next() {
            match (open_quote, character) {
                (Some(_), '\\') => drop(characters.next()),
                (Some(quote), _) => open_quote = (character != quote).then_some(quote),
                _ if self.quotes.contains(&character) => open_quote = Some(character),
                _ if self.opening.contains(&character) => depth += 1,
                _ if self.closing.contains(&character) => depth = depth.checked_sub(1)?,
                _ if character == separator && depth == 0 => {
                    pieces.push(text[start..at].trim_matches(is_space));
                    start = at + separator.len_utf8();
                }
                _ => {}
            }
        }
        if !text.chars().all(is_space) {
            pieces.push(text[start..].trim_matches(is_space));
        }
        (depth == 0 && open_quote.is_none()).then_some(pieces)
    }

    fn member(self, item: &str) -> Option<Member<'_>> {
        let is_python_null = self.has_none && item == "None";
        Some(match item.chars().next()? {
            first if self.quotes.contains(&first) => match self.unquote(item)? {
                (text, "") => Member::Text(text.into()),
                _ => return None,
            },
            first if self.opening.first() == Some(&first) => Member::List(item),
            _ if item.eq_ignore_ascii_case("null") || is_python_null => Member::Null,
            _ if self.has_escape_codes => Member::Text(without_python_type(item).into()),
            _ if item.contains(['"', '\\']) => return None,
            _ => Member::Text(item.into()),
        })
    }

    /// A key, one of `marks`, and a value.
    fn entry<'a>(self, entry: &'a str, marks: &[&str]) -> Option<(Cow<'a, str>, Member<'a>)> {
        let (key, rest) = match entry.starts_with(self.quotes) {
            true => self.unquote(entry).map(|(key, rest)| (key.into(), rest))?,
            false => {
                let (key, rest) = entry.split_at(marks.iter().filter_map(|m| entry.find(m)).min()?);
                (key.trim_matches(is_space).into(), rest)
            }
        };
        let rest = rest.trim_start_matches(is_space);
        let value = marks.iter().find_map(|mark| rest.strip_prefix(mark))?;
        Some((key, self.member(value.trim_start_matches(is_space))?))
    }

    /// The content of the quotes that `text` starts with, and what follows them.
    fn unquote(self, text: &str) -> Option<(String, &str)> {
        let mut rest = text.chars();
        let quote = rest.next()?;
        let mut content = String::new();
        loop {
            content.push(match rest.next()? {
                '\\' if self.has_escape_codes => escaped(&mut rest)?,
                '\\' => rest.next()?,
                end if end == quote => return Some((content, rest.as_str())),
                other => other,
            });
        }
    }
}

/// The character that Python means by what follows a backslash.
fn escaped(rest: &mut std::str::Chars<'_>) -> Option<char> {
    let digits = match rest.next()? {
        'n' => return Some('\n'),
        'r' => return Some('\r'),
        't' => return Some('\t'),
        'x' => 2,
        'u' => 4,
        'U' => 8,
        mark @ ('\\' | '\'' | '"') => return Some(mark),
        _ => return None,
    };
    let code = (0..digits).try_fold(0, |code, _| Some(code * 16 + rest.next()?.to_digit(16)?))?;
    char::from_u32(code)
}

/// `1.50` for `Decimal('1.50')`.
fn without_python_type(item: &str) -> &str {
    let argument = item.strip_prefix("Decimal('").or(item.strip_prefix("UUID('"));
    argument.and_then(|rest| rest.strip_suffix("')")).unwrap_or(item)
}
