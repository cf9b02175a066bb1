//! The vocabulary that all crates share: ids, units, events, switches, settings, releases and random streams.
//!
//! This crate is internal to shardstorm and has no stable API.

mod audit;
mod behavior;
mod bugs;
mod cursor;
mod documented;
mod error;
pub mod event;
mod failpoint;
mod finding;
mod goals;
mod host;
mod ids;
mod kinds;
mod names;
mod profile;
mod random;
pub mod releases;
mod resource_group;
mod rows;
pub mod settings;
mod units;
mod version;

pub use audit::AuditBudget;
pub use behavior::*;
pub use bugs::{Bug, Bugs};
pub use cursor::Cursor;
pub use error::{Error, ErrorCode, Reply, Result};
pub use event::{Event, Record};
pub use failpoint::{CollectionRange, Lose, RpcMethod, ShardFilter};
pub use finding::{Cause, Check, Class, Finding, Mechanism, Probe, Signature, Subject};
pub use goals::Goals;
pub use host::{Address, Call, Host};
pub use ids::{
    ChannelId, CollectionId, FieldId, IndexId, LogId, NodeId, ReadId, ReplicaId, SegmentId, StepId,
    TaskId, Version,
};
pub use kinds::{EngineKind, FaultKind, StepKind, WorkloadKind};
pub use profile::{Patches, Profile};
pub use random::{Random, Seed};
pub use resource_group::ResourceGroup;
pub use rows::{DELETE_BYTES, Position, ROW_BYTES, RowDigest, RowSource};
pub use settings::MilvusSettings;
pub use units::{Bytes, Span, Timestamp, whole_millis};
pub use version::{BadVersion, MilvusVersion, ReleaseNumber};
