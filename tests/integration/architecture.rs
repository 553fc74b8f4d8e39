//! The top-level modules of a crate form layers: none uses another that, in the end, uses it.
//!
//! The graph is read from the paths in the source text. A method call is not a path, so it is not
//! seen: a module depends on the one that defines a type, wherever the type's methods are written.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use crate::support::repository_path;

#[test]
fn the_modules_of_the_engine_form_layers() {
    assert_no_ring("engine");
}

#[test]
fn the_modules_of_the_checks_form_layers() {
    assert_no_ring("checks");
}

#[test]
fn the_modules_of_the_postgres_emulation_form_layers() {
    assert_no_ring("sql-compat");
    assert_no_ring("pg-catalog");
}

#[test]
fn a_ring_is_found_however_its_paths_are_written() {
    let ring = |closing: &str| {
        let files = [
            ("lib.rs", "pub use high::{Top, inner::Peak as Summit}; pub struct Root(Top);"),
            ("high/mod.rs", "use crate::middle::Thing;"),
            ("middle.rs", "use super::low;"),
            ("low/mod.rs", "mod part;"),
            ("low/part.rs", closing),
        ];
        let files = files.map(|(path, text)| (path.to_owned(), text.to_owned()));
        find_ring(&module_graph(&files.into()))
    };
    for closing in [
        "use crate::high::Top;",
        "use crate::{low::{A, B}, high::{self, Top}};",
        "use super::super::high::Top;",
        "use crate::Top;",
        "use crate::{low, Summit};",
        "fn f<'a>(_: &'a str, _: char) { g('\"', crate::high::Top::new(), '\"') }",
        "mod tests { use super::super::super::high; }",
        "mod tests {} use super::super::high;",
    ] {
        assert_eq!(ring(closing).as_deref(), Some("high → middle → low → high"), "{closing}");
    }
    assert_eq!(ring("use crate::Root;").as_deref(), Some("high → middle → low → lib.rs → high"));
    for harmless in [
        "use super::high;",
        "mod tests { use super::super::high; }",
        "/// See [`crate::high`].\nconst A: [&str; 2] = [\"crate::high\", r#\"\"crate::high\"#];",
    ] {
        assert_eq!(ring(harmless), None, "{harmless}");
    }
}

/// Fails, with the ring's path, if top-level modules of `crates/<name>` use each other in a ring.
fn assert_no_ring(name: &str) {
    let mut files = Files::new();
    read_files(&repository_path(&format!("crates/{name}/src")), "", &mut files);
    let graph = module_graph(&files);
    assert!(graph.values().any(|used| !used.is_empty()), "no path was found in {name}");
    if let Some(ring) = find_ring(&graph) {
        panic!("the modules of {name} use each other in a ring: {ring}");
    }
}

/// The text of each source file, by its path under `src`.
type Files = BTreeMap<String, String>;
/// For each top-level module, the others that it uses.
type Graph = BTreeMap<String, BTreeSet<String>>;

/// Stands in the graph for the items that the crate's root defines itself.
const ROOT: &str = "lib.rs";

fn read_files(folder: &Path, prefix: &str, files: &mut Files) {
    for entry in std::fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        let name = format!("{prefix}{}", path.file_name().unwrap().display());
        if path.is_dir() {
            read_files(&path, &format!("{name}/"), files);
        } else if name.ends_with(".rs") {
            files.insert(name, std::fs::read_to_string(path).unwrap());
        }
    }
}

fn module_graph(files: &Files) -> Graph {
    let modules = files.iter().filter(|(path, _)| *path != ROOT);
    let modules: Vec<_> = modules.map(|(path, text)| (module_path(path), tokenize(text))).collect();
    let top_level = modules.iter().map(|(module, _)| module[0]).collect();
    let root = Root::new(&tokenize(&files[ROOT]), &top_level);
    let mut graph =
        Graph::from([(ROOT.into(), root.uses.iter().map(|&used| used.into()).collect())]);
    for (module, tokens) in &modules {
        let names = root_names_used(module, tokens);
        assert!(
            !names.contains(&"*"),
            "{} imports all of the root, so its uses are unknown",
            module.join("::")
        );
        let used = names.iter().filter_map(|name| *root.homes.get(name).unwrap_or(&Some(ROOT)));
        let others = used.filter(|used| *used != module[0]).map(String::from);
        graph.entry(module[0].into()).or_default().extend(others);
    }
    graph
}

/// `a/b.rs` is the module `a::b`, and `a/mod.rs` is `a`.
fn module_path(file: &str) -> Vec<&str> {
    file.trim_end_matches(".rs").split('/').filter(|part| *part != "mod").collect()
}

/// What the crate's root names and uses.
struct Root<'a> {
    /// The module behind each module name and imported name, or `None` for another crate's item.
    homes: BTreeMap<&'a str, Option<&'a str>>,
    /// The modules that the root's own items use.
    uses: BTreeSet<&'a str>,
}

impl<'a> Root<'a> {
    fn new(mut tokens: &[&'a str], modules: &BTreeSet<&'a str>) -> Self {
        let mut homes: BTreeMap<_, _> = modules.iter().map(|&name| (name, Some(name))).collect();
        let mut mentioned = Vec::new();
        while let Some(token) = tokens.split_off_first() {
            match *token {
                "mod" => _ = tokens.split_off_first(),
                "use" => {
                    for import in parse_paths(&mut tokens) {
                        let first =
                            import.segments.iter().find(|part| !["crate", "self"].contains(part));
                        let home = first.and_then(|first| modules.get(first)).copied();
                        assert!(
                            home.is_none() || import.name != "*",
                            "the root imports all of {home:?}"
                        );
                        homes.entry(import.name).or_insert(home);
                    }
                }
                word => mentioned.push(word),
            }
        }
        let uses = mentioned.iter().filter_map(|word| *homes.get(word)?).collect();
        Self { homes, uses }
    }
}

/// The first name under the crate's root in each `crate::` or `super::` path of one file.
fn root_names_used<'a>(file_module: &[&'a str], mut tokens: &[&'a str]) -> Vec<&'a str> {
    // For each open brace, the inline module that it opens, if any.
    let mut braces: Vec<Option<&str>> = Vec::new();
    let mut names = Vec::new();
    loop {
        match tokens {
            [] => return names,
            ["crate" | "super", "::", ..] => {
                let here: Vec<_> =
                    file_module.iter().chain(braces.iter().flatten()).copied().collect();
                for path in parse_paths(&mut tokens) {
                    names.extend(absolute(&here, &path.segments).first());
                }
            }
            ["mod", name, "{", rest @ ..] => {
                braces.push(Some(name));
                tokens = rest;
            }
            [token, rest @ ..] => {
                match *token {
                    "{" => braces.push(None),
                    "}" => _ = braces.pop(),
                    _ => {}
                }
                tokens = rest;
            }
        }
    }
}

/// A path that is written in the module `here`, as it would be written from the crate's root.
fn absolute<'a>(here: &[&'a str], segments: &[&'a str]) -> Vec<&'a str> {
    let mut path = here.to_vec();
    for &segment in segments {
        match segment {
            "crate" => path.clear(),
            "super" => _ = path.pop(),
            "self" => {}
            name => path.push(name),
        }
    }
    path
}

/// One path, and the name under which a `use` would import it.
struct Import<'a> {
    segments: Vec<&'a str>,
    name: &'a str,
}

/// Reads a path such as `a::{b, c::d as e}` off the tokens, and gives each path that it stands for.
fn parse_paths<'a>(tokens: &mut &[&'a str]) -> Vec<Import<'a>> {
    let mut paths = Vec::new();
    match *tokens {
        ["{", rest @ ..] => {
            *tokens = rest;
            while tokens[0] != "}" {
                paths.extend(parse_paths(tokens));
                *tokens = tokens.strip_prefix(&[","]).unwrap_or(tokens);
            }
            *tokens = &tokens[1..];
        }
        [first, "::", rest @ ..] => {
            *tokens = rest;
            paths = parse_paths(tokens);
            paths.iter_mut().for_each(|path| path.segments.insert(0, first));
        }
        [last, "as", name, rest @ ..] | [last @ name, rest @ ..] => {
            *tokens = rest;
            paths.push(Import { segments: vec![last], name });
        }
        [] => {}
    }
    paths
}

/// The words and signs of Rust source, without comments, strings and characters.
fn tokenize(source: &str) -> Vec<&str> {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        let comment = r"//[^\n]*|/\*.*?\*/";
        let raw_string = r###"b?r##".*?"##|b?r#".*?"#|b?r"[^"]*""###;
        let string = r#""(?:\\.|[^"\\])*""#;
        let character = r"'(?:\\.[^']*|[^'\\])'";
        Regex::new(&format!(r"(?s){comment}|{raw_string}|{string}|{character}|(\w+|::|\S)"))
            .unwrap()
    });
    TOKEN.captures_iter(source).filter_map(|found| Some(found.get(1)?.as_str())).collect()
}

/// One ring of the graph, as `a → b → a`.
fn find_ring(graph: &Graph) -> Option<String> {
    let mut cleared = BTreeSet::new();
    graph.keys().find_map(|start| search(graph, start, &mut Vec::new(), &mut cleared))
}

/// Searches depth first from `module`, which `trail` leads to. No ring is reached from `cleared`.
fn search<'a>(
    graph: &'a Graph,
    module: &'a str,
    trail: &mut Vec<&'a str>,
    cleared: &mut BTreeSet<&'a str>,
) -> Option<String> {
    if let Some(start) = trail.iter().position(|earlier| *earlier == module) {
        return Some(format!("{} → {module}", trail[start..].join(" → ")));
    }
    if cleared.contains(module) {
        return None;
    }
    trail.push(module);
    let ring = graph[module].iter().find_map(|used| search(graph, used, trail, cleared));
    trail.pop();
    cleared.insert(module);
    ring
}
