//! When sessions arrive and how long they last. Every strategy meets the same ones.

use std::str::FromStr;
use std::time::Duration;

use fleetnode_core::time::parse_duration;

use crate::sim::cluster::STEP;

const LONGEST: Duration = Duration::from_secs(24 * 3600);
/// The standard normal distribution's 90th percentile.
const Z_90: f64 = 1.281_551_565_5;
/// The normal curve is summed from -6 to 6 in this many slices.
const SLICES: u32 = 24_000;

/// Session lengths: log-normal, and cut at four times the 90th percentile.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Lengths {
    pub(super) median: Duration,
    pub(super) p90: Duration,
}

impl FromStr for Lengths {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let read = |text| {
            let length = parse_duration(text).map_err(|error| error.to_string())?;
            let within = (STEP..=LONGEST).contains(&length).then_some(length);
            within.ok_or_else(|| "a session's length must be from 10s to 24h".to_owned())
        };
        let (median, p90) = match text.split(',').collect::<Vec<_>>()[..] {
            [median] => read(median).map(|median| (median, median * 3 / 2))?,
            [median, p90] => (read(median)?, read(p90)?),
            _ => return Err("write a median and a 90th percentile, like 32m,48m".to_owned()),
        };
        if p90 < median {
            return Err("the 90th percentile is below the median; write the median first".into());
        }
        Ok(Self { median, p90 })
    }
}

impl Lengths {
    /// The weight of each length in whole steps, from zero up. A session lasts a step at least.
    fn weights(self) -> Vec<f64> {
        let [median, p90] = [self.median, self.p90].map(|span| span.div_duration_f64(STEP));
        let (sigma, longest) = ((p90 / median).ln() / Z_90, (4.0 * p90).round());
        let mut weights = vec![0.0; longest as usize + 1];
        for slice in 0..SLICES {
            let z = 12.0 * (f64::from(slice) + 0.5) / f64::from(SLICES) - 6.0;
            let steps = (median * (sigma * z).exp()).round().clamp(1.0, longest);
            weights[steps as usize] += (-z * z / 2.0).exp();
        }
        weights
    }

    pub(super) fn mean_steps(self) -> f64 {
        let weights = self.weights();
        let total: f64 = weights.iter().zip(0_u32..).map(|(it, steps)| it * f64::from(steps)).sum();
        total / weights.iter().sum::<f64>()
    }
}

/// Lengths to draw from: the running total of the weights of 0 steps, 1 step, and so on.
struct Distribution(Vec<f64>);

impl Distribution {
    fn new(mut weights: Vec<f64>) -> Self {
        let mut total = 0.0;
        for weight in &mut weights {
            total += *weight;
            *weight = total;
        }
        Self(weights)
    }

    fn total(&self) -> f64 {
        self.0.last().copied().unwrap_or_default()
    }

    fn draw(&self, random: &mut fastrand::Rng) -> Duration {
        let point = random.f64() * self.total();
        STEP * self.0.partition_point(|total| *total <= point) as u32
    }

    /// What is left of a session that is found in progress. It is more often a long one.
    fn remaining(&self) -> Self {
        let at_least = self.0.iter().map(|shorter| self.total() - shorter);
        Self::new(std::iter::once(0.0).chain(at_least).collect())
    }
}

/// A Poisson process from a fixed seed.
pub(super) struct Arrivals {
    random: fastrand::Rng,
    lengths: Distribution,
    mean_steps: f64,
    /// How many expected arrivals from now the next real one comes.
    next: f64,
}

impl Arrivals {
    pub(super) fn new(lengths: Lengths) -> Self {
        Self {
            random: fastrand::Rng::with_seed(1),
            lengths: Distribution::new(lengths.weights()),
            mean_steps: lengths.mean_steps(),
            next: 1.0,
        }
    }

    /// The time left to each of this many sessions that are part-way through.
    pub(super) fn in_progress(&mut self, sessions: u32) -> Vec<Duration> {
        let remaining = self.lengths.remaining();
        (0..sessions).map(|_| remaining.draw(&mut self.random)).collect()
    }

    /// The lengths of one step's arrivals, at the rate that sustains this many (Little's law).
    pub(super) fn sustaining(&mut self, sessions: u32) -> Vec<Duration> {
        let mut lengths = Vec::new();
        self.next -= f64::from(sessions) / self.mean_steps;
        while self.next < 0.0 {
            self.next -= (1.0 - self.random.f64()).ln();
            lengths.push(self.lengths.draw(&mut self.random));
        }
        lengths
    }
}
