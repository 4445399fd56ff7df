//! The provider hears of interruptions from EC2's replies and from a queue, with the calls that
//! its policies allow.

use fleetnode_core::cloud::{CloudProvider, Notice};
use fleetnode_core::gate::Gate;
use fleetnode_core::retiring::Cause;
use jiff::{SignedDuration, Timestamp};

use super::iam::{actions, called};
use super::registry;
use crate::rig::aws::{GroupSpec, spot_warning};
use crate::rig::{Aws, eventually_eq};

#[tokio::test]
async fn notices_come_by_polling_or_from_a_queue_with_just_the_calls_of_each_policy() {
    let aws = Aws::start().await;
    let instances = aws.create_group(GroupSpec::new("games").desired(3)).await.instances;
    let [first, second, third] = [0, 1, 2].map(|n| instances[n].id.as_str());
    let registry = registry(&aws).await;
    registry.retire_for(Cause::Interrupted.into());
    let notice = |id: &str| registry.groups()[0].instance(&id.into()).unwrap().notice;
    let now = Timestamp::from_second(Timestamp::now().as_second()).unwrap();
    let warned = Some(Notice::SpotWarning(now + SignedDuration::from_mins(2)));
    let tomorrow = now + SignedDuration::from_hours(24);

    aws.clear_calls();
    aws.set_spot_status(first, "instance-terminated-no-capacity", now);
    aws.set_spot_status(third, "fulfilled", now);
    aws.schedule_event(second, "The instance is running on degraded hardware", tomorrow);
    registry.poll_notices().await.unwrap();
    assert_eq!(
        [first, second, third].map(notice),
        [warned, Some(Notice::Maintenance(tomorrow)), None]
    );
    aws.schedule_event(second, "[Canceled] The instance is running on degraded hardware", tomorrow);
    registry.poll_notices().await.unwrap();
    assert_eq!((notice(second), called(&aws)), (None, actions("interrupted")));

    aws.clear_calls();
    let (queue, reader) = (aws.create_queue("notices").await, registry.clone());
    tokio::spawn(async move { reader.follow_notices(Some("notices"), &Gate::sole_writer()).await });
    aws.send(&queue, &[spot_warning(third, now), "<not JSON>".to_owned()]).await;
    eventually_eq("the notice", warned, async || notice(third)).await;
    eventually_eq("the messages", 0, async || aws.queued(&queue).await).await;
    assert_eq!(called(&aws), actions("queue"));
}
