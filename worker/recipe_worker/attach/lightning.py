"""Wraps the `Trainer` of `lightning` or `pytorch_lightning`.

Our callbacks are imported when they are first used, since the package is still being imported when this runs.
"""

import contextlib
import functools
import inspect
from collections.abc import Iterator
from typing import Any

from recipe_worker.attach import lightning_ranks
from recipe_worker.attach.fits import begin_fit, own_choice
from recipe_worker.job import current_job
from recipe_worker.stopping import STOPPED_EXIT_CODE


def patch(module: Any) -> None:
    trainer_class = module.Trainer
    trainer_class.__init__ = _wrap_init(trainer_class.__init__)
    trainer_class.fit = _wrap_fit(trainer_class.fit)
    trainer_class.validate = _wrap_evaluation(trainer_class.validate)
    trainer_class.test = _wrap_evaluation(trainer_class.test)


def _wrap_init(init: Any) -> Any:
    @functools.wraps(init)
    def attached_init(trainer: Any, *args: Any, **kwargs: Any) -> None:
        lightning_ranks.let_lightning_start_ranks()
        init(trainer, *args, **kwargs)
        lightning_ranks.use_started_ranks(trainer)

    return attached_init


def _wrap_fit(fit: Any) -> Any:
    signature = inspect.signature(fit)

    @functools.wraps(fit)
    def attached_fit(trainer: Any, *args: Any, **kwargs: Any) -> Any:
        from recipe_worker.attach.lightning_callbacks import FitCallback

        job = current_job()
        # `Tuner.lr_find` and `Tuner.scale_batch_size` call `fit` for a trial, and then undo what it did.
        if not job or any(getattr(callback, "_early_exit", False) for callback in trainer.callbacks):
            return fit(trainer, *args, **kwargs)
        call = signature.bind(trainer, *args, **kwargs)
        lightning_ranks.refuse_other_shape(job, trainer)
        this_fit = begin_fit(job, call.arguments["model"])
        call.arguments["ckpt_path"] = this_fit.checkpoint or own_choice(job, call.arguments.get("ckpt_path"))
        if this_fit.checkpoint and "weights_only" in signature.parameters:
            call.arguments["weights_only"] = False  # The run wrote it, and it may hold a Hydra config.
        try:
            with _added(trainer, FitCallback(this_fit)):
                return fit(*call.args, **call.kwargs)
        except Exception as error:
            # Under ddp_spawn a stop arrives as an error, which the program might catch and carry on from.
            if getattr(error, "exit_code", None) == STOPPED_EXIT_CODE:
                raise SystemExit(STOPPED_EXIT_CODE) from None
            raise

    return attached_fit


def _wrap_evaluation(evaluate: Any) -> Any:
    @functools.wraps(evaluate)
    def attached_evaluation(trainer: Any, *args: Any, **kwargs: Any) -> Any:
        from recipe_worker.attach.lightning_callbacks import EvaluationCallback

        with _added(trainer, EvaluationCallback()):
            return evaluate(trainer, *args, **kwargs)

    return attached_evaluation


@contextlib.contextmanager
def _added(trainer: Any, callback: Any) -> Iterator[None]:
    """Ours comes before ModelCheckpoint, so that a step is reported before its checkpoint is."""
    savers = trainer.checkpoint_callbacks
    trainer.callbacks.insert(trainer.callbacks.index(savers[0]) if savers else len(trainer.callbacks), callback)
    try:
        yield
    finally:
        trainer.callbacks = [other for other in trainer.callbacks if other is not callback]
