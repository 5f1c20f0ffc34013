import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunTag

from recipe_worker.trackers.mlflow_runs import ID_TAG, experiment_id, find_or_create, log_params
from recipe_worker.trackers.run import BESIDE_OWN_LOGGER, Run, as_text, flattened

# MLflow takes 1,000 entries and 1 MB in a request, names of 250 characters, and values of 5,000 or more by its version.
METRICS_AT_ONCE, PARAMS_AT_ONCE, LONGEST_NAME, LONGEST_VALUE = 500, 25, 250, 5000
POSITION_TAG = "recipe.sent"
STATUSES = {"succeeded": "FINISHED", "failed": "FAILED", "pending": "SCHEDULED", "running": "RUNNING"}


class Writer:
    def __init__(self, tracker: dict[str, Any], run: Run) -> None:
        self.run = run
        self._client = client = MlflowClient(tracker.get("uri"))
        experiment = experiment_id(client, tracker.get("experiment"))
        began = int(run.created * 1000)
        found = find_or_create(
            client,
            experiment,
            run.id,
            Path(run.dir).parent,
            lambda: client.create_run(experiment, began, {ID_TAG: run.id}, run.name[:LONGEST_NAME]),
        )
        self._id: str = found.info.run_id
        self.position = json.loads(found.data.tags.get(POSITION_TAG, "null"))
        if run.is_live:
            client.update_run(self._id, status="RUNNING")
        tags = {f"recipe.{name}": value for name, value in run.facts.items()}
        if "commit" in run.facts:
            tags["mlflow.source.git.commit"] = run.facts["commit"]
        self._tag(tags)
        values = {_legal(key): as_text(value)[:LONGEST_VALUE] for key, value in flattened(run.config).items()}
        for some in _in_batches([Param(*item) for item in values.items()], PARAMS_AT_ONCE):
            log_params(client, self._id, some, lambda params: client.log_batch(self._id, params=params))

    def log(self, points: list[dict[str, Any]]) -> None:
        """MLflow stores a value once however often it is sent, so a batch that was cut short can be sent again."""
        prefix = BESIDE_OWN_LOGGER if self.run.own_logger().get("id") == self._id else ""
        metrics = [
            Metric(_legal(prefix + name), float(value), int(point["time"] * 1000), point["step"])
            for point in points
            for name, value in point["metrics"].items()
        ]
        for some in _in_batches(metrics, METRICS_AT_ONCE):
            self._client.log_batch(self._id, metrics=some, synchronous=True)
        self._tag({POSITION_TAG: points[-1]["position"]})

    def leave(self, state: str, message: str, time: float | None) -> None:
        self._tag({"recipe.state": state, "recipe.message": message})
        if state in ("pending", "running"):
            self._client.update_run(self._id, status=STATUSES[state])
        else:
            self._client.set_terminated(self._id, STATUSES.get(state, "KILLED"), int(time * 1000) if time else None)

    def _tag(self, tags: dict[str, Any]) -> None:
        entries = [RunTag(name, as_text(value)[:LONGEST_VALUE]) for name, value in tags.items()]
        self._client.log_batch(self._id, tags=entries, synchronous=True)


@cache
def _legal(name: str) -> str:
    """MLflow allows few signs in a name, and nothing that would be odd in a path."""
    parts = [re.sub(r"^\.+|[^\w.\- ]", "_", part) for part in name.split("/") if part]
    legal = "/".join(parts) or "_"
    if len(legal) <= LONGEST_NAME:
        return legal
    return f"{legal[: LONGEST_NAME - 9]}-{hashlib.sha256(legal.encode()).hexdigest()[:8]}"


def _in_batches(items: Sequence[Any], size: int) -> Iterator[Sequence[Any]]:
    return (items[start : start + size] for start in range(0, len(items), size))
