"""Nothing is lost to a kill, a damaged file or a full disk."""

import itertools
import json
import math
import os
import pickle
import re
import shutil
import signal
from functools import partial

import pytest
import torch
from train_faults import judge_until, kill_before_change, limit_file_size, validation_losses

from recipe_worker import UserError

EACH_STEP = "trainer.val_check_interval=1 trainer.limit_val_batches=1 model.num_layers=1"


def steps_in(run):
    """The checkpoints by finished steps, such as ["2", "3", "3-last"]."""
    parts = (re.search(r"-step=(\d+)-consumed_samples=\d+(.*)", name) for name in run.names())
    return sorted(f"{int(part[1]) + 1}{part[2]}" for part in parts)


def reported(run):
    return [event["name"] for attempt in range(run.attempts) for event in run.events("checkpoint", attempt)]


def contents(run):
    return {path: path.read_bytes() for path in run.dir.glob("checkpoints/**/*") if path.is_file()}


def rewrite(path, change):
    """Leaves the same step's other name alone, which is a hard link to the same file."""
    changed = change(path.read_bytes())
    path.unlink()
    path.write_bytes(changed)


def zero_part_of(path):
    """In place, which damages the same step's other name too."""
    with path.open("r+b") as file:
        file.seek(path.stat().st_size // 2)
        file.write(bytes(4096))


def drop_checksums(weights):
    """Makes it a checkpoint as the first release wrote them."""

    def without(text):
        return json.dumps({key: value for key, value in json.loads(text).items() if "crc32" not in key}).encode()

    rewrite(weights / "metadata.json", without)


@pytest.mark.parametrize(
    "keys",
    [
        "checkpoint.save_top_k=1",
        "checkpoint.save_top_k=0 checkpoint.async=true",
        "checkpoint.save_top_k=1 checkpoint.save_last=false",
    ],
)
@pytest.mark.long
def test_a_kill_before_any_change_to_the_folder_loses_nothing(run, keys):
    keys = f"trainer.max_iter=2 {EACH_STEP} {keys}"
    unbroken = run(keys).attempt()
    for number in itertools.count(1):
        killed = run(keys).attempt(fault=partial(kill_before_change, number), ends=(0, -signal.SIGKILL))
        if killed.codes == [0]:
            break
        saved = max((event["step"] for event in killed.events("checkpoint")), default=0)
        assert killed.attempt().events("train_start")[0]["step"] >= saved
        assert killed.history() == unbroken.history()
        assert killed.names() == unbroken.names()
        assert reported(killed) == reported(unbroken)
    assert number > 10


def test_the_top_k_survive_a_resume(run):
    losses = partial(validation_losses, 5, 3, 1, 6, 2, 4)
    ranked = run(f"trainer.max_iter=6 {EACH_STEP} checkpoint.save_top_k=2")
    assert steps_in(ranked.attempt("trainer.stop_on_step=4", fault=losses)) == ["2", "3", "4-last"]
    assert steps_in(ranked.attempt(fault=losses)) == ["3", "5", "6-last"]
    assert steps_in(ranked.attempt("checkpoint.save_top_k=1")) == ["3", "6-last"]


def test_nothing_is_pruned_once_a_loss_is_not_finite_even_by_the_next_attempt(run):
    losses = partial(validation_losses, 3, 2, math.nan, 1)
    diverged = run(f"trainer.max_iter=4 {EACH_STEP} checkpoint.save_top_k=0")
    assert steps_in(diverged.attempt("trainer.stop_on_step=3", fault=losses)) == ["2-last", "3-last"]
    assert "kept, because a loss was not finite" in diverged.messages("notice")
    assert steps_in(diverged.attempt(fault=losses)) == ["2-last", "3-last", "4-last"]


@pytest.mark.parametrize("keys", ["", "checkpoint.async=true"])
def test_a_checkpoint_is_pruned_only_once_the_callbacks_have_passed_the_next(run, keys):
    judged = run(f"trainer.max_iter=4 {EACH_STEP} checkpoint.save_top_k=0 {keys}")
    assert steps_in(judged.attempt(fault=partial(judge_until, 2))) == ["2-last", "3-last", "4-last"]
    assert (judged.dir / "attempts/0/unpruned").exists()
    assert steps_in(judged.attempt(fault=partial(judge_until, 4))) == ["4-last"]


def test_superseded_checkpoints_are_kept_and_nothing_chooses_or_overwrites_them(run):
    keys = f"trainer.max_iter=4 {EACH_STEP} checkpoint.save_top_k=-1"
    rewound = run(keys).attempt()
    names, history = rewound.names(), rewound.history()
    inodes = {path.stat().st_ino for path in rewound.dir.glob("checkpoints/*step=[23]*/weights/*")}
    # As if a kill had come before the last reports.
    events = rewound.dir / "attempts/0/events/rank-0.jsonl"
    events.write_text("".join(line for line in events.read_text().splitlines(True) if "-step=3-" not in line))

    record = {"step": 2, "rewinds": [{"attempt": 1, "step": 2}]}
    rewound.attempt(announced=record, fault=partial(os._exit, 9), ends=(9,))
    loaded = run(keys, "trainer.stop_on_step=1", f"checkpoint.load_from={rewound.dir}").attempt()
    assert re.search("superseded(.|\n)*starting from the weights of .*-step=1-", loaded.messages("notice"))

    assert rewound.attempt("trainer.stop_on_step=3").events("train_start")[0]["step"] == 2
    assert rewound.attempt().events("train_start")[0]["step"] == 3
    assert (rewound.names(), rewound.history()) == ([".superseded", *names], history)
    assert {path.stat().st_ino for path in rewound.dir.glob("checkpoints/.superseded/attempt-1/*/weights/*")} == inodes


def test_the_trainer_never_starts_before_the_announced_step(run):
    late = run(f"trainer.max_iter=3 {EACH_STEP} checkpoint.save_top_k=-1").attempt("trainer.stop_on_step=2")
    zero_part_of(late.checkpoint() / "weights/__0_0.distcp")
    before = contents(late)
    error = late.attempt(announced={"step": 2, "rewinds": []}, ends=(1,)).messages("error")
    assert re.search("was to resume from step 2.*--from-step 1", error)
    assert contents(late) == before


@pytest.mark.parametrize(("saving", "loading"), [(2, 1), (2, 2)])
def test_a_shard_of_any_rank_is_checked_and_so_is_its_hard_linked_twin(run, saving, loading):
    keys = f"trainer.max_iter=3 {EACH_STEP} checkpoint.save_top_k=-1"
    damaged = run(keys).attempt("trainer.stop_on_step=2", ranks=saving)
    zero_part_of(damaged.checkpoint() / "weights/__1_0.distcp")
    loaded = run(keys, "trainer.stop_on_step=1", f"checkpoint.load_from={damaged.dir}").attempt(ranks=loading)
    for notices in (loaded.messages("notice"), damaged.attempt(ranks=loading).messages("notice")):
        assert notices.count("weights/__1_0.distcp does not match its checksum") == 2
    assert re.search("starting from the weights of .*-step=0-", loaded.messages("notice"))
    assert damaged.events("train_start")[0]["step"] == 1


def test_export_passes_over_a_damaged_checkpoint_and_refuses_it_by_name(run, tmp_path):
    from recipe_worker.train.export import export

    damaged = run(f"trainer.max_iter=2 {EACH_STEP} checkpoint.save_top_k=-1").attempt()
    zero_part_of(damaged.checkpoint() / "weights/__0_0.distcp")
    assert export(damaged.dir, tmp_path / "older")["step"] == 1
    with pytest.raises(UserError, match="does not match its checksum"):
        export(damaged.checkpoint(), tmp_path / "newest")


def test_checkpoints_that_the_run_did_not_write_are_neither_resumed_nor_pruned(run):
    keys = f"trainer.max_iter=3 {EACH_STEP} checkpoint.save_top_k=1"
    other = run(keys, "checkpoint.filename=other").attempt().checkpoint()
    own = run(keys).attempt("trainer.stop_on_step=1")
    copies = {other.name: other, f"kept-{own.checkpoint().name}": own.checkpoint()}
    for name, source in copies.items():
        shutil.copytree(source, own.dir / "checkpoints" / name)
    assert own.attempt().events("train_start")[0]["step"] == 1
    assert len(own.names()) == 4
    assert set(copies) < set(own.names())


class Planted:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def plant(name, weights):
    """Puts a pickle that would make a folder in a file's place, at the size that metadata.json expects."""
    drop_checksums(weights)
    code = pickle.dumps(Planted(weights.parents[2] / "ran"), protocol=2)
    rewrite(weights / name, lambda old: code.ljust(len(old)))


def spoil_unsummed_shard(weights):
    drop_checksums(weights)
    rewrite(weights / "__0_1.distcp", lambda old: old[:-4000] + bytes(4000))


def replace(name, old, new, weights):
    rewrite(weights / name, lambda text: text.replace(old, new, 1))


DAMAGE = {
    "__0_0.distcp does not match its checksum": lambda weights: zero_part_of(weights / "__0_0.distcp"),
    "common.pt does not match its checksum": partial(replace, "common.pt", b"step", b"stop"),
    "metadata.json does not match its checksum": partial(replace, "metadata.json", b'threads": 1', b'threads": 7'),
    "it was not finished": lambda weights: weights.parent.with_name(f"{weights.parent.name}-unfinished").touch(),
    "__0_1.distcp is missing": lambda weights: (weights / "__0_1.distcp").unlink(),
    "__0_0.distcp has 100 bytes": lambda weights: rewrite(weights / "__0_0.distcp", lambda old: old[:100]),
    "metadata.json cannot be read": lambda weights: rewrite(weights / "metadata.json", lambda old: old[:-9]),
    "cannot be loaded": spoil_unsummed_shard,
    "mkdir, which has no place in a checkpoint": partial(plant, ".metadata"),
    "common.pt cannot be loaded": partial(plant, "common.pt"),
}


@pytest.mark.parametrize("reason", DAMAGE)
def test_a_resume_says_what_it_skipped_and_runs_no_code_from_it(run, reason):
    # Step 10 is named step=9, and step 11 step=10, which comes first as text.
    keys = "trainer.max_iter=11 trainer.val_check_interval=5 checkpoint.save_top_k=-1 model.num_layers=1"
    damaged = run(keys).attempt()
    names, history, newest = damaged.names(), damaged.history(), damaged.checkpoint()
    DAMAGE[reason](newest / "weights")
    assert re.search(
        f"skipped the checkpoint {re.escape(newest.name)}: .*{reason}", damaged.attempt().messages("notice")
    )
    assert damaged.events("train_start")[0]["step"] == 10
    assert (damaged.names(), damaged.history()) == (names, history)
    assert not (damaged.dir / "ran").exists()


@pytest.mark.parametrize("reason", ["it was not finished", "__0_1.distcp is missing", "cannot be loaded"])
def test_a_run_with_no_usable_checkpoint_stops_and_deletes_nothing(run, reason):
    damaged = run(f"trainer.max_iter=3 {EACH_STEP}").attempt("trainer.stop_on_step=2")
    for weights in damaged.dir.glob("checkpoints/*/weights"):
        DAMAGE[reason](weights)
    before = contents(damaged)
    error = damaged.attempt(ends=(1,)).messages("error")
    assert "holds no usable one. Nothing was deleted" in error
    assert reason in error
    assert contents(damaged) == before
    assert damaged.events("step") == []


def test_a_missing_key_is_an_error(run):
    resumed = run(f"trainer.max_iter=3 {EACH_STEP}").attempt("trainer.stop_on_step=1")
    assert re.search("Missing key.*bias", resumed.attempt("model.qkv_bias=true", ends=(1,)).messages("error"))


def test_a_newer_format_is_refused_by_name(run):
    newer = run(f"trainer.max_iter=3 {EACH_STEP}").attempt("trainer.stop_on_step=2")
    rewrite(newer.checkpoint() / "weights/metadata.json", lambda _: json.dumps({"format": 2}).encode())
    assert "has format 2, and this version of recipe reads format 1" in newer.attempt(ends=(1,)).messages("error")


@pytest.mark.parametrize(("ranks", "keys"), [(1, "checkpoint.async=true"), (2, "")])
def test_a_failed_write_is_explained_and_spoils_nothing(run, ranks, keys):
    full = run(f"trainer.max_iter=2 {EACH_STEP} {keys}").attempt("trainer.stop_on_step=1", ranks=ranks)
    before = contents(full)
    full.attempt(ranks=ranks, fault=partial(limit_file_size, 100_000, ranks - 1), ends=(1,))
    (error,) = full.events("error")
    assert re.match(r"cannot save the checkpoint .*File too large.* MiB free", error["message"])
    assert error["traceback"] == ""
    assert before.items() <= contents(full).items()
    assert steps_in(full.attempt(ranks=ranks)) == ["1", "2", "2-last"]


def test_a_background_save_holds_the_state_of_its_own_step(run):
    keys = f"trainer.max_iter=4 {EACH_STEP} checkpoint.save_top_k=-1 checkpoint.writer_threads=3"
    background, foreground = run(keys, "checkpoint.async=true").attempt(), run(keys).attempt()
    assert background.names() == foreground.names()
    for name in foreground.names():
        torch.testing.assert_close(background.tensors(name), foreground.tensors(name), atol=0, rtol=0)
    assert len(list(background.checkpoint().glob("weights/*.distcp"))) == 3
