"""CUDA_VISIBLE_DEVICES, read as the driver reads it."""

from __future__ import annotations

import re
from typing import NamedTuple, Optional, Sequence


class Mask(NamedTuple):
    visible: tuple[int, ...]
    """Positions of the GPUs that remain, in CUDA's new order."""
    stopped_at: Optional[str] = None
    """The item that ended the list early."""
    repeated: bool = False
    """That item was a repeat, which hides every GPU."""
    lost: tuple[int, ...] = ()
    """GPUs that are named, but only after that item."""
    mended: str = ""
    """The list without repeats and without items that name nothing."""


def resolve(value: str, uuids: Sequence[Sequence[str]]) -> Mask:
    """Apply a mask to GPUs, each given as its own UUID and those of its MIG instances."""
    items = [item.strip() for item in value.split(",")]
    prefix = value[:4] if value.startswith(("GPU-", "MIG-")) else None

    def lookup(item: str) -> tuple[int, str] | None:
        if prefix is None:
            digits = re.match(r"\+?[0-9]{1,9}", item)
            index = int(digits.group()) if digits else len(uuids)
            return (index, "") if index < len(uuids) else None
        # Before driver 470, an instance was written MIG-<GPU's UUID>/<GPU instance>/<instance>.
        old_style = item.startswith("MIG-GPU-")
        wanted = item[4:].partition("/")[0] if old_style else item
        hits = [(i, u) for i, names in enumerate(uuids) for u in names if u.startswith(wanted)]
        if not item.startswith(prefix) or len(hits) != 1:
            return None
        return (hits[0][0], item) if old_style else hits[0]

    devices = [lookup(item) for item in items]
    mended = ",".join({device: item for item, device in zip(items, devices) if device}.values())
    visible: dict[int, None] = {}
    for position, device in enumerate(devices):
        if device is None:
            later = {d[0] for d in devices[position:] if d} - set(visible)
            return Mask(tuple(visible), items[position], lost=tuple(sorted(later)), mended=mended)
        if device in devices[:position]:
            return Mask((), items[position], repeated=True, mended=mended)
        visible[device[0]] = None
    return Mask(tuple(visible))
