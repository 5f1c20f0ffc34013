"""`Trainer(callbacks=[RecipeCallback()])`, for Hugging Face Transformers."""

from pathlib import Path
from typing import Any

from transformers import TrainerCallback

from recipe_worker.frameworks import as_metrics, refuse_fresh_start, refuse_lone_ranks, retention
from recipe_worker.job import current_job, process_group
from recipe_worker.live import describe
from recipe_worker.reporter import Reporter
from recipe_worker.stopping import STOPPED_EXIT_CODE


class RecipeCallback(TrainerCallback):
    """Reports a training to recipe, and on a stop signal saves and exits. Outside recipe it does nothing."""

    def __init__(self) -> None:
        self._reporter = Reporter()
        self._trainings = 0
        self._unreported_step: int | None = None
        self._stopping = False

    def on_train_begin(self, args: Any, state: Any, control: Any, **live: Any) -> None:
        if not (job := current_job()):
            return
        refuse_lone_ranks(args.world_size, "On CPUs, set use_cpu=True in TrainingArguments")
        self._trainings += 1
        if self._trainings == 1:
            refuse_fresh_start(job, state.global_step, "resume_from_checkpoint")
        # The filter logs an average in place of a NaN, which would hide a diverged run from finiteLoss().
        args.logging_nan_inf_filter = False
        fields = describe(live["model"], live["optimizer"], live["lr_scheduler"])
        if args.bf16 or args.fp16:
            fields["dtypes"]["compute"] = "bf16" if args.bf16 else "fp16"
        if keep := args.save_total_limit:
            keep = max(keep, 2) if args.metric_for_best_model else keep  # The best one is never pruned.
        self._reporter.train_start(
            **fields,
            step=state.global_step,
            resumed_from=job.last_checkpoint if state.global_step else None,
            max_steps=state.max_steps,
            checkpoints=retention(job, args.output_dir, keep or None),
        )

    def on_step_end(self, args: Any, state: Any, control: Any, **live: Any) -> None:
        if not current_job():
            return
        self._report_step({})
        self._unreported_step = state.global_step
        if state.global_step >= state.max_steps:
            control.should_log = True
        elif self._reporter.should_stop():
            self._stopping = control.should_log = control.should_save = True
            control.should_evaluate = args.save_only_model = False
        if not control.should_log:
            self._report_step({})

    def on_log(self, args: Any, state: Any, control: Any, logs: dict[str, Any] | None = None, **live: Any) -> None:
        # A callback learns the loss only here, as the mean since the last log.
        self._report_step(logs or {})

    def on_evaluate(self, args: Any, state: Any, control: Any, metrics: Any = None, **live: Any) -> None:
        self._reporter.validation(state.global_step, **as_metrics(metrics or {}))

    def on_save(self, args: Any, state: Any, control: Any, **live: Any) -> None:
        if not current_job():
            return
        if dist := process_group():
            dist.barrier()  # Every rank writes into the folder.
        folder = Path(args.output_dir, f"checkpoint-{state.global_step}")
        if folder.exists():  # A hyperparameter search saves elsewhere.
            self._reporter.checkpoint(state.global_step, folder, resumable=not args.save_only_model)
        if self._stopping:
            # Were train() to return, the program would go on to evaluate and publish a half-trained model.
            self._reporter.train_end(state.global_step)
            raise SystemExit(STOPPED_EXIT_CODE)

    def on_train_end(self, args: Any, state: Any, control: Any, **live: Any) -> None:
        self._reporter.train_end(state.global_step, "finished")

    def _report_step(self, logs: dict[str, Any]) -> None:
        if self._unreported_step is not None:
            metrics = as_metrics(logs)
            lr = metrics.pop("learning_rate", None)
            self._reporter.step(self._unreported_step, logs.get("loss"), lr, logs.get("grad_norm"), **metrics)
            self._unreported_step = None
