"""Experiment trackers, through their own clients. `src/audience/trackers` decides what they are sent, and when."""

import os
from typing import Any

_VARIABLES = {
    "mlflow": {"uri": "MLFLOW_TRACKING_URI", "experiment": "MLFLOW_EXPERIMENT_NAME"},
    "wandb": {"project": "WANDB_PROJECT", "entity": "WANDB_ENTITY"},
}


def point_loggers_at_trackers(record: dict[str, Any]) -> None:
    """Sets the variables that the clients read, unless the user has, and those that ask for `own_logger.patch`."""
    trackers = record.get("audience", {}).get("trackers", [])
    for kind, variables in _VARIABLES.items():
        os.environ.pop(f"RECIPE_{kind.upper()}", None)
        tracker = next((each for each in trackers if each["kind"] == kind), None)
        if tracker:
            os.environ[f"RECIPE_{kind.upper()}"] = record["id"]
            for key in variables.keys() & tracker.keys():
                os.environ.setdefault(variables[key], tracker[key])
