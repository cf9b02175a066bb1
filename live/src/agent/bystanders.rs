//! The processes that no fault is aimed at: etcd, the object store, the broker and five of Milvus's roles.

use std::net::Ipv4Addr;
use std::time::Duration;

use tokio::net::TcpStream;

use super::Patience;
use super::config::{self, ETCD_PORT, STORE_PORT};
use super::process::Process;
use crate::installation::{ETCD, KCAT, MINIO};
use crate::protocol::{Result, Setup};

const FIRST_METRICS_PORT: u16 = 9101;
const START_LIMIT: Duration = Duration::from_secs(60);

pub(super) struct Bystanders {
    processes: Vec<Process>,
    /// The broker's address.
    pub(super) broker: String,
}

impl Bystanders {
    pub(super) async fn start(setup: &Setup) -> Result<Self> {
        let url = |port: u16| format!("http://{}:{port}", Ipv4Addr::LOCALHOST);
        let etcd = Process::start("etcd", ETCD, |command, _| {
            command.args(["--data-dir=data", "--listen-client-urls", &url(ETCD_PORT)]);
            command.args(["--advertise-client-urls", &url(ETCD_PORT)]);
            command.args(["--listen-peer-urls", &url(ETCD_PORT + 1)]);
            Ok(())
        })?;
        let store = Process::start("minio", MINIO, |command, _| {
            let address = format!("--address={}:{STORE_PORT}", Ipv4Addr::LOCALHOST);
            command.args(["server", "data", &address]);
            for name in ["MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"] {
                command.env(name, "off");
            }
            Ok(())
        })?;
        // This is librdkafka's mock broker, which runs inside any client that asks for it.
        let broker = Process::start("broker", KCAT, |command, _| {
            command.args(["-P", "-t", "idle", "-b", "127.0.0.1:1"]);
            command.args(["-X", "test.mock.num.brokers=1"]);
            Ok(())
        })?;
        let mut own = Self { processes: vec![broker, etcd, store], broker: String::new() };
        let patience = Patience::new("the broker, etcd and MinIO to start", START_LIMIT);
        let listens = async |port| TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await.is_ok();
        while own.broker.is_empty() || !listens(ETCD_PORT).await || !listens(STORE_PORT).await {
            patience.pause().await?;
            own.check()?;
            for line in own.processes[0].new_lines() {
                if let Some((_, address)) = line.split_once("replaced with ") {
                    own.broker = address.trim().to_owned();
                }
            }
        }
        let roles = ["rootcoord", "datacoord", "datanode", "indexnode", "proxy"];
        for (role, metrics_port) in roles.into_iter().zip(FIRST_METRICS_PORT..) {
            let config = config::of_role(role, setup, &own.broker);
            own.processes.push(Process::milvus(role, role, metrics_port, config, None)?);
        }
        Ok(own)
    }

    /// Fails if one of them has ended.
    pub(super) fn check(&mut self) -> Result<()> {
        let ended =
            |process: &mut Process| process.exit().map(|status| process.unexpected_end(status));
        self.processes.iter_mut().find_map(ended).map_or(Ok(()), Err)
    }
}
