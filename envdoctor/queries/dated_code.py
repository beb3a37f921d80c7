"""Which places in an extension's sources do not suit this torch or these GPUs."""

from __future__ import annotations

from typing import Sequence

from envdoctor.knowledge.extensions import SourceEdit
from envdoctor.knowledge.matrix import Matrix
from envdoctor.model import archs
from envdoctor.model.named_tuple import NamedTuple
from envdoctor.model.patterns import Pattern
from envdoctor.model.snapshot import DatedCode, Snapshot
from envdoctor.model.versions import numeric_part, satisfies
from envdoctor.queries import building

_ARCH_LIST_ENTRY = Pattern(
    r"\d+\.\d[af]?(?:\+PTX)?", matches={'"3.7+PTX;5.0"': "3.7+PTX"}, misses=["sm_50"]
)
_GENERATED_CODE = Pattern(
    r"(?<!arch=)(?:sm|compute)_\d+[af]?", matches={"arch=compute_70,code=sm_70": "sm_70"}
)
_ARCH_WITH_PTX = Pattern(
    r"arch[= ](?:sm|compute)_(\d+[af]?)(?![\w,])",
    matches={"'-arch=sm_60'": "60"},
    misses=["arch=compute_70,code=sm_70"],
)


class Unfit(NamedTuple):
    """The places in a folder that need one edit."""

    edit: SourceEdit
    places: Sequence[DatedCode]


def unfit_in(folder: str, snapshot: Snapshot, matrix: Matrix) -> list[Unfit]:
    """Return what has to change in a folder's sources before its build can work here."""
    tools = snapshot.build_tools.get()
    in_folder = [each for each in tools.dated_code if each.folder == folder] if tools else []
    edits = matrix.extensions.source_edits()
    about_archs = {edit.name for edit in edits if edit.sets_archs}
    fixed_archs = _archs_in([each for each in in_folder if each.what in about_archs])
    unfit = []
    for edit in edits:
        places = [each for each in in_folder if each.what == edit.name]
        if places and _is_needed(edit, fixed_archs, snapshot, matrix):
            unfit.append(Unfit(edit, places))
    return unfit


def _is_needed(
    edit: SourceEdit, fixed_archs: Sequence[str], snapshot: Snapshot, matrix: Matrix
) -> bool:
    """Whether a build with this torch, on this machine, needs an edit."""
    torch = snapshot.torch.value
    if edit.sets_archs:
        return _are_unfit(fixed_archs, snapshot, matrix)
    if edit.without_gpu:
        return torch.backend == "cuda" and snapshot.gpus.absent
    return bool(satisfies(numeric_part(torch.version), edit.torch))


def _archs_in(places: Sequence[DatedCode]) -> list[str]:
    """Return the GPU code that a script's own arch list or its flags for nvcc ask for."""
    text = " ".join(each.text for each in places)
    listed = archs.from_arch_list(";".join(_ARCH_LIST_ENTRY.findall(text)))
    with_ptx = (f"compute_{number}" for number in _ARCH_WITH_PTX.findall(text))
    return [*listed, *_GENERATED_CODE.findall(text), *with_ptx]


def _are_unfit(code: Sequence[str], snapshot: Snapshot, matrix: Matrix) -> bool:
    """Whether GPU code leaves a GPU out, or is for an arch that torch's CUDA has dropped."""
    cuda = snapshot.torch.value.cuda.get()
    if not (code and cuda):
        return False
    toolkit = matrix.toolkit(cuda)
    if toolkit and min(map(archs.target, code)) < min(map(archs.target, toolkit.sm.split())):
        return True
    gpus = building.usable_gpus(snapshot, matrix)
    return not all(archs.serving(code, gpu.capability.value) for gpu in gpus)
