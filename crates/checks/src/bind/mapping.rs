//! Splits an item of `mapping` into its two sides, each of which may be an expression.

/// Splits at the last `=` that is outside quotes, brackets and `CASE`, and is no part of `<=`, `>=`,
/// `!=` or `==`. `None` if there is none, as when a column's name has an apostrophe.
pub fn split(item: &str) -> Option<[&str; 2]> {
    let is_in_word = |c: char| c.is_alphanumeric() || c == '_';
    let mut found = None;
    let mut depth = 0_i32;
    let mut open_quote = None;
    for (at, character) in item.char_indices() {
        let (before, rest) = item.split_at(at);
        match (open_quote, character) {
            (Some(quote), _) => open_quote = (character != quote).then_some(quote),
            (_, '\'' | '"' | '`') => open_quote = Some(character),
            (_, '(' | '[') => depth += 1,
            (_, ')' | ']') => depth -= 1,
            (_, '=') if depth == 0 => {
                let is_operator = before.ends_with(['<', '>', '!', '=']) || rest.starts_with("==");
                found = if is_operator { found } else { Some([before.trim(), rest[1..].trim()]) };
            }
            _ if !before.ends_with(is_in_word) => {
                match rest.split(|c| !is_in_word(c)).next().unwrap_or_default() {
                    word if word.eq_ignore_ascii_case("case") => depth += 1,
                    word if word.eq_ignore_ascii_case("end") && depth > 0 => depth -= 1,
                    _ => {}
                }
            }
            _ => {}
        }
    }
    found.filter(|sides| !sides.contains(&""))
}

#[cfg(test)]
mod tests {
    use super::split;

    #[test]
    fn an_equals_sign_within_an_expression_does_not_split() {
        for [source, target] in [
            ["a", "b"],
            ["a = 1", "flag"],
            ["flag", "(a = 1)"],
            ["flag", "a >= 1"],
            ["kind", "CASE WHEN a = 1 THEN 'x=y' END"],
            ["end", "\"a=b\""],
        ] {
            assert_eq!(split(&format!("{source} = {target}")), Some([source, target]));
        }
        assert_eq!(split("it's = b"), None);
    }
}
