//! A real browser.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Command;

use serde_json::Value;

use super::{Process, tool};

/// Loads `page.html` of the folder in a frame 1200 wide, and gives what this expression makes of it.
pub(crate) async fn look(folder: &Path, findings: &str) -> Value {
    let probe = format!(
        r#"<!doctype html><meta charset="utf-8"><body>
<iframe src="page.html" width="1200" height="900" onload="
  const page = this.contentDocument, all = (query, root = page) => [...root.querySelectorAll(query)];
  const box = element => element.getBoundingClientRect();
  const inside = (part, whole) => part.left >= whole.left - 1 && part.right <= whole.right + 1
    && part.top >= whole.top - 1 && part.bottom <= whole.bottom + 1;
  document.body.textContent = 'SEEN' + encodeURIComponent(JSON.stringify({findings})) + 'SEEN';
"></iframe>"#
    );
    std::fs::write(folder.join("probe.html"), probe).unwrap();
    let mut browser = Command::new(tool("chromium"));
    browser.env("HOME", folder).arg(format!("--user-data-dir={}/profile", folder.display()));
    browser.args(["--headless", "--disable-gpu", "--no-first-run", "--disable-sync"]);
    browser.args(["--disable-background-networking", "--disable-component-update"]);
    // Chromium has no sandbox for root, and then does not start without this flag.
    browser.args((folder.metadata().unwrap().uid() == 0).then_some("--no-sandbox"));
    browser.args(["--allow-file-access-from-files", "--dump-dom"]).arg(folder.join("probe.html"));
    let browser = Process::spawn(&browser);
    assert!(browser.wait().await.success());
    let logs = browser.logs();
    let encoded = logs.split("SEEN").nth(1).expect("the probe's findings");
    let query = reqwest::Url::parse(&format!("file:///?{encoded}")).unwrap();
    serde_json::from_str(&query.query_pairs().next().unwrap().0).unwrap()
}
