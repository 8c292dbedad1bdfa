"""Numba is used where it repays its loading and, with an empty cache, its compiling too."""

import subprocess
import sys

import pytest
from support import sample

import gpu_eval
from gpu_eval.cli import main, warming
from gpu_eval.core.jit import warmth

GIGABYTE = 10**9


@pytest.fixture(autouse=True)
def cold(monkeypatch, tmp_path):
    """Only the markers are cold: Numba read its own settings when it was imported."""
    import numba  # noqa: F401

    monkeypatch.delenv("GPU_EVAL_NUMBA", raising=False)
    monkeypatch.setattr(warmth, "_folder", lambda: tmp_path / "cache")


def test_a_long_job_compiles_and_shorter_ones_then_gain():
    assert warmth.decide({"a": 5}, 2, GIGABYTE) == (False, True)
    assert warmth.decide({"a": 5}, 9, GIGABYTE).use
    assert warmth.decide({"a": 5}, 2, GIGABYTE).use
    assert not warmth.decide({"a": 5, "b": 5}, 2, GIGABYTE).use
    assert warmth.decide({"a": 5}, 0.1, GIGABYTE) == (False, False)
    assert warmth.decide({"a": 5}, 9, GIGABYTE // 10) == (False, False)


def test_other_code_or_another_processor_is_cold(monkeypatch):
    warmth.mark_warm("a")
    assert warmth.is_warm("a")
    monkeypatch.setattr(warmth, "_stamp", lambda: "other")
    assert not warmth.is_warm("a")


def test_the_work_asked_for_counts_and_the_doctor_warms(monkeypatch, capsys):
    def run(**options):
        data = sample(4000) | {"w": [1, 2] * 2000}
        return gpu_eval.evaluate(data, backend="cpu", threads=1, **options).manifest

    monkeypatch.setattr(warmth, "LOAD_SECONDS", 4e-4)  # Between the two jobs' savings.
    monkeypatch.setattr(warming, "TYPES", ["float32"])
    assert not run(weight="w")["numba"] and "doctor" in "".join(run(weight="w")["notices"])
    assert "doctor" not in "".join(run()["notices"])
    assert main(["doctor"]) == 0 and "every loop is in" in capsys.readouterr().out
    assert run(weight="w")["numba"] and not run()["numba"]


def test_deciding_against_numba_does_not_import_it(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    script = (
        "import sys; from gpu_eval.core.jit import warmth; "
        f"assert warmth.decide({{'a': 5}}, 2, {GIGABYTE}).only_if_warm; "
        "assert 'numba' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_cached_loops_load_without_numbas_compiler(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    script = (
        "import sys, numpy; from cpu_fallback.compiled import gaps; "
        "print(gaps.count(numpy.uint32([1, 1, 2]), 3), 'numba.np.linalg' in sys.modules)"
    )
    told = [subprocess.check_output([sys.executable, "-c", script], text=True) for _ in range(2)]
    assert told == ["[0 2 1] True\n", "[0 2 1] False\n"]
