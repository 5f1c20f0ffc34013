"""A study in a journal file, which one process at a time has open."""

import random
from pathlib import Path
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.trial import Trial, TrialState


class Search:
    def __init__(
        self,
        journal: str,
        name: str,
        maximize: bool,
        space: list[dict[str, Any]],
        sampler: dict[str, Any],
        seed: int,
        reduction_factor: int,
    ) -> None:
        self.journal = Path(journal)
        self.space = {dimension["head"]: distribution(dimension) for dimension in space}
        self.sampler, self.seed, self.reduction_factor = sampler, seed, reduction_factor
        # A process that was killed while it wrote has left its lock behind.
        Path(f"{journal}.lock").unlink(missing_ok=True)
        self.storage = JournalStorage(JournalFileBackend(journal))
        self.study = optuna.create_study(
            storage=self.storage,
            study_name=name,
            sampler=self.sampler_for(0),
            direction="maximize" if maximize else "minimize",
            load_if_exists=True,
        )
        self.study_id = self.storage.get_study_id_from_name(name)

    def ask(self, number: int, fixed: dict[str, str] | None = None) -> list[Any]:
        """The value of each dimension for the next trial, which has this number."""
        self.study.sampler = self.sampler_for(number)
        if fixed is not None:
            self.study.enqueue_trial(fixed)
        trial = self.study.ask(self.space)
        return [trial.params[head] for head in self.space]

    def report(self, number: int, step: int, value: str, first_rung: int) -> bool:
        """Whether the trial is to be pruned. Values come as text, since JSON has no NaN."""
        self.study.pruner = optuna.pruners.SuccessiveHalvingPruner(
            min_resource=first_rung, reduction_factor=self.reduction_factor
        )
        trial = self.trial(number)
        trial.report(float(value), step)
        return trial.should_prune()

    def tell(self, number: int, notes: dict[str, str], value: float | None = None) -> None:
        """A trial without a value counts as pruned. A sampler ignores a failed one, and would try its region again."""
        trial = self.trial(number)
        for key, note in notes.items():
            trial.set_user_attr(key, note)
        self.study.tell(trial, value, TrialState.PRUNED if value is None else TrialState.COMPLETE)

    def trial(self, number: int) -> Trial:
        return Trial(self.study, self.storage.get_trial_id_from_study_id_trial_number(self.study_id, number))

    def sampler_for(self, number: int) -> optuna.samplers.BaseSampler:
        """Each trial has a seed of its own, so that a resumed search goes on just as an unbroken one would."""
        name = self.sampler["name"]
        # A quasi-random sequence covers the space only if all its points are scrambled alike.
        seed = self.seed if name == "QMCSampler" else random.Random(f"{self.seed} {number}").getrandbits(31)
        sampler: optuna.samplers.BaseSampler = getattr(optuna.samplers, name)(**self.sampler["options"], seed=seed)
        return sampler


def distribution(dimension: dict[str, Any]) -> BaseDistribution:
    if dimension["kind"] == "choice":
        return CategoricalDistribution(dimension["values"])
    low, high, log, step = dimension["low"], dimension["high"], dimension["log"], dimension.get("step")
    if dimension["kind"] == "int":
        return IntDistribution(low, high, log=log, step=step or 1)
    return FloatDistribution(low, high, log=log, step=step)
