//! The versioned JSON in which a cycle's state outlives a process.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::State;
use super::growth::StoredSizes;
use crate::forecast::{Learned, Unreadable};
use crate::planner::StoredMemory;

/// Raised only for a change that an older program would misread. New fields need a default.
const VERSION: u32 = 1;

#[derive(Deserialize)]
struct Header {
    version: u32,
}

#[derive(Serialize, Deserialize)]
struct Document {
    version: u32,
    forecast: Value,
    #[serde(flatten)]
    memory: StoredMemory,
    #[serde(default, skip_serializing_if = "StoredSizes::is_empty")]
    growth: StoredSizes,
}

impl State {
    /// All that a restart should not lose, as JSON. Without `with_memory` its size is bounded.
    pub fn encode(&self, with_memory: bool) -> serde_json::Result<Vec<u8>> {
        serde_json::to_vec(&Document {
            version: VERSION,
            forecast: serde_json::from_slice(&self.learned.encode())?,
            memory: if with_memory { self.memory.stored() } else { StoredMemory::default() },
            growth: self.growth.stored(),
        })
    }

    /// Takes in what [`encode`](Self::encode) wrote. After an error nothing has changed.
    pub fn restore(&mut self, json: &[u8]) -> Result<(), Unreadable> {
        let Header { version } = serde_json::from_slice(json)?;
        if version != VERSION {
            return Err(Unreadable::Version(version));
        }
        let document: Document = serde_json::from_slice(json)?;
        self.learned = Learned::decode(&serde_json::to_vec(&document.forecast)?)?;
        self.memory.restore(document.memory);
        self.growth.restore(document.growth);
        Ok(())
    }
}
