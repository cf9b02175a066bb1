//! The configuration that each of Milvus's processes gets.

use std::collections::BTreeMap;

use crate::protocol::Setup;

/// Milvus's own defaults. Nothing else listens in the namespace.
pub(super) const PROXY_PORT: u16 = 19530;
pub(super) const QUERY_COORD_PORT: u16 = 19531;
pub(super) const DATA_COORD_PORT: u16 = 13333;
pub(super) const ETCD_PORT: u16 = 2379;
pub(super) const STORE_PORT: u16 = 9000;

pub(super) type Config = BTreeMap<String, String>;

const FIXED: &[(&str, &str)] = &[
    ("etcd.endpoints", "127.0.0.1:2379"),
    ("mq.type", "kafka"),
    ("common.storageType", "minio"),
    ("minio.address", "127.0.0.1"),
    ("minio.port", "9000"),
    ("minio.accessKeyID", "minioadmin"),
    ("minio.secretAccessKey", "minioadmin"),
    ("minio.bucketName", "a-bucket"),
    ("minio.rootPath", "files"),
    ("minio.region", "us-east-1"),
    ("minio.cloudProvider", "aws"),
    // A load that the gate holds must not give up.
    ("minio.requestTimeoutMs", "86400000"),
    // Its default is among the ephemeral ports, where a connection may have taken it.
    ("rootCoord.port", "21100"),
    ("proxy.port", "19530"),
    ("proxy.internalPort", "19529"),
    ("proxy.http.enabled", "false"),
    ("queryCoord.port", "19531"),
    ("dataCoord.port", "13333"),
    ("dataNode.port", "21124"),
    ("indexNode.port", "21121"),
    ("log.format", "json"),
    ("log.stdout", "true"),
    ("log.file.rootPath", ""),
    ("trace.exporter", "stdout"),
    ("trace.sampleFraction", "0"),
    ("queryNode.segcore.interimIndex.enableIndex", "false"),
    // Only the schedule seals and compacts segments. A compaction rewrites each one on its own.
    ("dataCoord.segment.maxSize", "2048"),
    ("dataCoord.segment.sealProportion", "1"),
    ("dataCoord.segment.maxBinlogFileNumber", "4096"),
    ("dataCoord.segment.assignmentExpiration", "200"),
    ("dataCoord.compaction.enableAutoCompaction", "false"),
    ("dataCoord.compaction.max.segment", "1"),
    // The model's flushes, compactions and index builds take no time, so these are made quick.
    ("dataCoord.compaction.check.interval", "1"),
    ("dataCoord.compaction.maxParallelTaskNum", "256"),
    ("dataCoord.compaction.workerMaxParallelTaskNum", "256"),
    ("indexCoord.scheduler.interval", "200"),
    ("indexCoord.segment.minSegmentNumRowsToEnableIndex", "1"),
    ("indexNode.scheduler.buildParallel", "8"),
];

pub(super) fn of_role(role: &str, setup: &Setup, broker: &str) -> Config {
    let mut config = setup.settings.clone();
    let mut set = |key: &str, value: &str| config.insert(key.to_owned(), value.to_owned());
    for (key, value) in FIXED.iter() {
        set(key, value);
    }
    for section in
        ["rootCoord", "proxy", "queryCoord", "queryNode", "dataCoord", "dataNode", "indexNode"]
    {
        set(&format!("{section}.ip"), "127.0.0.1");
    }
    set("kafka.brokerList", broker);
    set("rootCoord.dmlChannelNum", &setup.shards.max(1).to_string());
    match role {
        // Only its debug lines tell what is in a target.
        "querycoord" => set("log.level", "debug"),
        "querynode" => set("log.level", "info"),
        _ => {
            // The roles that are not under test must outlast a busy machine.
            set("common.session.ttl", "600");
            // Only DataCoord's log tells `diagnose` of compactions.
            set("log.level", if role == "datacoord" { "info" } else { "warn" })
        }
    };
    config
}
