//! Ways to wait that wake tasks in the same order in every run.

use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::FutureExt;
use pin_project_lite::pin_project;
use shardstorm_types::{ErrorCode, Result, Span};
use tokio::sync::Notify;

use crate::time::timeout;

pin_project! {
    // An `async fn` would hold each of the two twice, and tasks are copied whole when they start.
    struct FirstOf<A, B> {
        #[pin]
        first: A,
        #[pin]
        second: B,
    }
}

impl<A: Future, B: Future<Output = A::Output>> Future for FirstOf<A, B> {
    type Output = A::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<A::Output> {
        let this = self.project();
        match this.first.poll(cx) {
            Poll::Pending => this.second.poll(cx),
            ready => ready,
        }
    }
}

/// The result of whichever finishes first. A tie goes to `first`.
pub fn first_of<T>(
    first: impl Future<Output = T>,
    second: impl Future<Output = T>,
) -> impl Future<Output = T> {
    FirstOf { first, second }
}

/// Gives `call` up after `limit`.
pub fn within<T>(
    limit: Duration,
    call: impl Future<Output = Result<T>>,
) -> impl Future<Output = Result<T>> {
    let late =
        move |_| ErrorCode::DeadlineExceeded.because(format_args!("no answer in {}", Span(limit)));
    timeout(limit, call).map(move |answer| answer.map_err(late)?)
}

/// Asks `check` now and after each `notify_waiters` on `changed`, until it has an answer.
pub async fn wait_until<T>(changed: &Notify, mut check: impl FnMut() -> Option<T>) -> T {
    loop {
        let next_change = changed.notified();
        if let Some(answer) = check() {
            return answer;
        }
        next_change.await;
    }
}

/// Opens once and stays open.
#[derive(Default)]
pub struct Latch {
    open: AtomicBool,
    opened: Notify,
}

impl Latch {
    pub fn open(&self) {
        self.open.store(true, Ordering::Release);
        self.opened.notify_waiters();
    }

    pub fn is_open(&self) -> bool {
        self.open.load(Ordering::Acquire)
    }

    pub async fn wait(&self) {
        wait_until(&self.opened, || self.is_open().then_some(())).await;
    }
}
