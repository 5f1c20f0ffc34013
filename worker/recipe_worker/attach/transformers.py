"""Wraps the `Trainer` of Transformers. Our callbacks are imported when first used, as that package is mid-import."""

import functools
import inspect
from typing import Any

from recipe_worker.attach.fits import begin_fit, own_choice
from recipe_worker.job import current_job


def patch(module: Any) -> None:
    trainer_class = module.Trainer
    trainer_class.__init__ = _wrap_init(trainer_class.__init__)
    trainer_class.train = _wrap_train(trainer_class.train)


def _wrap_init(init: Any) -> Any:
    @functools.wraps(init)
    def attached_init(trainer: Any, *args: Any, **kwargs: Any) -> None:
        from recipe_worker.attach.transformers_callbacks import EvaluationCallback

        init(trainer, *args, **kwargs)
        trainer.add_callback(EvaluationCallback())

    return attached_init


def _wrap_train(train: Any) -> Any:
    signature = inspect.signature(train)

    @functools.wraps(train)
    def attached_train(trainer: Any, *args: Any, **kwargs: Any) -> Any:
        from recipe_worker.attach.transformers_callbacks import FitCallback, NothingLeft

        job, call = current_job(), signature.bind(trainer, *args, **kwargs)
        if not job or call.arguments.get("trial") is not None:  # A trial of `hyperparameter_search`.
            return train(trainer, *args, **kwargs)
        fit = begin_fit(job, trainer.model)
        chosen = call.arguments.get("resume_from_checkpoint")
        call.arguments["resume_from_checkpoint"] = checkpoint = fit.checkpoint or own_choice(job, chosen)
        callback = FitCallback(trainer, fit, checkpoint)
        trainer.add_callback(callback)
        try:
            try:
                output = train(*call.args, **call.kwargs)
            except NothingLeft:
                output = callback.pass_over()
            callback.finish()
            return output
        finally:
            trainer.remove_callback(callback)

    return attached_train
