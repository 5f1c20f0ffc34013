"""What a live model, optimizer and scheduler say about themselves, for the `train_start` event."""

import platform
import sys
from typing import Any

from recipe_worker.job import process_group

_DTYPES = {"torch.float32": "fp32", "torch.bfloat16": "bf16", "torch.float16": "fp16", "torch.float64": "fp64"}
_WRAPPERS = ("_orig_mod", "_fsdp_wrapped_module", "_checkpoint_wrapped_module")


def describe(model: Any, optimizer: Any, scheduler: Any) -> dict[str, Any]:
    """Any of the three may be None, and `optimizer` may be a list."""
    fields: dict[str, Any] = {"versions": {"python": platform.python_version()}}
    if torch := sys.modules.get("torch"):
        fields["versions"]["torch"] = str(torch.__version__)
    if dist := process_group():
        fields["world_size"] = dist.get_world_size()
    names: dict[int, str] = {}
    if model is not None:
        model = _unwrapped(model)
        names = {id(parameter): _own_name(name) for name, parameter in model.named_parameters()}
        fields |= _model_fields(model, names)
    if optimizer is not None:
        optimizers = optimizer if isinstance(optimizer, list | tuple) else [optimizer]
        fields["optimizer_groups"] = _groups(optimizers, names)
    if scheduler is not None:
        fields["scheduler_steps"] = scheduler_length(scheduler)
    return fields


def scheduler_length(scheduler: Any) -> int | None:
    """How often a scheduler expects to be stepped, where it knows."""
    scheduler = getattr(scheduler, "scheduler", scheduler)  # Accelerate's wrapper.
    if stages := getattr(scheduler, "_schedulers", None):
        if not hasattr(scheduler, "_milestones"):  # ChainedScheduler: all stages run at once.
            return max(filter(None, map(scheduler_length, stages)), default=None)
        last = scheduler_length(stages[-1])
        return None if last is None else last + sum(scheduler._milestones[-1:])
    # Transformers' schedules are partial functions inside a LambdaLR.
    for function in getattr(scheduler, "lr_lambdas", ()):
        if steps := getattr(function, "keywords", {}).get("num_training_steps"):
            return int(steps)
    for attribute in ("T_max", "total_steps", "max_steps"):
        if steps := getattr(scheduler, attribute, None):
            return int(steps)
    # A LinearLR that rises is a warm-up, and a ConstantLR is one too: neither says how long the run is.
    decays = hasattr(scheduler, "power") or getattr(scheduler, "end_factor", 1) < getattr(scheduler, "start_factor", 0)
    return getattr(scheduler, "total_iters", None) if decays else None


def _unwrapped(model: Any) -> Any:
    while True:
        if hasattr(model, "_orig_mod"):
            model = model._orig_mod
        elif type(model).__name__ in ("DistributedDataParallel", "DataParallel"):
            model = model.module
        else:
            return model


def _own_name(name: str) -> str:
    return ".".join(part for part in name.split(".") if part not in _WRAPPERS)


def _model_fields(model: Any, names: dict[int, str]) -> dict[str, Any]:
    parameters = list(model.parameters())
    dtypes = {str(parameter.dtype) for parameter in parameters if parameter.is_floating_point()}
    configs = {_own_name(name): _config_of(module) for name, module in model.named_modules()}
    return {
        "trainable": [names[id(parameter)] for parameter in parameters if parameter.requires_grad],
        "parameters": sum(parameter.numel() for parameter in parameters),
        "modules": {name: config for name, config in configs.items() if config},
        "dtypes": {"parameters": sorted(_DTYPES.get(dtype, dtype) for dtype in dtypes)},
        **({"device": parameters[0].device.type} if parameters else {}),
    }


def _config_of(module: Any) -> dict[str, Any]:
    config = vars(module).get("config")
    if hasattr(config, "to_dict"):
        config = config.to_dict()
    items = config.items() if hasattr(config, "items") else getattr(config, "__dict__", {}).items()
    return {str(key): value for key, value in items if not str(key).startswith("_")}


def _groups(optimizers: list[Any] | tuple[Any, ...], names: dict[int, str]) -> list[dict[str, Any]]:
    groups = [group for optimizer in optimizers for group in optimizer.param_groups]
    return [
        {
            "lr": group.get("max_lr", group.get("initial_lr", group.get("lr"))) or 0.0,
            "weight_decay": group.get("weight_decay", 0.0),
            "parameters": [
                names.get(id(parameter), f"<parameter {position} of group {index}>")
                for position, parameter in enumerate(group["params"])
                if parameter.requires_grad
            ],
        }
        for index, group in enumerate(groups)
    ]
