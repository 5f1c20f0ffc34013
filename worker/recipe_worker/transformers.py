"""`Trainer(callbacks=[RecipeCallback()])`, for Hugging Face Transformers."""

from pathlib import Path
from typing import Any

from transformers import TrainerCallback

from recipe_worker import rehearsal
from recipe_worker.frameworks import as_metrics, job_unless_attached, refuse_fresh_start, refuse_lone_ranks, retention
from recipe_worker.job import Job, process_group
from recipe_worker.live import describe
from recipe_worker.reporter import Reporter
from recipe_worker.stopping import STOPPED_EXIT_CODE

_TIMINGS = ("_runtime", "_per_second", "_model_preparation_time")


class RecipeCallback(TrainerCallback):
    """A Transformers callback that reports training to `recipe`. On a stop signal, it saves a checkpoint and exits.

    It does nothing if `recipe` did not start the program.
    """

    def __init__(self) -> None:
        self._reporter = Reporter()
        self._trainings = 0
        self._offset = 0  # The run's step minus the trainer's own.
        self._unreported_step: int | None = None
        self._stopping = False

    @property
    def _job(self) -> Job | None:
        return job_unless_attached()

    def on_train_begin(self, args: Any, state: Any, control: Any, **live: Any) -> None:
        if not (job := self._job):
            return
        refuse_lone_ranks(args.world_size, "On CPUs, set use_cpu=True in TrainingArguments")
        fields = self._begin(job, state) | describe(live["model"], live["optimizer"], live["lr_scheduler"])
        # The filter logs an average in place of a NaN, which would hide a diverged run from finiteLoss().
        args.logging_nan_inf_filter = False
        if fields.get("scheduler_steps"):
            fields["scheduler_steps"] += self._offset
        if args.bf16 or args.fp16:
            fields["dtypes"]["compute"] = "bf16" if args.bf16 else "fp16"
        if name := args.metric_for_best_model:
            mode = "max" if args.greater_is_better else "min"
            fields["monitor"] = {"name": name if name.startswith("eval_") else f"eval_{name}", "mode": mode}
        self._reporter.train_start(
            **fields,
            step=self._offset + state.global_step,
            max_steps=self._offset + state.max_steps,
            checkpoints=retention(job, "transformers", args.output_dir, _kept(args)),
        )

    def on_step_end(self, args: Any, state: Any, control: Any, **live: Any) -> None:
        if not self._job:
            return
        self._report_step({})
        self._unreported_step = self._offset + state.global_step
        if rehearsal.is_on():
            control.should_log = True  # It compares every step's loss.
            rehearsal.preempt_if_due(self._job, self._unreported_step)  # The step is reported too late for that.
        if state.global_step >= state.max_steps:
            control.should_log = True
        elif self._reporter.should_stop():
            control.should_log = True
            self._on_stop_request(args, state, control)
        if not control.should_log:
            self._report_step({})

    def on_log(self, args: Any, state: Any, control: Any, logs: dict[str, Any] | None = None, **live: Any) -> None:
        # A callback learns the loss only here, as the mean since the last log.
        self._report_step(logs or {})

    def on_evaluate(self, args: Any, state: Any, control: Any, metrics: Any = None, **live: Any) -> None:
        if job := self._job:
            kind, values = evaluation_of(metrics or {})
            job.report(kind, step=self._offset + state.global_step, metrics=values)

    def on_predict(self, args: Any, state: Any, control: Any, metrics: Any = None, **live: Any) -> None:
        if self._job and (values := without_timings(metrics or {})):
            self._reporter.test(self._offset + state.global_step, **values)

    def on_save(self, args: Any, state: Any, control: Any, **live: Any) -> None:
        if not self._job:
            return
        if dist := process_group():
            dist.barrier()  # Every rank writes into the folder.
        step, folder = self._offset + state.global_step, Path(args.output_dir, f"checkpoint-{state.global_step}")
        if folder.exists():  # A hyperparameter search saves elsewhere.
            self._reporter.checkpoint(step, folder, resumable=not args.save_only_model)
        if self._stopping:
            # Were train() to return, the program would go on to evaluate and publish a half-trained model.
            self._reporter.train_end(step)
            raise SystemExit(STOPPED_EXIT_CODE)

    def on_train_end(self, args: Any, state: Any, control: Any, **live: Any) -> None:
        if self._job:
            is_early = control.should_training_stop and 0 < state.global_step < state.max_steps
            self._reporter.train_end(self._offset + state.global_step, "finished", stopped_early=is_early)

    def _begin(self, job: Job, state: Any) -> dict[str, Any]:
        """Gives more fields for `train_start`."""
        self._trainings += 1
        if self._trainings == 1:
            refuse_fresh_start(job, state.global_step, "resume_from_checkpoint")
        return {"resumed_from": job.last_checkpoint if state.global_step else None}

    def _on_stop_request(self, args: Any, state: Any, control: Any) -> None:
        control.should_evaluate = False
        self._save_and_stop(args, control)

    def _save_and_stop(self, args: Any, control: Any) -> None:
        """The Trainer does the saving, and `on_save` then exits."""
        self._stopping = control.should_save = True
        args.save_only_model = False

    def _report_step(self, logs: dict[str, Any]) -> None:
        if self._unreported_step is not None:
            metrics = as_metrics(logs)
            lr = metrics.pop("learning_rate", None)
            self._reporter.step(self._unreported_step, logs.get("loss"), lr, logs.get("grad_norm"), **metrics)
            self._unreported_step = None


def evaluation_of(metrics: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """The event for what `evaluate` gave. A program marks a test by its `metric_key_prefix`."""
    if any(name.startswith(("test_", "predict_")) for name in metrics):
        return "test", without_timings(metrics)
    return "validation", as_metrics(metrics)


def without_timings(metrics: dict[str, Any]) -> dict[str, Any]:
    return as_metrics(
        {name: value for name, value in metrics.items() if name != "epoch" and not name.endswith(_TIMINGS)}
    )


def _kept(args: Any) -> int | None:
    if args.save_strategy == "no":
        return 0
    if not args.save_total_limit or args.save_total_limit < 0:
        return None
    # The best one is never pruned.
    return max(args.save_total_limit, 2) if args.metric_for_best_model else args.save_total_limit
