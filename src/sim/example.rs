//! A made-up day of a game, for trying `simulate` with no history at hand.

use std::f64::consts::TAU;

use jiff::Timestamp;

use super::trace::{STEP, Steps};

/// Rushes of players: the hour at which each peaks, how many hours it takes to build, and its size.
const RUSHES: [(f64, f64, f64); 3] = [(12.5, 0.5, 350.0), (18.0, 0.35, 600.0), (20.5, 0.4, 950.0)];
/// The autoscaler decides every 30 s.
const STEPS_A_SYNC: usize = 3;

/// A daily wave that peaks in the evening, three rushes, and noise. `peak` scales it.
pub(crate) fn example(peak: Option<u32>) -> Steps {
    let mut random = fastrand::Rng::with_seed(1);
    let mut noise = 0.0;
    let syncs = (0..24 * 120).map(|sync| {
        let hour = (sync * STEPS_A_SYNC as u64 * STEP) as f64 / 3600.0;
        let wave = 620.0 + 400.0 * (TAU * (hour - 19.0) / 24.0).cos();
        let rush = |(peak, width, size): (f64, f64, f64)| {
            let fading = if hour > peak { 2.0 } else { 1.0 };
            size * (-((hour - peak) / (width * fading)).powi(2)).exp()
        };
        noise = 0.9 * noise + 0.035 * (random.f64() - 0.5);
        (wave + RUSHES.map(rush).iter().sum::<f64>()) * (1.0 + noise)
    });
    let players: Vec<f64> = syncs.collect();
    let (most, peak) =
        (players.iter().copied().fold(1.0, f64::max), f64::from(peak.unwrap_or(2000)));
    let replicas = players.iter().map(|players| (players / most * peak).ceil() as u32);
    Steps {
        name: "a made-up day of a game".to_owned(),
        start: Timestamp::UNIX_EPOCH,
        replicas: replicas.flat_map(|count| [count; STEPS_A_SYNC]).collect(),
    }
}
