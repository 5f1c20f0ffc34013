import json
import os
import re
from typing import Any

from wandb import Settings, init, setup

from recipe_worker.trackers.run import BESIDE_OWN_LOGGER, Run, read_note, write_note

POSITION_KEY = "recipe_sent"
# W&B shows a run whose exit code is 255 as killed.
EXIT_CODES = {"succeeded": 0, "running": 0, "failed": 1, "pending": 1}
KILLED = 255
LONGEST_TAG = 64
# The client would otherwise record this process's output, command and load as if they were the run's.
SETTINGS: dict[str, Any] = {
    "console": "off",
    "silent": True,
    "disable_git": True,
    "save_code": False,
    "x_disable_meta": True,
    "x_disable_stats": True,
    "x_save_requirements": False,
    "init_timeout": 20,
}


class Writer:
    """Online, the server says how much it has. Offline nothing can be asked, so a note in the run's folder does."""

    def __init__(self, tracker: dict[str, Any], run: Run) -> None:
        self.run = run
        own = run.own_logger()
        self._prefix = BESIDE_OWN_LOGGER if own else ""
        self._address = own or {"id": run.id, "project": tracker.get("project"), "entity": tracker.get("entity")}
        self._note = run.folder() / f"{self._address['id']}.json"
        self._opened: Any = None
        for name in ("WANDB_RUN_ID", "WANDB_RESUME", "WANDB_SERVICE"):
            os.environ.pop(name, None)
        self._is_offline = setup().settings.mode in ("offline", "dryrun")
        if self._is_offline:
            self.position = read_note(self._note).get("position")
        else:
            self.position = json.loads(self._open().summary.get(POSITION_KEY, "null"))

    def log(self, points: list[dict[str, Any]]) -> None:
        for point in points:
            self.position = point["position"]
            if not point["metrics"]:
                continue
            # W&B drops a `step=` that is lower than the last, as after a resume, so the step goes as a metric.
            row = {re.sub(r"[^\w/]", "_", name): value for name, value in point["metrics"].items()}
            row = {self._prefix + name: value for name, value in {**row, "step": point["step"]}.items()}
            self._open().log({**row, POSITION_KEY: json.dumps(self.position), "_timestamp": point["time"]})

    def leave(self, state: str, message: str, time: float | None) -> None:
        note = {"position": self.position, "state": state}
        if self._is_offline and not self._opened and read_note(self._note) == note:
            return
        opened = self._open()
        opened.summary.update({"recipe_state": state, "recipe_message": message})
        if state == "pending":
            opened.mark_preempting()
        opened.finish(exit_code=EXIT_CODES.get(state, KILLED))
        if self._is_offline:
            write_note(self._note, note)

    def _open(self) -> Any:
        if self._opened:
            return self._opened
        run = self.run
        # The name, the tags and the config of a run that the program has opened are the program's.
        config = (
            {"recipe": {**run.facts, "config": run.config}} if self._prefix else {**run.config, "recipe": run.facts}
        )
        ours: dict[str, Any] = {"name": run.name, "group": run.group, "tags": [run.facts["recipe"][:LONGEST_TAG]]}
        self._opened = opened = init(
            **self._address,
            **({} if self._prefix else ours),
            dir=run.dir,
            resume=None if self._is_offline else "allow",
            settings=Settings(**SETTINGS),
        )
        opened.config.update(config, allow_val_change=True)
        opened.define_metric(POSITION_KEY, hidden=True)
        opened.define_metric(f"{self._prefix}step", hidden=True)
        opened.define_metric(f"{self._prefix}*", step_metric=f"{self._prefix}step")
        return opened
