"""The steps that change an extension's sources, so that they build with this torch for this GPU."""

from __future__ import annotations

from typing import Sequence

from envdoctor.installers import shell
from envdoctor.knowledge.matrix import Matrix
from envdoctor.model.diagnosis import Step
from envdoctor.model.snapshot import Snapshot
from envdoctor.model.versions import minor
from envdoctor.model.wording import count
from envdoctor.queries.dated_code import Unfit, unfit_in

_SED = ("sed", "-i", "-Ez", "--follow-symlinks")
"""With -z, GNU sed reads a file as one line, so that a pattern can span several."""
_ANY_ENCODING = {"LC_ALL": "C"}


def steps_for(folder: str, snapshot: Snapshot, matrix: Matrix) -> list[Step]:
    """Return the steps for a folder. No command is given unless commands can do all of them."""
    unfit = unfit_in(folder, snapshot, matrix)
    is_linux = snapshot.platform.value.system == "linux"
    if not is_linux or any(each.edit.replacement is None for each in unfit):
        return [_by_hand(each) for each in unfit]
    if not unfit:
        return []
    files = _files_of(unfit)
    # Copies beside the sources would be compiled by a script that takes `*.c*`.
    copy = f"sources-before-torch-{minor(snapshot.torch.value.version)}.tar"
    save = shell.line(snapshot, "tar", "-chf", copy, "--", *files)
    expressions = [f"s%{each.edit.pattern}%{each.edit.replacement}%g" for each in unfit]
    options = (word for expression in expressions for word in ("-e", expression))
    change = shell.run(snapshot, _ANY_ENCODING, *_SED, *options, "--", *files)
    advice = "; ".join(each.edit.advice for each in unfit)
    steps = {
        f"Keep a copy of {count(len(files), 'file')} of the project.": save,
        f"Edit the project's sources: {advice}.": change,
    }
    return [
        shell.runnable_step(text, shell.within(snapshot, folder, command))
        for text, command in steps.items()
    ]


def _by_hand(unfit: Unfit) -> Step:
    """Return the step that leaves one edit to the user."""
    return Step(f"In {', '.join(_files_of([unfit]))}, {unfit.edit.advice}.", blocks=True)


def _files_of(unfit: Sequence[Unfit]) -> list[str]:
    """Return the files that have to change, in order."""
    return sorted({place.file for each in unfit for place in each.places})
