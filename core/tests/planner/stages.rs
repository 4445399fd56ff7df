//! The planner's stages each use only those before.

use std::fs;
use std::path::Path;

/// What every stage may use, and then the stages in their order.
const BASE: [&str; 2] = ["clock", "input"];
const STAGES: [&str; 6] = ["survey", "demand", "placement", "floor", "retiring", "explanation"];

/// The parts of the planner outside its own folder that a stage's file names.
fn uses(source: &str, is_root: bool) -> Vec<&str> {
    let code = source.split("#[cfg(test)]").next().unwrap();
    let outward = if is_root { "super::" } else { "super::super::" };
    let paths = ["planner::", outward].into_iter().flat_map(|start| code.split(start).skip(1));
    paths.map(|path| path.split(|it: char| !it.is_alphanumeric()).next().unwrap()).collect()
}

#[test]
fn each_stage_uses_only_those_before_it() {
    let planner = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/planner");
    let entries = |folder: &Path| fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    assert_eq!(entries(&planner).filter(|path| path.is_dir()).count(), STAGES.len());
    for (place, stage) in STAGES.iter().enumerate() {
        for file in entries(&planner.join(stage)) {
            let source = fs::read_to_string(&file).unwrap();
            for used in uses(&source, file.ends_with("mod.rs")) {
                let allowed = BASE.contains(&used) || STAGES[..place].contains(&used);
                assert!(allowed, "{} uses planner::{used}", file.display());
            }
        }
    }
}

#[test]
fn every_way_out_of_a_stage_is_noticed() {
    assert_eq!(uses("use crate::planner::floor::Figures;", false), ["floor"]);
    assert_eq!(uses("use super::super::memory::Memory; use super::bins::Run;", false), ["memory"]);
    assert_eq!(uses("use super::Plan; use crate::planner::{floor, input};", true), ["", "Plan"]);
}
