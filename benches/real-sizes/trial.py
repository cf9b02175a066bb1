"""One trial on real Milvus. It takes the programs' folder and the trial as JSON, and prints JSON."""

import json
import sys
import time
from pathlib import Path

from pymilvus import Collection, MilvusException, utility

from lab import Lab, Table, load, wait_for

# A load that takes a few seconds with room has been refused, if it has not ended by then.
REFUSAL_LIMIT_S = 60
WARM_UP = {"rows": 2048, "dim": 8, "vector_index": "IVF_FLAT", "nlist": 16}


def resident(lab: Lab, trial: Table) -> Table:
    """What a fresh process holds with one small collection, and what one holds with the trial's too."""
    lab.add_node()
    # The first load starts thread pools and clients that later ones share.
    first = lab.create("first", WARM_UP)
    lab.insert(first, WARM_UP, range(WARM_UP["rows"]))
    first.flush()
    lab.replace_node()
    load([first])
    idle = lab.resident()
    collections = lab.fill(trial)
    if lab.is_standalone:
        # This one process has also built the indexes, and has kept some of that memory.
        first.release()
        lab.replace_node()
    load([first, *collections])
    for collection in collections if "growing" in trial else []:
        lab.insert(collection, trial, range(trial["rows"], trial["rows"] + trial["growing"]))
    return {"idle": idle, "loaded": lab.resident()}


def loads_in(lab: Lab, trial: Table) -> Table:
    """Whether the data loads in each of the trial's `memories`."""
    lab.add_node()
    collections, results = lab.fill(trial), []
    for memory in trial["memories"]:
        lab.replace_node(memory)
        try:
            load(collections, REFUSAL_LIMIT_S)
            # Nothing enforces the limit here, where a container would be killed.
            used = lab.resident()
            results.append("loads" if used <= memory else f"admitted, and then uses {used / memory - 1:.0%} too much")
        except TimeoutError:
            results.append("refused" if lab.has_refused() else "hangs")
        for collection in collections:
            collection.release()
    return {"results": results}


def can_count(collection: Collection, rows: int) -> bool:
    try:
        return bool(collection.query("id >= 0", ["count(*)"], timeout=10)[0]["count(*)"] == rows)
    except MilvusException:
        return False


def transfer(lab: Lab, trial: Table) -> Table:
    """Takes one of three nodes away from the resource group that has the collection."""
    for _ in range(3):
        lab.add_node()
    default = "__default_resource_group"
    wait_for("the nodes", lambda: utility.describe_resource_group(default).num_available_node == 3)
    for group in ["serving", "spare"]:
        utility.create_resource_group(group)
    utility.transfer_node(default, "serving", 3)
    [collection] = lab.fill(trial)
    collection.load(_resource_groups=["serving"])

    def copies() -> set[tuple[int, int]]:
        segments = utility.get_query_segment_info(collection.name)
        return {(segment.segmentID, node) for segment in segments for node in segment.nodeIds}

    time.sleep(30)
    before, began, failed = copies(), time.monotonic(), 0
    utility.transfer_node("serving", "spare", 1)
    while len({node for _, node in copies()}) > 2 and time.monotonic() - began < 300:
        failed += not can_count(collection, trial["rows"])
        time.sleep(0.25)
    seconds = time.monotonic() - began
    time.sleep(30)
    return {"moved": len(copies() - before), "seconds": round(seconds, 1), "failed_reads": failed}


if __name__ == "__main__":
    asked: Table = json.loads(sys.argv[3])
    run = {"resident": resident, "least": loads_in, "transfer": transfer}[sys.argv[2]]
    print(json.dumps(run(Lab(Path(sys.argv[1]), asked.get("standalone", False)), asked)))
