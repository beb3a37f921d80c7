"""The steps that change an extension's sources, so that they build with this torch for this GPU."""

from __future__ import annotations

from typing import Sequence

from envdoctor.installers import shell
from envdoctor.knowledge.matrix import Matrix
from envdoctor.model.diagnosis import Step
from envdoctor.model.snapshot import Snapshot
from envdoctor.model.wording import count
from envdoctor.queries.dated_code import Unfit, unfit_in

_SAVE = ("tar", "--backup=numbered", "--no-unquote", "-cf", "sources-before-edits.tar")
"""Copies beside the sources would be compiled by a script that takes `*.c*`."""
_SED = ("sed", "-i", "-Ez")
"""With -z, GNU sed reads a file as one line, so that a pattern can span several."""
_ANY_ENCODING = {"LC_ALL": "C"}


def steps_for(folder: str, snapshot: Snapshot, matrix: Matrix) -> list[Step]:
    """Return the commands that edit a folder, and one step for what they cannot do.

    That step does not hold up the build, since only a compiler can tell for sure.
    """
    unfit = unfit_in(folder, snapshot, matrix)
    by_hand = [
        each
        for each in unfit
        if each.edit.replacement is None or snapshot.platform.value.system != "linux"
    ]
    by_sed = [each for each in unfit if each not in by_hand]
    steps = _commands(by_sed, folder, snapshot) if by_sed else []
    if by_hand:
        steps.append(Step(f"In {', '.join(_files_of(by_hand))}: {_advice(by_hand)}."))
    return steps


def _commands(unfit: Sequence[Unfit], folder: str, snapshot: Snapshot) -> list[Step]:
    """Return the steps that save some files, and edit them."""
    files = _files_of(unfit)
    expressions = [f"s%{each.edit.pattern}%{each.edit.replacement}%g" for each in unfit]
    options = (word for expression in expressions for word in ("-e", expression))
    save = shell.line(snapshot, *_SAVE, "--", *files)
    change = shell.run(snapshot, _ANY_ENCODING, *_SED, *options, "--", *files)
    steps = {
        f"Keep a copy of {count(len(files), 'file')} of the project.": save,
        f"Edit the project's sources: {_advice(unfit)}.": change,
    }
    return [
        shell.runnable_step(text, shell.within(snapshot, folder, command))
        for text, command in steps.items()
    ]


def _advice(unfit: Sequence[Unfit]) -> str:
    """Return the edits in words."""
    return "; ".join(each.edit.advice for each in unfit)


def _files_of(unfit: Sequence[Unfit]) -> list[str]:
    """Return the files that have to change, in order."""
    return sorted({place.file for each in unfit for place in each.places})
