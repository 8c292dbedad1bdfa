"""A machine with other users: GPUs that are busy, full or failing, and little memory to pin."""

import threading

import numpy as np
import pytest
from support import assert_same, checkpoints, on_gpu, sample, warned

import gpu_eval
from gpu_eval.cuda import availability
from gpu_eval.errors import RunError

BUSY, ILLEGAL_ADDRESS = 46, 700
RICH = {"by": "g", "baseline": "best", "metrics": "calibration"}


@pytest.fixture
def auto_takes_gpus(monkeypatch):
    monkeypatch.setattr("gpu_eval.engine.backends.STARTING_SECONDS", 0)


def in_a_new_thread(work):
    found = []
    thread = threading.Thread(target=lambda: found.append(work()))
    thread.start()
    thread.join()
    return found[0]


def test_only_the_chosen_devices_get_a_context(simulator, tmp_path):
    given = checkpoints(tmp_path, np.arange(600) * 7919)
    availability.self_check.cache_clear()
    in_a_new_thread(lambda: on_gpu(**given, **RICH, devices=[2, 1]))
    assert simulator.counters.contexts == {1, 2}


def test_the_callers_device_stays_current(simulator, cupy):
    with cupy.cuda.Device(2):
        on_gpu(sample(), devices=1)
        assert cupy.cuda.runtime.getDevice() == 2
    assert not in_a_new_thread(
        lambda: on_gpu(sample(), devices=1) and cupy.cuda.driver.ctxGetCurrent()
    )


def test_a_busy_gpu_is_called_busy_and_auto_uses_the_others(
    simulator, auto_takes_gpus, monkeypatch
):
    availability.self_check.cache_clear()

    def with_the_first_busy():
        monkeypatch.setitem(simulator.config.errors, 0, BUSY)
        with pytest.raises(gpu_eval.InputError, match="GPU 0 is busy") as refusal:
            on_gpu(sample())
        return str(refusal.value), gpu_eval.evaluate(sample())

    refusal, result = in_a_new_thread(with_the_first_busy)
    assert "nstall" not in refusal and "GPU 0 is busy" in result.manifest["backend_reason"]
    assert [device[:5] for device in result.manifest["devices"]] == ["GPU 1", "GPU 2"]


def test_a_full_gpu_is_called_full_and_auto_uses_the_others(
    simulator, auto_takes_gpus, monkeypatch
):
    from cudasim.state import memory_used

    availability.self_check.cache_clear()
    memory_used[1] += simulator.config.memory
    try:
        with pytest.raises(gpu_eval.InputError, match="GPU 1 is full") as refusal:
            on_gpu(sample(), devices=1)
        result = gpu_eval.evaluate(sample())
    finally:
        memory_used[1] -= simulator.config.memory
    assert "nstall" not in str(refusal.value)
    assert [device[:5] for device in result.manifest["devices"]] == ["GPU 0", "GPU 2"]


@pytest.fixture
def nothing_pinned(counters, monkeypatch, cupy):
    from gpu_eval.cuda import pinned

    monkeypatch.setattr(pinned, "_kept", [])
    monkeypatch.setattr(pinned, "_results", cupy.cuda.PinnedMemoryPool())
    cupy.get_default_pinned_memory_pool().free_all_blocks()
    return pinned


def test_buffers_are_pinned_when_needed_and_kept(nothing_pinned, counters, cupy):
    slot = nothing_pinned.SLOT_BYTES
    on_gpu({name: cupy.asarray(values) for name, values in sample().items()}, threads=16)
    assert counters.pinned < slot / 10
    on_gpu(sample(), threads=16)
    assert slot <= counters.pinned < 1.1 * slot
    counters.reset()
    on_gpu(sample(), threads=16)
    assert counters.pinned < slot / 10


def test_pinned_buffers_are_capped(nothing_pinned, monkeypatch):
    monkeypatch.setattr(nothing_pinned, "SLOT_BYTES", 256)
    on_gpu(sample(20_000), threads=200)
    assert 1 < len(nothing_pinned._kept) <= nothing_pinned.MOST_SLOTS


def test_the_callers_pinned_pool_is_left_alone(counters, cupy):
    cupy.cuda.alloc_pinned_memory(1 << 22)  # Goes straight back to the pool.
    on_gpu(sample())
    counters.reset()
    cupy.cuda.alloc_pinned_memory(1 << 22)
    assert counters.pinned == 0


def test_weights_go_up_without_a_pinned_copy(nothing_pinned, counters, monkeypatch):
    monkeypatch.setattr(nothing_pinned, "SLOT_BYTES", 1 << 12)
    on_gpu(sample(150_000, 1, share=0.01) | {"w": np.ones(150_000)}, weight="w", curve_points=0)
    assert counters.pinned < 150_000 * 8 / 4


def test_a_run_needs_no_pinned_memory_at_all(nothing_pinned, simulator, monkeypatch):
    monkeypatch.setattr(simulator.config, "pinnable", 0)
    data = sample() | {"g": np.arange(600) % 3}
    found = on_gpu(data, **RICH)
    assert found.backend == "cuda" and simulator.counters.pinned == 0
    assert_same(found, gpu_eval.evaluate(data, backend="cpu", **RICH))


@pytest.fixture
def failing_after(simulator, cupy, monkeypatch):
    """After so many launches, every device fails every call, as after an illegal access."""

    def arrange(launches):
        from gpu_eval.cuda import launch

        real, left = launch._kernel, iter(range(launches))

        def kernel(*arguments):
            if next(left, None) is None:
                simulator.config.errors.update(dict.fromkeys(range(3), ILLEGAL_ADDRESS))
            return real(*arguments)

        for device in range(3):
            availability.self_check(device, "float32")
        monkeypatch.setattr(launch, "_kernel", kernel)

    yield arrange
    simulator.config.errors.clear()


@pytest.mark.parametrize("launches", [0, 2, 9, 25, 60])
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_under_auto_the_cpu_takes_over(failing_after, auto_takes_gpus, tmp_path, launches):
    given = checkpoints(tmp_path, np.arange(600) * 7919) | RICH
    failing_after(launches)
    with pytest.warns(UserWarning, match="so the CPU took over"):
        found = gpu_eval.evaluate(**given, out=tmp_path / "out")
    assert found.backend == "cpu" and warned(found, "The GPU failed", "cudaErrorIllegalAddress")
    assert_same(found, gpu_eval.evaluate(**given, backend="cpu"))


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_gpu_that_was_asked_for_fails_the_run(failing_after):
    failing_after(2)
    with pytest.raises(RunError, match=r"The GPU failed .* use the cpu backend"):
        on_gpu(sample())


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_scores_on_a_gpu_that_fails_are_called_lost(failing_after, cupy):
    data = sample()
    data["m0"] = cupy.asarray(data["m0"])
    failing_after(2)
    with pytest.raises(RunError, match="so the CPU cannot take over"):
        gpu_eval.evaluate(data)


def test_a_failed_gpu_is_not_blamed_on_the_installation(simulator, cupy, monkeypatch):
    availability.self_check.cache_clear()
    monkeypatch.setattr(simulator.config, "errors", {1: ILLEGAL_ADDRESS})
    with pytest.raises(gpu_eval.InputError, match="GPU 1 has failed") as refusal:
        on_gpu(sample(), devices=1)
    assert "nstall" not in str(refusal.value)


def test_a_limit_on_the_pool_does_not_make_a_gpu_full(simulator, cupy, auto_takes_gpus):
    cupy.get_default_memory_pool().set_limit(32 << 20)
    try:
        assert gpu_eval.evaluate(sample()).manifest["devices"][0].startswith("GPU 0")
    finally:
        cupy.get_default_memory_pool().set_limit(0)


def test_a_bootstrap_that_no_gpu_holds_goes_to_the_cpu(cupy, auto_takes_gpus, monkeypatch):
    gpu_eval.evaluate(sample())  # The self-checks.
    monkeypatch.setattr("gpu_eval.cuda.backend.usable_memory", lambda device: 10_000)
    assert gpu_eval.evaluate(sample(), bootstrap=3).backend == "cpu"
    with pytest.raises(gpu_eval.InputError, match=r"fit on the GPU\. Use the cpu backend"):
        on_gpu(sample(), bootstrap=3)


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_single_call_falls_back_too(failing_after, auto_takes_gpus):
    data = sample()
    expected = gpu_eval.evaluate(data, scores="m0", backend="cpu").metrics["roc_auc"][0].as_py()
    failing_after(1)
    with pytest.warns(UserWarning, match="so the CPU took over"):
        assert gpu_eval.sklearn.roc_auc_score(data["y"], data["m0"]) == expected
