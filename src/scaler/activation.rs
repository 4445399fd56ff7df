//! Whether a target is active: a pod is allocated, or an External or Object metric is above zero.

use futures::future::join_all;
use jiff::Timestamp;
use reqwest::Url;
use serde::Deserialize;
use serde_json::Value;

use super::workload::Workload;
use crate::fleets::fleet_scaler::resource::{ACTIVE, Status, Truth};
use crate::kubernetes::Selector;
use crate::kubernetes::api::ErrorKind;
use crate::kubernetes::slim::Target;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Activity {
    /// With what makes it so.
    Active(String),
    Inactive(&'static str),
    /// A metric cannot be read, and nothing else is active.
    Unknown(String),
}

impl Activity {
    pub(super) fn of_allocations(workload: &Workload<'_>) -> Self {
        match workload.allocated {
            0 => Self::Inactive("nothing is allocated"),
            _ => Self::Active("replicas are allocated".to_owned()),
        }
    }

    pub(super) async fn poll(workload: &Workload<'_>, metrics: &[Value]) -> Self {
        if workload.allocated > 0 {
            return Self::of_allocations(workload);
        }
        let waking = metrics.iter().filter_map(|metric| match metric["type"].as_str()? {
            "External" => Some(&metric["external"]),
            "Object" => Some(&metric["object"]),
            _ => None,
        });
        let sources: Vec<&Value> = waking.collect();
        if sources.is_empty() {
            return Self::Inactive(
                "nothing is allocated, and no External or Object metric could wake the target",
            );
        }
        let answers = join_all(sources.iter().map(|source| is_above_zero(workload, source))).await;
        let mut activity = Self::Inactive("nothing is allocated, and no metric is above zero");
        for (source, answer) in sources.iter().zip(answers) {
            let name = &source["metric"]["name"];
            match answer {
                Ok(true) => return Self::Active(format!("metric {name} is above zero")),
                Ok(false) => {}
                Err(cause) => {
                    activity = Self::Unknown(format!("cannot read metric {name}: {cause}"))
                }
            }
        }
        activity
    }

    /// Sets the `Active` condition, and gives the time since which it has had that status.
    pub(super) fn report(&self, status: &mut Status) -> Timestamp {
        match self {
            Self::Active(why) => status.set(ACTIVE, Truth::True, "ScalerActive", why),
            Self::Inactive(why) => status.set(ACTIVE, Truth::False, "ScalerNotActive", why),
            Self::Unknown(why) => status.set(ACTIVE, Truth::Unknown, "MetricUnavailable", why),
        }
    }
}

/// Reads an External or Object metric from where the HPA controller does.
async fn is_above_zero(workload: &Workload<'_>, source: &Value) -> Result<bool, String> {
    let (client, namespace) = (&workload.context.client, workload.namespace);
    let name = source["metric"]["name"].as_str().unwrap_or_default();
    let selector = Option::<Selector>::deserialize(&source["metric"]["selector"]);
    let selector = selector.map_err(|error| error.to_string())?.unwrap_or_default().to_string();
    let list = if source["describedObject"].is_object() {
        let (resource, object) = described(workload, &source["describedObject"]).await?;
        let at = |version| {
            let path = ["custom.metrics.k8s.io", version, "namespaces", namespace, &resource];
            uri(path.into_iter().chain(object).chain([name]), ("metricLabelSelector", &selector))
        };
        match client.get_aggregated(&at("v1beta2")).await {
            Err(error) if error.kind == ErrorKind::NotFound => {
                client.get_aggregated(&at("v1beta1")).await
            }
            answer => answer,
        }
    } else {
        let path = ["external.metrics.k8s.io", "v1beta1", "namespaces", namespace, name];
        client.get_aggregated(&uri(path, ("labelSelector", &selector))).await
    };
    let list = list.map_err(|error| error.to_string())?;
    // As for the HPA, no series at all is a failure and not a zero.
    let items =
        list["items"].as_array().filter(|items| !items.is_empty()).ok_or("it has no series")?;
    let signs = items.iter().map(|item| is_positive(&item["value"])).collect::<Option<Vec<_>>>();
    Ok(signs.ok_or("its value is not a quantity")?.contains(&true))
}

/// A metric's name comes from a user, and `kube::Api` would put it in the path unescaped.
fn uri<'a>(path: impl IntoIterator<Item = &'a str>, query: (&str, &str)) -> String {
    let Ok(mut url) = Url::parse_with_params("http://api/apis", [query]) else {
        return String::new();
    };
    if let Ok(mut segments) = url.path_segments_mut() {
        segments.extend(path);
    }
    // The URL standard leaves these two in a path, and HTTP does not.
    let path = url.path().replace('|', "%7C").replace('^', "%5E");
    format!("{path}?{}", url.query().unwrap_or_default())
}

/// The resource and the name under which the custom metrics API knows an object.
async fn described<'a>(
    workload: &Workload<'_>,
    object: &'a Value,
) -> Result<(String, Option<&'a str>), String> {
    let api_version = object["apiVersion"].as_str().unwrap_or("v1");
    let kind = object["kind"].as_str().unwrap_or_default();
    if kind == "Namespace" {
        return Ok(("metrics".to_owned(), None));
    }
    let resource = workload.context.client.discover(&Target::new(api_version, kind, "")).await;
    let plural = resource.map_err(|problem| problem.message)?.0.plural;
    let group = api_version.split_once('/').map(|(group, _)| format!(".{group}"));
    Ok((plural + &group.unwrap_or_default(), object["name"].as_str()))
}

/// Whether a quantity such as `250m` is above zero; no suffix changes that.
fn is_positive(quantity: &Value) -> Option<bool> {
    let number = quantity.as_f64().or_else(|| {
        let mut parts = quantity.as_str()?.split(|c: char| c.is_ascii_alphabetic());
        parts.next()?.parse().ok()
    });
    number.map(|number| number > 0.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_stays_one_part_of_the_path() {
        let uri = uri(["metrics", "a/../b|c?d"], ("labelSelector", "app in (a,b)"));
        assert_eq!(uri, "/apis/metrics/a%2F..%2Fb%7Cc%3Fd?labelSelector=app+in+%28a%2Cb%29");
    }

    #[test]
    fn a_quantity_is_judged_by_its_number() {
        for (text, expected) in [
            ("1m", Some(true)),
            ("0.5Gi", Some(true)),
            ("0", Some(false)),
            ("0e3", Some(false)),
            ("-2k", Some(false)),
            ("NaN", None),
            ("", None),
        ] {
            assert_eq!(is_positive(&text.into()), expected, "{text}");
        }
    }
}
