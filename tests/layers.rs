//! The rules of the source tree's layout.

#![allow(clippy::unwrap_used)]

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use regex::Regex;

/// Each folder of `src/` may import only from earlier layers. Single files belong to the first.
const LAYERS: [&[&str]; 7] = [
    &[],
    &["kubernetes"],
    &["fleets"],
    &["executor"],
    &["scaler", "service"],
    &["serve", "sim"],
    &["cli", "main.rs"],
];

/// The text of each Rust file under a folder, by its path from there.
fn sources(folder: &str) -> BTreeMap<String, String> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join(folder);
    let (mut found, mut paths) = (BTreeMap::new(), vec![root.clone()]);
    while let Some(path) = paths.pop() {
        if path.is_dir() {
            paths.extend(path.read_dir().unwrap().map(|entry| entry.unwrap().path()));
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let name = path.strip_prefix(&root).unwrap().display().to_string();
            found.insert(name, std::fs::read_to_string(&path).unwrap());
        }
    }
    assert!(!found.is_empty(), "{folder} has no sources");
    found
}

/// The modules that follow `prefix` in the code, as `prefix::a` or `prefix::{a, b::c}`.
fn imports(prefix: &str, text: &str) -> BTreeSet<String> {
    let code: String = text.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
    let paths = Regex::new(&format!(r"\b(?:{prefix})::(\w+|\{{[^;]*\}})")).unwrap();
    let inner = Regex::new(r"::(\w+|\{[^{}]*\})").unwrap();
    let mut modules = BTreeSet::new();
    for path in paths.captures_iter(&code) {
        let heads = inner.replace_all(&path[1], "");
        modules.extend(heads.split(['{', ',', '}']).map(|name| name.trim().to_owned()));
    }
    modules
}

fn top(path: &str) -> &str {
    path.split('/').next().unwrap()
}

/// The folders of `src/fleets/` that are kinds.
fn kinds() -> BTreeSet<String> {
    let files = sources("src/fleets").into_iter();
    let declaring = files.filter(|(_, text)| text.contains("static KIND: FleetKind"));
    declaring.map(|(path, _)| top(&path).to_owned()).collect()
}

#[test]
fn imports_run_one_way() {
    let found = imports("crate", "use crate::{a, b::{c, d}}; crate::e::f()");
    assert_eq!(String::from_iter(found), "abe");
    let layer = |name: &str| LAYERS.iter().position(|layer| layer.contains(&name));
    let mut wrong = Vec::new();
    for (path, text) in sources("src") {
        let own = top(&path);
        assert!(layer(own).is_some() || own.ends_with(".rs"), "give src/{own} a layer");
        for other in imports("crate", &text).iter().filter(|other| *other != own) {
            if layer(other).is_some() && layer(other) >= layer(own) {
                wrong.push(format!("src/{path} imports {other}"));
            }
        }
    }
    assert_eq!(wrong, [""; 0]);
}

#[test]
fn no_kinds_of_fleet_import_each_other_in_a_circle() {
    let mut uses: BTreeMap<_, _> = kinds().into_iter().map(|it| (it, BTreeSet::new())).collect();
    assert!(uses.contains_key("agones"));
    for (path, text) in sources("src/fleets").iter().filter(|(path, _)| !path.contains("tests")) {
        if let Some(used) = uses.get_mut(top(path)) {
            used.extend(imports("super|fleets", text).into_iter().filter(|it| it != top(path)));
        }
    }
    let leaf = |uses: &BTreeMap<String, BTreeSet<String>>| {
        let found = uses.iter().find(|(_, used)| used.iter().all(|it| !uses.contains_key(it)));
        found.map(|(kind, _)| kind.clone())
    };
    while let Some(kind) = leaf(&uses) {
        uses.remove(&kind);
    }
    assert!(uses.is_empty(), "{:?}", uses.keys());
}

#[test]
fn only_a_kinds_own_folder_names_its_api_group() {
    let groups = Regex::new(r"agones\.dev|keda\.sh|flagger\.app").unwrap();
    let kinds = kinds().into_iter().map(|kind| format!("src/fleets/{kind}/"));
    let allowed: Vec<_> = kinds.chain(["src/scaler/".to_owned(), "src/sim/".to_owned()]).collect();
    let mut wrong = Vec::new();
    for folder in ["src", "core/src", "providers"] {
        let naming = sources(folder).into_iter().filter(|(_, text)| groups.is_match(text));
        wrong.extend(naming.map(|(path, _)| format!("{folder}/{path}")));
    }
    wrong.retain(|path| !allowed.iter().any(|folder| path.starts_with(folder)));
    assert_eq!(wrong, [""; 0]);
}
