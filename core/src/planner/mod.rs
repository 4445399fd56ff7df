//! The planner: from a snapshot and a time to each group's floor.
//!
//! It has six stages, and each uses only those before it:
//!
//! | Stage | Answers |
//! |---|---|
//! | `survey` | What does each group have, is it ours, and what will its next node be? |
//! | `demand` | How many pods of each fleet still need room? |
//! | `placement` | On which group's nodes will they run? |
//! | `floor` | How many nodes does that make, after the hold and the bounds, and which may go? |
//! | `retiring` | Which nodes are closed, emptied, or opened again? |
//! | `explanation` | Why? |

mod breakdown;
mod clock;
mod demand;
mod explanation;
mod floor;
mod input;
mod keeping;
mod memory;
mod placement;
mod plan;
mod planning;
mod retiring;
mod shortfall;
mod survey;

pub use breakdown::{add_breakdowns, breakdowns};
pub use explanation::row::{Nodes, Owner, Purpose, Row};
pub use explanation::words::Count;
pub use explanation::{Fit, Reason, Reasons, Unplaced};
pub use input::{DEFAULT_BOOT_TIME, Settings, Snapshot};
pub use keeping::{Keeper, NodeReport, NodeState, Stay, node_reports};
pub use memory::{Memory, StoredMemory};
pub use placement::budget::ClusterLimit;
pub use plan::{FleetShare, GroupPlan, NextChange, Plan};
pub use planning::plan;
pub use retiring::steps::{Move, NodeRef, RetireSteps};
pub use shortfall::shortfall;
pub use survey::matching::is_open_to;
pub use survey::model::Origin;
pub use survey::ownership::Ownership;
pub use survey::roll::Halt;
pub use survey::taints::is_passing;
