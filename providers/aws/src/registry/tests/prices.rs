//! What a group's node costs, and how seldom AWS is asked.

use fleetnode_core::cloud::{PRICE_TAG, PriceSource};

use super::outdated::choice;
use super::*;
use crate::api::Distribution;

impl World {
    fn price(&self) -> Option<(u64, PriceSource)> {
        self.games().price.map(|price| (price.hourly.0, price.source))
    }

    async fn price_now(&self) -> Option<(u64, PriceSource)> {
        self.refresh().await;
        self.registry.read_prices().await;
        self.price()
    }

    fn buys(&self, base: u32, percent: u32) {
        self.aws.lock().groups.get_mut("games").unwrap().distribution =
            Some(Distribution { base, percent });
    }

    fn follow_prices(&self) {
        let registry = self.registry.clone();
        tokio::spawn(async move { registry.follow_prices().await });
    }
}

#[tokio::test(start_paused = true)]
async fn a_price_follows_the_groups_markets_zones_and_types_and_its_tag_wins() {
    let world = World::new().await;
    assert_eq!((world.price(), world.aws.count("rates")), (None, 0), "no refresh waits for one");
    assert_eq!(world.price_now().await, Some((200_000, PriceSource::OnDemand)));
    world.buys(0, 0);
    assert_eq!(world.price_now().await, None, "no Spot price is listed");
    world.aws.lock().spot_prices =
        vec![("us-east-1a", 60_000), ("us-east-1b", 80_000), ("us-east-1c", 1)];
    world.aws.lock().group("games").zones.push("us-east-1b".to_owned());
    assert_eq!(world.price_now().await, Some((70_000, PriceSource::Spot)));
    world.buys(1, 50);
    assert_eq!(world.price_now().await, Some((167_500, PriceSource::Blended)), "a quarter is Spot");

    world.buys(0, 100);
    world.launches(["m5.2xlarge", "m5.xlarge"].map(|kind| choice("games", "1", Some(kind))).into());
    assert_eq!(world.price_now().await.unwrap().0, 400_000, "the first override");
    world.runs("i-1", "m5.xlarge", None);
    world.runs("i-2", "m5.2xlarge", None);
    assert_eq!(world.price_now().await.unwrap().0, 300_000, "what it runs");

    world.aws.lock().group("games").tags.insert(PRICE_TAG.to_owned(), " 0.11".to_owned());
    assert_eq!(world.price_now().await, Some((110_000, PriceSource::Tag)));
    for wrong in ["$1", "-1", "NaN", "inf", ""] {
        world.aws.lock().group("games").tags.insert(PRICE_TAG.to_owned(), wrong.to_owned());
        assert_eq!(world.price_now().await.unwrap().0, 300_000);
        assert!(world.games().warnings[0].contains(PRICE_TAG), "{wrong}");
    }
}

#[tokio::test(start_paused = true)]
async fn prices_are_shared_and_cached_and_outlast_failures() {
    let world = World::new().await;
    world.aws.lock().failing.insert("rates", CloudError::Denied("no".to_owned()));
    world.follow_prices();
    pass(3000).await;
    assert_eq!(
        (world.price(), world.games().faults().count(), world.aws.count("rates")),
        (None, 0, 1)
    );
    let version = world.registry.version();
    world.heal();
    pass(11 * 3600).await;
    assert_eq!((world.price().is_some(), world.aws.count("rates")), (true, 2));
    assert!(world.registry.version() > version);
    world.throttle("rates");
    pass(3 * 3600).await;
    assert!(world.price().is_some() && world.aws.count("rates") > 2);
}
