"""How both our writer and a program's own logger find a run in MLflow, and give it parameters."""

import hashlib
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from recipe_worker.trackers.run import as_text, flattened, locked

ID_TAG = "recipe.id"
# MLflow takes 1,000 entries and 1 MB in a request, names of 250 characters, and values of 5,000 or more by its version.
METRICS_AT_ONCE, PARAMS_AT_ONCE, LONGEST_NAME, LONGEST_VALUE = 1000, 25, 250, 5000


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


def log_config(client: Any, run_id: str, config: dict[str, Any]) -> None:
    from mlflow.entities import Param

    values = {legal_name(key): as_text(value)[:LONGEST_VALUE] for key, value in flattened(config).items()}
    for some in in_batches([Param(*item) for item in values.items()], PARAMS_AT_ONCE):
        log_params(client, run_id, some, lambda params: client.log_batch(run_id, params=params, synchronous=True))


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
        client.set_tag(run_id, f"changed.{param.key}"[:LONGEST_NAME], param.value[:LONGEST_VALUE])
    return log([param for param in params if param.key not in known])


@cache
def legal_name(name: str) -> str:
    """MLflow allows few signs in a name, and nothing that would be odd in a path."""
    parts = [re.sub(r"^\.+|[^\w.\- ]", "_", part) for part in name.split("/") if part]
    legal = "/".join(parts) or "_"
    if len(legal) <= LONGEST_NAME:
        return legal
    return f"{legal[: LONGEST_NAME - 9]}-{hashlib.sha256(legal.encode()).hexdigest()[:8]}"


def in_batches(items: Sequence[Any], size: int) -> Iterator[Sequence[Any]]:
    return (items[start : start + size] for start in range(0, len(items), size))
