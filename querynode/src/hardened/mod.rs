//! What only the profile `hardened` uses. None of it models Milvus.

mod fence;
mod guards;

pub(crate) use fence::{begin_forwarding, recall_routes, release_route};
pub(crate) use guards::{check_view, refuse_if_served};
