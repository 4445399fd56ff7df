//! `groups`, `owner` and the library example, as users run them.

use serde_json::json;

use super::create_patched_group;
use crate::rig::aws::{DISCOVER, Fault, GroupSpec};
use crate::rig::{Aws, Kube, fleetnode};

#[allow(dead_code, reason = "its main function only reads the arguments")]
#[path = "../../../examples/find_owner.rs"]
mod example;

#[tokio::test]
async fn groups_and_owner_answer_as_tables_and_json() {
    let (aws, kube) = tokio::join!(Aws::start(), Kube::start(&[]));
    let games = GroupSpec::new("games").desired(2).node_tag("taint/only", "NoSchedule");
    let instance = aws.create_group(games).await.instances.remove(0);
    let other = aws.create_group(GroupSpec::new("other").desired(1).untagged()).await;
    let run = |line: &str| fleetnode(line).arg(DISCOVER).envs(aws.env());

    let table = run("groups").output().await;
    let row: Vec<_> = table.success().lines().nth(1).unwrap().split_whitespace().collect();
    assert_eq!(row, ["games", "0", "50", "2", "2", "m5.xlarge", "3920m", "14162Mi", "58"]);
    assert!(table.stderr.contains("node-template/taint/only is skipped"));
    let listed = run("groups -o json").env("FLEETNODE_NODES", "1:9:other 0:1:typo").output().await;
    let fields =
        ["name", "min", "max", "desired", "instances"].map(|key| listed.json()[1][key].clone());
    assert_eq!(json!(fields), json!(["other", 1, 9, 1, 1]));
    assert!(listed.stderr.contains("no group named typo"));

    let elsewhere = format!("gce://project/zone/{}", instance.id);
    let queries = [&instance.id, &instance.provider_id, &other.instances[0].id, &elsewhere, ""];
    let owners = run("owner -o json").args(queries).output().await.json();
    let want = queries.iter().zip([Some("games"), Some("games"), None, None, None]);
    let want: Vec<_> = want.map(|(query, group)| json!({"query": query, "group": group})).collect();
    assert_eq!(owners, json!(want));

    let node = kube.join(&[&instance.provider_id]).await.remove(0);
    let table = run(&format!("owner node/{node} absent")).kube(&kube).output().await;
    let owners: Vec<_> =
        table.success().lines().filter_map(|row| row.split_whitespace().last()).collect();
    assert_eq!(owners, ["GROUP", "games", "<none>"]);
    run("owner some-node").output().await.assert_failure(1, "cannot look up node some-node");
    assert_eq!(aws.writes().len(), 0);
}

#[tokio::test]
async fn groups_shows_money_and_outdated_instances_and_is_quiet_without_the_rights() {
    let aws = Aws::start().await;
    let old = aws.create_group(GroupSpec::new("games").desired(2)).await.instances.remove(0).id;
    aws.add_template_version("games").await;
    aws.set_desired("games", 3).await;
    create_patched_group(&aws, "ami-0123456789abcdef0").await;
    aws.create_group(GroupSpec::new("tagged").tag("fleetnode.dev/price", "1.5")).await;
    aws.set_prices("m5.xlarge", "0.1920000000", "0.070000");
    let groups = |flags: &str| fleetnode(&format!("groups {flags}")).arg(DISCOVER).envs(aws.env());
    let last_columns = async || {
        let output = groups("").output().await;
        assert_eq!(output.stderr, "");
        let last = |row: &str| Vec::from_iter(row.split_whitespace().skip(9)).join(" ");
        Vec::from_iter(output.success().lines().map(last))
    };

    let rows = ["PRICE/H COST/H OUTDATED", "0.1920 0.5760 2", "0.0700 0.0700 1", "1.50 0.00 -"];
    assert_eq!(last_columns().await, rows);
    let listed = groups("-o json").output().await.json();
    assert_eq!(listed[1]["price"], json!({"hourly": 0.07, "source": "spot"}));
    let why = "it runs version 1 of launch template games, and its group now launches version 2";
    assert_eq!(listed[0]["outdatedInstances"][&old], why);

    for action in ["GetProducts", "DescribeInstances"] {
        aws.fail(action, Fault::Deny);
    }
    aws.fail("DescribeSpotPriceHistory", Fault::Hang);
    assert_eq!(last_columns().await[1..], ["- - 2", "- - -", "1.50 0.00 -"]);
}

#[tokio::test]
async fn each_fault_gets_one_line_with_its_remedy() {
    let aws = Aws::start().await;
    let run = |line: &str| fleetnode(line).envs(aws.env());
    let groups = || run("groups").arg(DISCOVER);
    let fails = async |command: crate::rig::Fleetnode, code, words| {
        let output = command.output().await;
        output.assert_failure(code, words);
        assert_eq!((output.stderr.lines().count(), &*output.stdout), (1, ""), "{output:?}");
    };
    fails(run("groups"), 2, "give --nodes MIN:MAX:NAME").await;
    fails(run("groups --nodes -1:5:games"), 2, "MIN \"-1\"").await;
    fails(run("doctor --node-group-auto-discovery tag=a"), 2, "asg:tag=KEY").await;
    let arn = "run --interruption-queue arn:aws:sqs:us-east-1:123456789012:notices";
    run(arn).output().await.assert_failure(2, "give an SQS queue's name, or its URL");
    fails(groups().without_env("AWS_REGION"), 1, "set AWS_REGION").await;
    let keyless = groups().without_env("AWS_ACCESS_KEY_ID").without_env("AWS_SECRET_ACCESS_KEY");
    fails(keyless, 1, "no AWS credentials were found").await;
    assert_eq!(aws.calls().len(), 0);

    aws.fail("*", Fault::Deny);
    fails(groups(), 1, "AWS denied autoscaling:DescribeAutoScalingGroups").await;
    aws.fail("*", Fault::Down);
    fails(groups(), 1, "cannot reach AWS").await;
    aws.heal();
    assert_eq!(groups().args(["-o", "json"]).output().await.json(), json!([]));
}

/// The example reads its settings from variables, so the test runs itself again with them.
#[tokio::test]
async fn the_library_example_finds_an_owner() {
    if let Ok(instance) = std::env::var("EXAMPLE_INSTANCE") {
        return example::print_owner("asg:tag=fleetnode-test", &instance).await.unwrap();
    }
    let aws = Aws::start().await;
    let id = aws.create_group(GroupSpec::new("games").desired(1)).await.instances.remove(0).id;
    let mut again = tokio::process::Command::new(std::env::current_exe().unwrap());
    again.args(["the_library_example_finds_an_owner", "--nocapture"]);
    let output =
        again.env_clear().envs(aws.env()).env("EXAMPLE_INSTANCE", &id).output().await.unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(printed.contains(&format!("{id} belongs to games")), "{output:?}");
}
