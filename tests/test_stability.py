"""What users may rely on in every later release. Add to these files; never take from them."""

import argparse
import inspect
import json
from pathlib import Path

import gpu_eval
import gpu_eval.plot
import gpu_eval.sklearn
from gpu_eval.cli.parser import build_parser
from gpu_eval.metrics.schema import TABLES
from gpu_eval.report.html import write_report

STABLE = Path(__file__).with_name("stable")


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
    (commands,) = (a for a in build_parser()._actions if isinstance(a, argparse._SubParsersAction))
    for name, parser in commands.choices.items():
        yield " ".join(["gpu-eval", name, *sorted(parser._option_string_actions)])


def test_the_public_surface():
    assert list(public_surface()) == (STABLE / "surface.txt").read_text().splitlines()
    assert issubclass(gpu_eval.InputError, ValueError)


def test_format_1_opens_whole(tmp_path):
    result = gpu_eval.load(STABLE / "format-1")
    expected = json.loads((STABLE / "format-1.json").read_text())
    for name in TABLES:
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
