"""The cores and memory that this process may really use, container limits included."""

import math
import os
from collections.abc import Iterator
from pathlib import Path

MEMORY_SHARE = 0.75  # Of what is available; the rest is for the page cache and the neighbours.
CGROUPS = Path("/sys/fs/cgroup")
MEMBERSHIP = Path("/proc/self/cgroup")


def _cgroup_folders(controller: str) -> Iterator[Path]:
    """This process's control group and its ancestors, under version 2 or version 1."""
    for line in _words(MEMBERSHIP):
        _, _, rest = line.partition(":")
        controllers, _, path = rest.partition(":")
        if not controllers or controller in controllers.split(","):
            group = Path(path.lstrip("/"))
            yield from (CGROUPS / controllers / level for level in (group, *group.parents))


def _words(path: Path) -> list[str]:
    try:
        return path.read_text().split()
    except OSError:
        return []


def _numbers(folder: Path, *names: str) -> list[int]:
    return [int(word) for name in names for word in _words(folder / name) if word.isdigit()]


def usable_cores() -> int:
    cores = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    for folder in _cgroup_folders("cpu"):
        quota = _numbers(folder, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        if len(quota) == 2:
            cores = min(cores, math.ceil(quota[0] / quota[1]))
    return cores


def default_memory_limit() -> int:
    import psutil

    available = psutil.virtual_memory().available
    for folder in _cgroup_folders("memory"):
        limit = _numbers(folder, "memory.max", "memory.limit_in_bytes")
        used = _numbers(folder, "memory.current", "memory.usage_in_bytes")
        if limit and used:
            words = _words(folder / "memory.stat")
            stat = dict(zip(words[::2], words[1::2], strict=False))
            cache = sum(  # The system gives this back under pressure.
                int(stat.get(f"total_{name}", stat.get(name, 0)))
                for name in ("inactive_file", "active_file")
            )
            available = min(available, limit[0] - used[0] + cache)
    return max(int(available * MEMORY_SHARE), 1)
