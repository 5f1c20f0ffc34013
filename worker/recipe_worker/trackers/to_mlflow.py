import json
from pathlib import Path
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Metric, RunTag

from recipe_worker.trackers.mlflow_runs import (
    ID_TAG,
    LONGEST_NAME,
    LONGEST_VALUE,
    METRICS_AT_ONCE,
    experiment_id,
    find_or_create,
    in_batches,
    legal_name,
    log_config,
)
from recipe_worker.trackers.run import BESIDE_OWN_LOGGER, Run, as_text

POSITION_TAG, PREFIX_TAG = "recipe.sent", "recipe.prefix"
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
        self._prefix: str | None = found.data.tags.get(PREFIX_TAG)
        if run.is_live:
            client.update_run(self._id, status="RUNNING")
        tags = {f"recipe.{name}": value for name, value in run.facts.items()}
        if "commit" in run.facts:
            tags["mlflow.source.git.commit"] = run.facts["commit"]
        self._tag(tags)
        log_config(client, self._id, run.config)

    def log(self, points: list[dict[str, Any]]) -> None:
        """MLflow stores a value once however often it is sent, so a batch that was cut short can be sent again."""
        # It is settled with the first metric, or a logger that comes later would split each curve in two.
        if self._prefix is None and any(point["metrics"] for point in points):
            self._prefix = BESIDE_OWN_LOGGER if self.run.own_logger().get("id") == self._id else ""
            self._tag({PREFIX_TAG: self._prefix})
        metrics = [
            Metric(legal_name(f"{self._prefix}{name}"), float(value), int(point["time"] * 1000), point["step"])
            for point in points
            for name, value in point["metrics"].items()
        ]
        for some in in_batches(metrics, METRICS_AT_ONCE):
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
