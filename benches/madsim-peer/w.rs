//! Takes a number of nodes and of simulated seconds, and prints the seconds of CPU that W took.

use std::net::{IpAddr, Ipv4Addr};
use std::time::Duration;

use madsim::rand::{Rng, thread_rng};
use madsim::runtime::Runtime;
use madsim::time::{interval, sleep};
use tonic::transport::Server;
use tonic::{Request, Response, Status};

mod w {
    tonic::include_proto!("w");
}

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

struct Host;

#[tonic::async_trait]
impl w::host_server::Host for Host {
    async fn poll(&self, request: Request<w::Ask>) -> Result<Response<w::Report>, Status> {
        let stamp = request.get_ref().last_update_ts;
        let segment =
            |segment_id| w::Segment { segment_id, channel: 1, version: 1, index_ids: vec![1] };
        let segments = (1..=50).filter(|_| stamp % 10 == 0).map(segment).collect();
        Ok(Response::new(w::Report { last_modify_ts: stamp, segments }))
    }
}

/// The metadata host is number 0.
fn ip(number: u8) -> IpAddr {
    Ipv4Addr::new(198, 18, 1, number + 1).into()
}

async fn keep_calling(number: u8, period: Duration) {
    let phase = thread_rng().gen_range(Duration::from_millis(1)..period);
    sleep(phase).await;
    let address = format!("http://{}:1", ip(number));
    let mut client = w::host_client::HostClient::connect(address).await.expect("the host listens");
    let mut ticker = interval(period);
    for turn in 1.. {
        ticker.tick().await;
        let ask = w::Ask { target_id: 1, last_update_ts: if number == 0 { 1 } else { turn } };
        client.poll(ask).await.expect("W has no faults");
    }
}

fn main() {
    let mut numbers = std::env::args().filter_map(|word| word.parse::<u64>().ok());
    let (nodes, seconds) = numbers.next().zip(numbers.next()).expect("NODES SECONDS");
    let began = cpu_time::ProcessTime::now();
    let mut config = madsim::Config::default();
    config.net.send_latency = Duration::from_millis(1)..Duration::from_millis(5);
    let runtime = Runtime::with_seed_and_config(1, config);
    let coord = runtime.create_node().ip(Ipv4Addr::new(198, 18, 0, 1).into()).build();
    for number in 0..=nodes as u8 {
        let host = runtime.create_node().ip(ip(number)).build();
        host.spawn(async move {
            let server = Server::builder().add_service(w::host_server::HostServer::new(Host));
            server.serve((ip(number), 1).into()).await.expect("the address is free");
        });
        if number > 0 {
            host.spawn(keep_calling(0, Duration::from_secs(3)));
        }
        coord.spawn(keep_calling(number, Duration::from_millis(500)));
    }
    runtime.block_on(async { sleep(Duration::from_secs(seconds)).await });
    println!("{}", began.elapsed().as_secs_f64());
}
