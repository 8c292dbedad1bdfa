"""A real Dask cluster of processes on the loopback address."""

import os
import signal
import sys
import threading
import time
import types
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager

import numpy as np
import pytest
from support import assert_same, run_command, sample, write

import gpu_eval
from gpu_eval.engine import machine
from gpu_eval.engine.workers import cluster


@contextmanager
def start(**settings):
    from distributed import Client, LocalCluster

    settings |= {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    settings["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(protocol="tcp://", **settings) as local, Client(local) as client:
        yield client


@pytest.fixture(scope="module")
def client():
    with start(n_workers=2, threads_per_worker=1) as client:
        yield client


def test_same_result_with_relative_paths(client, evaluate, tmp_path, monkeypatch):
    data = sample(models=4) | {"m4": np.full(600, np.nan)}
    write(tmp_path / "labels.parquet", {"y": data.pop("y"), "g": [0, 1] * 300})
    for name, scores in data.items():
        write(tmp_path / f"preds/{name}.parquet", {"p": scores})
    monkeypatch.chdir(tmp_path)
    options = {"models": tmp_path / "preds/*", "by": "g", "baseline": "best"}
    found = evaluate("labels.parquet", scheduler=client, **options | {"models": "preds/*"})
    assert_same(found, evaluate("labels.parquet", **options))


def test_tasks_that_finish_together_keep_their_own_tables(client, evaluate, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "wait", lambda running, *_: wait(running))
    path = write(tmp_path / "a.parquet", sample(models=4) | {"g": [0, 1] * 300})
    options = {"by": "g", "baseline": "best"}  # Only the runner-up's slices are tested.
    assert_same(evaluate(path, scheduler=client, **options), evaluate(path, **options))


def test_the_command_takes_an_address(client, tmp_path):
    path = write(tmp_path / "a.parquet", sample())
    done = run_command(
        "run", path, "--scheduler", client.scheduler.address, "--out", tmp_path / "out"
    )
    assert done.returncode == 0, done.stderr
    assert_same(gpu_eval.load(tmp_path / "out"), gpu_eval.evaluate(path))


def test_a_worker_killed_midway_costs_only_its_task(client, evaluate, backend, tmp_path):
    path = write(tmp_path / "a.parquet", sample(20_000 if backend == "cpu" else 2000, 40))
    client.wait_for_workers(2)
    victim, finished_at_kill = next(iter(client.run(os.getpid).values())), []

    def kill_after_the_first_model():
        deadline = time.monotonic() + 60
        while (
            not (done := list(tmp_path.glob("out/.gpu-eval/*.zip"))) and time.monotonic() < deadline
        ):
            time.sleep(0.002)
        os.kill(victim, signal.SIGKILL)
        finished_at_kill.append(len(done))

    killer = threading.Thread(target=kill_after_the_first_model)
    killer.start()
    found = evaluate(path, scheduler=client, out=tmp_path / "out", bootstrap=20)
    killer.join()
    assert 0 < finished_at_kill[0] < 20
    assert_same(found, gpu_eval.evaluate(path, bootstrap=20))


def test_any_executor_will_do(evaluate, tmp_path):
    path = write(tmp_path / "a.parquet", sample())
    with ThreadPoolExecutor(2) as executor:
        assert_same(evaluate(path, scheduler=executor), evaluate(path))
        with pytest.raises(gpu_eval.InputError, match="give paths"):
            evaluate(sample(), scheduler=executor)


KILLER = """
def dask_setup(worker):
    import os
    from gpu_eval.engine.evaluate import Evaluator

    work = Evaluator.evaluate
    Evaluator.evaluate = lambda self, b: os._exit(1) if "m2" in b.names else work(self, b)
"""


def test_a_model_that_kills_its_worker_fails_alone(tmp_path, monkeypatch):
    import dask

    monkeypatch.setattr(cluster, "LEAST_TASKS", 4)  # Two models in each task.
    path = write(tmp_path / "a.parquet", sample(models=8))
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 0}),
        start(n_workers=1, threads_per_worker=4, preload=[KILLER]) as client,
        pytest.warns(UserWarning, match="m2"),
    ):
        found = gpu_eval.evaluate(path, scheduler=client)
    assert list(found.manifest["failures"]) == ["m2"]


@pytest.fixture(scope="module")
def unlimited():
    """Two workers without memory limits, in this process so that a test can alter them."""
    with start(n_workers=2, threads_per_worker=3, memory_limit=0, processes=False) as client:
        yield client


def test_workers_without_a_limit_share_their_node(unlimited, tmp_path, monkeypatch):
    monkeypatch.setattr(machine, "default_memory_limit", lambda: 4_000_000_000)
    path = write(tmp_path / "a.parquet", sample())
    for given, expected in [(None, 2_000_000_000), ("3GB", 3_000_000_000)]:
        manifest = gpu_eval.evaluate(path, scheduler=unlimited, memory_limit=given).manifest
        assert (manifest["memory_limit"], manifest["threads"]) == (expected, 3)


def test_plain_workers_on_one_node_take_different_gpus(simulator, tmp_path):
    def contexts():
        from cudasim import counters

        return sorted(counters.contexts)

    path = write(tmp_path / "a.parquet", sample(models=24))
    # Fresh workers, since a thread that has used a GPU is given back with that GPU current.
    with start(n_workers=2, threads_per_worker=1) as client:
        client.wait_for_workers(2)
        gpu_eval.evaluate(path, scheduler=client, backend="cuda", bootstrap=10)
        assert sorted(client.run(contexts).values()) == [[0], [1]]


def test_a_workers_own_gpu_is_only_preferred(unlimited, cupy, tmp_path, monkeypatch):
    from gpu_eval.cuda import availability

    def first_is_broken(device, dtype):
        if device == 0:
            raise availability.Unavailable("GPU 0 is broken.")

    path = write(tmp_path / "a.parquet", sample())
    monkeypatch.setitem(sys.modules, "dask_cuda", types.ModuleType("dask_cuda"))
    (device,) = gpu_eval.evaluate(path, scheduler=unlimited).manifest["devices"]
    assert device.startswith("GPU 0")
    monkeypatch.setattr(availability, "self_check", first_is_broken)
    manifest = gpu_eval.evaluate(path, scheduler=unlimited).manifest
    assert (manifest["backend"], manifest["backend_reason"]) == ("cpu", "GPU 0 is broken")
    for demand in ({"backend": "cuda"}, {"devices": 0}):
        with pytest.raises(gpu_eval.InputError, match="GPU 0 is broken"):
            gpu_eval.evaluate(path, scheduler=unlimited, **demand)


def test_a_worker_on_another_release_is_refused(unlimited, tmp_path, monkeypatch):
    ours = gpu_eval.__version__
    monkeypatch.setattr(gpu_eval, "__version__", "0.0.7")
    with pytest.raises(gpu_eval.InputError, match=f"has gpu-eval 0.0.7, .* gpu-eval {ours}"):
        gpu_eval.evaluate(write(tmp_path / "a.parquet", sample()), scheduler=unlimited)


def test_the_job_is_closed_in_every_worker(client, tmp_path):
    def open_jobs():
        from gpu_eval.engine.workers import remote

        return len(remote._open_jobs)

    gpu_eval.evaluate(write(tmp_path / "a.parquet", sample(models=8)), scheduler=client)
    assert not any(client.run(open_jobs).values())
