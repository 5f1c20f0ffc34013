import functools
import random

import hydra.utils
import pytest
from omegaconf import OmegaConf

from recipe_worker import UserError, instantiate
from recipe_worker.instantiation import InstantiationError


@pytest.fixture(autouse=True)
def parts(tmp_path, monkeypatch):
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts/__init__.py").write_text("")
    (tmp_path / "parts/broken.py").write_text("import not_installed")
    (tmp_path / "parts/nets.py").write_text(
        "def record(*args, **kwargs): return ('called', args, kwargs)\n"
        "class Net:\n"
        "    def __init__(self, width): 1 / width\n"
        "    @classmethod\n"
        "    def make(cls, *args, **kwargs): return ('made', args, kwargs)\n"
    )
    monkeypatch.syspath_prepend(tmp_path)


def comparable(value):
    if isinstance(value, functools.partial):
        return ("partial", value.func, comparable(value.args), comparable(value.keywords))
    if isinstance(value, dict):
        return {key: comparable(item) for key, item in value.items()}
    return [comparable(item) for item in value] if isinstance(value, list | tuple) else value


def random_node(rng, depth=0):
    kind = rng.choice(["target", "target", "dict", "list", "leaf"]) if depth < 3 else "leaf"
    if kind == "leaf" and depth:
        return rng.choice([1, 2.0, "text", None, True])
    children = [random_node(rng, depth + 1) for _ in range(rng.randint(0, 3))]
    if kind == "list":
        return children
    node = dict(zip("abc", children, strict=False))
    if kind == "target":
        node["_target_"] = rng.choice(["parts.nets.record", "parts.nets.Net.make"])
        options = {"_partial_": rng.random() < 0.7, "_recursive_": rng.random() < 0.3}
        options["_args_"] = [random_node(rng, depth + 1)]
        node.update(item for item in options.items() if rng.random() < 0.3)
    return node


def test_any_tree_is_built_as_hydra_builds_it():
    rng = random.Random(1)
    for node in (random_node(rng) for _ in range(300)):
        assert comparable(instantiate(node)) == comparable(hydra.utils.instantiate(node, _convert_="all")), node


@pytest.mark.parametrize(
    ("args", "kwargs"),
    [((5,), {}), ((), {"a": {"y": 3}}), ((), {"_partial_": True}), ((), {"b": {"_target_": "parts.nets.record"}})],
)
def test_arguments_of_the_call_are_merged_as_hydra_merges_them(args, kwargs):
    node = {"_target_": "parts.nets.record", "_args_": [1, 2], "a": {"x": 1, "y": 2}}
    expected = hydra.utils.instantiate(node, *args, **kwargs, _convert_="all")
    assert comparable(instantiate(node, *args, **kwargs)) == comparable(expected)
    assert comparable(instantiate(OmegaConf.create(node), *args, **kwargs)) == comparable(expected)


def test_the_node_is_left_as_it_was():
    node = {"_target_": "parts.nets.record", "_args_": [1], "a": {"_target_": "parts.nets.record"}}
    before = repr(node)
    instantiate(node, b=1)
    assert repr(node) == before


@pytest.mark.parametrize(
    ("node", "kind", "message"),
    [
        (
            {"_target_": "parts.nets.Nett"},
            UserError,
            "model.0._target_: cannot find parts.nets.Nett: "
            "AttributeError: 'parts.nets' has no attribute 'Nett'. Did you mean Net?",
        ),
        (
            {"_target_": "parts.net.Net"},
            UserError,
            "model.0._target_: cannot find parts.net.Net: "
            "ModuleNotFoundError: No module named 'parts.net'. Did you mean nets?",
        ),
        ({"_target_": "parts.nets"}, UserError, "model.0._target_: parts.nets cannot be called: it is of type module"),
        (
            {"_target_": "parts.broken.Net"},
            InstantiationError,
            "model.0._target_: importing parts.broken.Net failed: ModuleNotFoundError: No module named 'not_installed'",
        ),
        (
            {"_target_": "parts.nets.Net", "widht": 1},
            UserError,
            "model.0: calling parts.nets.Net failed: "
            "TypeError: Net.__init__() got an unexpected keyword argument 'widht'",
        ),
        (
            {"_target_": "parts.nets.Net", "width": 0},
            InstantiationError,
            "model.0: calling parts.nets.Net failed: ZeroDivisionError: division by zero",
        ),
        ({"_target_": "dict", "_partial_": "yes"}, UserError, "model.0._partial_: must be true or false, not 'yes'"),
        ({"_target_": "builtins.dict", "_args_": 1}, UserError, "model.0._args_: must be a list, not 1"),
    ],
)
def test_a_mistake_is_named_by_its_path_and_pythons_own_error(node, kind, message):
    with pytest.raises(kind) as failure:
        instantiate({"model": [node]})
    assert str(failure.value).startswith(message)
