//! A pool's empty nodes in the order of their use: those that exist, and then those to come.

use crate::planner::survey::Survey;
use crate::planner::survey::hosts::{Host, Hosts};
use crate::planner::survey::matching::ZONES;

pub(crate) struct Vacancies<'a> {
    pub(crate) real: Vec<&'a Host<'a>>,
    /// Of a group that spans zones: the zone that each node to come is expected in, so far as asked.
    zones: Vec<usize>,
    /// Its nodes in each zone, with those.
    sizes: Vec<u64>,
    /// The nodes to come that are bought only so that a later one lands in the right zone.
    pub(crate) idle: u64,
    /// Whether nodes have lately gone to waste in one zone while another got none.
    uneven: bool,
}

impl<'a> Vacancies<'a> {
    pub(crate) fn new(hosts: &'a Hosts<'a>) -> Self {
        let sizes = sizes(hosts.survey);
        let least = sizes.iter().copied().min().unwrap_or(0);
        let ahead = |host: &Host| {
            let zone = hosts
                .survey
                .group
                .zones
                .iter()
                .position(|it| Some(&**it) == host.traits.label(ZONES[0]));
            zone.and_then(|zone| sizes.get(zone)).is_some_and(|size| *size > least + 1)
        };
        let uneven = hosts.vacant.iter().any(|host| host.new && ahead(host));
        Self { real: hosts.vacant.iter().collect(), zones: Vec::new(), sizes, idle: 0, uneven }
    }

    /// The zone of the node to come that has so many before it. Auto Scaling launches each instance
    /// in a zone that has the fewest.
    pub(crate) fn zone_of(&mut self, before: u64) -> usize {
        if self.sizes.is_empty() {
            return 0;
        }
        while self.zones.len() as u64 <= before {
            let zone = emptiest(&self.sizes).next().unwrap_or(0);
            self.expect(zone);
        }
        self.zones[before as usize]
    }

    /// How many of the first `planned` nodes to come are in each zone.
    pub(crate) fn by_zone(&mut self, planned: u64) -> Vec<u64> {
        if self.sizes.is_empty() || planned == 0 {
            return vec![planned];
        }
        self.zone_of(planned - 1);
        let mut counts = vec![0; self.sizes.len()];
        self.zones[..planned as usize].iter().for_each(|zone| counts[*zone] += 1);
        counts
    }

    /// The zones of the nodes to buy, after `planned` others, for the last to land in a zone that
    /// is of use. Among equal zones nobody can choose, so the useless ones are taken to come first.
    pub(crate) fn launches(&mut self, planned: u64, useful: &[bool]) -> Option<Vec<usize>> {
        if useful.iter().all(|useful| *useful) {
            return Some(vec![self.zone_of(planned)]);
        }
        if self.uneven || !useful.contains(&true) {
            return None;
        }
        self.by_zone(planned);
        let (mut sizes, mut zones) = (self.sizes.clone(), Vec::new());
        self.zones.iter().skip(planned as usize).for_each(|zone| sizes[*zone] -= 1);
        while self.idle + (zones.len() as u64) < sizes.len() as u64 {
            let zone = emptiest(&sizes).min_by_key(|zone| useful[*zone])?;
            zones.push(zone);
            sizes[zone] += 1;
            if useful[zone] {
                return Some(zones);
            }
        }
        None
    }

    /// Notes that the node to come after `planned` others is taken to be in this zone.
    pub(crate) fn launch(&mut self, planned: u64, zone: usize) {
        if !self.sizes.is_empty() {
            self.zones.drain(planned as usize..).for_each(|zone| self.sizes[zone] -= 1);
            self.expect(zone);
        }
    }

    fn expect(&mut self, zone: usize) {
        self.zones.push(zone);
        self.sizes[zone] += 1;
    }
}

fn sizes(survey: &Survey) -> Vec<u64> {
    let zones = survey.group.zones.iter().take(survey.variants.by_zone.len());
    let labels = || survey.members.iter().filter_map(|it| it.node?.shape.labels.get(ZONES[0]));
    zones.map(|zone| labels().filter(|label| *label == zone).count() as u64).collect()
}

fn emptiest(sizes: &[u64]) -> impl Iterator<Item = usize> {
    let least = sizes.iter().min();
    (0..sizes.len()).filter(move |zone| Some(&sizes[*zone]) == least)
}
