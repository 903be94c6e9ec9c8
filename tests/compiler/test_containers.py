"""A container's limits on CPU time and memory, read from made-up control groups."""

import math
import sys

import numpy as np
import proclimits
import pytest

import fastnn as nn
from fastnn._compiler.memory import memory_limit
from fastnn._compiler.threads import container_quota

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="control groups are Linux's")

MiB = 2**20
MACHINE = 2**36
# For each version: the process's groups, what is mounted, and the files that every group has.
VERSIONS = {
    2: (
        "0::/class/student",
        {"": "cgroup2 cgroup2 rw"},
        {
            "cgroup.controllers": "cpu memory",
            "cpu.max": "max 100000",
            "memory.max": "max",
            "memory.current": MiB,
        },
    ),
    1: (
        "2:memory:/class/student\n1:cpu,cpuacct:/class/student",
        {"memory": "cgroup cgroup rw,memory", "cpu,cpuacct": "cgroup cgroup rw,cpu,cpuacct"},
        {
            "cpu.cfs_quota_us": -1,
            "cpu.cfs_period_us": 100000,
            "memory.limit_in_bytes": 2**63 - 4096,
            "memory.usage_in_bytes": MiB,
        },
    ),
}


def forget_limits():
    proclimits.clear_cache()
    container_quota.cache_clear()
    memory_limit.cache_clear()


@pytest.fixture
def contain(tmp_path, monkeypatch):
    """Puts the process in the group class/student, on a machine of 16 cores and 64 GiB."""

    def contain(version, limits):
        groups, mounts, usual = VERSIONS[version]
        mounted = []
        for name, kind in mounts.items():
            root = tmp_path / "cgroup" / name
            (root / "class/student").mkdir(parents=True)
            files = {f"{g}/{f}": usual[f] for g in (".", "class", "class/student") for f in usual}
            for path, text in (files | limits).items():
                (root / path).write_text(f"{text}\n")
            mounted.append(f"30 20 0:30 / {root} rw - {kind}")
        for constant, text in {
            "_PROC_SELF_CGROUP": groups,
            "_PROC_SELF_MOUNTINFO": "\n".join(mounted),
            "_PROC_MEMINFO": f"MemTotal: {MACHINE // 1024} kB",
            "_SYS_CPU_ONLINE": "0-15",
        }.items():
            (tmp_path / constant).write_text(text + "\n")
            monkeypatch.setattr(f"proclimits._cgroup.{constant}", tmp_path / constant)
        forget_limits()

    yield contain
    forget_limits()


@pytest.mark.parametrize(
    "version, limits, cores",
    [
        (2, {}, math.inf),
        (2, {"cpu.max": ""}, math.inf),
        (2, {"cpu.max": "100000 0"}, math.inf),
        (2, {"cpu.max": "50000 100000"}, 1),
        (2, {"cpu.max": "450000 100000"}, 4),
        (2, {"class/student/cpu.max": "300000 100000"}, 3),
        (2, {"class/cpu.max": "200000 100000", "class/student/cpu.max": "300000 100000"}, 2),
        (1, {}, math.inf),
        (1, {"cpu.cfs_quota_us": ""}, math.inf),
        (1, {"cpu.cfs_quota_us": 200000}, 2),
        (1, {"class/cpu.cfs_quota_us": 100000}, 1),
    ],
)
def test_the_tightest_quota_bounds_the_threads(contain, version, limits, cores):
    contain(version, limits)
    nn.set_num_threads(8)
    assert container_quota() == cores
    assert 1 <= nn.get_num_threads() <= cores


@pytest.mark.parametrize(
    "version, limits, size",
    [
        (2, {}, MACHINE),
        (2, {"memory.max": ""}, MACHINE),
        (2, {"memory.max": 2 * MACHINE}, MACHINE),
        (2, {"memory.max": 512 * MiB}, 512 * MiB),
        (2, {"class/memory.max": 256 * MiB, "class/student/memory.max": 512 * MiB}, 256 * MiB),
        (1, {}, MACHINE),
        (1, {"class/student/memory.limit_in_bytes": 512 * MiB}, 512 * MiB),
    ],
)
def test_the_tightest_memory_limit_counts(contain, version, limits, size):
    contain(version, limits)
    assert memory_limit() == size


def test_a_network_beyond_the_containers_memory_is_refused(contain):
    contain(2, {"class/memory.max": 128 * MiB})
    with pytest.raises(MemoryError, match="container has 0.1 GiB"):
        nn.Sequential([nn.Dense(5000)]).build(5000)
    assert nn.Sequential([nn.Dense(1500)]).predict(np.ones((1, 1500))).shape == (1, 1500)
