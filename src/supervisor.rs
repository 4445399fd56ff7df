//! Ends the service when any part of it dies, so that the kubelet starts a whole one.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use crate::failure::Failure;

/// How long an orderly stop may take once a part is dead: the rest may be waiting for that part.
const GRACE: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub(crate) struct Supervisor {
    stop: CancellationToken,
    died: CancellationToken,
    /// The first death. Later ones follow from it.
    cause: Arc<OnceLock<String>>,
}

impl Supervisor {
    /// A death cancels `stop`.
    pub(crate) fn new(stop: CancellationToken) -> Self {
        Self { stop, died: CancellationToken::new(), cause: Arc::default() }
    }

    /// Counts a panic in any task as a death, whichever crate spawned it. A thread outside the
    /// runtime, such as a Wasm module's, fails only its caller.
    pub(crate) fn watch_panics(&self) {
        let (supervisor, print) = (self.clone(), std::panic::take_hook());
        std::panic::set_hook(Box::new(move |panic| {
            print(panic);
            if tokio::runtime::Handle::try_current().is_ok() {
                supervisor.fail(format!("a task {panic}").replace('\n', " "));
            }
        }));
    }

    /// Starts a task that must last until the stop.
    pub(crate) fn spawn<F>(&self, name: &'static str, task: F) -> JoinHandle<()>
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let (supervisor, task) = (self.clone(), tokio::spawn(task));
        tokio::spawn(async move {
            let _ = task.await;
            if !supervisor.stop.is_cancelled() {
                supervisor.fail(format!("{name} stopped"));
            }
        })
    }

    /// The result of `service`, or else the death that ended it.
    pub(crate) async fn run(
        &self,
        service: impl Future<Output = Result<(), Failure>>,
    ) -> Result<(), Failure> {
        let overdue = async {
            self.died.cancelled().await;
            tokio::time::sleep(GRACE).await;
        };
        let result = tokio::select! {
            result = service => result,
            () = overdue => Ok(()),
        };
        self.cause.get().map_or(result, |cause| {
            Err(Failure::Failed(format!("{cause}; this is a bug, and fleetnode must be restarted")))
        })
    }

    fn fail(&self, cause: String) {
        let _ = self.cause.set(cause);
        self.died.cancel();
        self.stop.cancel();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_task_that_ends_early_ends_even_a_service_that_waits_for_it() {
        let stop = CancellationToken::new();
        let supervisor = Supervisor::new(stop.clone());
        supervisor.spawn("the listener", async {});
        let failure = supervisor.run(std::future::pending()).await.unwrap_err();
        assert!(stop.is_cancelled() && failure.to_string().starts_with("the listener stopped"));
    }

    #[tokio::test(start_paused = true)]
    async fn a_task_that_ends_with_the_stop_is_no_failure() {
        let stop = CancellationToken::new();
        let supervisor = Supervisor::new(stop.clone());
        let task = supervisor.spawn("the listener", stop.clone().cancelled_owned());
        stop.cancel();
        task.await.unwrap();
        assert_eq!(supervisor.run(async { Ok(()) }).await, Ok(()));
    }

    #[tokio::test]
    async fn a_panic_in_a_task_that_nobody_joins_ends_the_service() {
        let stop = CancellationToken::new();
        let supervisor = Supervisor::new(stop.clone());
        supervisor.watch_panics();
        tokio::spawn(async { panic!("on purpose") });
        let service = async {
            stop.cancelled().await;
            Ok(())
        };
        let failure = supervisor.run(service).await.unwrap_err();
        assert!(failure.to_string().starts_with("a task panicked at "), "{failure}");
    }
}
