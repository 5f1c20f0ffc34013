"""Starts a program as far as Hydra, and composes its config with each list of overrides. Each answer is a line."""

import json
import os
import runpy
import sys
import warnings
from pathlib import Path

from hydra._internal.hydra import Hydra
from hydra.types import RunMode
from omegaconf import OmegaConf


def answer_all(hydra, config_name, *_args, **_kwargs):
    for overrides in questions:
        try:
            config = hydra.config_loader.load_configuration(config_name, overrides, RunMode.RUN)
            values = OmegaConf.to_container(
                OmegaConf.masked_copy(config, list(config)[1:]), resolve=True, enum_to_str=True
            )
            print(json.dumps(tagged(values)), flush=True)
        except Exception:
            print('"refused"', flush=True)
    os._exit(0)


def tagged(value):
    if isinstance(value, dict):
        return {str(key): tagged(item) for key, item in value.items()}
    if isinstance(value, list):
        return [tagged(item) for item in value]
    if type(value) in (int, float):
        return {type(value).__name__: repr(value)}
    return str(value) if isinstance(value, Path) else value


warnings.simplefilter("ignore")
program, questions = sys.argv[1], json.loads(sys.argv[2])
Hydra.run = answer_all
sys.argv, sys.path[0] = [program], os.getcwd()
runpy.run_path(program, run_name="__main__")
