"""Real Milvus 2.3.5, as a cluster or standalone. It must run inside the namespaces that `measure` makes."""

import json
import os
import re
import socket
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy
from pymilvus import Collection, CollectionSchema, DataType, FieldSchema, MilvusException, connections, utility

Table = dict[str, Any]

WORK = Path("/run/work")
# The mock broker drops what has not been read within 5 MiB.
BROKER_BYTES_PER_S = 2_500_000
BATCH_BYTES = 500_000
# For the buffers of a load to be given back.
SETTLING_S = 12
OTHER_ROLES = ["rootcoord", "datacoord", "querycoord", "datanode", "indexnode", "proxy"]
SETTINGS = {
    "etcd.endpoints": "127.0.0.1:2379",
    "common.storageType": "minio",
    "minio.address": "127.0.0.1",
    "minio.port": 9000,
    "minio.accessKeyID": "minioadmin",
    "minio.secretAccessKey": "minioadmin",
    "minio.bucketName": "a-bucket",
    "minio.rootPath": "files",
    "minio.region": "us-east-1",
    "minio.cloudProvider": "aws",
    "rootCoord.port": 21100,
    "proxy.port": 19530,
    "proxy.internalPort": 19529,
    "proxy.http.enabled": False,
    "queryCoord.port": 19531,
    "dataCoord.port": 13333,
    "dataNode.port": 21124,
    "indexNode.port": 21121,
    "log.level": "warn",
    "log.stdout": True,
    "log.file.rootPath": "",
    "trace.exporter": "stdout",
    "trace.sampleFraction": 0,
    "rocksmq.path": str(WORK / "rocksmq"),
    # These are as in the release's milvus.yaml, which its package lacks.
    "queryCoord.autoBalance": True,
    "queryNode.segcore.chunkRows": 128,
    "queryNode.segcore.interimIndex.enableIndex": True,
    "rootCoord.dmlChannelNum": 16,
    "quotaAndLimits.limits.maxCollectionNum": 65536,
    "quotaAndLimits.limits.maxCollectionNumPerDB": 65536,
    # Only a trial seals segments, so that it has those that its scenario has.
    "dataCoord.segment.maxSize": 2048,
    "dataCoord.segment.sealProportion": 1,
    "dataCoord.segment.maxBinlogFileNumber": 4096,
    "dataCoord.segment.assignmentExpiration": 200,
    "dataCoord.compaction.enableAutoCompaction": False,
    "indexCoord.scheduler.interval": 200,
    # A busy machine must cost no process its lease.
    "common.session.ttl": 600,
}


def wait_for(what: str, is_done: Callable[[], bool], limit_s: float = 900) -> None:
    deadline = time.monotonic() + limit_s
    while not is_done():
        if time.monotonic() > deadline:
            raise TimeoutError(what)
        time.sleep(0.25)


def listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def is_healthy() -> bool:
    try:
        connections.connect(host="127.0.0.1", port=19530, timeout=2)
        return bool(utility.describe_resource_group("__default_resource_group", timeout=2).num_available_node)
    except MilvusException:
        return False


class Lab:
    def __init__(self, programs: Path, is_standalone: bool) -> None:
        self.programs, self.is_standalone, self.started = programs, is_standalone, 0
        self.settings: Table = {**SETTINGS, "mq.type": "rocksmq"}
        self.nodes: list[tuple[subprocess.Popen[bytes], Path]] = []
        tools, url = programs / "tools/bin", "http://127.0.0.1:2379"
        self.start([tools / "etcd", "--listen-client-urls", url, "--advertise-client-urls", url])
        self.start([tools / "minio", "server", "data", "--address=127.0.0.1:9000"], {"MINIO_UPDATE": "off"})
        wait_for("etcd and MinIO", lambda: listens(2379) and listens(9000))
        if not is_standalone:
            mock = ["-P", "-t", "idle", "-b", "127.0.0.1:1", "-X", "test.mock.num.brokers=1"]
            self.broker, folder = self.start([tools / "kcat", *mock])
            wait_for("the broker", lambda: "replaced with" in (folder / "log").read_text())
            address = re.findall(r"replaced with (\S+)", (folder / "log").read_text())[0]
            self.settings |= {"mq.type": "kafka", "kafka.brokerList": address}
            for role in OTHER_ROLES:
                self.start_milvus(role)

    def start(self, command: list[Any], variables: Table | None = None) -> tuple[subprocess.Popen[bytes], Path]:
        self.started += 1
        folder = WORK / str(self.started)
        folder.mkdir(parents=True, exist_ok=True)
        with open(folder / "log", "wb") as log:
            environment = {"HOME": str(folder), "PATH": os.defpath, **(variables or {})}
            streams: Table = {"stdin": subprocess.PIPE, "stdout": log, "stderr": log}
            return subprocess.Popen(command, cwd=folder, env=environment, **streams), folder

    def start_milvus(self, role: str, memory: int | None = None) -> tuple[subprocess.Popen[bytes], Path]:
        """With `memory`, Milvus takes that for the machine's. It still sees what it really uses."""
        number = self.started + 1
        folder = WORK / str(number)
        (folder / "configs").mkdir(parents=True)
        sections = ["rootCoord", "proxy", "queryCoord", "queryNode", "dataCoord", "dataNode", "indexNode"]
        settings = self.settings | {f"{section}.ip": "127.0.0.1" for section in sections}
        settings |= {"queryNode.port": 22000 + number, "localStorage.path": str(folder / "local")}
        (folder / "configs/milvus.yaml").write_text(json.dumps(settings))
        (folder / "configs/glog.conf").write_text("--logtostderr=true\n--minloglevel=2\n")
        (folder / "proc").mkdir()
        variables = {
            "LD_LIBRARY_PATH": str(self.programs / "milvus"),
            "METRICS_PORT": str(10000 + number),
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        if memory:
            lines = (f"{name}: {memory // 1024} kB\n" for name in ["MemTotal", "MemFree", "MemAvailable"])
            (folder / "proc/meminfo").write_text("".join(lines))
            variables["HOST_PROC"] = str(folder / "proc")
        link_and_run = 'ln -s /proc/$$ /proc/stat /proc/cpuinfo proc && exec "$0" run "$1"'
        return self.start(["sh", "-c", link_and_run, self.programs / "milvus/milvus", role], variables)

    def add_node(self, memory: int | None = None) -> None:
        self.nodes.append(self.start_milvus("standalone" if self.is_standalone else "querynode", memory))
        wait_for("Milvus to be healthy", is_healthy)

    def replace_node(self, memory: int | None = None) -> None:
        process, _ = self.nodes.pop()
        process.kill()
        process.wait()
        # Its successor must not wait for its long leases to end.
        for role in ["querynode", *(OTHER_ROLES if self.is_standalone else [])]:
            removal = [self.programs / "tools/bin/etcdctl", "del", "--prefix", f"by-dev/meta/session/{role}"]
            self.start(removal)[0].wait()
        connections.disconnect("default")
        time.sleep(3)
        self.add_node(memory)

    def resident(self) -> int:
        """Less what the process shares, which is how Milvus counts its use. It is the median of five looks."""
        time.sleep(SETTLING_S)
        looks = []
        for _ in range(5):
            pages = Path(f"/proc/{self.nodes[0][0].pid}/statm").read_text().split()
            looks.append((int(pages[1]) - int(pages[2])) * os.sysconf("SC_PAGE_SIZE"))
            time.sleep(1)
        return sorted(looks)[2]

    def has_refused(self) -> bool:
        return bool(re.search("OOM if load|memory limit exceeded", (self.nodes[0][1] / "log").read_text()))

    def create(self, name: str, trial: Table) -> Collection:
        fields = [
            FieldSchema("id", DataType.INT64, is_primary=True),
            FieldSchema("vector", DataType.FLOAT_VECTOR, dim=trial["dim"]),
        ]
        collection = Collection(name, CollectionSchema(fields), num_shards=trial.get("shards", 1))
        parameters = {key: trial[key] for key in ["nlist", "m", "M"] if key in trial}
        if trial["vector_index"] == "HNSW":
            # This changes only how long the build takes.
            parameters["efConstruction"] = 16
        index = {"index_type": trial["vector_index"], "metric_type": trial.get("metric", "L2"), "params": parameters}
        collection.create_index("vector", index)
        for number in range(1, trial.get("partitions", 1)):
            collection.create_partition(f"p{number}")
        return collection

    def insert(self, collection: Collection, trial: Table, keys: range) -> None:
        """Deals the rows out to the partitions. Random vectors do not compress."""
        random, partitions = numpy.random.default_rng(keys.start), trial.get("partitions", 1)
        batch_rows = BATCH_BYTES // (4 * trial["dim"])
        for number in range(partitions):
            own = keys[number::partitions]
            for batch in (own[first : first + batch_rows] for first in range(0, len(own), batch_rows)):
                vectors = random.random((len(batch), trial["dim"]), dtype=numpy.float32)
                collection.insert([list(batch), vectors.tolist()], f"p{number}" if number else None)
                time.sleep(0 if self.is_standalone else vectors.nbytes / BROKER_BYTES_PER_S)

    def fill(self, trial: Table) -> list[Collection]:
        """Each flush makes one segment in each shard of each partition."""
        collections = [self.create(f"c{number}", trial) for number in range(trial.get("count", 1))]
        rows, flushes = trial["rows"], trial.get("flushes", 1)
        for flush in range(flushes if rows else 0):
            for collection in collections:
                self.insert(collection, trial, range(rows * flush // flushes, rows * (flush + 1) // flushes))
            with ThreadPoolExecutor(16) as pool:
                list(pool.map(Collection.flush, collections))
        for collection in collections:
            if collection.num_entities != rows:
                raise RuntimeError("the broker has lost rows; try a quieter machine")
            wait_for("an index", lambda: utility.index_building_progress(collection.name)["indexed_rows"] >= rows)
        return collections


def load(collections: list[Collection], limit_s: float = 900) -> None:
    for collection in collections:
        collection.load(_async=True)
    wait_for("the load", lambda: all(utility.load_state(own.name).name == "Loaded" for own in collections), limit_s)
