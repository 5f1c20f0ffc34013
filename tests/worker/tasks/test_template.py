import random

import pytest
from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import OmegaConf

from recipe_worker import UserError, late, template
from recipe_worker.tasks.arguments import as_overrides

PIECES = [
    "${",
    "}",
    "\\",
    "\\",
    "'",
    '"',
    ",",
    " ",
    "a",
    "1",
    ".",
    "e",
    "[",
    "]",
    "{",
    ":",
    "$",
    "é",
    "null",
    "no",
    "=",
]
ATOMS = [
    "1",
    "-2",
    "1_000",
    "007",
    "1e3",
    "1.",
    ".5",
    "1.5E-3",
    "inf",
    "null",
    "True",
    "a b",
    "x/y.z",
    "a:b",
    "a\\,b",
    "''",
]


@pytest.fixture
def resolvers(monkeypatch, tmp_path):
    monkeypatch.setenv("SET", "7")
    monkeypatch.setenv("LIST", "[1, a b, {k: 2.0}]")
    monkeypatch.delenv("UNSET", raising=False)
    return late.job_resolvers(tmp_path, lambda: None)


def random_text(rng):
    return "".join(rng.choices(PIECES, k=rng.randint(0, 6)))


def random_interpolation(rng, depth=0):
    def argument():
        nested = [] if depth > 1 else [random_interpolation(rng, depth + 1)]
        quoted = template.as_template(random_text(rng), "'")
        embedded = [form.format(inner) for inner in nested for form in ("{}", "p/{}", "'<{}>'", "[{}, 2]")]
        return rng.choice(["", " "]) + rng.choice([rng.choice(ATOMS), quoted, *embedded]) + rng.choice(["", " "])

    return rng.choice(
        [
            "${oc.env:SET}",
            "${oc.decode:${oc.env:LIST}}",
            f"${{oc.env:UNSET,{argument()}}}",
            f"${{oc.decode:${{oc.env:UNSET,{rng.choice(ATOMS)}}}}}",
        ]
    )


def test_late_values_mean_what_they_mean_to_omegaconf(resolvers):
    rng = random.Random(1)
    compared = 0
    for _ in range(600):
        text = rng.choice(["", "a ", "\\\\", "\\${x} "]) + random_interpolation(rng) + rng.choice(["", "", "\\", "}"])
        try:
            expected = OmegaConf.to_container(OmegaConf.create({"key": text}), resolve=True)["key"]
        except Exception:
            continue
        assert repr(late.fill_all(text, resolvers)) == repr(expected), text
        compared += 1
    assert compared > 500


def test_escaped_text_reads_back_unchanged_here_and_in_omegaconf(resolvers):
    rng = random.Random(2)
    for text in (random_text(rng) for _ in range(400)):
        for written in (template.as_template(text), f"${{oc.env:UNSET,{template.as_argument(text)}}}"):
            assert late.fill_all(written, resolvers) == text, written
            assert OmegaConf.create({"key": written}).key == text, written


def test_overrides_read_back_unchanged_in_hydra():
    rng = random.Random(3)
    values = [random_text(rng) for _ in range(300)] + [1e-8, None, True, "", [], {}, [1, "a b", {"k": [1.0, "1"]}]]
    for value in values:
        (override,) = OverridesParser.create().parse_overrides(as_overrides({"a": {"b": value}}))
        read = OmegaConf.to_container(OmegaConf.create({"key": override.value()}), resolve=True)["key"]
        assert (override.key_or_group, repr(read)) == ("a.b", repr(value))


def test_overrides_read_back_unchanged_in_omegaconfs_from_cli():
    config = {"a": {"b": "007", "c": "no", "d": "it's, here", "e": 1e-8, "f": None}, "g": [1, "x y", {"k": "1e3"}]}
    assert OmegaConf.to_container(OmegaConf.from_cli(as_overrides(config))) == config


def test_a_default_that_is_not_used_need_not_be_fillable(resolvers):
    assert late.fill_all("${oc.env:SET,${oc.env:UNSET}}", resolvers) == "7"


def test_one_error_names_every_value_that_cannot_be_filled(resolvers):
    with pytest.raises(UserError) as failure:
        late.fill_all({"a": ["x${oc.env:UNSET}"], "b": "${cluster:data}", "c": "${mul:2,3}", "d": "${oops"}, resolvers)
    assert str(failure.value).splitlines() == [
        "a.0: cannot fill x${oc.env:UNSET}: the environment variable UNSET is not set in the job",
        "b: cannot fill ${cluster:data}: cluster has no value named data here (it has none)",
        "c: cannot fill ${mul:2,3}: there is no resolver named mul",
        "d: cannot fill ${oops: its text is malformed at character 7",
    ]
