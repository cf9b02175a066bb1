use std::net::{Ipv4Addr, SocketAddr, TcpListener, ToSocketAddrs};
use std::path::PathBuf;

use clap::{Args, ValueEnum};
use shardstorm_chaos::{FOR_RIG, Service};
use shardstorm_scenarios::{Override, Scenario};
use shardstorm_sim::Standalone;
use shardstorm_types::{Address, Host, Seed, event};

use crate::console;
use crate::exit::{Exit, Failure};

/// Milvus's own ports for DataCoord and QueryCoord.
const META_PORT: u16 = 13333;
const COORD_PORT: u16 = 19531;

/// Run one service on real TCP, with gRPC health and reflection, until it is stopped
#[derive(Args)]
#[command(
    after_help = "Example:\n  shardstorm serve meta &\n  shardstorm serve querynode --set cluster.memory=4GiB"
)]
pub(crate) struct Serve {
    service: Name,
    /// Where to listen [default: 127.0.0.1, on port 13333 for meta, 19531 for coord, any for a node]
    #[arg(long, value_name = "HOST:PORT", value_parser = address)]
    listen: Option<SocketAddr>,
    /// Where the others are to dial it [default: where it listens]
    #[arg(long, value_name = "HOST:PORT")]
    advertise: Option<String>,
    /// Where the metadata service listens [default: 127.0.0.1:13333]
    #[arg(long, value_name = "HOST:PORT", value_parser = address)]
    meta: Option<SocketAddr>,
    /// Take the machine's size and Milvus's keys from this scenario's seed 0
    #[arg(long, value_name = "SCENARIO", default_value = "steady")]
    scenario: PathBuf,
    /// The behaviour to have [default: the scenario's, else milvus-2.6]
    #[arg(long, value_name = "P")]
    profile: Option<String>,
    /// Change a value of the scenario; may be repeated
    #[arg(long, value_name = "PATH=VALUE")]
    set: Vec<Override>,
    /// Make the querynode a streaming node
    #[arg(long)]
    streaming: bool,
    #[arg(long = FOR_RIG, hide = true)]
    for_rig: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Name {
    Meta,
    Coord,
    Querynode,
}

fn address(text: &str) -> Result<SocketAddr, String> {
    let found = text.to_socket_addrs().map_err(|error| error.to_string())?;
    found.min_by_key(SocketAddr::is_ipv6).ok_or("the name has no address".to_owned())
}

impl Serve {
    pub(crate) fn execute(self) -> Result<Exit, Failure> {
        let failed = |error| Failure::new(Exit::RigFailed, format!("cannot serve: {error}"));
        if self.for_rig {
            return Service::serve_for_rig().map(|()| Exit::Success).map_err(failed);
        }
        let scenario = Scenario::open(&self.scenario)?;
        // A coordinator that expects streaming nodes loads nothing until one is started. So it
        // expects them only if a pool describes them, or if the user's file or `--set` asks.
        let is_asked = !scenario.is_built_in() && scenario.is_written("cluster.streaming_nodes");
        let plain = "cluster.streaming_nodes=0".parse().ok().filter(|_| !is_asked);
        let scenario = scenario.with(plain.as_slice()).unwrap_or(scenario).with(&self.set)?;
        let behavior =
            scenario.behavior(self.profile.as_deref().unwrap_or(scenario.default_profile()))?;
        let standalone = self.bind()?;
        let schedule = scenario.schedule(Seed(0)).under(&behavior);
        let service = Service::on(standalone.host, &schedule, behavior);
        let listening = standalone.listener.local_addr().map_err(failed)?;
        console::print(&format!("Listening on {listening}\n"))?;
        let why = match standalone.serve(service.main()).map_err(failed)? {
            event::Exit::Stopped => return Ok(Exit::Success),
            event::Exit::Killed => return Ok(Exit::Interrupted),
            event::Exit::DrainTimedOut => {
                "its data had not moved away when the graceful stop timed out"
            }
            event::Exit::LeaseLost => "it lost its lease with the metadata service",
            event::Exit::OutOfMemory => "its segments passed the scenario's memory limit",
            event::Exit::Panicked => "it panicked",
        };
        Err(Failure::new(Exit::Finding, format!("the service ended: {why}")))
    }

    fn bind(&self) -> Result<Standalone, Failure> {
        let refuse = Failure::bad_input;
        let (host, port) = match (self.service, self.streaming) {
            (Name::Querynode, false) => (Host::QueryNode(1), 0),
            (Name::Querynode, true) => (Host::StreamingNode(1), 0),
            (_, true) => return Err(refuse("--streaming is only for a querynode".to_owned())),
            (Name::Meta, _) => (Host::Meta, META_PORT),
            (Name::Coord, _) => (Host::Coord, COORD_PORT),
        };
        let loopback = |port| SocketAddr::from((Ipv4Addr::LOCALHOST, port));
        let wanted = self.listen.unwrap_or(loopback(port));
        if wanted.ip().is_unspecified() && host.is_node() && self.advertise.is_none() {
            return Err(refuse(format!("nobody can dial {wanted}, so add --advertise")));
        }
        let bound = TcpListener::bind(wanted).and_then(|l| Ok((l.local_addr()?, l)));
        let (own, listener) =
            bound.map_err(|error| refuse(format!("cannot listen on {wanted}: {error}")))?;
        let address = Address(self.advertise.clone().unwrap_or(own.to_string()));
        Ok(Standalone { host, listener, address, meta: self.meta.unwrap_or(loopback(META_PORT)) })
    }
}
