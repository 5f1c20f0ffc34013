"""The model, its optimizer and its data on this rank, and what one step does to them."""

from dataclasses import asdict
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor

from recipe_worker.data import TokenData
from recipe_worker.train.balance import Balance
from recipe_worker.train.batch import Batch, batch_of
from recipe_worker.train.config import DTYPE_NAMES, DTYPES, ModelConfig, Section, model_keys
from recipe_worker.train.experts import MixtureOfExperts
from recipe_worker.train.gradients import GradientControl
from recipe_worker.train.layers import on_recent_gpu
from recipe_worker.train.loss import IGNORED
from recipe_worker.train.model import Decoder
from recipe_worker.train.optimizer import AdamW, Schedule
from recipe_worker.train.parallel.context import positions_of
from recipe_worker.train.parallel.layout import Layout
from recipe_worker.train.parallel.passes import PipelinePasses, ShardedPasses
from recipe_worker.train.parallel.ranks import Ranks
from recipe_worker.train.solo import SoloPasses
from recipe_worker.train.streaming import StreamedAdamW


class Passes(Protocol):
    """Both give the mean loss over this rank's positions."""

    def train(self, batch: Batch, weight: Tensor) -> Tensor:
        """Leaves in `.grad` the gradient of the mean over all ranks, times `weight`."""

    def evaluate(self, batch: Batch) -> Tensor: ...


class StepResult(NamedTuple):
    """Still on the device."""

    loss: Tensor
    grad_norm: Tensor
    skipped: Tensor
    loss_scale: Tensor
    expert_imbalance: Tensor | None


class Trainer:
    """Its weights are unset until they are drawn or loaded."""

    def __init__(self, config: Section, ranks: Ranks, data: TokenData) -> None:
        self.config, self.ranks, self.data = config, ranks, data
        self.step, self.consumed_samples, self.max_steps = 0, 0, config["trainer"]["max_iter"]
        self.val_loss: float | None = None
        self.context_length: int = config["model"]["seq_length"]
        precision, compiled = config["trainer"]["precision"], config["trainer"]["compile"]
        self.dtype = DTYPES.get(precision, torch.bfloat16 if ranks.device.type == "cuda" else torch.float32)
        self._positions = positions_of(ranks.place["cp"], ranks.sizes["cp"], config["data"]["seq_length"])

        self.stages = _meta_stages(config, ranks)
        model = self.stages[0].config
        layout = Layout(model, ranks, self.dtype) if ranks.distributed else None
        home = torch.device("cpu") if model.offload_params else ranks.device
        for stage in self.stages:
            stage.set_positions(self._positions.to(ranks.device))
            if layout:
                layout.apply(stage, config["data"]["seq_length"], compiled)
            stage.to_empty(device=home)
        self.parameters: dict[str, Tensor] = dict(item for stage in self.stages for item in stage.named_parameters())

        optim = config["optim"]
        streamed = optim["offload"] == "per_layer"
        self.optimizer = (StreamedAdamW if streamed else AdamW)(
            self.parameters, optim, ranks.device if streamed else home
        )
        self.schedule = Schedule(optim["lr"], **optim["scheduler"])
        scaled = self.dtype == torch.float16
        self.gradients = GradientControl(self.parameters.values(), ranks, optim["clip_grad"], scaled)
        self._balance = None
        if model.moe_aux_loss_coeff:
            self._balance = Balance(model, config["data"], ranks, self.gradients.loss_scale)
            for block in (block for stage in self.stages for block in stage.blocks):
                assert isinstance(block.mlp, MixtureOfExperts)
                block.mlp.balance = self._balance
        self.passes: Passes
        if layout:
            kind = PipelinePasses if model.pp > 1 else ShardedPasses
            self.passes = kind(self.stages, layout, compiled, ranks.device)
        elif compiled and _has_fused_kernels(model, self.dtype, ranks.device):
            from recipe_worker.train.fused.passes import FusedPasses

            self.passes = FusedPasses(self.stages[0], self.dtype, ranks.device)
        else:
            self.passes = SoloPasses(self.stages[0], self.dtype, compiled, ranks.device)

    def train_step(self) -> StepResult:
        batch, loss_scale = self._batch("train", self.consumed_samples), self.gradients.loss_scale.clone()
        share = self._target_share([batch])
        loss = self._mean(self.passes.train(batch, loss_scale / share)) / share
        norm, correction = self.gradients.judge()
        self.advance()
        self.optimizer.step(self.schedule.at(self.step) / self.schedule.lr, correction)
        imbalance = self._balance.latest() if self._balance else None
        return StepResult(loss, norm, correction.found_inf, loss_scale, imbalance)

    def advance(self) -> None:
        """Counts a step and its samples as done."""
        self.step += 1
        self.consumed_samples += self.config["data"]["global_batch_size"]

    def validate(self, count: int) -> float:
        batches = [
            self._batch("validation", index * self.config["data"]["global_batch_size"]) for index in range(count)
        ]
        losses = torch.stack([self.passes.evaluate(batch) for batch in batches])
        return float(self._mean(losses.mean()) / self._target_share(batches))

    def weights(self) -> dict[str, Tensor]:
        return {f"model.{name}": parameter.detach() for name, parameter in self.parameters.items()}

    def tensors(self) -> dict[str, Tensor]:
        """All that a checkpoint's shards hold. Loading writes into them."""
        return self.weights() | {f"optimizer.{name}": moment for name, moment in self.optimizer.state().items()}

    def counters(self) -> Section:
        """The rest of the state, which is the same on every rank."""
        return {
            "step": self.step,
            "consumed_samples": self.consumed_samples,
            "val_loss": self.val_loss,
            "optimizer_steps": int(self.optimizer.steps),
            "scaler": self.gradients.state(),
        }

    def restore(self, counters: Section) -> None:
        self.step, self.consumed_samples = counters["step"], counters["consumed_samples"]
        self.val_loss = counters["val_loss"]
        self.optimizer.steps.fill_(counters["optimizer_steps"])
        self.gradients.restore(counters["scaler"])

    def describe(self) -> Section:
        """What the live objects say, over all the stages of a pipeline."""
        modules = (item for stage in self.stages for item in stage.named_modules())
        configs = {name or "decoder": asdict(module.config) for name, module in modules if "config" in vars(module)}
        sizes = {name: value.numel() for name, value in self.parameters.items() if value.requires_grad}
        speaks = not any(index for axis, index in self.ranks.place.items() if axis != "pp")
        stages = list(filter(None, self.ranks.gather((configs, sizes, self.optimizer.groups) if speaks else None)))
        groups: dict[tuple[float, float], list[str]] = {}
        for group in (group for _, _, held in stages for group in held):
            groups.setdefault((group.lr, group.weight_decay), []).extend(group.parameters)
        return {
            "step": self.step,
            "max_steps": self.max_steps,
            "scheduler_steps": self.schedule.max_steps,
            "optimizer_groups": [
                {"lr": lr, "weight_decay": decay, "parameters": names} for (lr, decay), names in groups.items()
            ],
            "trainable": [name for _, held, _ in stages for name in held],
            "parameters": sum(sum(held.values()) for _, held, _ in stages),
            "modules": {name: config for held, _, _ in stages for name, config in held.items()},
            "dtypes": {
                "parameters": sorted({DTYPE_NAMES[parameter.dtype] for parameter in self.parameters.values()}),
                "compute": DTYPE_NAMES[self.dtype],
            },
            "world_size": self.ranks.world_size,
            "device": self.ranks.device.type,
        }

    def _batch(self, split: Any, first: int) -> Batch:
        """This rank's share of the global batch that starts at sample `first`."""
        data = self.config["data"]
        count = data["global_batch_size"] // self.ranks.dp
        samples = self.data.samples(split, first + self.ranks.dp_rank * count, count)
        samples = samples.reshape(-1, data["micro_batch_size"], data["seq_length"] + 1)
        return batch_of(samples, data.get("format") == "chat", self._positions, self.ranks.device)

    def _target_share(self, batches: list[Batch]) -> Tensor | int:
        """The share of all ranks' positions that have a target. It makes a mean over positions one over targets."""
        if batches[0].documents is None:
            return 1
        return self._mean(torch.stack([(batch.targets != IGNORED).float().mean() for batch in batches]).mean())

    def _mean(self, loss: Tensor) -> Tensor:
        return self.ranks.total(loss) / self.ranks.stage_size


def _has_fused_kernels(model: ModelConfig, dtype: torch.dtype, device: torch.device) -> bool:
    return on_recent_gpu(device) and dtype != torch.float32 and not (model.num_experts or model.qk_norm)


def _meta_stages(config: Section, ranks: Ranks) -> list[Decoder]:
    """This rank's parts of the model, with no memory behind them yet."""
    parallel = {**config["parallel"], **ranks.sizes}
    parallel["etp"] = parallel["etp"] or parallel["tp"]
    numbers = range(ranks.place["pp"], parallel["pp"] * parallel["vpp"], parallel["pp"])
    recomputes = config["trainer"].get("activation_checkpointing", False)
    with torch.device("meta"):
        keys = {**model_keys(config), **parallel, "activation_checkpointing": recomputes}
        return [Decoder(number, **keys) for number in numbers]
