//! Retiring surplus nodes: each step, and what stops it or undoes it.

use fleetnode_core::planner::RetireSteps;
use fleetnode_core::retiring::RETIRE_TAG;

use super::*;
use crate::executor::{ActionKind, dry_run_steps};

const MODES: [Mode; 3] = [Mode::Plugin, Mode::Alongside, Mode::Standalone];
/// Long enough for a node to be found surplus, and closed.
const CLOSING: u64 = 4 * HOLD + 30;
/// The first two nodes have room for the third's session and Ready server.
const THREE_NODES: [(usize, usize); 3] = [(2, 0), (2, 0), (1, 1)];

/// A node for each pair of sessions and Ready servers, with retiring just turned on.
fn scattered(mode: Mode, nodes: &[(usize, usize)]) -> (Story, Vec<InstanceId>) {
    let mut story = Story::new(mode, 0, 50);
    story.scale(3 * nodes.len() as u32, BOOT + 20);
    let live = story.live();
    for (id, (sessions, ready)) in live.iter().zip(nodes) {
        let (name, mut fleet) = (story.node(id), story.cluster.fleet());
        let replicas = fleet.nodes.named(&name).unwrap().replicas.clone();
        replicas[..*sessions].iter().for_each(|it| fleet.set_state(it.id, ReplicaState::Allocated));
        replicas[sessions + ready..].iter().for_each(|it| fleet.delete(it.id));
    }
    story.replicas = nodes.iter().map(|(sessions, ready)| (sessions + ready) as u32).sum();
    story.retire("surplus");
    (story, live)
}

/// The last of [`THREE_NODES`] is closed, and has only its session left.
fn waiting(mode: Mode) -> (Story, InstanceId) {
    let (mut story, mut live) = scattered(mode, &THREE_NODES);
    story.wait(CLOSING);
    assert_eq!((story.closed(), story.pods(&live[2])), (live[2..].to_vec(), 1), "{mode:?}");
    (story, live.remove(2))
}

impl Story {
    fn retire(&self, causes: &str) {
        self.edit(|group| drop(group.tags.insert(RETIRE_TAG.to_owned(), causes.to_owned())));
    }

    fn node(&self, id: &InstanceId) -> Arc<str> {
        self.group().instance(id).unwrap().provider_id.clone()
    }

    fn pods(&self, id: &InstanceId) -> usize {
        self.cluster.fleet().nodes.named(&self.node(id)).unwrap().replicas.len()
    }

    fn closed(&self) -> Vec<InstanceId> {
        let nodes = &self.cluster.fleet().nodes;
        let closed = nodes.iter().filter(|(id, _)| nodes.retiring(*id).is_some());
        closed.map(|(_, node)| node.instance.clone()).collect()
    }

    fn sessions(&self) -> u32 {
        self.cluster.fleet().sessions()
    }

    fn marked(&self) -> usize {
        self.cluster.fleet().nodes.marked.values().map(Vec::len).sum()
    }

    /// Goes on until a plan has such a step, and does not carry that plan out.
    fn plan_until(&mut self, has: impl Fn(&RetireSteps) -> bool) {
        for _ in 0..60 {
            self.cluster.step(self.replicas);
            block_on(self.cluster.cloud.refresh()).unwrap();
            self.plan();
            if has(&self.view.as_ref().unwrap().plan.groups[0].retire) {
                return;
            }
            self.carry_out();
        }
        panic!("no plan had the step");
    }

    /// What the executor does meanwhile, but for protection and `MinSize`.
    fn actions(&mut self, meanwhile: impl FnOnce(&mut Self)) -> Vec<ActionKind> {
        use ActionKind::{MinSizeSet, Protected, Unprotected};
        let mut actions = self.executor.actions();
        meanwhile(self);
        let kinds = std::iter::from_fn(|| actions.try_recv().ok()).map(|action| action.kind);
        kinds.filter(|kind| ![Protected, Unprotected, MinSizeSet].contains(kind)).collect()
    }
}

#[test]
fn a_surplus_node_is_closed_emptied_and_terminated_once_its_session_has_ended() {
    for mode in MODES {
        let (mut story, live) = scattered(mode, &THREE_NODES);
        let actions = story.actions(|story| story.wait(3600));
        assert_eq!(actions, [ActionKind::Closed, ActionKind::Moved], "{mode:?}");
        assert_eq!((story.closed(), story.marked(), story.desired()), (live[2..].to_vec(), 1, 3));
        assert_eq!((story.sessions(), story.cluster.waiting()), (5, 0));

        story.set_busy(&live[2], false);
        let actions = story.actions(|story| story.wait(600));
        assert_eq!(actions, [ActionKind::Moved, ActionKind::Removed], "{mode:?}");
        assert_eq!((story.live(), story.desired(), story.tainted()), (live[..2].to_vec(), 2, 0));
        assert_eq!(story.group().cloud.min, if mode == Mode::Alongside { 2 } else { 0 });
        assert_eq!(story.cluster.sessions().cut_short, 0);
    }
}

#[test]
fn half_of_the_buffer_stays_ready_while_replicas_move() {
    let (mut story, live) = scattered(Mode::Plugin, &[(2, 0), (2, 0), (2, 0), (0, 3)]);
    for _ in 0..40 {
        story.wait(10);
        let nodes = &story.cluster.fleet().nodes;
        assert!(nodes.iter().flat_map(|(_, it)| it.in_state(ReplicaState::Ready)).count() >= 2);
    }
    assert_eq!(story.live(), live[..3]);
}

#[test]
fn a_replica_that_is_allocated_before_its_move_stays_and_is_marked() {
    let (mut story, live) = scattered(Mode::Standalone, &THREE_NODES);
    story.plan_until(|steps| !steps.moves.is_empty());
    let node = story.node(&live[2]);
    story.cluster.fleet().allocate_on(&node).unwrap();
    story.carry_out();
    story.wait(20);
    assert_eq!((story.sessions(), story.marked()), (6, 2));
}

#[test]
fn a_session_that_the_plan_has_not_seen_keeps_its_node() {
    for mode in MODES {
        let (mut story, last) = waiting(mode);
        story.set_busy(&last, false);
        story.plan_until(|steps| !steps.finish.is_empty());
        story.set_busy(&last, true);
        story.carry_out();
        assert_eq!((story.desired(), story.pods(&last)), (3, 1), "{mode:?}");
    }
}

#[test]
fn a_plan_that_is_older_than_the_opening_of_a_node_takes_nothing_from_it() {
    let (mut story, live) = scattered(Mode::Plugin, &THREE_NODES);
    story.plan_until(|steps| !steps.moves.is_empty());
    story.ask(Request::Increase(1)).unwrap();
    story.carry_out();
    assert_eq!((story.pods(&live[2]), story.marked()), (2, 0));

    let (mut story, last) = waiting(Mode::Plugin);
    story.set_busy(&last, false);
    story.plan_until(|steps| !steps.finish.is_empty());
    story.ask(Request::Increase(1)).unwrap();
    story.carry_out();
    assert_eq!((story.desired(), story.tainted()), (3, 0));
}

#[test]
fn a_node_is_opened_before_any_is_bought() {
    for mode in MODES {
        let (mut story, _) = waiting(mode);
        assert_eq!(story.actions(|story| story.scale(8, 20)), [ActionKind::Opened], "{mode:?}");
        assert_eq!((story.cluster.waiting(), story.tainted(), story.marked()), (0, 0, 0));

        let (mut story, _) = waiting(mode);
        let actions = story.actions(|story| story.scale(12, 10));
        assert_eq!((actions, story.desired()), (vec![ActionKind::Opened, ActionKind::Raised], 4));
    }
}

#[test]
fn cluster_autoscaler_gets_a_retiring_node_before_a_new_one_and_keeps_it_a_while() {
    let (mut story, last) = waiting(Mode::Plugin);
    story.ask(Request::Increase(1)).unwrap();
    story.wait(110);
    assert_eq!((story.desired(), story.tainted()), (3, 0));
    story.wait(CLOSING);
    assert_eq!(story.closed(), [last]);

    story.ask(Request::Increase(3)).unwrap();
    assert_eq!((story.desired(), story.tainted()), (5, 0));
}

#[test]
fn a_node_that_was_opened_for_the_same_pods_answers_cluster_autoscaler_once() {
    let (mut story, _) = waiting(Mode::Plugin);
    story.scale(8, 10);
    story.ask(Request::Increase(1)).unwrap();
    assert_eq!(story.desired(), 3);
    story.ask(Request::Increase(1)).unwrap();
    assert_eq!(story.desired(), 4);
}

#[test]
fn stale_watches_stop_closing_moving_and_finishing() {
    let stale = |story: &mut Story| {
        story.watch = Box::new(|cluster| cluster.stale = true);
        assert_eq!(story.actions(|story| story.wait(600)), []);
        story.watch = Box::new(|_| {});
    };
    let (mut story, live) = scattered(Mode::Standalone, &THREE_NODES);
    story.plan_until(|steps| !steps.close.is_empty());
    stale(&mut story);
    story.plan_until(|steps| !steps.moves.is_empty());
    stale(&mut story);
    story.set_busy(&live[2], false);
    story.plan_until(|steps| !steps.finish.is_empty());
    stale(&mut story);
    story.wait(120);
    assert_eq!(story.live(), live[..2]);
}

#[test]
fn a_new_process_goes_on_from_what_the_node_says_after_its_own_hold() {
    let (mut story, last) = waiting(Mode::Alongside);
    story.restart();
    story.set_busy(&last, false);
    assert_eq!(story.actions(|story| story.wait(HOLD - 10)), []);
    assert_eq!(story.actions(|story| story.wait(300)), [ActionKind::Moved, ActionKind::Removed]);
}

#[test]
fn a_node_that_the_operator_protected_is_not_terminated() {
    let (mut story, last) = waiting(Mode::Plugin);
    story.set_busy(&last, false);
    story.plan_until(|steps| !steps.finish.is_empty());
    story.edit(|group| group.instances.iter_mut().for_each(|it| it.protected = true));
    story.carry_out();
    story.wait(300);
    assert_eq!(story.desired(), 3);
}

#[test]
fn turning_it_off_or_giving_up_the_group_lifts_every_taint_and_mark() {
    let ways: [fn(&Story); 2] =
        [|story| story.retire("none"), |story| story.cluster.cloud.unregister(&story.name)];
    for (mode, way) in MODES.into_iter().flat_map(|mode| ways.map(|way| (mode, way))) {
        let (mut story, _) = waiting(mode);
        way(&story);
        story.wait(20);
        assert_eq!((story.tainted(), story.marked(), story.desired()), (0, 0, 3), "{mode:?}");
    }
}

#[test]
fn a_dry_run_names_each_step_and_takes_none() {
    let (story, live) = scattered(Mode::Plugin, &THREE_NODES);
    let mut dry = Story { replicas: 6, ..Story::start(story.cluster.clone(), Mode::Plugin, true) };
    dry.wait(CLOSING);
    assert_eq!((dry.tainted(), dry.marked(), dry.pods(&live[2])), (0, 0, 2));
    let view = dry.view.as_ref().unwrap();
    let said = dry_run_steps(&view.plan.groups[0], view);
    let said: Vec<_> = said.into_iter().map(|(step, detail)| step + &detail).collect();
    let expected = format!(
        "close node {} as surplus, move its idle replicas (1), mark and wait for its sessions (1), \
         evict its other pods, and terminate {}",
        dry.node(&live[2]),
        live[2]
    );
    assert_eq!(said, [expected]);
}
