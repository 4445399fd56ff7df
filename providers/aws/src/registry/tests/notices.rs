//! Notices from the queue and from polling: who reads them, which holds, and that none is lost.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use fleetnode_core::cloud::Notice;
use fleetnode_core::gate::Term;
use fleetnode_core::retiring::{Cause, RETIRE_TAG};
use fleetnode_core::time::{after, before};
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::task::JoinHandle;
use tokio::time::Instant;

use super::*;
use crate::api::{Api, Message, Report};

const SPOT: &str = "EC2 Spot Instance Interruption Warning";
const REBALANCE: &str = "EC2 Instance Rebalance Recommendation";

fn event(kind: &str, instance: &str, at: Timestamp) -> Value {
    json!({"detail-type": kind, "source": "aws.ec2", "time": at, "detail": {"instance-id": instance}})
}

fn maintenance(status: &str, start: Timestamp, at: Timestamp) -> Value {
    let detail = json!({
        "eventArn": "arn:1", "service": "EC2", "eventTypeCategory": "scheduledChange",
        "statusCode": status, "startTime": start.strftime("%a, %d %b %Y %T GMT").to_string(),
        "affectedEntities": [{"entityValue": "i-1"}, {"entityValue": "vol-1"}],
    });
    json!({"detail-type": "AWS Health Event", "source": "aws.health", "time": at, "detail": detail})
}

impl World {
    fn follow(&self, queue: Option<&'static str>, gate: Gate) -> JoinHandle<()> {
        let registry = self.registry.clone();
        tokio::spawn(async move { registry.follow_notices(queue, &gate).await })
    }

    fn send(&self, body: impl ToString) {
        let mut account = self.aws.lock();
        let receipt = format!("{:?} {}", Instant::now(), account.queue.len());
        account.queue.push((Message { body: body.to_string(), receipt }, Instant::now()));
    }

    fn notice(&self, id: &str) -> Option<Notice> {
        self.games().instance(&id.into()).unwrap().notice
    }

    async fn notice_after(&self, message: Value) -> Option<Notice> {
        self.send(message);
        pass(1).await;
        self.notice("i-1")
    }

    fn queued(&self) -> usize {
        self.aws.lock().queue.len()
    }
}

#[tokio::test(start_paused = true)]
async fn the_earliest_deadline_holds_in_any_order_and_finished_maintenance_clears() {
    let world = World::new().await;
    world.follow(Some("q"), Gate::sole_writer());
    let start = world.aws.now();
    let at = |second| after(start, seconds(second));
    let scheduled = |second| Some(Notice::Maintenance(at(second)));
    let warned = Some(Notice::SpotWarning(at(125)));
    for (message, holds) in [
        (maintenance("upcoming", at(9000), at(0)), scheduled(9000)),
        (event(REBALANCE, "i-1", at(0)), scheduled(9000)),
        (maintenance("upcoming", at(9900), at(1)), scheduled(9900)),
        (maintenance("closed", at(9900), at(2)), Some(Notice::Rebalance)),
        (maintenance("upcoming", at(9900), at(1)), Some(Notice::Rebalance)),
        (event(SPOT, "i-1", at(5)), warned),
        (event(SPOT, "i-1", at(6)), warned),
        (event(REBALANCE, "i-1", at(7)), warned),
    ] {
        assert_eq!(world.notice_after(message.clone()).await, holds, "{message}");
    }
    assert_eq!(world.notice("i-2"), None);
    pass(900).await;
    assert_eq!(world.notice("i-1"), Some(Notice::Rebalance), "it was not taken back after all");
}

#[tokio::test(start_paused = true)]
async fn repeated_foreign_stale_and_malformed_messages_change_nothing_and_are_deleted() {
    let world = World::new().await;
    world.run();
    world.follow(Some("q"), Gate::sole_writer());
    let now = world.aws.now();
    world.notice_after(event(SPOT, "i-1", now)).await.unwrap();
    let version = world.registry.version();
    let mut forged = event(SPOT, "i-2", now);
    forged["source"] = "my.app".into();
    let long_ago = before(now, seconds(3 * 24 * 3600));
    for message in [
        event(SPOT, "i-1", now),
        event(SPOT, "i-f00", now),
        event(SPOT, "i-2", before(now, seconds(3600))),
        event(SPOT, "", now),
        event("EC2 Instance State-change Notification", "i-2", now),
        maintenance("open", long_ago, long_ago),
        forged,
        json!({"detail-type": SPOT, "detail": 7}),
        json!([]),
    ] {
        world.send(message);
    }
    ["", "not JSON", &"[".repeat(100_000)].iter().for_each(|body| world.send(body));
    pass(12).await;
    assert_eq!((world.registry.version(), world.queued()), (version, 0));
}

#[tokio::test(start_paused = true)]
async fn only_the_leader_reads_and_what_it_had_no_time_for_goes_to_the_next() {
    let world = World::new().await;
    let leads = Arc::new(AtomicBool::new(false));
    let term = leads.clone();
    world.follow(Some("q"), Gate::new(move || term.load(SeqCst).then(|| Term::new(1))));
    world.follow(Some("q"), Gate::dry_run());
    assert_eq!(world.notice_after(event(SPOT, "i-1", world.aws.now())).await, None);
    assert_eq!(world.aws.count("receive"), 0);
    leads.store(true, SeqCst);
    pass(5).await;
    assert!(world.notice("i-1").is_some());
    leads.store(false, SeqCst);
    pass(1).await;
    world.send(event(SPOT, "i-2", world.aws.now()));
    pass(30).await;
    assert_eq!((world.notice("i-2"), world.queued()), (None, 2));

    let next = World { aws: world.aws.clone(), registry: Registry::over(world.aws.clone()) };
    next.registry.discover(TagFilter::key("ours"));
    next.refresh().await;
    next.follow(Some("q"), Gate::sole_writer());
    pass(11).await;
    assert!(next.notice("i-1").is_some() && next.notice("i-2").is_some() && next.queued() == 0);
}

#[tokio::test(start_paused = true)]
async fn a_notice_waits_for_its_instance_to_be_listed() {
    let world = World::new().await;
    world.run();
    world.follow(Some("q"), Gate::sole_writer());
    world.throttle("list");
    world.aws.lock().launch("games", "i-8");
    world.send(event(SPOT, "i-8", world.aws.now()));
    world.send(event(REBALANCE, "i-9", world.aws.now()));
    pass(40).await;
    assert_eq!(world.queued(), 2, "nothing has shown them to be foreign");
    world.heal();
    pass(120).await;
    assert!(world.notice("i-8").is_some() && world.queued() == 0);
    world.aws.lock().launch("games", "i-9");
    world.refresh().await;
    assert_eq!(world.notice("i-9"), Some(Notice::Rebalance));
}

#[tokio::test(start_paused = true)]
async fn a_burst_is_read_by_several_calls_at_once_and_a_quiet_queue_by_one() {
    let world = World::new().await;
    (0..200).for_each(|n| world.aws.lock().launch("games", &format!("i-a{n}")));
    world.refresh().await;
    world.throttle("receive");
    world.follow(Some("q"), Gate::sole_writer());
    pass(30).await;
    world.heal();
    world.aws.lock().delay = Duration::from_millis(200);
    pass(30).await;
    (0..200).for_each(|n| world.send(event(SPOT, &format!("i-a{n}"), world.aws.now())));
    pass(2).await;
    assert_eq!(world.games().instances.iter().filter(|it| it.notice.is_some()).count(), 200);
    pass(60).await;
    let calls = world.aws.count("receive");
    pass(202).await;
    assert_eq!((world.queued(), world.aws.count("receive") - calls), (0, 10));
}

#[tokio::test(start_paused = true)]
async fn polling_runs_only_while_a_group_asks_for_it_and_follows_what_ec2_says() {
    let world = World::new().await;
    let now = world.aws.now();
    let notice = Some(Notice::Maintenance(after(now, seconds(9000))));
    let event = Report { instance: "i-2".into(), event: "e".to_owned(), at: now, notice };
    world.aws.lock().spot_warnings = vec![Report::spot_warning("i-1", now, false)];
    world.aws.lock().scheduled_events = vec![event];
    world.registry.retire_for(Cause::Surplus.into());
    world.follow(None, Gate::dry_run());
    pass(60).await;
    assert_eq!((world.aws.count("events"), world.notice("i-1")), (0, None));

    world.aws.lock().group("batch").tags.insert(RETIRE_TAG.to_owned(), "interrupted".to_owned());
    world.refresh().await;
    pass(11).await;
    let warned = Some(Notice::SpotWarning(after(now, seconds(120))));
    assert_eq!((world.notice("i-1"), world.notice("i-2")), (warned, notice));
    world.aws.lock().scheduled_events.clear();
    pass(11).await;
    assert_eq!(world.notice("i-2"), notice, "one reply proves nothing");
    world.throttle("events");
    pass(60).await;
    assert_eq!(world.notice("i-2"), notice, "nor does a failure");
    world.heal();
    pass(11).await;
    assert_eq!(world.notice("i-2"), None);
}
