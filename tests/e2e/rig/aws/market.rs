//! Prices, Spot interruptions and scheduled events, which moto lacks, as AWS documents its replies.

use jiff::Timestamp;
use serde_json::json;

use super::{Aws, Call, Reply};

#[derive(Default)]
pub(super) struct Market {
    /// Each instance type with its price.
    on_demand: Vec<(String, String)>,
    /// The items of EC2's replies.
    spot_prices: String,
    spot_requests: String,
    statuses: String,
}

impl Market {
    pub(super) fn answer(&self, call: &Call) -> Option<Reply> {
        let (set, items) = match call.action.as_str() {
            "GetProducts" => return Some(self.products(call)),
            "DescribeSpotPriceHistory" => ("spotPriceHistorySet", &self.spot_prices),
            "DescribeSpotInstanceRequests" => ("spotInstanceRequestSet", &self.spot_requests),
            "DescribeInstanceStatus" => ("instanceStatusSet", &self.statuses),
            _ => return None,
        };
        Some(call.answer(&format!("<{set}>{items}</{set}>")))
    }

    fn products(&self, call: &Call) -> Reply {
        let filters = call.json()["Filters"].as_array().cloned().unwrap_or_default();
        let products = self.on_demand.iter().filter_map(|(name, price)| {
            let attributes = json!({
                "instanceType": name, "regionCode": "us-east-1", "operatingSystem": "Linux",
                "licenseModel": "No License required", "preInstalledSw": "NA", "tenancy": "Shared",
                "capacitystatus": "Used", "marketoption": "OnDemand",
            });
            let wanted = filters.iter().all(|it| attributes[it["Field"].as_str().unwrap()] == it["Value"]);
            let dimension = json!({"unit": "Hrs", "pricePerUnit": {"USD": price}});
            let terms = json!({"OnDemand": {"SKU.TERM": {"priceDimensions": {"SKU.TERM.RATE": dimension}}}});
            wanted.then(|| json!({"product": {"attributes": attributes}, "terms": terms}).to_string())
        });
        let body = json!({"FormatVersion": "aws_v1", "PriceList": Vec::from_iter(products)});
        Reply { status: 200, body: body.to_string() }
    }
}

impl Aws {
    /// Lists an instance type's prices, on demand and for Spot in us-east-1a.
    pub(crate) fn set_prices(&self, instance_type: &str, on_demand: &str, spot: &str) {
        let market = &mut self.proxy.model.extras.lock().market;
        market.on_demand.push((instance_type.to_owned(), on_demand.to_owned()));
        market.spot_prices += &format!(
            "<item><instanceType>{instance_type}</instanceType><spotPrice>{spot}</spotPrice>\
             <productDescription>Linux/UNIX</productDescription><timestamp>{}</timestamp>\
             <availabilityZone>us-east-1a</availabilityZone></item>",
            Timestamp::now()
        );
    }

    /// Gives an instance a Spot request with this status, such as `marked-for-termination`.
    pub(crate) fn set_spot_status(&self, instance: &str, code: &str, at: Timestamp) {
        self.proxy.model.extras.lock().market.spot_requests += &format!(
            "<item><instanceId>{instance}</instanceId>\
             <status><code>{code}</code><updateTime>{at}</updateTime></status></item>"
        );
    }

    /// Makes this the one scheduled event of the account.
    pub(crate) fn schedule_event(&self, instance: &str, description: &str, at: Timestamp) {
        self.proxy.model.extras.lock().market.statuses = format!(
            "<item><instanceId>{instance}</instanceId><eventsSet><item>\
             <instanceEventId>instance-event-0</instanceEventId><code>instance-retirement</code>\
             <description>{description}</description><notBefore>{at}</notBefore>\
             </item></eventsSet></item>"
        );
    }
}
