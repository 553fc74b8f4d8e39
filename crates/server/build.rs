//! Compiles the crate again when a file is added to `console/`, which it embeds.

fn main() {
    println!("cargo::rerun-if-changed=../../console");
}
