//! Puts the saved secrets back into a URL that was edited in its redacted form.

use concord_error::{Error, Result, error};

use crate::address::{redact, redact_parameter, respell, split};

/// What is shown in place of a secret.
pub const HIDDEN: &str = "***";

/// `edited`, with each `***` replaced by what `saved` has in that place: its password, or its
/// parameter of the same name. A text that is only `***` stands for all of `saved`.
pub fn restore_secrets(edited: &str, saved: &str) -> Result<String> {
    if !edited.contains(HIDDEN) {
        return Ok(edited.to_owned());
    }
    if edited == HIDDEN || edited == redact(saved) {
        return Ok(saved.to_owned());
    }
    let edited = respell(edited);
    let saved = respell(saved);
    let (new, old) = split(&edited).zip(split(&saved)).ok_or_else(nothing_saved)?;
    let password = match new.password {
        Some(HIDDEN) => Some(old.password.ok_or_else(nothing_saved)?),
        written => written,
    };
    let login = match (new.user, password) {
        (Some(user), Some(password)) => format!("{user}:{password}@"),
        (Some(user), None) => format!("{user}@"),
        (None, _) => String::new(),
    };
    let host = restore_list(new.host, old.host, ";")?;
    let path = restore_list(new.path, old.path, ";")?;
    let query = match new.query {
        Some(query) => format!("?{}", restore_list(query, old.query.unwrap_or_default(), "&")?),
        None => String::new(),
    };
    Ok(format!("{}://{login}{host}{path}{query}", new.scheme))
}

/// Replaces each parameter that has `***` by the first saved one that is shown in the same way.
fn restore_list(edited: &str, saved: &str, mark: &str) -> Result<String> {
    let mut unused: Vec<&str> = saved.split(mark).collect();
    let mut restored = Vec::new();
    for pair in edited.split(mark) {
        if pair.contains(HIDDEN) {
            let found = unused.iter().position(|old| redact_parameter(old) == pair);
            restored.push(unused.remove(found.ok_or_else(nothing_saved)?));
        } else {
            restored.push(pair);
        }
    }
    Ok(restored.join(mark))
}

fn nothing_saved() -> Error {
    error!(InvalidArgument, "the URL has *** where no secret is saved")
        .with_hint("Write the secret in its place, or ${env:NAME}.")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Address;

    #[test]
    fn a_url_with_another_host_keeps_its_secrets() {
        for saved in [
            "postgres://app:s3@/cr3t@db1:5432/shop?sslmode=require",
            "postgres://db1/shop?user=app&password=s3%40/cr3t",
            "host=db1 user=app password='s3@/cr3t'",
            "jdbc:sqlserver://db1:1433;user=app;password=s3@/cr3t",
            "jdbc:oracle:thin:app/s3@/cr3t@//db1:1521/shop",
            "jdbc:databricks://db1:443;httpPath=/w;user=app;PWD=s3@/cr3t",
        ] {
            assert_eq!(restore_secrets(&redact(saved), saved).unwrap(), saved);
            let moved = restore_secrets(&redact(saved).replace("db1", "db2"), saved).unwrap();
            assert!(moved.contains("db2"), "{moved}");
            assert_eq!(Address::parse(&moved).unwrap().password.unwrap(), "s3@/cr3t", "{moved}");
        }
    }

    #[test]
    fn a_new_secret_is_taken_and_one_that_was_never_saved_is_refused() {
        let saved = "s3://id:old@bucket?session_token=t1";
        let edited = restore_secrets("s3://id:new@bucket?session_token=***", saved);
        assert_eq!(edited.unwrap(), "s3://id:new@bucket?session_token=t1");
        for edited in ["mysql://app:***@db/dw", "mysql://app@db/dw?password=***", "mysql://***/dw"]
        {
            assert!(restore_secrets(edited, "mysql://app@db/shop").is_err(), "{edited}");
        }
    }
}
