//! The calls on an SQS queue.

use std::time::Duration;

use aws_sdk_sqs::types::DeleteMessageBatchRequestEntry;
use fleetnode_core::cloud::CloudError;

use super::Sdk;
use crate::api::Message;

/// The longest wait, and the most messages, that SQS allows a call.
pub(super) const LONG_POLL: Duration = Duration::from_secs(20);
const BATCH: i32 = 10;

const RECEIVE: &str = "sqs:ReceiveMessage";

pub(super) async fn url(sdk: &Sdk, queue: &str) -> Result<String, CloudError> {
    if queue.contains("://") {
        return Ok(queue.to_owned());
    }
    let found = sdk.sqs.get_queue_url().queue_name(queue).send().await;
    let url = sdk.done("sqs:GetQueueUrl", found)?.queue_url;
    url.ok_or_else(|| CloudError::NotFound(format!("{} has no queue named {queue}", sdk.region)))
}

pub(super) async fn receive(
    sdk: &Sdk,
    url: &str,
    hidden: Duration,
) -> Result<Vec<Message>, CloudError> {
    let seconds = |span: Duration| i32::try_from(span.as_secs()).ok();
    let call = sdk.sqs.receive_message().queue_url(url).max_number_of_messages(BATCH);
    let call =
        call.set_wait_time_seconds(seconds(LONG_POLL)).set_visibility_timeout(seconds(hidden));
    let messages = sdk.done(RECEIVE, call.send().await)?.messages.into_iter().flatten();
    let message = |it: aws_sdk_sqs::types::Message| {
        Some(Message { body: it.body.unwrap_or_default(), receipt: it.receipt_handle? })
    };
    Ok(messages.filter_map(message).collect())
}

/// A message that SQS fails to delete comes again, so only the whole call's failure is an error.
pub(super) async fn delete(sdk: &Sdk, url: &str, receipts: &[String]) -> Result<(), CloudError> {
    let entries = receipts.iter().enumerate().filter_map(|(n, receipt)| {
        let entry = DeleteMessageBatchRequestEntry::builder().id(n.to_string());
        entry.receipt_handle(receipt).build().ok()
    });
    let call = sdk.sqs.delete_message_batch().queue_url(url).set_entries(Some(entries.collect()));
    sdk.done("sqs:DeleteMessage", call.send().await).map(drop)
}

/// Asks for more messages than a call may, and deletes one that does not exist. Any refusal but
/// IAM's, or that there is no such queue, means that the call is allowed.
pub(super) async fn permits(sdk: &Sdk, url: &str) -> Result<(), CloudError> {
    let allowed = |answer| match answer {
        Err(CloudError::Refused(_)) => Ok(()),
        other => other,
    };
    let call = sdk.sqs.receive_message().queue_url(url).max_number_of_messages(BATCH + 1);
    allowed(sdk.done(RECEIVE, call.visibility_timeout(0).send().await).map(drop))?;
    allowed(delete(sdk, url, &["fleetnode-doctor".to_owned()]).await)
}
