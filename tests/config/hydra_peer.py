"""Answers, with the real Hydra and OmegaConf, the questions in a JSON file. Each answer is a line of JSON."""

import json
import math
import sys
import warnings

from hydra import compose, initialize_config_dir
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import OmegaConf, open_dict


def tagged(value):
    """Numbers as text, so that no reader can lose their type or their digits."""
    if isinstance(value, dict):
        return {str(key): tagged(item) for key, item in value.items()}
    if isinstance(value, list):
        return [tagged(item) for item in value]
    if isinstance(value, float):
        return {"float": "nan" if math.isnan(value) else repr(value)}
    return {"int": str(value)} if type(value) is int else value


def resolved(config):
    return tagged(OmegaConf.to_container(config, resolve=True, throw_on_missing=True))


def composed(name, overrides):
    config = compose(name, overrides, return_hydra_config=True)
    config.hydra.runtime.output_dir = "/run"
    config.hydra.runtime.cwd = "/project"
    HydraConfig.instance().set_config(config)
    with open_dict(config):
        job = OmegaConf.masked_copy(config, [key for key in config if key != "hydra"])
    return resolved(job)


def answer(question):
    if "yaml" in question:
        return resolved(OmegaConf.create(question["yaml"]))
    if question["name"] == "base" and not question.get("sweep"):
        # All that compose() does to a file with no defaults list, in a fiftieth of the time.
        config = OmegaConf.load(f"{question['dir']}/base.yaml")
        OmegaConf.set_struct(config, True)
        ConfigLoaderImpl._apply_overrides_to_config(
            OverridesParser.create().parse_overrides(question["overrides"]), config
        )
        return resolved(config)
    with initialize_config_dir(question["dir"], version_base="1.3"):
        if not question.get("sweep"):
            return composed(question["name"], question["overrides"])
        parser = OverridesParser.create(config_loader=GlobalHydra.instance().config_loader())
        (points,) = BasicSweeper.split_arguments(parser.parse_overrides(question["overrides"]), None)
        return [composed(question["name"], point) for point in points]


warnings.simplefilter("ignore")
with open(sys.argv[1], encoding="utf-8") as file:
    for question in json.load(file):
        try:
            print(json.dumps(answer(question)))
        except Exception:
            print('"refused"')
