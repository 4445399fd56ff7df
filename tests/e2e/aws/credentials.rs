//! Credentials that come from files.

use serde_json::json;

use crate::rig::aws::{DISCOVER, GroupSpec};
use crate::rig::{Aws, Fleetnode, Kube, eventually_eq, fleetnode};

fn keyless(aws: &Aws, line: &str) -> Fleetnode {
    let command = fleetnode(line).arg(DISCOVER).envs(aws.env());
    command.without_env("AWS_ACCESS_KEY_ID").without_env("AWS_SECRET_ACCESS_KEY")
}

fn latest_key(aws: &Aws) -> String {
    aws.calls().pop().unwrap().key
}

#[tokio::test]
async fn a_running_service_follows_a_renewed_file_and_logs_a_group_that_leaves() {
    let (aws, kube) = tokio::join!(Aws::start(), Kube::start(&[]));
    aws.create_group(GroupSpec::new("games")).await;
    let file = tempfile::NamedTempFile::new().unwrap();
    let write = |key| {
        let text = format!("[default]\naws_access_key_id={key}\naws_secret_access_key=testing\n");
        std::fs::write(&file, text).unwrap();
    };
    write("first");
    let run = keyless(&aws, "run --mode standalone --dry-run --refresh-interval 1s");
    let service = run.env("AWS_SHARED_CREDENTIALS_FILE", file.path()).kube(&kube).serve().await;
    assert_eq!(latest_key(&aws), "first");

    write("second");
    aws.set_tag("games", "fleetnode-test", None).await;
    eventually_eq("the key", "second".to_owned(), async || latest_key(&aws)).await;
    service.logged("unregistered group games: it was deleted, or no longer matches").await;
}

#[tokio::test]
async fn a_profile_of_aws_login_works() {
    /// The SDK names the cached token by the SHA-256 of the session.
    const TOKEN: &str = "e966c749d7184c033661a9be5f6ffb76c392810e2c19e60c327801d171bd98b8.json";
    let (aws, home) = (Aws::start().await, tempfile::tempdir().unwrap());
    let config = home.path().join("config");
    let profile = "[default]\nlogin_session = arn:aws:iam::123456789012:user/test\n";
    std::fs::write(&config, profile).unwrap();
    let keys = json!({
        "accessKeyId": "login", "secretAccessKey": "testing", "sessionToken": "testing",
        "accountId": "123456789012", "expiresAt": "2999-01-01T00:00:00Z",
    });
    let token = json!({
        "accessToken": keys, "tokenType": "aws_sigv4", "refreshToken": "testing",
        "idToken": "testing", "clientId": "testing", "dpopKey": "testing",
    });
    std::fs::write(home.path().join(TOKEN), token.to_string()).unwrap();

    let groups = keyless(&aws, "groups").env("AWS_CONFIG_FILE", config);
    groups.env("AWS_LOGIN_CACHE_DIRECTORY", home.path()).output().await.success();
    assert_eq!(latest_key(&aws), "login");
}
