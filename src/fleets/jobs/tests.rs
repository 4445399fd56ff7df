//! CronJobs and Jobs.

use crate::fleets::tests::files::{parse, refused};
use crate::fleets::tests::*;

/// Its pods take a node each.
fn job_spec(more: Value) -> Value {
    with(json!({"parallelism": 5, "template": {"spec": pod_spec("3")}}), more)
}

/// It starts five pods at 14:00 UTC on the day of [`NOW`].
fn nightly(more: Value) -> Value {
    let spec = json!({
        "schedule": "0 9 * * *",
        "timeZone": "America/New_York",
        "jobTemplate": {"spec": job_spec(json!({}))},
    });
    followed(object("batch/v1", "CronJob", "report", with(spec, more)))
}

fn today(clock: &str) -> String {
    format!("2031-03-08T{clock}Z")
}

fn run(name: &str, created: &str, status: Value) -> Value {
    let job = followed(object("batch/v1", "Job", name, job_spec(json!({}))));
    let patch = json!({"metadata": {"creationTimestamp": today(created)}, "status": status});
    owned(with(job, patch), &nightly(json!({})))
}

fn complete(from: &str, to: &str) -> Value {
    let conditions = json!([{"type": "Complete", "status": "True"}]);
    json!({"startTime": today(from), "completionTime": today(to), "conditions": conditions})
}

fn floor(world: &World, clock: &str) -> u32 {
    world.plan(&today(clock)).groups[0].floor
}

#[test]
fn a_cron_job_gets_its_nodes_one_boot_time_before_each_run() {
    let world = World::of([nightly(json!({}))]);
    let times = ["13:57:59", "13:58:00", "14:04:59", "14:05:00"];
    assert_eq!(times.map(|at| floor(&world, at)), [0, 5, 5, 0]);
    // Daylight saving starts in New York on 9 March.
    assert_eq!(world.demand("report").known[1].from, time("2031-03-09T13:00:00Z"));
    assert_eq!(world.plan(NOW).wake_at, Some(time(&today("13:58:00"))));

    let two = json!({"jobTemplate": {"spec": {"completions": 2}}});
    let queued = json!({"jobTemplate": {"spec": {"suspend": true}}});
    for (spec, nodes) in [(json!({"suspend": true}), 0), (two, 2), (queued, 0)] {
        assert_eq!(floor(&World::of([nightly(spec.clone())]), "13:59:00"), nodes, "{spec}");
    }
    let short = World::of([nightly(json!({"startingDeadlineSeconds": 30}))]);
    assert_eq!(["14:00:29", "14:00:30"].map(|at| floor(&short, at)), [5, 0]);
}

#[test]
fn every_way_to_write_a_schedule_is_read() {
    for (schedule, first) in [
        ("@hourly", "13:00:00"),
        ("CRON_TZ=Asia/Tokyo 30 23 * * *", "14:30:00"),
        ("15 13 * * sat", "13:15:00"),
        ("@every 90m", "13:10:00"),
    ] {
        let status = json!({"status": {"lastScheduleTime": today("11:40:00")}});
        let cron = with(nightly(json!({"schedule": schedule, "timeZone": null})), status);
        let known = World::of([cron]).at(&today("12:10:00")).fleets[0].known.clone();
        assert_eq!(known[0].from, time(&today(first)), "{schedule}");
    }
    refused(nightly(json!({"schedule": "0 25 * * *"})).to_string(), "report: spec.schedule: hour");
    refused(nightly(json!({"timeZone": "Berlin"})).to_string(), "spec.timeZone: \"Berlin\"");
}

#[test]
fn a_run_counts_once_and_ends_with_its_job() {
    let job = run("report-1", "14:00:00", json!({}));
    let mut world = World::of([nightly(json!({})), job.clone(), node("n0")]);
    world.put(&owned(pod("report", 0, "3", "n0"), &job));
    assert_eq!((world.now().fleets.len(), world.count(Role::Replica)), (1, 1));
    assert_eq!((floor(&world, "14:00:01"), floor(&world, "15:00:00")), (5, 5));

    world.put(&run("report-1", "14:00:00", complete("14:00:00", "14:01:00")));
    let done = json!({"status": {"phase": "Succeeded"}});
    world.put(&with(owned(pod("report", 0, "3", "n0"), &job), done));
    assert_eq!((floor(&world, "14:01:00"), world.busy_nodes().len()), (0, 0));
}

#[test]
fn runs_add_up_only_where_they_may_and_will_overlap() {
    let quick = run("old", "09:00:00", complete("09:00:00", "09:59:30"));
    let slow = run("old", "09:00:00", complete("09:00:00", "10:30:00"));
    let overdue = run("old", "09:00:00", complete("09:00:00", "09:10:00"));
    for (policy, history, nodes) in [
        ("Allow", None, 10),
        ("Allow", Some(quick), 5),
        ("Allow", Some(slow), 10),
        ("Allow", Some(overdue), 10),
        ("Forbid", None, 5),
        ("Replace", None, 5),
    ] {
        let cron = nightly(json!({"concurrencyPolicy": policy}));
        let world =
            World::of([cron, run("last", "13:00:00", json!({}))].into_iter().chain(history));
        assert_eq!(floor(&world, "13:59:00"), nodes, "{policy}");
    }
}

#[test]
fn the_running_pods_of_an_older_template_do_not_size_the_next_run() {
    let smaller = json!({"jobTemplate": {"spec": {"template": {"spec": pod_spec("1")}}}});
    let job = run("report-1", "11:00:00", json!({}));
    let running = owned(pod("report", 0, "3", "n0"), &job);
    let world = World::of([nightly(smaller), job, node("n0"), running]);
    assert_eq!((world.demand("report").shape.requests.cpu, world.count(Role::Replica)), (1000, 1));
}

#[test]
fn a_job_wants_what_is_left_of_its_completions() {
    let ended = |kind| json!({"conditions": [{"type": kind, "status": "True"}]});
    let uncounted = json!({"succeeded": 4, "uncountedTerminatedPods": {"succeeded": ["a"]}});
    for (spec, status, nodes) in [
        (json!({}), json!({}), 5),
        (json!({"parallelism": null}), json!({}), 1),
        (json!({"completions": 7}), json!({"succeeded": 4}), 3),
        (json!({"completions": 7}), uncounted, 2),
        (json!({}), json!({"succeeded": 1, "active": 2}), 2),
        (json!({"suspend": true}), json!({}), 0),
        (json!({"managedBy": "kueue.x-k8s.io/multikueue"}), json!({}), 0),
        (json!({}), ended("Failed"), 0),
        (json!({}), ended("FailureTarget"), 0),
    ] {
        let job = object("batch/v1", "Job", "once", job_spec(spec));
        let job = with(job, json!({"status": status}));
        assert_eq!(World::of([job.clone()]).floor(), 0);
        assert_eq!(World::of([followed(job.clone())]).floor(), nodes, "{job}");
    }
}

#[test]
fn a_job_that_has_the_annotation_from_its_owner_is_no_fleet_of_its_own() {
    let spec = json!({"jobTargetRef": job_spec(json!({}))});
    let scaler = object("keda.sh/v1alpha1", "ScaledJob", "encode", spec);
    let label = json!({"metadata": {"labels": {"scaledjob.keda.sh/name": "encode"}}});
    let job = owned(with(run("a", "11:00:00", json!({})), label), &scaler);
    let world = World::of([scaler, job]);
    assert_eq!((world.now().fleets.len(), world.floor()), (1, 5));

    let out = annotated(nightly(json!({})), "fleetnode.dev/follow", "false");
    assert_eq!(World::of([out, run("a", "11:00:00", json!({}))]).floor(), 0);
}

#[test]
fn files_name_each_workload_that_is_not_followed() {
    let plain = |object| with(object, json!({"metadata": {"annotations": null}}));
    let template = json!({"template": {"spec": pod_spec("1")}});
    let unnamed = json!({"metadata": {"name": null, "generateName": "load-"}});
    let items = [
        plain(nightly(json!({}))),
        plain(run("report-1", "11:00:00", json!({}))),
        object("batch/v1", "Job", "once", job_spec(json!({}))),
        followed(with(object("batch/v1", "Job", "", job_spec(json!({}))), unnamed)),
        deployment("web", 1, "1"),
        deployment("scaled", 1, "1"),
        hpa("scaled", 1, 2),
        object("apps/v1", "DaemonSet", "logs", template.clone()),
        object("argoproj.io/v1alpha1", "Rollout", "shop", template),
    ];
    let cluster = parse(json!(items).to_string()).unwrap();
    let annotate =
        "is not followed; to opt in, give it the annotation fleetnode.dev/follow: \"true\"";
    let named = ["CronJob default/report", "Deployment default/web", "Job default/once"];
    assert_eq!(cluster.problems[..3], named.map(|object| format!("{object} {annotate}")));
    assert!(cluster.problems[3].starts_with("Rollout default/shop is not followed; to opt in, if"));
    assert_eq!((cluster.problems.len(), cluster.fleets.len()), (4, 2));
}

#[test]
fn failed_indexes_are_not_tried_again() {
    let job = followed(object("batch/v1", "Job", "shards", job_spec(json!({"completions": 6}))));
    let world = World::of([with(job, json!({"status": {"failedIndexes": "0,2-4"}}))]);
    assert_eq!(world.demand("shards").replicas, 2);
}

#[test]
fn a_run_that_its_deadline_ends_is_not_beside_the_next() {
    for (seconds, nodes) in [(3570, 5), (3700, 10)] {
        let running = run("report-1", "13:00:00", json!({}));
        let running = with(running, json!({"spec": {"activeDeadlineSeconds": seconds}}));
        assert_eq!(floor(&World::of([nightly(json!({})), running]), "13:59:00"), nodes);
    }
}

#[test]
fn the_run_that_comes_first_gets_the_quota() {
    let later =
        with(nightly(json!({"schedule": "10 9 * * *"})), json!({"metadata": {"name": "later"}}));
    let quota = object("v1", "ResourceQuota", "pods", json!({"hard": {"pods": 5}}));
    assert_eq!(floor(&World::of([nightly(json!({})), later, quota]), "13:59:00"), 5);
}
