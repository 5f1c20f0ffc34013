"""How both our writer and a program's own logger find a run in MLflow, and give it parameters."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from recipe_worker.trackers.run import locked

ID_TAG = "recipe.id"


def experiment_id(client: Any, name: str | None) -> str:
    from mlflow.exceptions import MlflowException

    found = client.get_experiment_by_name(name or "Default")
    try:
        return found.experiment_id if found else client.create_experiment(name or "Default")
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":  # The points of a sweep start together.
            raise
        return client.get_experiment_by_name(name or "Default").experiment_id


def find_or_create(client: Any, experiment: str, key: str, folder: Path, create: Callable[[], Any]) -> Any:
    """MLflow chooses a run's id itself, so ours is in a tag, by which any machine finds the run again."""
    with locked(folder / "mlflow.lock"):
        found = client.search_runs([experiment], f"tags.`{ID_TAG}` = '{key}'", order_by=["start_time"], max_results=1)
        return found[0] if found else create()


def log_params(client: Any, run_id: str, params: Sequence[Any], log: Callable[[Sequence[Any]], Any]) -> Any:
    """MLflow refuses to change a parameter, and a resume may change a setting. The new value becomes a tag."""
    from mlflow.exceptions import MlflowException

    try:
        return log(params)
    except MlflowException:
        known = client.get_run(run_id).data.params
        changed = [param for param in params if known.get(param.key, param.value) != param.value]
        if not changed:
            raise
    for param in changed:
        client.set_tag(run_id, f"changed.{param.key}"[:250], param.value[:5000])
    return log([param for param in params if param.key not in known])
