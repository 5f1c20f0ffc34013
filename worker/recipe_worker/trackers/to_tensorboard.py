import os
import textwrap
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.hparams.summary_v2 import hparams_pb
from tensorboard.plugins.text.summary_v2 import text_pb
from tensorboard.summary.writer.record_writer import RecordWriter

from recipe_worker.trackers.run import Run, as_text, flattened, read_note, write_note


class Writer:
    """All attempts append to one file. What it has beyond the size in our note was cut short, and is written again."""

    def __init__(self, tracker: dict[str, Any], run: Run) -> None:
        self.run = run
        self._note_file = run.folder() / "sent.json"
        path = run.folder() / f"events.out.tfevents.{int(run.created)}.recipe"
        self._file = path.open("ab")
        note = read_note(self._note_file)
        self._note = note if self._file.tell() >= note.get("bytes", 0) else {}
        self._file.truncate(self._note.get("bytes", 0))
        self._records = RecordWriter(self._file)
        self.position = self._note.get("position")
        if not self._note:
            self._write(run.created, file_version="brain.Event:2")
        if self._note.get("facts") != run.facts:
            values = flattened({**run.config, "recipe": run.facts})
            plain = {key: _as_hparam(value) for key, value in values.items()}
            self._write(run.created, summary=hparams_pb(plain, trial_id=run.id, start_time_secs=run.created))
            self._commit(facts=run.facts)

    def log(self, points: list[dict[str, Any]]) -> None:
        for point in points:
            if point.get("starts"):
                # On this, TensorBoard drops what an earlier attempt reported from that step on.
                self._write(point["time"], step=point["step"] + 1, session_log=SessionLog(status=SessionLog.START))
            values = [Summary.Value(tag=name, simple_value=float(value)) for name, value in point["metrics"].items()]
            if values:
                self._write(point["time"], step=point["step"], summary=Summary(value=values))
        self._commit(position=points[-1]["position"], step=max(point["step"] for point in points), state=None)

    def leave(self, state: str, message: str, time: float | None) -> None:
        if self._note.get("state") != state:
            # The text is read as Markdown, in which an indented block is shown as it is.
            summary = text_pb("recipe/state", textwrap.indent(f"{state}: {message}", "    "))
            self._write(time or self.run.created, step=self._note.get("step", 0), summary=summary)
            self._commit(state=state)
        self._file.close()

    def _write(self, time: float, **fields: Any) -> None:
        self._records.write(Event(wall_time=time, **fields).SerializeToString())

    def _commit(self, **changes: Any) -> None:
        self._file.flush()
        self._note = {**self._note, **changes, "bytes": os.fstat(self._file.fileno()).st_size}
        write_note(self._note_file, self._note)


def _as_hparam(value: Any) -> Any:
    return value if isinstance(value, int | float | str) else as_text(value)
