//! Plans, held against a real kube-scheduler and real admission.

mod admission;
mod draw;
mod random;
mod refusal;
