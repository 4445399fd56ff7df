//! What one node of a group costs, from its tag or from AWS's prices.

use std::collections::BTreeMap;

use fleetnode_core::cloud::{Group, Money, PRICE_TAG, Price, PriceSource};

use crate::api::{Asg, Distribution, Kind, Offer, Rate};
use crate::template::{Hardware, Launch};

/// The price in the group's tag, if it has one, or what is wrong with it.
pub(crate) fn tagged(group: &Group) -> Result<Option<Price>, String> {
    let Some(text) = group.tags.get(PRICE_TAG) else { return Ok(None) };
    match text.trim().parse().ok().and_then(Money::from_units) {
        Some(hourly) => Ok(Some(Price { hourly, source: PriceSource::Tag })),
        None => Err(format!(
            "its tag {PRICE_TAG} is skipped: {text:?} is not the price of one node for an hour, \
             such as 0.192"
        )),
    }
}

/// The prices that AWS has given.
#[derive(Default)]
pub(crate) struct PriceList(pub(crate) BTreeMap<Offer, Vec<Rate>>);

impl PriceList {
    /// The mean over the group's types, zones and markets. It takes a price in each market.
    pub(crate) fn of(&self, asg: &Asg, hardware: &Hardware) -> Option<Price> {
        let purchase = Purchase::of(asg, hardware)?;
        let mut units = 0.0;
        for (spot, share) in purchase.markets() {
            let priced = purchase.offers(spot).filter_map(|(offer, count)| {
                let here =
                    |rate: &&Rate| rate.zone.as_ref().is_none_or(|it| asg.group.zones.contains(it));
                let rates = self.0.get(&offer)?.iter().filter(here);
                Some((mean(rates.map(|rate| (rate.hourly.units(), 1)))?, count))
            });
            units += share * mean(priced)?;
        }
        let source = match purchase.spot_share {
            ..=0.0 => PriceSource::OnDemand,
            1.0.. => PriceSource::Spot,
            _ => PriceSource::Blended,
        };
        Some(Price { hourly: Money::from_units(units)?, source })
    }
}

/// The prices that a group's own is made of.
pub(crate) fn needed(asg: &Asg, hardware: &Hardware) -> Vec<Offer> {
    let Some(purchase) = Purchase::of(asg, hardware) else { return Vec::new() };
    let offers = purchase.markets().flat_map(|(spot, _)| purchase.offers(spot));
    offers.map(|(offer, _)| offer).collect()
}

/// What a group buys.
struct Purchase<'a> {
    /// Its types, each with the number of its instances.
    types: Vec<(&'a Launch, u32)>,
    spot_share: f64,
}

impl<'a> Purchase<'a> {
    fn of(asg: &Asg, hardware: &'a Hardware) -> Option<Self> {
        let launches = hardware.launches.as_ref().ok()?;
        // AWS picks among a mixed group's types, and what it has picked so far is the best guide.
        let mut running = BTreeMap::<&str, u32>::new();
        for launched in asg.launched.values() {
            *running.entry(&launched.instance_type).or_default() += 1;
        }
        let counted =
            launches.iter().filter_map(|it| Some((it, running.remove(&*it.machine.name)?)));
        let mut types: Vec<_> = counted.collect();
        let first = match asg.choices.first()?.kind {
            Some(Kind::Type(_)) => launches.first()?,
            _ => launches.iter().min_by_key(|it| (it.machine.vcpus, it.machine.memory_mib))?,
        };
        if types.is_empty() {
            types.push((first, 1));
        }
        let spot_share = match asg.distribution {
            _ if first.settings.spot => 1.0,
            Some(Distribution { base, percent }) => {
                let size = asg.group.desired.max(1);
                let above_base = f64::from(size.saturating_sub(base)) / f64::from(size);
                above_base * f64::from(100_u32.saturating_sub(percent)) / 100.0
            }
            None => 0.0,
        };
        Some(Self { types, spot_share })
    }

    /// Each market that it buys in, by whether that is Spot, with its share.
    fn markets(&self) -> impl Iterator<Item = (bool, f64)> {
        let shares = [(false, 1.0 - self.spot_share), (true, self.spot_share)];
        shares.into_iter().filter(|(_, share)| *share > 0.0)
    }

    fn offers(&self, spot: bool) -> impl Iterator<Item = (Offer, u32)> {
        self.types.iter().map(move |(launch, count)| {
            let instance_type = launch.machine.name.clone();
            (Offer { spot, instance_type, windows: launch.is_windows() }, *count)
        })
    }
}

fn mean(weighted: impl Iterator<Item = (f64, u32)>) -> Option<f64> {
    let (sum, count) = weighted.fold((0.0, 0), |(sum, count), (value, weight)| {
        (sum + value * f64::from(weight), count + weight)
    });
    (count > 0).then(|| sum / f64::from(count))
}
