//! Lets a server that thaws start the requests whose callers have given up, as Go's does.
//!
//! h2 takes in everything that a socket holds before it starts any handler, and so drops a request
//! that is followed by its cancellation. Go starts each handler as it reads the request. So the
//! backlog of a frozen server is handed over a few bytes at a time, with a yield between them.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::task::{Context, Poll, ready};

use shardstorm_platform::{Connection, Listener};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

/// A cancellation is a frame of 13 bytes, so at times it still arrives along with its request.
const CHUNK_BYTES: usize = 16;

pub(crate) struct BacklogListener {
    pub(crate) inner: Box<dyn Listener>,
    /// How often the process has thawed.
    pub(crate) thaws: Arc<AtomicU32>,
}

impl Listener for BacklogListener {
    fn poll_accept(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<Box<dyn Connection>>> {
        let inner = ready!(self.inner.poll_accept(cx))?;
        let thaws = self.thaws.clone();
        Poll::Ready(Ok(Box::new(Accepted { inner, thaws, thaws_seen: 0, must_yield: false })))
    }
}

struct Accepted {
    inner: Box<dyn Connection>,
    thaws: Arc<AtomicU32>,
    /// The process's number of thaws when the socket was last found empty.
    thaws_seen: u32,
    must_yield: bool,
}

impl AsyncRead for Accepted {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let thaws = self.thaws.load(Ordering::Relaxed);
        if thaws == self.thaws_seen {
            return Pin::new(&mut self.inner).poll_read(cx, buf);
        }
        if std::mem::take(&mut self.must_yield) {
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        let mut chunk = ReadBuf::new(buf.initialize_unfilled_to(buf.remaining().min(CHUNK_BYTES)));
        let polled = Pin::new(&mut self.inner).poll_read(cx, &mut chunk);
        let read = chunk.filled().len();
        buf.advance(read);
        match polled {
            Poll::Pending => self.thaws_seen = thaws,
            Poll::Ready(_) => self.must_yield = true,
        }
        polled
    }
}

impl AsyncWrite for Accepted {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.inner).poll_write(cx, buf)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.inner).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.inner).poll_shutdown(cx)
    }
}
