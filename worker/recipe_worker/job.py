"""The attempt that this process belongs to, as the launcher's environment describes it."""

import contextlib
import os
import re
import select
import sys
from collections.abc import Callable
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from recipe_worker import late
from recipe_worker.errors import UserError
from recipe_worker.events import EventLog, parse_json
from recipe_worker.masking import written_forms
from recipe_worker.saved import last_checkpoint
from recipe_worker.upstream import run_record

PLAN_FORMAT = 1
_SECRET = re.compile(r"\$\{\s*secret\s*:\s*['\"]?(\w+)")


@cache
def current_job() -> "Job | None":
    """None when this process was not started by recipe."""
    run_dir, attempt = os.environ.get("RECIPE_RUN_DIR"), os.environ.get("RECIPE_ATTEMPT")
    return Job(Path(run_dir), int(attempt)) if run_dir and attempt else None


def process_group() -> Any:
    """`torch.distributed` if the program has brought it up, else None. Never imports torch."""
    dist = sys.modules.get("torch.distributed")
    return dist if dist and hasattr(dist, "is_initialized") and dist.is_initialized() else None


class Job:
    def __init__(self, run_dir: Path, attempt: int) -> None:
        self.run_dir = run_dir
        self.attempt = attempt
        self.attempt_dir = run_dir / "attempts" / str(attempt)
        self.events = EventLog(self.attempt_dir / "events")
        self._next_attempt_dir = str(run_dir / "attempts" / str(attempt + 1))
        self._exit_record = str(self.attempt_dir / "exit.json")
        self._group_rank: int | None = None

    @property
    def rank(self) -> int:
        """This process's rank, also where the program started it and no launcher set RANK."""
        if "RANK" in os.environ:
            return int(os.environ["RANK"])
        if dist := process_group():
            self._group_rank = dist.get_rank()
        if self._group_rank is not None:
            return self._group_rank
        node, local_rank = (int(os.environ.get(name, 0)) for name in ("NODE_RANK", "LOCAL_RANK"))
        if node == 0:
            return local_rank
        launcher = self.sealed["launcher"]
        return node * (launcher.get("nproc_per_node") or launcher.get("gpus_per_node") or 1) + local_rank

    @cached_property
    def sealed(self) -> dict[str, Any]:
        """The plan as it is stored, with its late values open."""
        path = self.attempt_dir / "plan.json"
        try:
            plan = parse_json(path.read_text(encoding="utf-8-sig"))
        except (OSError, ValueError) as error:
            raise UserError(f"cannot read the plan {path}: {error}") from error
        if plan.get("format") != PLAN_FORMAT:
            raise UserError(f"{path} has format {plan.get('format')}, and this worker reads format {PLAN_FORMAT}")
        return plan

    @cached_property
    def plan(self) -> dict[str, Any]:
        """The plan with its late values filled."""
        # A Hydra application resolves its own config, and only the branches that it reads.
        is_hydra = (self.sealed["task"] or {}).get("kind") == "hydra"
        return {
            **self.sealed,
            "config": (late.fill_known if is_hydra else late.fill_all)(self.sealed["config"], self.resolvers),
            "task": late.fill_known(self.sealed["task"], self.resolvers),
            "launcher": late.fill_known(self.sealed["launcher"], self.resolvers),
        }

    @cached_property
    def resolvers(self) -> dict[str, Callable[..., Any]]:
        return late.job_resolvers(self.run_dir, lambda: self.last_checkpoint)

    @cached_property
    def last_checkpoint(self) -> str | None:
        """The newest complete checkpoint of the attempts before this one."""
        return last_checkpoint(self.run_dir, self.attempt, self.notice)

    @cached_property
    def _secrets(self) -> list[str]:
        try:
            names = secrets_in([self.sealed[part] for part in ("config", "task", "launcher")])
        except UserError:  # The plan cannot be read, and that error is the one being reported.
            return []
        audience = run_record(self.run_dir).get("audience", {})
        for each in [*audience.get("notify", []), *audience.get("trackers", [])]:
            names += [each.get("webhook_env", ""), *each.get("secrets", [])]
        forms = {form for name in names for form in written_forms(os.environ.get(name, ""))}
        return sorted(forms, key=len, reverse=True)

    def stored_path(self, path: Path) -> Path:
        """Relative to the run folder where it lies inside, since that may be moved."""
        path, run_dir = path.absolute().parent.resolve() / path.name, self.run_dir.resolve()
        return path.relative_to(run_dir) if path.is_relative_to(run_dir) else path

    def redact(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return text

    def exit_if_replaced(self) -> None:
        """Ends this process at once if its attempt is over, so that a run never has two writers.

        It skips all clean-up, because a program's `finally` block or exit handler may save a checkpoint.
        """
        if os.access(self._next_attempt_dir, os.F_OK):
            reason = f"attempt {self.attempt + 1} of this run has started"
        elif os.access(self._exit_record, os.F_OK):
            reason = "its end has been recorded"
        else:
            return
        message = f"error: {reason}, so attempt {self.attempt} ends here\n"
        with contextlib.suppress(OSError):
            if select.select([], [2], [], 0)[1]:  # Whoever reads the output may be frozen.
                os.write(2, message.encode())
        os._exit(1)

    def notice(self, message: str) -> None:
        self.report("notice", message=message)

    def report(self, kind: str, /, **fields: Any) -> None:
        """Writes an event. Rank 0 writes all kinds, and the other ranks write only their own failures."""
        self.exit_if_replaced()
        rank = self.rank
        if rank == 0 or kind == "error" or (kind == "check" and not fields["ok"]):
            self.events.write(rank, kind, fields, self.redact)


def secrets_in(node: Any) -> list[str]:
    """The names of the secrets that a part of the sealed plan refers to."""
    names: list[str] = []
    late.map_text(node, lambda text, _: names.extend(_SECRET.findall(text)))
    return names
