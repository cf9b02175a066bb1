//! Workload W: the traffic of an idle cluster, with none of its logic.
//!
//! A coordinator polls each node every 500 ms, and the metadata host twice a second. Nine replies
//! in ten are tiny, and one lists 50 segments. Each node calls the metadata host every 3 s.

use std::sync::Arc;
use std::time::Duration;

use shardstorm_platform::grpc::{
    Answer, MetaClient, NodeClient, ack, answer, serve_meta, serve_node,
};
use shardstorm_platform::time::sleep;
use shardstorm_platform::{Platform, Ticker};
use shardstorm_proto::pb;
use shardstorm_sim::{EngineConfig, Program};
use shardstorm_types::{EngineKind, Host, NodeId, Seed};
use tonic::Request;

const POLL_EVERY: Duration = Duration::from_millis(500);
const KEEP_ALIVE_EVERY: Duration = Duration::from_secs(3);

fn hosts(nodes: u32) -> Vec<Host> {
    [Host::Meta].into_iter().chain((1..=nodes).map(Host::QueryNode)).chain([Host::Coord]).collect()
}

pub(crate) fn simulate(engine: EngineKind, nodes: u32, time: Duration) {
    let latency = (Duration::from_millis(1), Duration::from_millis(5));
    let config = EngineConfig::plain(Seed(1), hosts(nodes), latency);
    shardstorm_sim::run(engine, config, async move |engine| {
        for host in hosts(nodes) {
            engine.start(host, Program::new(move |platform| play(host, nodes, platform)));
        }
        sleep(time).await;
    })
}

async fn play(host: Host, nodes: u32, platform: Platform) {
    match host {
        Host::QueryNode(_) => serve_node(&platform, Arc::new(Server)).await,
        _ => serve_meta(&platform, Arc::new(Server)).await,
    }
    let settings = Arc::default();
    let meta = MetaClient::new(&platform, &settings);
    for number in (1..=nodes).filter(|_| host == Host::Coord) {
        let (id, address) = (NodeId(number.into()), Host::QueryNode(number).address());
        let node = NodeClient::new(&platform, &settings, &meta, id, address);
        let mut ticker = Ticker::new(&platform, &id.to_string(), POLL_EVERY);
        platform.spawn(async move {
            for last_update_ts in 1.. {
                ticker.tick().await;
                let request = pb::GetDataDistributionRequest {
                    target_id: id.0,
                    last_update_ts,
                    known_report_id: 0,
                };
                node.get_data_distribution(request).await.expect("W has no faults");
            }
        });
    }
    let period = match host {
        Host::Meta => return,
        Host::Coord => POLL_EVERY,
        _ => KEEP_ALIVE_EVERY,
    };
    let mut ticker = Ticker::new(&platform, "meta", period);
    loop {
        ticker.tick().await;
        meta.keep_alive(pb::KeepAliveRequest { node_id: 1, stopping: false })
            .await
            .expect("W has no faults");
    }
}

fn report(request: pb::GetDataDistributionRequest) -> pb::GetDataDistributionResponse {
    let segment = |segment_id| pb::SegmentVersionInfo {
        segment_id,
        channel: 1,
        version: 1,
        index_ids: vec![1],
    };
    let distribution = request.last_update_ts.is_multiple_of(10).then(|| pb::Distribution {
        segments: (1..=50).map(segment).collect(),
        ..Default::default()
    });
    pb::GetDataDistributionResponse {
        last_modify_ts: request.last_update_ts,
        distribution,
        ..Default::default()
    }
}

struct Server;

#[tonic::async_trait]
impl pb::meta_server::Meta for Server {
    async fn keep_alive(&self, _: Request<pb::KeepAliveRequest>) -> Answer<pb::Ack> {
        ack(Ok(()))
    }
}

#[tonic::async_trait]
impl pb::query_node_server::QueryNode for Server {
    async fn get_data_distribution(
        &self,
        request: Request<pb::GetDataDistributionRequest>,
    ) -> Answer<pb::GetDataDistributionResponse> {
        answer(Ok(report(request.into_inner())))
    }
}
