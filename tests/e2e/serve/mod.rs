//! What the service offers to cluster-autoscaler and to operators.

mod rig_checks;
