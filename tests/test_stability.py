"""A program written against a release keeps working in every later one.

In `stable/`, `released-*.json` and `format-*` record releases and never change: if a test of them
fails, mend the product. `surface.txt` lists today's surface, so edit it with each addition.
"""

import argparse
import copy
import hashlib
import inspect
import json
import shutil
from pathlib import Path

import pytest
from surface import breaks, describe_commands, describe_function, describe_surface, subcommands

import gpu_eval
import gpu_eval.plot
import gpu_eval.sklearn
from gpu_eval.cli.parser import build_parser
from gpu_eval.metrics.schema import LATER_TABLES, TABLES
from gpu_eval.report.html import write_report

STABLE = Path(__file__).with_name("stable")
RELEASES = {  # Each file's SHA-256. `surface.py` says how to record a new release.
    "released-2e8c111.json": "4e0380e7399f2f6bc4815c236886db857183b3623ef249a17d362fcdef263311",
}


def describe(name, thing):
    if not inspect.isfunction(thing):
        return name
    bare = [p.replace(annotation=p.empty) for p in inspect.signature(thing).parameters.values()]
    return f"{name}{inspect.Signature(bare)}"


def public_surface():
    for module in (gpu_eval, gpu_eval.sklearn, gpu_eval.plot):
        yield from (describe(f"{module.__name__}.{n}", getattr(module, n)) for n in module.__all__)
    result = gpu_eval.load(STABLE / "format-1")
    for owner in (result, result.check("roc_auc>0")):
        for name in (name for name in dir(owner) if not name.startswith("_")):
            yield describe(f"{type(owner).__name__}.{name}", getattr(type(owner), name, None))
    for name, parser in subcommands(build_parser()).items():
        yield " ".join(["gpu-eval", name, *sorted(parser._option_string_actions)])


def test_the_public_surface():
    assert list(public_surface()) == (STABLE / "surface.txt").read_text().splitlines()
    assert issubclass(gpu_eval.InputError, ValueError)


def test_format_1_opens_whole(tmp_path):
    result = gpu_eval.load(STABLE / "format-1")
    expected = json.loads((STABLE / "format-1.json").read_text())
    for name, schema in LATER_TABLES.items():
        assert getattr(result, name) == schema.empty_table()
    for name in set(TABLES) - set(LATER_TABLES):
        assert (
            expected[name]
            and getattr(result, name).select(list(expected[name])).to_pydict() == expected[name]
        )
    stored = json.loads((STABLE / "format-1/manifest.json").read_text())
    assert all(
        result.manifest[key] == stored[key] for key in stored.keys() - {"tables", "format_version"}
    )
    assert result.check(["roc_auc>=0.6 for best", "recall@max_f1>=0.1 on slices for good"])
    assert "good" in write_report(result, tmp_path).read_text() and "good" in repr(result)


def test_format_1_with_a_history_opens_whole(tmp_path):
    folder = shutil.copytree(STABLE / "format-1-history", tmp_path / "nightly")
    expected = json.loads((STABLE / "format-1-history.json").read_text())
    history = gpu_eval.load(folder).history
    assert history.select(list(expected["history"])).to_pydict() == expected["history"]
    for number, stored in enumerate(expected["runs"], 1):
        run = gpu_eval.load(folder, run=number)
        tables = {name: getattr(run, name) for name in TABLES} | {"checks": run.verdict.table}
        for name, columns in stored.items():
            assert tables[name].select(list(columns)).to_pydict() == columns
    assert not gpu_eval.load(folder).check("roc_auc>=previous for best", against_last=True)


@pytest.fixture(scope="module")
def today():
    return describe_surface()


def test_the_records_of_releases_never_change():
    found = {
        # As text, so that a checkout's line endings do not matter.
        path.name: hashlib.sha256(path.read_text().encode()).hexdigest()
        for path in STABLE.glob("released-*")
    }
    assert found == RELEASES


@pytest.mark.parametrize("release", RELEASES)
def test_todays_surface_includes_each_released_one(today, release):
    found = list(breaks(json.loads((STABLE / release).read_text()), today))
    assert not found, "\n".join([f"This breaks programs written against {release}:", *found])


# The rest shows that the check can tell a break from an addition.


@pytest.mark.parametrize(
    ("later", "complaint"),
    [
        (lambda data, model=None, *, beta=1.0, seed=0: 0, None),
        (lambda data, model=None, seed=0, *, beta=1.0: 0, None),
        (lambda data=None, model=None, beta=1.0: 0, None),
        (lambda data, model=None: 0, "beta is gone"),
        (lambda table, model=None, *, beta=1.0: 0, "data is gone"),
        (lambda data, model=None, *, beta=2.0: 0, "beta > default: was 1.0, is 2.0"),
        (lambda data, seed=0, model=None, *, beta=1.0: 0, "model > position: was 1, is 2"),
        (lambda data, *, model=None, beta=1.0: 0, "by position is gone"),
        (lambda data, /, model=None, *, beta=1.0: 0, "by keyword is gone"),
        (lambda data, model, *, beta=1.0: 0, "model is now required"),
        (lambda data, model=None, *, beta=1.0, seed: 0, "seed is now required"),
    ],
)
def test_a_function_may_only_gain_what_is_optional(later, complaint):
    released = describe_function(lambda data, model=None, *, beta=1.0: 0)
    found = "\n".join(breaks(released, describe_function(later)))
    assert complaint in found if complaint else not found


class OwnAppend(argparse.Action):
    def __call__(self, parser, namespace, value, option_string=None):
        setattr(namespace, self.dest, [*(getattr(namespace, self.dest) or []), value])


class Join(argparse.Action):
    def __call__(self, parser, namespace, value, option_string=None):
        earlier = getattr(namespace, self.dest)
        setattr(namespace, self.dest, f"{earlier} and {value}" if earlier else value)


class OnlyOnce(argparse.Action):
    def __call__(self, parser, namespace, value, option_string=None):
        if getattr(namespace, self.dest):
            parser.error("given twice")
        setattr(namespace, self.dest, value)


def small_command(changes):
    """`changes` adds or replaces arguments; None removes one, and "last" moves it to the end."""
    arguments = {
        "source": {},
        "target": {},
        "--by": {"action": "append"},
        "--format": {"choices": ["csv", "json"], "default": "csv"},
        "--fresh": {"action": "store_true"},
        "--where": {},
    }
    for name, change in changes.items():
        arguments[name] = arguments.pop(name) if change == "last" else change
    parser = argparse.ArgumentParser()
    command = parser.add_subparsers().add_parser("copy")
    for name, settings in arguments.items():
        if settings is not None:
            command.add_argument(name, **settings)
    return describe_commands(parser)


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"--new": {}, "extra": {"nargs": "?"}}, None),
        ({"--format": {"choices": ["csv", "html", "json"], "default": "csv"}}, None),
        ({"--by": {"action": OwnAppend}, "--where": {"action": Join}}, None),
        ({"--where": None, "--filter": {}}, "--where is gone"),
        ({"--format": {"choices": ["csv"], "default": "csv"}}, "json is gone"),
        ({"--format": {"choices": ["csv", "json"], "default": "json"}}, "--format > default: was"),
        ({"--fresh": {}}, "takes_a_value: was False, is True"),
        ({"--where": {"action": "store_true"}}, "takes_a_value: was True, is False"),
        ({"--by": {"nargs": 1}}, "keeps every value is gone"),
        ({"--where": {"action": OnlyOnce}}, "repeating: is accepted is gone"),
        ({"source": "last"}, 'source: was "first", is "second"'),
        ({"extra": {}}, "copy first second is gone"),
        ({"--new": {"required": True}}, "copy first second is gone"),
    ],
)
def test_a_command_may_only_gain_what_is_optional(changes, complaint):
    found = "\n".join(breaks(small_command({}), small_command(changes)))
    assert complaint in found if complaint else not found


@pytest.mark.parametrize(
    "path",
    [
        "python > gpu_eval.load",
        "python > gpu_eval.InputError > bases > ValueError",
        "python > Result.curves",
        "python > Verdict.passed",
        "commands > gpu-eval doctor",
        "option_values > at > 'youden'",
        "option_values > metrics > 'ks'",
        "exit_statuses > a model failed",
        "tables > with weights > operating_points > tp",
        "manifest_keys > manifest.json > options > seed",
    ],
)
@pytest.mark.parametrize("doctoring", ["removed", "changed"])
def test_a_doctored_copy_of_the_surface_fails(today, path, doctoring):
    *parents, name = path.split(" > ")
    doctored = holder = copy.deepcopy(today)
    for parent in parents:
        holder = holder[parent]
    place = holder.index(name) if isinstance(holder, list) else name
    if doctoring == "removed":
        del holder[place]
    else:
        holder[place] = "something else"
    (complaint,) = breaks(today, doctored)
    assert name in complaint
    if doctoring == "removed":  # Seen from the other side, that is an addition.
        assert not list(breaks(doctored, today))
