//! The forecast in `simulate` and in `run`.

mod report;
mod run;
mod sessions;
mod simulate;
