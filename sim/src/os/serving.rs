//! One service in a process of its own: as the rig's child, or started by hand.

use std::io::{self, BufRead};
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, OnceLock};
use std::time::UNIX_EPOCH;

use parking_lot::Mutex;
use shardstorm_platform::{Disk, Latch, MemoryDisk, Platform, first_of};
use shardstorm_types::event::{Exit, RigEvent};
use shardstorm_types::{Address, Event, Host, Record, Seed};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc::unbounded_channel;

use super::backend::{Os, Role, wall_clock};
use super::messages::{Batch, Order, Start};
use super::runtime;
use crate::Main;
use crate::core::Core;
use crate::process::Process;

/// Runs the process that standard input describes. It ends when that input does, at the latest.
pub fn serve_for_rig(main_from: impl FnOnce(&str) -> io::Result<Main>) -> io::Result<()> {
    // A frozen process reads no input, and so would not notice that the rig is gone.
    #[cfg(target_os = "linux")]
    rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL))?;
    let mut first = String::new();
    io::stdin().read_line(&mut first)?;
    let start: Start = serde_json::from_str(&first)?;
    let main = main_from(&start.description)?;
    let (orders, mut received) = unbounded_channel();
    std::thread::spawn(move || {
        for line in io::stdin().lock().lines().map_while(Result::ok) {
            let _ = orders.send(serde_json::from_str(&line).expect("the rig wrote it"));
        }
        std::process::exit(0);
    });
    runtime()?.block_on(async {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let first = Batch { listens_on: Some(listener.local_addr()?), ..Batch::default() };
        let role = Role::Child(start.host, Mutex::new(first));
        let os = Arc::new(Os::new(start.origin, Some(listener), role));
        let disk = MirroredDisk { copy: MemoryDisk::default(), os: os.clone() };
        start.disk.into_iter().for_each(|(key, value)| disk.copy.put(&key, value));
        let served = Served::new(&os, start.host, start.seed, Arc::new(disk), start.keeps_calls);
        let platform = served.platform.clone();
        let obey = move |order| match order {
            Order::Arm(armed) => platform.failpoints().arm(armed),
            Order::Disarm(step) => platform.failpoints().disarm(step),
            Order::Resolve(name, to) => os.resolve(name, to),
        };
        start.orders.into_iter().for_each(&obey);
        served.platform.spawn(async move {
            while let Some(order) = received.recv().await {
                obey(order);
            }
        });
        served.run(main, SecondSignal::Ignored).await.map(drop)
    })
}

/// A service that is started by hand. Its disk lasts as long as it does.
pub struct Standalone {
    pub host: Host,
    pub listener: std::net::TcpListener,
    /// Where the other services are to dial it.
    pub address: Address,
    pub meta: SocketAddr,
}

impl Standalone {
    /// The first SIGTERM or SIGINT asks the service to stop, and the second ends it.
    pub fn serve(self, main: Main) -> io::Result<Exit> {
        runtime()?.block_on(async {
            self.listener.set_nonblocking(true)?;
            let listener = TcpListener::from_std(self.listener)?;
            let os = Arc::new(Os::new(UNIX_EPOCH, Some(listener), Role::Standalone(self.address)));
            os.resolve(Host::Meta.address(), Some(self.meta));
            let seed = Seed(std::process::id().into()).child(&format!("{:?}", wall_clock()));
            let served = Served::new(&os, self.host, seed, Arc::new(MemoryDisk::default()), false);
            served.run(main, SecondSignal::Kills).await
        })
    }
}

#[derive(PartialEq)]
enum SecondSignal {
    Ignored,
    Kills,
}

struct Served {
    platform: Platform,
    core: Arc<Core>,
    end: Arc<(Latch, OnceLock<Exit>)>,
}

impl Served {
    fn new(os: &Arc<Os>, host: Host, seed: Seed, disk: Arc<dyn Disk>, keeps_calls: bool) -> Self {
        let end = Arc::new((Latch::default(), OnceLock::new()));
        let (told, ending) = (os.clone(), end.clone());
        let sink = move |Record { event, .. }| {
            if let Event::Rig(RigEvent::ProcessEnded { exit }) = event {
                ending.1.get_or_init(|| exit);
                ending.0.open();
            }
            told.note(|batch| batch.events.push(event));
        };
        let core = Core::new(os.clone(), Box::new(sink), keeps_calls, false);
        Self { platform: Platform::new(Process::new(&core, host, seed, disk, None)), core, end }
    }

    async fn run(self, main: Main, second: SecondSignal) -> io::Result<Exit> {
        let mut terminate = signal(SignalKind::terminate())?;
        let mut interrupt = signal(SignalKind::interrupt())?;
        let platform = self.platform.clone();
        self.platform.spawn(async move {
            while first_of(terminate.recv(), interrupt.recv()).await.is_some() {
                if platform.stop_signal().is_open() && second == SecondSignal::Kills {
                    platform.exit(Exit::Killed);
                }
                platform.stop_signal().open();
            }
        });
        self.platform.spawn_boxed(main(self.platform.clone()));
        let ended = self.core.drive(self.end.0.wait()).await;
        ended.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        Ok(*self.end.1.get().expect("it is set before the latch opens"))
    }
}

/// The rig keeps a copy, and hands it to the host's next process.
struct MirroredDisk {
    copy: MemoryDisk,
    os: Arc<Os>,
}

impl Disk for MirroredDisk {
    fn put(&self, key: &str, value: Vec<u8>) {
        self.os.note(|batch| batch.writes.push((key.to_owned(), Some(value.clone()))));
        self.copy.put(key, value);
    }

    fn delete(&self, key: &str) {
        self.os.note(|batch| batch.writes.push((key.to_owned(), None)));
        self.copy.delete(key);
    }

    fn scan(&self, prefix: &str) -> Vec<Vec<u8>> {
        self.copy.scan(prefix)
    }
}
