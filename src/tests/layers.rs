//! The modules import one way only.

use std::path::{Path, PathBuf};

/// A module may import the rows above its own, but not its neighbours in the row.
const ROWS: [&[&str]; 11] = [
    &["limits", "wording"],
    &["source"],
    &["report"],
    &["ir"],
    &["analysis", "wgsl"],
    &["gpu"],
    &["exec::outcome"],
    &["exec::interpreter", "exec::kernel"],
    &["api"],
    &["io", "front::hcomm", "front::msccl", "front::nki", "front::sync"],
    &["bindings", "capi", "selftest"],
];

/// The row and the name of the layer that a path lies in. What `exec` re-exports counts as its top row.
fn layer(path: &[&str]) -> Option<(usize, &'static str)> {
    let mut layers = ROWS.iter().enumerate().flat_map(|(row, names)| names.iter().map(move |&name| (row, name)));
    let listed = layers.find(|(_, name)| path.starts_with(&name.split("::").collect::<Vec<_>>()));
    listed.or_else(|| (path.first() == Some(&"exec")).then(|| layer(&["exec", "outcome"]))?)
}

/// Every path in `code` that starts with `crate` or `super`, as seen from the root.
fn imports<'a>(module: &[&'a str], code: &'a str) -> Vec<Vec<&'a str>> {
    let words = code.split(|c: char| !c.is_alphanumeric() && c != '_' && c != ':');
    let paths = words.filter(|word| word.starts_with("crate::") || word.starts_with("super::"));
    let resolve = |path: &'a str| {
        let mut resolved = module.to_vec();
        for segment in path.split("::") {
            match segment {
                "crate" => resolved.clear(),
                "super" => drop(resolved.pop()),
                name => resolved.push(name),
            }
        }
        resolved
    };
    paths.map(resolve).collect()
}

fn violations(module: &[&str], text: &str) -> Vec<String> {
    let (row, name) = layer(module).unwrap_or_else(|| panic!("{module:?} is in no layer"));
    let before_tests = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let code: Vec<_> = before_tests.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
    let mut found = Vec::new();
    for line in code {
        // A path through the root's re-exports is in no layer, and so is refused too.
        let is_allowed = |path: &Vec<&str>| layer(path).is_some_and(|other| other.0 < row || other.1 == name);
        let needs_a_gpu = line.contains("wgpu::") && Some(row) < layer(&["gpu"]).map(|(row, _)| row);
        if needs_a_gpu || !imports(module, line).iter().all(is_allowed) {
            found.push(format!("{}: {}", module.join("::"), line.trim()));
        }
    }
    found
}

fn files_in(folder: &Path) -> Vec<PathBuf> {
    let entries = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    entries.flat_map(|path| if path.is_dir() { files_in(&path) } else { vec![path] }).collect()
}

#[test]
fn each_layer_imports_only_those_above_it() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let (mut found, mut read) = (Vec::new(), 0);
    for file in files_in(&root) {
        let stem = file.strip_prefix(&root).unwrap().with_extension("");
        let module: Vec<_> = stem.iter().map(|part| part.to_str().unwrap()).filter(|&part| part != "mod").collect();
        if !matches!(module[..], ["lib"] | ["front"] | ["bin" | "tests", ..]) {
            found.extend(violations(&module, &std::fs::read_to_string(&file).unwrap()));
            read += 1;
        }
    }
    assert!(read > 50 && found.is_empty(), "{found:#?}");
}

#[test]
fn an_import_the_wrong_way_is_noticed() {
    let wrong: [(&[&str], &str); 7] = [
        (&["report", "text"], "use crate::ir::Action;"),
        (&["ir", "rules"], "let checked = crate::check(&program);"),
        (&["ir", "rules"], "use crate::{Error, limits};"),
        (&["ir"], "use super::gpu::Gpu;"),
        (&["wgsl", "link"], "fn bind(device: &wgpu::Device) {}"),
        (&["exec", "kernel", "bound"], "use super::super::interpreter::Machine;"),
        (&["front", "nki"], "use crate::front::sync::parse;"),
    ];
    for (module, line) in wrong {
        assert_eq!(violations(module, line).len(), 1, "{line}");
    }
    assert!(violations(&["gpu", "memory"], "use super::Gpu;\nuse crate::ir::{Region, Values};").is_empty());
}
