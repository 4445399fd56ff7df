//! Elections on paused time, against a stand-in for the API server that can fail at any step.

use std::convert::Infallible;

use http::{Method, Request, Response};
use kube::client::Body;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::*;

const LEASE: Duration = Duration::from_secs(15);
const TICK: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Default, PartialEq)]
enum Network {
    #[default]
    Up,
    Down,
    /// Requests take effect, and their replies never come.
    Deaf,
    /// Requests take effect this many milliseconds late, and replies take as long.
    Slow(u64),
}

/// The stored Lease, and the latest resource version.
type Stored = Arc<Mutex<(Option<Value>, u64)>>;

struct Replica {
    leadership: Leadership,
    network: Arc<Mutex<Network>>,
    election: Election,
}

fn answer(stored: &Stored, method: &Method, body: &[u8]) -> (u16, Value) {
    let refusal =
        |code: u16, reason| (code, json!({"code": code, "reason": reason, "status": "Failure"}));
    let (lease, version) = &mut *stored.lock();
    let mut sent: Value = serde_json::from_slice(body).unwrap_or_default();
    match (method.as_str(), &*lease) {
        ("GET", Some(lease)) => return (200, lease.clone()),
        ("GET" | "PUT", None) => return refusal(404, "NotFound"),
        ("POST", None) => {}
        ("PUT", Some(_)) if sent["metadata"]["resourceVersion"] == version.to_string().as_str() => {
        }
        _ => return refusal(409, "Conflict"),
    }
    *version += 1;
    sent["metadata"]["resourceVersion"] = version.to_string().into();
    (200, lease.insert(sent).clone())
}

fn replica(stored: &Stored, port: u16) -> Replica {
    let network = Arc::new(Mutex::new(Network::Up));
    let (stored, state) = (stored.clone(), network.clone());
    let service = tower::service_fn(move |request: Request<Body>| {
        let (stored, network) = (stored.clone(), *state.lock());
        let delay = Duration::from_millis(if let Network::Slow(ms) = network { ms } else { 1 });
        // Watches never answer: an election must be safe and live without them.
        let lost = network == Network::Down || request.uri().to_string().contains("fieldSelector");
        async move {
            let (head, body) = request.into_parts();
            let body = body.collect_bytes().await.unwrap();
            sleep(if lost { Duration::MAX } else { delay }).await;
            let (status, reply) = answer(&stored, &head.method, &body);
            sleep(if network == Network::Deaf { Duration::MAX } else { delay }).await;
            let body = Body::from(reply.to_string().into_bytes());
            Ok::<_, Infallible>(Response::builder().status(status).body(body).unwrap())
        }
    });
    let leadership = Leadership::new(true);
    let candidacy = Candidacy {
        leases: kube::Api::default_namespaced(kube::Client::new(service, "default")),
        name: "fleetnode".to_owned(),
        duration: LEASE,
        address: Some(([127, 0, 0, 1], port).into()),
    };
    Replica { election: candidacy.start(&leadership), leadership, network }
}

async fn leader_and_standby(stored: &Stored) -> (Replica, Replica) {
    let leader = replica(stored, 1);
    sleep(TICK).await;
    let standby = replica(stored, 2);
    sleep(LEASE * 4).await;
    assert!(leader.leadership.is_leader() && !standby.leadership.is_leader());
    assert_eq!(standby.leadership.other().map(|address| address.port()), Some(1));
    (leader, standby)
}

#[tokio::test(start_paused = true)]
async fn a_leader_that_is_cut_off_stops_well_before_another_starts() {
    let (leader, standby) = leader_and_standby(&Stored::default()).await;
    *leader.network.lock() = Network::Down;
    let cut = Instant::now();
    leader.leadership.changes().wait_for(|leads| !leads).await.unwrap();
    let stopped = cut.elapsed();
    assert!(stopped <= LEASE * 2 / 3 && !leader.leadership.is_leader());
    standby.leadership.changes().wait_for(|leads| *leads).await.unwrap();
    assert!(cut.elapsed() >= stopped + LEASE / 3);
}

#[tokio::test(start_paused = true)]
async fn a_freed_lease_is_taken_at_the_first_look() {
    let stored = Stored::default();
    let (leader, _) = leader_and_standby(&stored).await;
    leader.election.resign().await;
    assert!(!leader.leadership.is_leader());
    let next = replica(&stored, 3);
    sleep(TICK).await;
    assert!(next.leadership.is_leader());
}

#[tokio::test(start_paused = true)]
async fn never_two_leaders_and_one_once_the_network_heals() {
    for seed in 0..20 {
        let mut random = fastrand::Rng::with_seed(seed);
        let stored = Stored::default();
        let replicas = [1, 2, 3].map(|port| replica(&stored, port));
        let leaders = || replicas.iter().filter(|each| each.leadership.is_leader()).count();
        for _ in 0..3000 {
            if random.u8(..40) == 0 {
                let slow = Network::Slow(random.u64(..2000));
                let network = random.choice([Network::Up, Network::Down, Network::Deaf, slow]);
                *replicas[random.usize(..3)].network.lock() = network.unwrap();
            }
            sleep(TICK).await;
            assert!(leaders() <= 1, "seed {seed}");
        }
        replicas.iter().for_each(|each| *each.network.lock() = Network::Up);
        sleep(LEASE * 3).await;
        assert_eq!(leaders(), 1, "seed {seed}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_deleted_lease_is_made_again_by_its_holder() {
    let stored = Stored::default();
    let (leader, standby) = leader_and_standby(&stored).await;
    // At every phase of the standby's looks.
    for _ in 0..40 {
        stored.lock().0 = None;
        sleep(LEASE * 2 + TICK * 7).await;
        assert!(leader.leadership.is_leader() && !standby.leadership.is_leader());
    }
}
