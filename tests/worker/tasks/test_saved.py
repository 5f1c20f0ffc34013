"""A program's own checkpoints, as the attempts after a `recipe resume` see them."""

import json
import os

import pytest

from recipe_worker import UserError
from recipe_worker.announced import refuse_later_start
from recipe_worker.saved import last_checkpoint, set_aside_superseded


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        file.write(text)


def save(run_dir, attempt, step, name):
    (run_dir / "checkpoints" / name).unlink(missing_ok=True)
    write(run_dir / "checkpoints" / name, str(step))
    event = {"type": "checkpoint", "step": step, "name": name, "files": {name: 1}}
    write(run_dir / f"attempts/{attempt}/events/rank-0.jsonl", json.dumps(event) + "\n")


def announce(run_dir, attempt, step, rewind=False):
    record = {"step": step, "rewinds": [{"attempt": attempt, "step": step}] if rewind else []}
    write(run_dir / f"attempts/{attempt}/resume.json", json.dumps(record))


def test_a_checkpoint_lost_after_the_announcement_is_an_error_for_a_requeue_too(tmp_path):
    save(tmp_path, 0, 1, "1.pt")
    save(tmp_path, 0, 2, "2.pt")
    announce(tmp_path, 1, 2)
    (tmp_path / "checkpoints/2.pt").unlink()
    for attempt in (1, 2):
        with pytest.raises(UserError, match="was to resume from step 2, but this attempt is at step 1"):
            last_checkpoint(tmp_path, attempt, print)


def test_a_requeue_leaves_alone_a_new_checkpoint_that_has_a_superseded_name(tmp_path):
    save(tmp_path, 0, 1, "1.pt")
    save(tmp_path, 0, 9, "last.pt")
    announce(tmp_path, 1, 1, rewind=True)
    assert last_checkpoint(tmp_path, 1, print).endswith("1.pt")
    set_aside_superseded(tmp_path, 1, print)
    save(tmp_path, 1, 2, "last.pt")
    set_aside_superseded(tmp_path, 2, print)
    assert last_checkpoint(tmp_path, 2, print) == str(tmp_path / "checkpoints/last.pt")
    assert (tmp_path / "checkpoints/last.pt").read_text() == "2"
    assert (tmp_path / "checkpoints/.superseded/attempt-1/last.pt").read_text() == "9"


def test_going_back_to_the_start_sets_aside_what_a_silent_program_saved_and_only_once(tmp_path):
    write(tmp_path / "checkpoints/old.pt", "old")
    announce(tmp_path, 1, 0, rewind=True)
    set_aside_superseded(tmp_path, 1, print)
    assert last_checkpoint(tmp_path, 1, print) is None
    write(tmp_path / "checkpoints/new.pt", "new")
    set_aside_superseded(tmp_path, 2, print)
    assert last_checkpoint(tmp_path, 2, print).endswith("new.pt")


def test_damaged_and_missing_records_are_passed_over(tmp_path):
    save(tmp_path, 0, 1, "1.pt")
    write(tmp_path / "attempts/0/events/rank-0.jsonl", '{"type":"checkpoint","nXme":"2.pt"}\n{"type":"checkpoint",\0\n')
    write(tmp_path / "attempts/1/resume.json", '{"ste')
    assert last_checkpoint(tmp_path, 2, print).endswith("1.pt")


def test_a_checkpoint_that_another_run_wrote_over_is_not_loaded(tmp_path):
    shared, notices = tmp_path / "out/last.pt", []
    write(shared, "A")
    os.utime(shared, (1000.5, 1000.5))
    event = {"type": "checkpoint", "step": 5, "name": "last.pt", "path": str(shared), "files": {"last.pt": 1}}
    write(tmp_path / "run/attempts/0/events/rank-0.jsonl", json.dumps({**event, "modified": 1000}) + "\n")
    assert last_checkpoint(tmp_path / "run", 1, notices.append) == str(shared)
    shared.write_text("B")
    with pytest.raises(UserError, match="no checkpoint of this run is whole"):
        last_checkpoint(tmp_path / "run", 1, notices.append)
    assert "another run may have written over it" in notices[0]


def start(run_dir, attempt, step):
    event = {"type": "train_start", "step": step}
    write(run_dir / f"attempts/{attempt}/events/rank-0.jsonl", json.dumps(event) + "\n")


def test_a_later_start_is_refused_until_an_attempt_has_gone_back(tmp_path):
    announce(tmp_path, 1, 4)
    refuse_later_start(tmp_path, 1, 6)
    announce(tmp_path, 2, 4, rewind=True)
    for attempt in (2, 3):
        with pytest.raises(UserError, match="was to go back to step 4, but this attempt starts at step 6"):
            refuse_later_start(tmp_path, attempt, 6)
    start(tmp_path, 3, 4)
    refuse_later_start(tmp_path, 4, 6)


def test_a_program_that_began_at_a_later_step_may_begin_there_again(tmp_path):
    start(tmp_path, 0, 1000)
    announce(tmp_path, 1, 0, rewind=True)
    refuse_later_start(tmp_path, 1, 1000)
    with pytest.raises(UserError, match="was to go back to step 0"):
        refuse_later_start(tmp_path, 1, 1001)
