//! Time templates in filters, and the date patterns of windows.
#![no_main]

#[allow(dead_code)]
#[path = "../../crates/checks/src/bind/template.rs"]
mod template;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let start = chrono::DateTime::from_timestamp(1_774_747_800, 0).unwrap();
    let _ = template::fill_in(text, start, "Europe/Paris".parse().unwrap());
    let (pattern, value) = text.split_once('|').unwrap_or((text, ""));
    if let Ok(pattern) = template::DatePattern::new(pattern) {
        pattern.parse(value);
        pattern.parse(&pattern.format(start.naive_utc()));
    }
});
