"""A real Dask cluster of processes on the loopback address."""

import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from distributed import Client, LocalCluster
from support import assert_same, run_command, sample, write

import gpu_eval


@pytest.fixture(scope="module")
def client():
    settings = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    settings["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **settings) as cluster,
        Client(cluster) as client,
    ):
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
