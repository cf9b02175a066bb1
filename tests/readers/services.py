"""Usage: services.py [BINARY]. Drives `serve` with a client that knows only gRPC reflection."""

import contextlib
import subprocess
import sys
import time

import grpc
from google.protobuf import descriptor_pool, json_format, message_factory
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

if len(sys.argv) == 1:
    sys.exit()


class Service:
    def __init__(self, stack, name, *options):
        command = [sys.argv[1], "serve", name, "--listen", "127.0.0.1:0", *options]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        stack.callback(self.process.kill)
        self.address = self.process.stdout.readline().split()[-1]
        self.channel = grpc.insecure_channel(self.address, [("grpc.enable_http_proxy", 0)])
        database = ProtoReflectionDescriptorDatabase(self.channel)
        (self.name,) = [each for each in database.get_services() if each.startswith("shardstorm.")]
        self.pool = descriptor_pool.DescriptorPool(database)

    def is_healthy(self):
        request = health_pb2.HealthCheckRequest(service=self.name)
        status = health_pb2_grpc.HealthStub(self.channel).Check(request).status
        return status == health_pb2.HealthCheckResponse.SERVING

    def call(self, method, **fields):
        found = self.pool.FindServiceByName(self.name).FindMethodByName(method)
        ask, reply = map(message_factory.GetMessageClass, [found.input_type, found.output_type])
        send = self.channel.unary_unary(f"/{self.name}/{method}", ask.SerializeToString, reply.FromString)
        return send(json_format.ParseDict(fields, ask()))


def eventually(look):
    for _ in range(600):
        if found := look():
            return found
        time.sleep(0.1)
    raise TimeoutError


with contextlib.ExitStack() as stack:
    meta = Service(stack, "meta")
    coord, node = (Service(stack, name, "--meta", meta.address) for name in ["coord", "querynode"])
    assert [each.name.split(".")[1] for each in (meta, coord, node)] == ["Meta", "QueryCoord", "QueryNode"]
    assert all(each.is_healthy() for each in (meta, coord, node))

    meta.call("Apply", sequence=1, collection_id=1, create={"shards": 1, "segment_bytes": [7 * 1024]})
    eventually(lambda: coord.call("LoadCollection", collection_id=1, replicas=1).status.code == 0)
    (shard,) = eventually(lambda: coord.call("GetShardLeaders", collection_id=1).shards)
    assert shard.leaders[0].address == node.address
    assert node.call("Query", target_id=shard.leaders[0].node_id, channel=shard.channel).rows.count == 7

    # With nowhere to put its data, the node goes on draining.
    node.process.terminate()
    eventually(lambda: not node.is_healthy())
    coord.process.terminate()
    assert coord.process.wait() == 0
