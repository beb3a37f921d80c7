"""RAM, /dev/shm and disk, within a container's or a job's limits."""

from __future__ import annotations

import math
import os
import posixpath
import shutil
import sys
from typing import Iterator

from envdoctor.host.files import describe_error, read_optional
from envdoctor.host.this_process import usable_cores
from envdoctor.model.fact import Fact, absent, failed, known
from envdoctor.model.snapshot import Resources


def read(prefix: str, root: str = "/") -> Resources:
    """Return the RAM, the size of /dev/shm, the free disk at `prefix`, and the CPUs."""
    shm_folder = os.path.join(root, "dev/shm")
    shm: Fact[int] = absent("there is no /dev/shm")
    if os.path.isdir(shm_folder):
        shm = _space(shm_folder, "total")
    return Resources(
        ram=_ram(root),
        shm=shm,
        disk_free=_space(prefix, "free"),
        cpus=_cpus(root),
    )


def _cpus(root: str) -> Fact[int]:
    """Return the number of CPUs that this process may use: all that it sees, or its quota."""
    seen = usable_cores()
    quota = min(_cpu_quotas(root), default=seen)
    return known(quota, "the cgroup's limit") if quota < seen else known(seen, "this process")


def _cpu_quotas(root: str) -> Iterator[int]:
    """Yield the CPU quota of each cgroup that has one, rounded up to whole CPUs."""
    for folder in _cgroup_folders(root, "cpu"):
        words = _words_in(folder, "cpu.max")
        words = words or _words_in(folder, "cpu.cfs_quota_us", "cpu.cfs_period_us")
        if len(words) == 2 and all(word.isdigit() and int(word) for word in words):
            quota, period = map(int, words)
            yield math.ceil(quota / period)


def _total_ram() -> int:
    """Return the bytes of physical memory in this machine."""
    if sys.platform == "win32":
        import psutil  # Elsewhere its import would be a fifth of a whole check.

        return psutil.virtual_memory().total
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


def _space(path: str, field: str) -> Fact[int]:
    """Return the `total` or the `free` bytes of the file system that holds a path."""
    try:
        return known(getattr(shutil.disk_usage(path), field), path)
    except OSError as error:
        return failed(f"the space in {path} cannot be read: {describe_error(error)}")


def _ram(root: str) -> Fact[int]:
    """Return the bytes of memory that this process may use: all, or a cgroup's limit."""
    try:
        total = _total_ram()
    except OSError as error:
        return failed(f"the size of the RAM cannot be read: {describe_error(error)}")
    except ImportError:
        return failed("the size of the RAM needs psutil, which envdoctor.pyz does not hold")
    limit = min(_memory_limits(root), default=total)
    if limit < total:
        return known(limit, "the cgroup's limit")
    return known(total, "this machine")


def _memory_limits(root: str) -> Iterator[int]:
    """Yield the memory limit of each cgroup that has one."""
    for folder in _cgroup_folders(root, "memory"):
        words = _words_in(folder, "memory.max", "memory.limit_in_bytes")
        yield from (int(word) for word in words if word.isdigit())


def _words_in(folder: str, *names: str) -> list[str]:
    """Return the words in those of these files that a cgroup has."""
    return [word for name in names for word in read_optional(f"{folder}/{name}").split()]


def _cgroup_folders(root: str, controller: str) -> Iterator[str]:
    """Yield the folders of this process's cgroup for a controller, and of those above it."""
    for line in read_optional(os.path.join(root, "proc/self/cgroup")).splitlines():
        _, _, after_id = line.partition(":")
        controllers, _, group = after_id.partition(":")
        if not controllers:  # cgroup v2
            mount = ""
        elif controller in controllers.split(","):
            mount = controller
        else:
            continue
        parts = [part for part in group.split("/") if part]
        for depth in range(len(parts) + 1):
            yield posixpath.join(root, "sys/fs/cgroup", mount, *parts[:depth])
