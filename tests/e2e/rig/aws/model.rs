//! moto, corrected where it differs from AWS: bounds, refusals, failed launches, lifecycle states.

use std::collections::BTreeMap;

use jiff::Timestamp;
use parking_lot::Mutex;

use super::market::Market;
use super::{Call, Reply, Xml};

/// What a group shows beyond what moto holds.
#[derive(Default)]
pub(super) struct Extra {
    /// Launches fail once it has this many instances.
    pub(super) capacity: Option<u32>,
    /// Desired capacity that moto was never asked for.
    shortfall: u32,
    /// A minimum that moto was never told of.
    min: Option<u32>,
    /// Failed launches, oldest first.
    pub(super) failures: Vec<(Timestamp, String)>,
    /// Terminated instances that are still listed.
    pub(super) lingering: Vec<Xml>,
    /// The status of its latest instance refresh.
    pub(super) refresh: Option<String>,
}

#[derive(Default)]
pub(super) struct Extras {
    pub(super) groups: BTreeMap<String, Extra>,
    /// Lifecycle states by instance ID.
    pub(super) states: BTreeMap<String, String>,
    pub(super) linger: bool,
    /// The launch template version of each instance, where moto gives the present default.
    pub(super) versions: BTreeMap<String, String>,
    /// The number of each launch template's `$Latest`, by its name, where that is not 1.
    pub(super) latest: BTreeMap<String, String>,
    pub(super) market: Market,
}

pub(super) struct Model {
    moto: String,
    http: reqwest::Client,
    pub(super) extras: Mutex<Extras>,
    /// moto's writes race with each other and with its listings.
    turn: tokio::sync::Mutex<()>,
}

type Outcome = Result<Reply, Reply>;

impl Model {
    pub(super) fn new(port: u16) -> Self {
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]);
        let http = http.pool_max_idle_per_host(0).build().unwrap();
        let (extras, turn) = Default::default();
        Self { moto: format!("http://127.0.0.1:{port}"), http, extras, turn }
    }

    pub(super) async fn answer(&self, call: &Call) -> Reply {
        if let Some(reply) = self.extras.lock().market.answer(call) {
            return reply;
        }
        if call.service != "autoscaling" {
            return self.forward(call).await;
        }
        let _turn = self.turn.lock().await;
        let outcome = match call.action.as_str() {
            "DescribeAutoScalingGroups" => self.describe(call).await,
            "DescribeScalingActivities" => Ok(self.activities(call)),
            "DescribeInstanceRefreshes" => Ok(self.refreshes(call)),
            "SetDesiredCapacity" => self.set_desired(call).await,
            "UpdateAutoScalingGroup" => self.update(call).await,
            "TerminateInstanceInAutoScalingGroup" => self.terminate(call).await,
            "SetInstanceProtection" => self.protect(call).await,
            "CreateOrUpdateTags" | "DeleteTags" => self.tag(call).await,
            _ => Ok(self.forward(call).await),
        };
        outcome.unwrap_or_else(|refusal| refusal)
    }

    /// moto takes the service from the signature's scope, and checks nothing else of it.
    async fn forward(&self, call: &Call) -> Reply {
        let signature = format!(
            "AWS4-HMAC-SHA256 Credential=testing/20250101/us-east-1/{}/aws4_request, \
             SignedHeaders=host, Signature=0",
            call.service
        );
        let mut request =
            self.http.request(call.method.clone(), format!("{}{}", self.moto, call.path));
        let kind = match call.service.as_str() {
            "eks" => "json",
            "sqs" => {
                request = request.header("x-amz-target", format!("AmazonSQS.{}", call.action));
                "x-amz-json-1.0"
            }
            _ => "x-www-form-urlencoded",
        };
        let request = request
            .header("authorization", signature)
            .header("content-type", format!("application/{kind}"));
        match request.body(call.body()).send().await {
            Ok(reply) => Reply {
                status: reply.status().as_u16(),
                body: reply.text().await.unwrap_or_default(),
            },
            Err(error) => Reply { status: 502, body: error.to_string() },
        }
    }

    async fn describe(&self, call: &Call) -> Outcome {
        let names = call.list("AutoScalingGroupNames").len();
        let page = call.get("MaxRecords").parse().unwrap_or(50);
        let filtered = !call.get("Filters.member.1.Name").is_empty();
        check(call, names <= page && page <= 100, "Too many names or records")?;
        check(call, names == 0 || !filtered, "Names and filters cannot be used together")?;
        let reply = self.forward(call).await;
        if reply.status != 200 {
            return Err(reply);
        }
        let mut answer = Xml::parse(&reply.body);
        answer.groups().iter_mut().for_each(|group| self.dress(group));
        Ok(Reply { status: 200, body: answer.to_string() })
    }

    fn dress(&self, group: &mut Xml) {
        let mut extras = self.extras.lock();
        let template = group.child("LaunchTemplate").cloned().unwrap_or_default();
        let launches = match template.text("Version") {
            "$Latest" => extras
                .latest
                .get(template.text("LaunchTemplateName"))
                .cloned()
                .or(Some("1".to_owned())),
            version => version.parse::<u32>().ok().map(|number| number.to_string()),
        };
        for instance in &mut group.at("Instances").children {
            if let Some(launches) = &launches {
                let id = instance.text("InstanceId").to_owned();
                let version = extras.versions.entry(id).or_insert(launches.clone());
                instance.at("LaunchTemplate").set("Version", version);
            }
        }
        if let Some(extra) = extras.groups.get(group.text("AutoScalingGroupName")) {
            group.set("DesiredCapacity", group.number("DesiredCapacity") + extra.shortfall);
            group.set("MinSize", extra.min.unwrap_or(group.number("MinSize")));
            group.at("Instances").children.extend(extra.lingering.iter().cloned());
        }
        for instance in &mut group.at("Instances").children {
            if let Some(state) = extras.states.get(instance.text("InstanceId")) {
                instance.set("LifecycleState", state);
            }
        }
    }

    async fn group(&self, call: &Call, name: &str) -> Result<Xml, Reply> {
        let describe = scaling("DescribeAutoScalingGroups", "AutoScalingGroupNames.member.1", name);
        let found = Xml::parse(&self.describe(&describe).await?.body).groups().pop();
        found.ok_or_else(|| invalid(call, &format!("AutoScalingGroup name not found - {name}")))
    }

    fn extra<T>(&self, group: &Xml, change: impl FnOnce(&mut Extra) -> T) -> T {
        let name = group.text("AutoScalingGroupName").to_owned();
        change(self.extras.lock().groups.entry(name).or_default())
    }

    fn activities(&self, call: &Call) -> Reply {
        let extras = self.extras.lock();
        let failures = extras.groups.get(call.group()).into_iter().flat_map(|it| &it.failures);
        let member = |(at, message): &(Timestamp, String)| {
            format!(
                "<member><Description>Launching a new EC2 instance.  Status Reason: {message}\
                 </Description><StartTime>{at}</StartTime><StatusCode>Failed</StatusCode>\
                 <StatusMessage>{message}</StatusMessage></member>"
            )
        };
        let members: String = failures.rev().map(member).collect();
        call.answer(&format!("<Activities>{members}</Activities>"))
    }

    fn refreshes(&self, call: &Call) -> Reply {
        let extras = self.extras.lock();
        let status = extras.groups.get(call.group()).and_then(|extra| extra.refresh.as_ref());
        let member = status.map(|status| format!("<member><Status>{status}</Status></member>"));
        call.answer(&format!(
            "<InstanceRefreshes>{}</InstanceRefreshes>",
            member.unwrap_or_default()
        ))
    }

    async fn set_desired(&self, call: &Call) -> Outcome {
        let group = self.group(call, call.group()).await?;
        let desired: i64 = call.get("DesiredCapacity").parse().unwrap();
        let (min, max) = (group.number("MinSize"), group.number("MaxSize"));
        let words = |side| format!("New SetDesiredCapacity value {desired} is {side}");
        check(call, desired <= max.into(), &words(format!("above max value {max}")))?;
        check(call, desired >= min.into(), &words(format!("below min value {min}")))?;
        Ok(self.resize(&group, desired.try_into().unwrap()).await)
    }

    /// Asks moto for as many instances as there is capacity for.
    async fn resize(&self, group: &Xml, desired: u32) -> Reply {
        let granted = self.extra(group, |extra| {
            let have = group.number("DesiredCapacity") - extra.shortfall;
            let granted = extra.capacity.map_or(desired, |most| desired.min(most.max(have)));
            extra.shortfall = desired - granted;
            if extra.shortfall > 0 {
                let message = "We currently do not have sufficient capacity in the Availability \
                               Zone you requested. Launching EC2 instance failed.";
                extra.failures.push((Timestamp::now(), message.to_owned()));
            }
            granted
        });
        let mut call = scaling("SetDesiredCapacity", "DesiredCapacity", &granted.to_string());
        let name = group.text("AutoScalingGroupName").to_owned();
        call.parameters.insert("AutoScalingGroupName".to_owned(), name);
        self.forward(&call).await
    }

    async fn update(&self, call: &Call) -> Outcome {
        let group = self.group(call, call.group()).await?;
        let size = |name| call.get(name).parse().unwrap_or(group.number(name));
        let (min, max) = (size("MinSize"), size("MaxSize"));
        check(call, min <= max, "Max bound must be greater than or equal to min bound")?;
        let desired = size("DesiredCapacity");
        let fits = call.get("DesiredCapacity").is_empty() || (min..=max).contains(&desired);
        check(call, fits, "Desired capacity must be between the specified min size and max size")?;

        // moto would launch past a lack of capacity, and erase a mixed policy.
        let limited = self.extra(&group, |extra| extra.capacity.is_some() || extra.shortfall > 0);
        let keep = limited || group.child("MixedInstancesPolicy").is_some();
        self.extra(&group, |extra| extra.min = keep.then_some(min));
        let mut rest = call.clone();
        if keep {
            rest.parameters.retain(|key, _| key != "MinSize" && key != "DesiredCapacity");
        } else {
            rest.parameters.insert("MinSize".to_owned(), min.to_string());
        }
        let more =
            rest.parameters.keys().any(|key| key != "AutoScalingGroupName" && key != "Version");
        let reply = if more { self.forward(&rest).await } else { call.answer("") };
        if keep && desired.clamp(min, max) != group.number("DesiredCapacity") {
            self.resize(&group, desired.clamp(min, max)).await;
        }
        Ok(reply)
    }

    async fn terminate(&self, call: &Call) -> Outcome {
        let id = call.get("InstanceId");
        let is_it = |instance: &&Xml| instance.text("InstanceId") == id;
        let find = scaling("DescribeAutoScalingInstances", "InstanceIds.member.1", id);
        let mut found = Xml::parse(&self.forward(&find).await.body);
        let found = found.at("DescribeAutoScalingInstancesResult").list("AutoScalingInstances");
        let running = found.iter().find(is_it);
        let name = running.map(|it| it.text("AutoScalingGroupName").to_owned()).or_else(|| {
            let extras = self.extras.lock();
            let mut groups = extras.groups.iter();
            Some(groups.find(|(_, extra)| extra.lingering.iter().any(|it| is_it(&it)))?.0.clone())
        });
        let unknown = format!("Instance Id not found - No managed instance found for {id}");
        let group = self.group(call, &name.ok_or_else(|| invalid(call, &unknown))?).await?;
        let desired = group.number("DesiredCapacity");
        let decrement = call.get("ShouldDecrementDesiredCapacity") == "true";
        let allowed = !decrement || desired > group.number("MinSize");
        check(call, allowed, "Currently, desiredSize equals minSize")?;
        let Some(mut instance) = running.cloned() else {
            // AWS does not say what a second terminate does to desired capacity: assume the worst.
            self.resize(&group, desired - u32::from(decrement)).await;
            return Ok(call.answer(""));
        };
        self.extras.lock().states.remove(id);
        if self.extras.lock().linger {
            instance.set("LifecycleState", "Terminating:Wait");
            self.extra(&group, |extra| extra.lingering.push(instance));
        }
        Ok(self.forward(call).await)
    }

    async fn protect(&self, call: &Call) -> Outcome {
        let group = self.group(call, call.group()).await?;
        let ids = call.list("InstanceIds");
        check(call, ids.len() <= 50, "The number of instance ids is limited to 50")?;
        for id in ids {
            let listed = group.list("Instances").iter().find(|it| it.text("InstanceId") == id);
            let state = listed.map_or("", |instance| instance.text("LifecycleState"));
            let fit = ["InService", "EnteringStandby", "Standby"].contains(&state);
            check(call, fit, &format!("The instance {id} is not in InService"))?;
        }
        Ok(self.forward(call).await)
    }

    async fn tag(&self, call: &Call) -> Outcome {
        self.group(call, call.group()).await?;
        Ok(self.forward(call).await)
    }
}

fn scaling(action: &str, parameter: &str, value: &str) -> Call {
    Call::new("autoscaling", action, &[(parameter, value)])
}

fn invalid(call: &Call, message: &str) -> Reply {
    call.refuse(400, "ValidationError", message)
}

fn check(call: &Call, holds: bool, otherwise: &str) -> Result<(), Reply> {
    if holds { Ok(()) } else { Err(invalid(call, otherwise)) }
}
