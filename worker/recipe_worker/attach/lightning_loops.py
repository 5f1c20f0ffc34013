"""All that reaches into Lightning's loops, which have no hook for these things."""

from collections.abc import Callable
from functools import partial
from typing import Any


def call_after(loop: Any, method: str, then: Callable[[], None]) -> None:
    """Replaces what an earlier fit of the same Trainer asked for."""
    setattr(loop, method, partial(_call_both, loop, method, then))


def _call_both(loop: Any, method: str, then: Callable[[], None], *args: Any) -> None:
    getattr(type(loop), method)(loop, *args)
    then()


def is_epoch_over(trainer: Any) -> bool:
    """Whether the epoch has no batch left."""
    return trainer.fit_loop.epoch_loop._num_ready_batches_reached()


def restarts_data(trainer: Any) -> bool:
    """Whether this resume is in mid-epoch, and a loader cannot say where it was."""
    loop = trainer.fit_loop
    is_under_way = loop.epoch_loop.batch_progress.current.processed > 0 and not is_epoch_over(trainer)
    return is_under_way and not all(hasattr(loader, "state_dict") for loader in loop._combined_loader.flattened)


def begin_next_epoch_afresh(trainer: Any) -> None:
    """After a checkpoint of an epoch's end, makes the next epoch begin as it does in an unbroken run.

    Lightning would use an iterator that it made before it set the sampler's epoch and before the random state was
    restored. Under `max_steps` it would also add a batch to the epoch that is over.
    """
    loop = trainer.fit_loop
    epochs, batches = loop.epoch_progress, loop.epoch_loop.batch_progress
    # From a checkpoint of the epoch's last validation, Lightning has yet to call the hooks of the epoch's end.
    if not is_epoch_over(trainer) or epochs.total.processed < epochs.total.started:
        return
    batches.total.completed = batches.total.processed
    for count in (epochs.total, epochs.current):
        count.ready = count.processed = count.completed = count.started
    if states := getattr(loop, "_combined_loader_states_to_load", None):
        loop._combined_loader._load_state_dicts(states)
        loop._combined_loader_states_to_load = []
        iter(loop._data_fetcher)  # A loader may spend its state on its next iterator, which would be empty.
    forget_restart(trainer)


def forget_restart(trainer: Any) -> None:
    fit_loop = trainer.fit_loop
    for loop in (fit_loop, fit_loop.epoch_loop, fit_loop.epoch_loop.val_loop):
        loop._restarting = False
        if hasattr(loop, "on_iteration_done"):  # Lightning 2.5 and later keep more of a restart.
            loop.on_iteration_done()


def let_epoch_end_as_usual(trainer: Any) -> None:
    """Lightning would not step a ReduceLROnPlateau at the end of the epoch in which it resumed."""
    trainer.fit_loop._restarting = False
