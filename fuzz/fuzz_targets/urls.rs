//! URLs and connection strings. What is read as a password must not be shown.
#![no_main]

use concord_connectors::driver_for;
use concord_urls::{Address, redact};

const SECRET: &str = "s3cr3t";

libfuzzer_sys::fuzz_target!(|text: &str| {
    // A placeholder would have the fuzzer read this machine's files and environment.
    if text.contains("${") || text.contains(SECRET) {
        return;
    }
    let url = text.replacen('~', SECRET, 1);
    let (shown, _) = (redact(&url), driver_for(&url));
    if let Ok(Address { password: Some(password), .. }) = Address::parse(&url) {
        assert!(!(password.contains(SECRET) && shown.contains(SECRET)), "{shown}");
    }
});
