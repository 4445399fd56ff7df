//! The calls that read On-Demand and Spot prices.

use std::collections::BTreeMap;

use aws_sdk_ec2::primitives::DateTime;
use aws_sdk_pricing::types::{Filter, FilterType};
use fleetnode_core::cloud::{CloudError, Money};
use serde_json::Value;

use super::{Pages, Sdk};
use crate::api::{Offer, Rate};

/// The region that serves this one's price list. GovCloud and the isolated partitions have none.
pub(super) fn served_from(region: &str) -> Option<&'static str> {
    match region.split('-').next() {
        _ if region.contains("-gov-") || region.contains("-iso") => None,
        Some("eusc") => None,
        Some("cn") => Some("cn-northwest-1"),
        Some("eu") => Some("eu-central-1"),
        Some("ap") => Some("ap-south-1"),
        _ => Some("us-east-1"),
    }
}

pub(super) async fn rates(sdk: &Sdk, offer: &Offer) -> Result<Vec<Rate>, CloudError> {
    if offer.spot { spot(sdk, offer).await } else { on_demand(sdk, offer).await }
}

async fn on_demand(sdk: &Sdk, offer: &Offer) -> Result<Vec<Rate>, CloudError> {
    let Some(pricing) = &sdk.pricing else { return Ok(Vec::new()) };
    let terms = [
        ("regionCode", sdk.region.as_str()),
        ("instanceType", offer.instance_type.as_str()),
        ("operatingSystem", if offer.windows { "Windows" } else { "Linux" }),
        ("licenseModel", "No License required"),
        ("preInstalledSw", "NA"),
        ("capacitystatus", "Used"),
        ("marketoption", "OnDemand"),
        ("tenancy", if offer.instance_type.contains(".metal") { "Dedicated" } else { "Shared" }),
    ];
    let filters = terms.into_iter().filter_map(|(field, value)| {
        Filter::builder().r#type(FilterType::TermMatch).field(field).value(value).build().ok()
    });
    let call = pricing.get_products().service_code("AmazonEC2");
    let call = call.set_filters(Some(filters.collect()));
    let mut pages = Pages::default();
    loop {
        let page = call.clone().set_next_token(pages.token.take()).send().await;
        let page = sdk.done_if_allowed("pricing:GetProducts", page)?;
        let hourly = page.price_list().iter().find_map(|it| list_price(it, &offer.instance_type));
        if hourly.is_some() || !pages.more(page.next_token)? {
            return Ok(Vec::from_iter(hourly.map(|hourly| Rate { zone: None, hourly })));
        }
    }
}

/// The hourly price in one product's JSON. It has one currency: CNY in China, and USD elsewhere.
fn list_price(product: &str, instance_type: &str) -> Option<Money> {
    fn members(object: &Value) -> impl Iterator<Item = &Value> {
        object.as_object().into_iter().flat_map(|members| members.values())
    }
    let product: Value = serde_json::from_str(product).ok()?;
    let dimensions =
        members(&product["terms"]["OnDemand"]).flat_map(|it| members(&it["priceDimensions"]));
    let mut amounts = dimensions.flat_map(|dimension| members(&dimension["pricePerUnit"]));
    let price = amounts.find_map(|text| amount(text.as_str()?));
    price.filter(|_| product["product"]["attributes"]["instanceType"] == instance_type)
}

/// AWS lists zero for what is paid for in another way.
fn amount(text: &str) -> Option<Money> {
    Money::from_units(text.parse().ok()?).filter(|money| money.0 > 0)
}

async fn spot(sdk: &Sdk, offer: &Offer) -> Result<Vec<Rate>, CloudError> {
    let product = if offer.windows { "Windows" } else { "Linux/UNIX" };
    // From now on, the history is the price in force in each zone.
    let call = sdk
        .ec2
        .describe_spot_price_history()
        .instance_types(offer.instance_type.as_str().into())
        .product_descriptions(product)
        .product_descriptions(format!("{product} (Amazon VPC)"))
        .start_time(DateTime::from_secs(sdk.clock.now().as_second()));
    let (mut history, mut pages) = (Vec::new(), Pages::default());
    loop {
        let page = call.clone().set_next_token(pages.token.take()).send().await;
        let page = sdk.done_if_allowed("ec2:DescribeSpotPriceHistory", page)?;
        history.extend(page.spot_price_history.into_iter().flatten());
        if !pages.more(page.next_token)? {
            break;
        }
    }
    history
        .retain(|it| it.instance_type().is_some_and(|name| name.as_str() == offer.instance_type));
    history.sort_by_key(|price| price.timestamp.map(|at| at.secs()));
    let latest = history
        .iter()
        .filter_map(|it| Some((it.availability_zone.clone(), amount(it.spot_price()?)?)));
    let latest: BTreeMap<_, _> = latest.collect();
    Ok(latest.into_iter().map(|(zone, hourly)| Rate { zone, hourly }).collect())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_list_price_is_the_first_above_zero_in_either_currency() {
        let product = |currency: &str, amount: &str| {
            let price =
                |amount| json!({"priceDimensions": {"x": {"pricePerUnit": {currency: amount}}}});
            let terms = json!({"OnDemand": {"a": price("0.0000"), "b": price(amount)}, "Reserved": {"c": price("9")}});
            json!({"product": {"attributes": {"instanceType": "m5.large"}}, "terms": terms})
                .to_string()
        };
        assert_eq!(list_price(&product("USD", "0.0960000000"), "m5.large"), Some(Money(96_000)));
        assert_eq!(list_price(&product("CNY", "0.678"), "m5.large"), Some(Money(678_000)));
        assert_eq!(list_price(&product("USD", "0.096"), "c5.large"), None);
        for broken in [product("USD", "NaN"), product("USD", "-1"), "[]".into(), "{".into()] {
            assert_eq!(list_price(&broken, "m5.large"), None, "{broken}");
        }
    }

    #[test]
    fn each_partition_asks_its_own_price_list_or_none() {
        let regions = ["us-west-2", "eu-north-1", "cn-north-1", "us-gov-west-1", "eu-isoe-west-1"];
        let served = [Some("us-east-1"), Some("eu-central-1"), Some("cn-northwest-1"), None, None];
        assert_eq!(regions.map(served_from), served);
    }
}
