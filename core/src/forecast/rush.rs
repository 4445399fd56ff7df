//! A rise that has used up a fleet's buffer. Sessions that find no replica are in no count, so the
//! fleet seems to stop growing just when it grows fastest.

use rustc_hash::FxHashMap;

use super::TICK;
use super::trend::{Horizon, Trend};
use crate::cluster::{Cluster, PodKind, Role};

/// The lead times after which a fleet that has not grown is not waiting for nodes that will come.
const PATIENCE: i64 = 2;
/// The seconds after which a fleet whose pods all have nodes no longer waits for any.
const CATCHING_UP: i64 = 3 * TICK;

/// How the buffer of a fleet whose count is its sessions and a buffer stands.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Buffer {
    sessions: u32,
    ready: u32,
    /// Whether some of its replicas have found no node.
    short: bool,
}

impl Buffer {
    /// Those that are short, or that `watched` names, by their place among the fleets.
    pub(super) fn all(cluster: &Cluster, watched: &[u32]) -> FxHashMap<u32, Self> {
        let mut buffers: FxHashMap<_, _> =
            watched.iter().map(|at| (*at, Self::default())).collect();
        let pending = cluster.pending.iter();
        let refused = pending.filter(|pod| pod.unschedulable && pod.role == Role::Replica);
        for at in refused.filter_map(|pod| pod.fleet) {
            if cluster.fleets.get(at as usize).is_some_and(|fleet| fleet.buffered) {
                buffers.entry(at).or_default().short = true;
            }
        }
        if buffers.is_empty() {
            return buffers;
        }
        let pods = cluster.nodes.iter().flat_map(|node| &node.pods);
        for pod in pods.filter(|pod| pod.role != Role::Terminating) {
            if let Some(buffer) = pod.fleet.and_then(|at| buffers.get_mut(&at)) {
                buffer.sessions += u32::from(pod.kind == PodKind::Session);
                buffer.ready += u32::from(pod.ready);
            }
        }
        buffers
    }

    /// Whether less than one part in so many of it is ready.
    fn is_under(self, parts: u32, replicas: u32) -> bool {
        self.ready.saturating_mul(parts) < replicas.saturating_sub(self.sessions)
    }
}

/// Times are seconds since the epoch.
#[derive(Debug, Clone, Copy)]
pub(super) struct Rush {
    /// Replicas a second.
    pace: f64,
    /// When the buffer last ran out or came back, and the count then.
    since: (i64, u32),
    out: Option<Out>,
}

/// A buffer that has not come back yet.
#[derive(Debug, Clone, Copy)]
struct Out {
    /// When the count was last at a new height, and that height.
    grew: (i64, u32),
    short_at: i64,
}

impl Rush {
    /// The rush that is under way now, given the one that was.
    pub(super) fn next(
        last: Option<Self>,
        buffer: Buffer,
        trend: &Trend,
        now @ (second, replicas): (i64, u32),
        horizon: Horizon,
    ) -> Option<Self> {
        let runs_out = buffer.short && buffer.is_under(4, replicas);
        let begin =
            |pace| Self { pace, since: now, out: Some(Out { grew: now, short_at: second }) };
        let Some(rush @ Self { pace, since, out }) = last else {
            return runs_out.then(|| pace_before(trend, replicas))?.map(begin);
        };
        let Some(Out { grew, short_at }) = out else {
            // After a lead time of true counts, the trend takes over.
            let goes_on = second - since.0 < horizon.seconds();
            return if runs_out { Some(begin(pace)) } else { goes_on.then_some(rush) };
        };
        let short_at = if buffer.short { second } else { short_at };
        if !buffer.is_under(2, replicas) || second - short_at >= CATCHING_UP {
            // Nobody waits for a node any more, so the count tells how many came.
            let (risen, seconds) = (replicas.saturating_sub(since.1), (second - since.0).max(1));
            let pace = pace.min(f64::from(risen) / seconds as f64);
            return Some(Self { pace, since: now, out: None });
        }
        let grew = if replicas > grew.1 { now } else { grew };
        let rush = Self { out: Some(Out { grew, short_at }), ..rush };
        (second - grew.0 < PATIENCE * horizon.seconds()).then_some(rush)
    }

    /// The replicas that will be wanted in one lead time, if it goes on at its pace.
    pub(super) fn forecast(&self, replicas: u32, horizon: Horizon, now: i64) -> f64 {
        let (seen, (since, then)) = (f64::from(replicas), self.since);
        let unseen = self.out.map_or(0.0, |_| f64::from(then) + self.pace * (now - since) as f64);
        (seen.max(unseen) + self.pace * horizon.seconds() as f64).min(2.0 * seen)
    }
}

/// The pace of the unbroken rise up to now. One step is a burst, and has none.
fn pace_before(trend: &Trend, replicas: u32) -> Option<f64> {
    let unsampled = Some(replicas).filter(|now| *now > trend.replicas());
    let counts = unsampled.into_iter().chain(trend.samples().iter().rev().map(|it| it.replicas));
    let steps = counts.clone().zip(counts.skip(1)).map(|(to, from)| to.saturating_sub(from));
    let mut steps: Vec<_> = steps.take_while(|step| *step > 0).map(f64::from).collect();
    steps.sort_by(f64::total_cmp);
    let second_largest = steps.iter().nth_back(1)?;
    // The first and the last are parts of a step.
    let mean = steps.iter().sum::<f64>() / (steps.len() - 1) as f64;
    Some(mean.min(*second_largest) / TICK as f64)
}
