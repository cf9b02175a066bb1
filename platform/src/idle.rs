//! Follows what a pass of a loop has read, to tell whether the next pass could differ.

use std::cell::RefCell;
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::select_all;

use crate::Latch;
use crate::transport::TopicWatch;

/// A watch for each call, with the latest last. `None` if the answer to some call is not watched.
type Answers = Option<Vec<Box<dyn TopicWatch>>>;

tokio::task_local! {
    static READ: RefCell<Answers>;
}

/// A client is about to make a call. `watch` is asked only inside [`with_answers`].
pub(crate) fn note_call(watch: impl FnOnce() -> Option<Box<dyn TopicWatch>>) {
    _ = READ.try_with(|read| {
        let read = &mut *read.borrow_mut();
        match (read.as_mut(), watch()) {
            (Some(watches), Some(watch)) => watches.push(watch),
            _ => *read = None,
        }
    });
}

/// Runs a pass, and gathers what the clients note of its calls.
pub(crate) fn with_answers<T>(pass: impl Future<Output = T>) -> impl Future<Output = (T, Answers)> {
    READ.scope(
        RefCell::new(Some(Vec::new())),
        pass.map(|result| (result, READ.with(RefCell::take))),
    )
}

/// Everything that the latest passes have read.
pub(crate) struct IdleWatch {
    /// Opens when what they read in their own process changes.
    state: Option<Arc<Latch>>,
    answers: Vec<Box<dyn TopicWatch>>,
    pub(crate) passes: u32,
}

impl IdleWatch {
    pub(crate) fn new(state: Option<Arc<Latch>>) -> Self {
        Self { state, answers: Vec::new(), passes: 0 }
    }

    pub(crate) fn add_pass(&mut self, answers: Vec<Box<dyn TopicWatch>>) {
        self.answers.extend(answers);
        self.passes += 1;
    }

    pub(crate) fn last_call(&self) -> Option<&dyn TopicWatch> {
        self.answers.last().map(|watch| &**watch)
    }

    pub(crate) fn has_new_state(&self) -> bool {
        self.state.as_ref().is_some_and(|latch| latch.is_open())
    }

    pub(crate) fn has_new_answer(&self) -> bool {
        self.answers.iter().any(|watch| watch.has_changed())
    }

    pub(crate) fn has_changed(&self) -> bool {
        self.has_new_state() || self.has_new_answer()
    }

    /// Resolves to how long ago the change was, which is zero unless the process was frozen.
    pub(crate) async fn changed(&self) -> Duration {
        let state = async {
            match &self.state {
                Some(latch) => latch.wait().await,
                None => pending().await,
            }
            Duration::ZERO
        };
        let answers = self.answers.iter().rev().map(|watch| watch.changed());
        select_all(answers.chain([state.boxed()])).await.0
    }
}
