//! Reads Milvus's logs, in whatever they are wrapped or packed, as a stream.
//!
//! Most lines are dropped after a look at their message. A [`Record`] is made only of one whose
//! message is a row of [`Message`], or of a warning that has a [`Phrase`].
//!
//! This crate is internal to shardstorm and has no stable API.

mod fields;
mod head;
mod lines;
mod message;
mod names;
mod phrase;
mod pod;
mod record;
mod source;
#[cfg(test)]
mod tests;
mod wrapping;

pub use fields::{number_after, values, word_after};
pub use head::{Level, LogTime};
pub use lines::{Entry, Item, Tally};
pub use message::Message;
pub use names::Role;
pub use phrase::Phrase;
pub use pod::Container;
pub use record::Record;
pub use source::{LogFile, ReadError, Visitor, read};
