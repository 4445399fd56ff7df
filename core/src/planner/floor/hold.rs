//! A figure that rises at once and falls only after it has been too high for a while.

use std::collections::VecDeque;
use std::time::Duration;

use crate::planner::clock::{Clock, Watched};

/// The most steps of a fall that are told apart.
const STEPS: usize = 256;

/// The highest value of a sliding window.
#[derive(Debug, Clone, Default)]
pub(crate) struct Hold {
    latest: u64,
    /// Higher values, highest first, each with when it stopped being needed.
    peaks: VecDeque<(u64, Watched)>,
}

impl Hold {
    /// One for which this much has been needed until now.
    pub(crate) fn at(needed: u64) -> Self {
        Self { latest: needed, peaks: VecDeque::new() }
    }

    /// Takes in what is needed now, and answers what is held.
    pub(crate) fn update(&mut self, needed: u64, hold: Duration, clock: &mut Clock) -> u64 {
        // Plans follow events, so the last value was right until this moment, however old it is.
        if needed < self.latest {
            let full = self.peaks.len() >= STEPS;
            match self.peaks.back_mut() {
                Some(last) if full => last.1 = clock.watched(),
                _ => self.peaks.push_back((self.latest, clock.watched())),
            }
        }
        self.latest = needed;
        while self.peaks.back().is_some_and(|(peak, _)| *peak <= needed) {
            self.peaks.pop_back();
        }
        while self.peaks.front().is_some_and(|(_, since)| clock.has_watched(*since, hold)) {
            self.peaks.pop_front();
        }
        self.held()
    }

    /// What is held.
    pub(crate) fn held(&self) -> u64 {
        self.peaks.front().map_or(self.latest, |(peak, _)| *peak)
    }

    /// Takes what is held to be needed now, so that a whole hold passes before it falls.
    pub(crate) fn restart(&mut self) {
        self.latest = self.held();
        self.peaks.clear();
    }

    /// Forgets whatever is above `most`.
    pub(crate) fn cap(&mut self, most: u64) {
        self.latest = self.latest.min(most);
        for (peak, _) in self.peaks.iter_mut().take_while(|(peak, _)| *peak > most) {
            *peak = most;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::time::Now;

    #[test]
    fn a_long_fall_takes_bounded_memory_and_is_never_early() {
        let (mut hold, span) = (Hold::default(), Duration::from_secs(1000));
        for second in 0..5000_u64 {
            let now = Now::default().after(Duration::from_secs(second));
            let clock = &mut Clock::new(now, false, &mut Default::default());
            let held = hold.update(5000 - second, span, clock);
            assert!(held >= 5000 - second.saturating_sub(1000), "at {second} s");
            assert!(held <= 5000 - second.saturating_sub(2000), "at {second} s");
            assert!(hold.peaks.len() <= STEPS);
        }
    }
}
