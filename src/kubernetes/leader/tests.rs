//! Elections on paused time, against a stand-in for the API server that can fail at any step.

use std::convert::Infallible;

use http::{Method, Request, Response};
use kube::client::Body;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::election::Election;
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

fn client(stored: &Stored) -> (kube::Client, Arc<Mutex<Network>>) {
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
    (kube::Client::new(service, "default"), network)
}

fn replica(stored: &Stored, port: u16) -> Replica {
    let (client, network) = client(stored);
    let leadership = Leadership::default();
    let candidate = Candidate {
        leases: kube::Api::default_namespaced(client),
        name: "fleetnode".to_owned(),
        duration: LEASE,
        address: Some(([127, 0, 0, 1], port).into()),
    };
    Replica { election: candidate.start(&leadership), leadership, network }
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
    leader.leadership.terms().wait_for(Option::is_none).await.unwrap();
    let stopped = cut.elapsed();
    assert!(stopped <= LEASE * 2 / 3 && !leader.leadership.is_leader());
    standby.leadership.terms().wait_for(Option::is_some).await.unwrap();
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

#[tokio::test(start_paused = true)]
async fn a_term_lasts_through_renewals_and_never_comes_back() {
    let leader = replica(&Stored::default(), 1);
    sleep(TICK).await;
    let first = leader.leadership.term().unwrap();
    sleep(LEASE * 4).await;
    assert_eq!(leader.leadership.term(), Some(first));

    // A suspension: the time passes, and no task runs meanwhile.
    tokio::time::advance(LEASE).await;
    assert_eq!(leader.leadership.remaining(first), None);
    sleep(LEASE).await;
    assert!(leader.leadership.term() > Some(first));
    assert_eq!(*leader.leadership.terms().borrow(), leader.leadership.term());
    assert_eq!(leader.leadership.remaining(first), None);
}

#[tokio::test(start_paused = true)]
async fn a_term_ends_by_the_wall_clock_when_the_monotonic_one_stood_still() {
    let leadership = Leadership::sole();
    leadership.lead(Deadline(Instant::now() + LEASE, SystemTime::now() - TICK));
    assert_eq!(leadership.term(), None);
}

#[tokio::test(start_paused = true)]
async fn a_command_refuses_a_live_holder_and_waits_out_a_silent_one() {
    let stored = Stored::default();
    let leader = replica(&stored, 1);
    sleep(TICK).await;
    let (client, _) = client(&stored);
    let refusal = take(&client, "default", "fleetnode").await.err().unwrap();
    assert!(refusal.to_string().starts_with("fleetnode is running"), "{refusal}");

    *leader.network.lock() = Network::Down;
    let (leadership, _election) = take(&client, "default", "fleetnode").await.unwrap();
    assert!(leadership.is_leader() && !leader.leadership.is_leader());
    sleep(LEASE * 2).await;
    assert!(leadership.is_leader());
}
