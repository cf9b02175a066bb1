//! What a record means: by its error if that is known, and else by its message.

mod errors;
mod meaning;
mod messages;

use shardstorm_logs::{Level, Message, Record, Role};

use self::errors::of_error;
pub(crate) use self::meaning::{Meaning, is_in_a_name};
use self::messages::{of_message, planned_move};

/// A line has one meaning as a rule, and a plan of the balancer has one for each move.
pub(crate) fn meanings<'a>(
    record: &Record<'a>,
    role: Option<Role>,
    mut each: impl FnMut(Meaning<'a>),
) {
    // The verdict must be the same whatever the level that a cluster logs at.
    if record.level == Level::Debug {
        return;
    }
    if record.message == Some(Message::BalancePlanned) {
        return record.text.split("Plan:[").skip(1).filter_map(planned_move).for_each(each);
    }
    if let Some(meaning) = of_error(record, role).or_else(|| of_message(record)) {
        each(meaning);
    }
}
