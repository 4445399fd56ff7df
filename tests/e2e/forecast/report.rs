//! The report, in a real browser.

use serde_json::json;
use tempfile::TempDir;

use crate::rig::{fleetnode, look};

const NAME: &str = "</title><img src=x onerror=alert(1)> &amp; 'é'";

const FINDINGS: &str = "{
    series: page.getElementById('series').textContent,
    strategies: all('tr > td:first-child').map(cell => cell.textContent),
    outsiders: all('script, img, link, [src], [href]').length,
    scrollsSideways: page.documentElement.scrollWidth > 1200,
    drawn: all('svg').map(svg => box(svg).height > 100 && all('polygon, circle', svg).some(it => box(it).height > 5)),
    cutOff: all('svg text').filter(it => !inside(box(it), box(it.closest('svg')))).map(it => it.textContent),
    marks: all('svg text').map(it => it.textContent.trim()).filter(it => /^[a-z]{4,}$/.test(it)),
}";

#[tokio::test]
async fn the_page_draws_its_charts_by_itself_and_keeps_a_name_as_text() {
    let folder = TempDir::new().unwrap();
    let rows = (0..360).map(|minute| {
        let replicas =
            500.0 - 400.0 * (f64::from(minute) / 20.0).cos() + f64::from(minute * 7 % 23);
        format!("{},{replicas:.1}\n", 1_769_882_400 + minute * 60)
    });
    let trace = format!("time,\"{NAME}\"\n{}", rows.collect::<String>());
    let command = fleetnode("simulate - --report").arg(folder.path().join("page.html"));
    assert!(command.stdin(trace).output().await.success().starts_with(NAME));

    let seen = json!({
        "series": NAME,
        "strategies": ["reactive", "headroom", "fleetnode", "oracle"],
        "outsiders": 0,
        "scrollsSideways": false,
        "drawn": [true, true, true, true],
        "cutOff": [],
        "marks": ["none", "reactive", "oracle", "lean", "balanced", "eager"],
    });
    assert_eq!(look(folder.path(), FINDINGS).await, seen);
}

#[tokio::test]
async fn the_page_draws_sessions_against_nodes_for_each_strategy() {
    let folder = TempDir::new().unwrap();
    let trace = format!("time,\"{NAME}\"\n0,20\n600,200\n1800,200\n3600,20");
    let command = fleetnode("simulate - --sessions 10m --placement spread --price 1 --report");
    command.arg(folder.path().join("page.html")).stdin(trace).output().await.success();

    let seen = json!({
        "series": NAME,
        "strategies": ["reactive", "buffer", "fleetnode", "reactive", "buffer", "fleetnode"],
        "outsiders": 0,
        "scrollsSideways": false,
        "drawn": [true, true, true, true],
        "cutOff": [],
        "marks": [],
    });
    assert_eq!(look(folder.path(), FINDINGS).await, seen);
}

#[tokio::test]
async fn a_trace_with_nothing_to_show_still_gets_a_page() {
    let folder = TempDir::new().unwrap();
    let page = folder.path().join("page.html");
    for trace in ["0,0\n1,0", "0,7\n7200,7", "0,0\n10,10000000"] {
        fleetnode("simulate - --report").arg(&page).stdin(trace).output().await.success();
        let page = std::fs::read_to_string(&page).unwrap();
        assert!(page.matches("<svg").count() == 4 && !page.contains("NaN"), "{trace}");
    }
}
