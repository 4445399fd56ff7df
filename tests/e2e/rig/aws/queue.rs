//! Queues in moto, and the events that EventBridge would put on them. These calls are not recorded.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Aws, Call};

/// A Spot warning, whose deadline is two minutes after `at`.
pub(crate) fn spot_warning(instance: &str, at: Timestamp) -> String {
    let event = json!({
        "version": "0",
        "id": "1e5527d7-bb36-4607-3370-4164db56a40e",
        "detail-type": "EC2 Spot Instance Interruption Warning",
        "source": "aws.ec2",
        "account": "123456789012",
        "time": at.strftime("%FT%TZ").to_string(),
        "region": "us-east-1",
        "resources": [format!("arn:aws:ec2:us-east-1a:instance/{instance}")],
        "detail": {"instance-id": instance, "instance-action": "terminate"},
    });
    event.to_string()
}

impl Aws {
    async fn sqs(&self, action: &str, body: Value) -> Value {
        let reply =
            self.proxy.model.answer(&Call::with_json("sqs", action, &body.to_string())).await;
        assert_eq!(reply.status, 200, "{action}: {}", reply.body);
        serde_json::from_str(&reply.body).unwrap()
    }

    /// Gives its URL.
    pub(crate) async fn create_queue(&self, name: &str) -> String {
        let made = self.sqs("CreateQueue", json!({"QueueName": name})).await;
        made["QueueUrl"].as_str().unwrap().to_owned()
    }

    pub(crate) async fn send(&self, url: &str, bodies: &[String]) {
        for batch in bodies.chunks(10) {
            let entry = |(n, body): (usize, _)| json!({"Id": n.to_string(), "MessageBody": body});
            let entries: Vec<_> = batch.iter().enumerate().map(entry).collect();
            self.sqs("SendMessageBatch", json!({"QueueUrl": url, "Entries": entries})).await;
        }
    }

    /// The messages that have not been deleted, whether or not a reader has them.
    pub(crate) async fn queued(&self, url: &str) -> u32 {
        let names = ["ApproximateNumberOfMessages", "ApproximateNumberOfMessagesNotVisible"];
        let read =
            self.sqs("GetQueueAttributes", json!({"QueueUrl": url, "AttributeNames": names})).await;
        names
            .iter()
            .map(|name| read["Attributes"][name].as_str().unwrap().parse::<u32>().unwrap())
            .sum()
    }
}
