//! AWS for tests: moto, behind a proxy that records calls, injects faults and behaves as AWS does.

mod call;
mod groups;
mod market;
mod model;
mod proxy;
mod queue;
mod xml;

use std::net::{Ipv4Addr, TcpListener};
use std::process::Command;
use std::sync::Arc;

use jiff::Timestamp;
use tokio::task::JoinHandle;

use super::{Process, background, eventually, free_port, tool};
pub(crate) use call::{Call, Reply};
pub(crate) use groups::{DISCOVER, GroupSpec, GroupState, IMAGE};
use model::Model;
pub(crate) use proxy::Fault;
use proxy::{Proxy, Rule};
pub(crate) use queue::spot_warning;
pub(crate) use xml::Xml;

/// An empty account in us-east-1.
pub(crate) struct Aws {
    /// Where the proxy listens.
    pub(crate) url: String,
    proxy: Arc<Proxy>,
    server: JoinHandle<()>,
    _moto: Process,
}

impl Aws {
    pub(crate) async fn start() -> Self {
        let port = free_port();
        let mut command = Command::new(tool("moto_server"));
        command.args(["-H", "127.0.0.1", "-p", &port.to_string()]);
        let moto = Process::spawn(command.env("AWS_EC2_METADATA_DISABLED", "true"));
        let proxy = Arc::new(Proxy::new(Model::new(port)));
        // moto loads a service at its first call, which takes seconds.
        let first = Call::new("autoscaling", "DescribeAutoScalingGroups", &[]);
        eventually("moto", async || {
            moto.assert_running();
            (proxy.model.answer(&first).await.status == 200).then_some(())
        })
        .await;

        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        listener.set_nonblocking(true).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let app = axum::Router::new().fallback(proxy::handle).with_state(proxy.clone());
        let server = background().spawn(async move {
            axum::serve(tokio::net::TcpListener::from_std(listener).unwrap(), app).await.unwrap();
        });
        Self { url, proxy, server, _moto: moto }
    }

    /// The variables that point the SDK here.
    pub(crate) fn env(&self) -> [(&'static str, &str); 5] {
        [
            ("AWS_ENDPOINT_URL", &self.url),
            ("AWS_REGION", "us-east-1"),
            ("AWS_ACCESS_KEY_ID", "testing"),
            ("AWS_SECRET_ACCESS_KEY", "testing"),
            ("AWS_EC2_METADATA_DISABLED", "true"),
        ]
    }

    /// Every call that has reached the proxy, oldest first.
    pub(crate) fn calls(&self) -> Vec<Call> {
        self.proxy.calls.lock().clone()
    }

    pub(crate) fn calls_to(&self, action: &str) -> Vec<Call> {
        self.calls().into_iter().filter(|call| call.action == action).collect()
    }

    pub(crate) fn writes(&self) -> Vec<Call> {
        self.calls().into_iter().filter(Call::is_write).collect()
    }

    pub(crate) fn clear_calls(&self) {
        self.proxy.calls.lock().clear();
    }

    /// Makes every call of this action, or of `*`, go wrong until [`heal`](Self::heal).
    pub(crate) fn fail(&self, action: &str, fault: Fault) {
        self.fail_next(usize::MAX, action, fault);
    }

    /// The same for the next few. The SDK tries a read three times, and a write once.
    pub(crate) fn fail_next(&self, calls: usize, action: &str, fault: Fault) {
        self.proxy.rules.lock().push(Rule { action: action.to_owned(), fault, left: calls });
    }

    /// Ends all faults, fakes and rewrites, and lets waiting calls go on.
    pub(crate) fn heal(&self) {
        self.proxy.rules.lock().clear();
        self.proxy.fakes.lock().clear();
        self.proxy.rewrites.lock().clear();
        self.proxy.healed.send_replace(());
    }

    /// Answers calls in moto's place wherever `fake` gives a reply.
    pub(crate) fn fake(&self, fake: impl FnMut(&Call) -> Option<Reply> + Send + 'static) {
        self.proxy.fakes.lock().push(Box::new(fake));
    }

    /// Denies every call but these, named as in IAM.
    pub(crate) fn allow_only(&self, permissions: Vec<String>) {
        self.fake(move |call| {
            (!permissions.contains(&call.permission())).then(|| proxy::denial(call))
        });
    }

    /// Changes replies on their way back.
    pub(crate) fn rewrite(&self, rewrite: impl FnMut(&Call, &mut Reply) + Send + 'static) {
        self.proxy.rewrites.lock().push(Box::new(rewrite));
    }

    /// Changes one group in every listing.
    pub(crate) fn rewrite_group(&self, name: &str, change: impl Fn(&mut Xml) + Send + 'static) {
        let name = name.to_owned();
        self.rewrite(move |call, reply| {
            if call.action == "DescribeAutoScalingGroups" && reply.status == 200 {
                let mut answer = Xml::parse(&reply.body);
                let groups = answer.groups().iter_mut();
                groups.filter(|group| group.text("AutoScalingGroupName") == name).for_each(&change);
                reply.body = answer.to_string();
            }
        });
    }

    /// From the next resize on, launches past this many instances fail for lack of capacity.
    pub(crate) fn limit_capacity(&self, group: &str, instances: Option<u32>) {
        let mut extras = self.proxy.model.extras.lock();
        extras.groups.entry(group.to_owned()).or_default().capacity = instances;
    }

    /// Adds a failed launch to a group's activities.
    pub(crate) fn add_failure(&self, group: &str, at: Timestamp, message: &str) {
        let mut extras = self.proxy.model.extras.lock();
        extras.groups.entry(group.to_owned()).or_default().failures.push((at, message.to_owned()));
    }

    /// Lists an instance in this lifecycle state, such as `Pending` or `Standby`.
    pub(crate) fn set_state(&self, instance: &str, state: &str) {
        self.proxy.model.extras.lock().states.insert(instance.to_owned(), state.to_owned());
    }

    /// Gives the group an instance refresh with this status, such as `InProgress`.
    pub(crate) fn set_refresh(&self, group: &str, status: &str) {
        let mut extras = self.proxy.model.extras.lock();
        extras.groups.entry(group.to_owned()).or_default().refresh = Some(status.to_owned());
    }

    /// While on, terminated instances stay listed as `Terminating:Wait`.
    pub(crate) fn linger(&self, on: bool) {
        let mut extras = self.proxy.model.extras.lock();
        extras.linger = on;
        if !on {
            extras.groups.values_mut().for_each(|extra| extra.lingering.clear());
        }
    }
}

impl Drop for Aws {
    fn drop(&mut self) {
        self.server.abort();
    }
}
