"""How much more memory this process can take."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

_LIBRARY_ADDRESSES = 2**29
"""The address space that numba and a few threads map, most of which they never touch."""

_CGROUP_FILES = (
    ("", "memory.max", "memory.current", "inactive_file"),
    ("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
)
"""For versions 2 and 1: the controller, the limit, the usage, and the cache that can be dropped."""


def free_bytes() -> int:
    """The least that the machine, the container and the process's own limits leave."""
    return max(0, min([psutil.virtual_memory().available, *left_by_cgroups(), *_left_by_rlimits()]))


def left_by_cgroups(root: Path = Path("/")) -> Iterator[int]:
    """What is left under each limit, in the process's control groups and all above them."""
    membership = root / "proc/self/cgroup"
    lines = membership.read_text().splitlines() if membership.exists() else []
    groups = dict(line.split(":", 2)[1:] for line in lines)
    for controller, limit, usage, cache in _CGROUP_FILES:
        group = Path(groups.get(controller, "/").lstrip("/"))
        for level in (group, *group.parents):
            folder = root / "sys/fs/cgroup" / controller / level
            with suppress(OSError, ValueError):  # The group is out of view, or its limit is "max".
                left = int((folder / limit).read_text()) - int((folder / usage).read_text())
                lines = (folder / "memory.stat").read_text().splitlines()
                yield left + int(dict(map(str.split, lines)).get(cache, 0))


def _left_by_rlimits() -> Iterator[int]:
    if sys.platform == "linux":
        process = psutil.Process()
        used = process.memory_info()
        for resource, taken in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
            if (limit := process.rlimit(resource)[0]) != psutil.RLIM_INFINITY:
                yield max(limit - taken - _LIBRARY_ADDRESSES, (limit - taken) // 4)
