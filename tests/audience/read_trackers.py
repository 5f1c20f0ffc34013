"""Prints what a tracker holds, read with its own library: read_trackers.py KIND PLACE [EXPERIMENT]"""

import json
import math
import sys
from pathlib import Path


def read_mlflow(uri, experiment):
    from mlflow import MlflowClient

    client = MlflowClient(uri)
    runs = client.search_runs([client.get_experiment_by_name(experiment).experiment_id], order_by=["start_time"])

    def history(run, name):
        values = sorted(client.get_metric_history(run.info.run_id, name), key=lambda m: (m.timestamp, m.step))
        return [[m.step, m.value if math.isfinite(m.value) else str(m.value)] for m in values]

    return [
        {
            "status": run.info.status,
            "params": run.data.params,
            "tags": run.data.tags,
            "metrics": {name: history(run, name) for name in run.data.metrics},
        }
        for run in runs
    ]


def read_tensorboard(folder):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
    from tensorboard.plugins.hparams.metadata import parse_session_start_info_plugin_data

    events = EventAccumulator(folder).Reload()
    [content] = events.PluginTagToContent("hparams").values()
    hparams = parse_session_start_info_plugin_data(content).hparams
    return {
        "metrics": {name: [[e.step, e.value] for e in events.Scalars(name)] for name in events.Tags()["scalars"]},
        "hparams": {name: getattr(value, value.WhichOneof("kind")) for name, value in hparams.items()},
        "state": events.Tensors("recipe/state")[-1].tensor_proto.string_val[0].decode().strip(),
    }


def wandb_records(path):
    """The file is a LevelDB log after a header of 7 bytes: blocks of 32 KiB, and a record may span several."""
    from wandb.proto.wandb_internal_pb2 import Record

    data, at, parts = path.read_bytes(), 7, b""
    while at + 7 <= len(data):
        if -at % 32768 in range(1, 7):
            at += -at % 32768
            continue
        size, kind = int.from_bytes(data[at + 4 : at + 6], "little"), data[at + 6]
        parts, at = parts + data[at + 7 : at + 7 + size], at + 7 + size
        if kind in (1, 4):
            yield Record.FromString(parts)
            parts = b""


def read_wandb(folder):
    def values(items):
        return {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items}

    def session(path):
        found = {"rows": [], "config": {}, "summary": {}}
        for record in wandb_records(path):
            kind = record.WhichOneof("record_type")
            if kind == "run":
                found.update(id=record.run.run_id, project=record.run.project, group=record.run.run_group)
            elif kind == "history":
                found["rows"].append(values(record.history.item))
            elif kind in ("config", "summary"):
                found[kind].update(values(getattr(record, kind).update))
            elif kind == "exit":
                found["exit_code"] = record.exit.exit_code
        return found

    return [session(path) for path in sorted(Path(folder).rglob("*.wandb"), key=lambda path: path.stat().st_mtime)]


print(json.dumps(globals()[f"read_{sys.argv[1]}"](*sys.argv[2:])))
