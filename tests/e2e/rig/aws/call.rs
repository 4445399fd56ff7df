//! A call to AWS and its reply.

use std::collections::BTreeMap;
use std::time::Instant;

use axum::http::Method;
use reqwest::Url;

#[derive(Debug, Clone)]
pub(crate) struct Call {
    /// `autoscaling`, `ec2`, `eks`, `pricing` or `sqs`.
    pub(crate) service: String,
    /// Such as `SetDesiredCapacity`.
    pub(crate) action: String,
    pub(crate) parameters: BTreeMap<String, String>,
    /// The access key that signed it.
    pub(crate) key: String,
    /// When it arrived.
    pub(crate) at: Instant,
    pub(super) method: Method,
    pub(super) path: String,
    /// The body of a call to a service that takes JSON and no form.
    pub(super) json: String,
}

impl Call {
    pub(super) fn new(service: &str, action: &str, parameters: &[(&str, &str)]) -> Self {
        let parameters = parameters.iter().map(|(key, value)| (key.to_string(), value.to_string()));
        Self {
            service: service.to_owned(),
            action: action.to_owned(),
            parameters: parameters.collect(),
            key: String::new(),
            at: Instant::now(),
            method: Method::POST,
            path: "/".to_owned(),
            json: String::new(),
        }
    }

    pub(super) fn received(service: &str, method: Method, path: &str, body: &str) -> Self {
        let call = Self { method, path: path.to_owned(), ..Self::new(service, "", &[]) };
        if service == "eks" {
            let known = call.method == Method::GET && path.contains("/node-groups/");
            let action = if known { "DescribeNodegroup" } else { path }.to_owned();
            return Self { action, json: body.to_owned(), ..call };
        }
        let mut url = Url::parse("form:").unwrap();
        url.set_query(Some(body));
        let mut parameters: BTreeMap<_, _> = url.query_pairs().into_owned().collect();
        Self { action: parameters.remove("Action").unwrap_or_default(), parameters, ..call }
    }

    /// A call to SQS or Pricing, which name the action in a header.
    pub(super) fn with_json(service: &str, action: &str, body: &str) -> Self {
        Self { json: body.to_owned(), ..Self::new(service, action, &[]) }
    }

    pub(super) fn takes_json(&self) -> bool {
        matches!(self.service.as_str(), "eks" | "pricing" | "sqs")
    }

    pub(crate) fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.json).unwrap_or_default()
    }

    pub(super) fn body(&self) -> String {
        if self.takes_json() {
            return self.json.clone();
        }
        let mut url = Url::parse("form:").unwrap();
        url.query_pairs_mut().append_pair("Action", &self.action).extend_pairs(&self.parameters);
        url.query().unwrap().to_owned()
    }

    /// One parameter; empty if it was not sent.
    pub(crate) fn get(&self, name: &str) -> &str {
        self.parameters.get(name).map_or("", String::as_str)
    }

    /// The members of a list parameter, such as `InstanceIds`.
    pub(crate) fn list(&self, name: &str) -> Vec<&str> {
        let members = (1..).map(|n| self.get(&format!("{name}.member.{n}")));
        members.take_while(|member| !member.is_empty()).collect()
    }

    /// The group that it names; empty if it names none.
    pub(crate) fn group(&self) -> &str {
        let named = self.get("AutoScalingGroupName");
        if named.is_empty() { self.get("Tags.member.1.ResourceId") } else { named }
    }

    /// Its name in IAM, such as `autoscaling:SetDesiredCapacity`.
    pub(crate) fn permission(&self) -> String {
        format!("{}:{}", self.service, self.action.trim_end_matches("Batch"))
    }

    pub(crate) fn is_write(&self) -> bool {
        !self.action.starts_with("Describe") && !self.action.starts_with("Get")
    }

    /// A successful reply with this XML as its result.
    pub(crate) fn answer(&self, result: &str) -> Reply {
        let action = &self.action;
        let result = match self.service.as_str() {
            "ec2" => result.to_owned(),
            _ => format!("<{action}Result>{result}</{action}Result>"),
        };
        Reply { status: 200, body: format!("<{action}Response>{result}</{action}Response>") }
    }

    /// An error, in the form that its service uses.
    pub(crate) fn refuse(&self, status: u16, code: &str, message: &str) -> Reply {
        let error = format!("<Error><Code>{code}</Code><Message>{message}</Message></Error>");
        let body = match self.service.as_str() {
            _ if self.takes_json() => {
                serde_json::json!({"__type": code, "message": message}).to_string()
            }
            "ec2" => format!("<Response><Errors>{error}</Errors></Response>"),
            _ => format!("<ErrorResponse>{error}</ErrorResponse>"),
        };
        Reply { status, body }
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Reply {
    pub(crate) status: u16,
    pub(crate) body: String,
}
