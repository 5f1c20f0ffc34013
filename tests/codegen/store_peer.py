"""Starts a program as far as Hydra, and composes its config with each list of overrides. Each answer is a line."""

import json
import os
import runpy
import sys
import warnings
from enum import Enum
from pathlib import Path

from hydra._internal.hydra import Hydra
from hydra.types import RunMode
from omegaconf import DictConfig, ListConfig, OmegaConf


def answer_all(hydra, config_name, *_args, **_kwargs):
    for overrides in questions:
        try:
            config = hydra.config_loader.load_configuration(config_name, overrides, RunMode.RUN)
            print(json.dumps({key: tagged(read(config, key)) for key in config if key != "hydra"}), flush=True)
        except Exception:
            print('"refused"', flush=True)
    os._exit(0)


def read(node, key):
    """As a program reads it. `to_container` would not convert a reference to its field's type."""
    return "???" if OmegaConf.is_missing(node, key) else node[key]


def tagged(value):
    if isinstance(value, DictConfig):
        return {str(key): tagged(read(value, key)) for key in value}
    if isinstance(value, ListConfig):
        return [tagged(read(value, index)) for index in range(len(value))]
    if isinstance(value, Enum):
        return value.name
    if type(value) in (int, float):
        return {type(value).__name__: repr(value)}
    return str(value) if isinstance(value, Path) else value


warnings.simplefilter("ignore")
program, questions = sys.argv[1], json.loads(sys.argv[2])
Hydra.run = answer_all
sys.argv, sys.path[0] = [program], os.getcwd()
runpy.run_path(program, run_name="__main__")
