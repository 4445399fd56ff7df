//! Replays a demand trace under several strategies, and compares their wait and cost.

pub(crate) mod cluster;
mod comparison;
mod example;
pub(crate) mod input;
mod model;
mod progress;
pub(crate) mod report;
pub(crate) mod sessions;
mod strategy;
mod summary;
#[cfg(test)]
mod tests;
mod trace;

pub(crate) use comparison::Comparison;
pub(crate) use example::example;
pub(crate) use model::Model;
pub(crate) use progress::Progress;
pub(crate) use summary::Summary;
pub(crate) use trace::{MOST_REPLICAS, Steps, Trace};

/// The printed comparison for the built-in day, with every setting at its default.
pub(crate) fn example_comparison() -> String {
    let steps = example(None);
    let comparison = Comparison::new(&steps, Model::default(), &mut Progress::hidden());
    Summary::new(&comparison, None).to_text()
}
