"""One plan for all findings: steps on the machine, one change of packages, and the other ways."""

from __future__ import annotations

from typing import Collection, Iterable, Iterator

from envdoctor.engine import Judgement
from envdoctor.knowledge.matrix import Matrix
from envdoctor.model.diagnosis import Alternative, Finding, Plan, Step
from envdoctor.model.snapshot import Snapshot
from envdoctor.model.versions import minor, numbers, public
from envdoctor.plan.change import Change, companion_pin, is_reinstall, keep_torch
from envdoctor.plan.commands import spell
from envdoctor.plan.search import Option, Search
from envdoctor.rules import BY_ID, hardware, install


def make_plan(
    snapshot: Snapshot, judgement: Judgement, matrix: Matrix, ignore: Collection[str] = ()
) -> Plan:
    search = Search(snapshot, matrix, ignore)
    keep = chosen = Option(Change(), judgement.loud)
    notes: list[str] = []
    if keep.about_packages and snapshot.python.known:
        keep = chosen = search.evaluate(keep_torch(snapshot, judgement.loud, matrix))
        if _worth_another_torch(keep, snapshot, matrix):
            obstacle = search.obstacle()
            best = None if obstacle else search.best(snapshot.python.value.version)
            if best and best.cost < keep.cost:
                chosen = best
            elif any(finding.id == install.cpu_build.id for finding in keep.findings):
                # Companions for the CPU would only be replaced again, together with torch.
                keep = chosen = Option(Change(), judgement.loud)
            if any(not finding.remedy for finding in chosen.about_packages):
                notes.append(obstacle or _what_would_do(chosen, search, snapshot, matrix))
        elif keep.about_packages:
            notes.append("This torch is not a release that the matrix knows: take its companions "
                         "from where it came from.")  # fmt: skip

    # The steps come from the findings that remain after the change, so they suit the new torch.
    steps = _unique(step for finding in chosen.findings for step in finding.remedy)
    steps += spell(chosen.change, snapshot, matrix)
    remaining = [finding for finding in chosen.findings if not finding.remedy]
    return Plan(
        commands=tuple(step.command for step in steps if step.command),
        steps=tuple(steps),
        changes=tuple(_changes(chosen.change, snapshot)),
        remaining=tuple(dict.fromkeys(finding.id for finding in remaining)),
        notes=(*notes, *_cautions(chosen.change, snapshot, matrix)),
        alternatives=tuple(_alternatives(keep, chosen, remaining, snapshot, matrix)),
    )


def _unique(steps: Iterable[Step]) -> list[Step]:
    """Each step once, and of those that set the mask only the last, which would undo the rest."""
    unique = list(dict.fromkeys(steps))
    undone = [step for step in unique if "CUDA_VISIBLE_DEVICES" in (step.command or "")][:-1]
    return [step for step in unique if step not in undone]


def _worth_another_torch(keep: Option, snapshot: Snapshot, matrix: Matrix) -> bool:
    """A nightly, vendor or newer torch is replaced for its own faults, never for a companion's."""
    torch = snapshot.torch.get()
    if torch and matrix.release(torch.version) is None:
        return any(BY_ID[finding.id].blames == "torch" for finding in keep.findings)
    return bool(keep.about_packages)


def _what_would_do(chosen: Option, search: Search, snapshot: Snapshot, matrix: Matrix) -> str:
    own = minor(snapshot.python.value.version)
    pythons = {python for release in matrix.releases.values() for python in release.python}
    newer = sorted((p for p in pythons if numbers(p) > numbers(own)), key=numbers)
    older = sorted((p for p in pythons if numbers(p) < numbers(own)), key=numbers, reverse=True)
    for python in (*newer, *older):
        option = search.best(python)
        if option and option.change.build and option.cost < chosen.cost:
            return (
                f"No build for Python {snapshot.python.value.version} clears everything. "
                f"With Python {python}, torch {option.change.build.label} "
                + ("leaves less." if option.about_packages else "does.")
            )
    return (
        f"No build in the matrix of {matrix.date} clears everything on this machine. "
        "Look for a newer one at pytorch.org, or build torch from source."
    )


def _changes(change: Change, snapshot: Snapshot) -> Iterator[str]:
    def now(name: str) -> str:
        package, torch = snapshot.package(name), snapshot.torch.get()
        if name == "torch" and torch:
            return f"torch {torch.version}"
        return package.label if package else ""

    for pin in change.pins:
        tag = f"+{change.build.variant}" if change.build and change.build.variant != "macos" else ""
        if now(pin.name) not in ("", f"{pin.name} {pin.version}{tag}"):
            yield f"{now(pin.name)} -> {pin.version}{tag}"
    numpy = snapshot.package("numpy")
    if change.numpy1 and numpy and numbers(numpy.version) >= (2,):
        yield f"{now('numpy')} -> 1.x"
    if change.triton:
        yield f"{now('triton')} -> {change.triton.lstrip('=~')}"


def _cautions(change: Change, snapshot: Snapshot, matrix: Matrix) -> Iterator[str]:
    build = change.build
    if build is None or not change.installs_torch or is_reinstall(change, snapshot):
        return
    installed = snapshot.package("torch")
    if snapshot.torch.known:
        yield "Rebuild or reinstall compiled extensions (detectron2, mmcv, flash-attn) afterwards."
    elif not snapshot.package("torchvision"):
        pin = companion_pin("torchvision", build, snapshot.python.value.version, matrix)
        tag = "" if build.pypi else f"+{build.variant}"
        if pin:
            yield f"If you need torchvision, add torchvision=={pin.version}{tag} to the command."
    if snapshot.torch.absent and build.variant == "cpu" and not hardware.has_nvidia_gpu(snapshot):
        yield "This is the CPU build, as no NVIDIA GPU was found; pytorch.org lists the others."
    if installed and installed.installer == "conda":
        yield "conda installed the present torch, and a later conda update may put it back."
    if snapshot.within("colab", "kaggle"):
        yield "Restart the runtime afterwards, if torch has been imported."


def _alternatives(
    keep: Option, chosen: Option, remaining: list[Finding], snapshot: Snapshot, matrix: Matrix
) -> Iterator[Alternative]:
    if chosen is not keep and not keep.blockers:
        ways = _unique(step for f in keep.findings for step in (*f.remedy, *f.workaround))
        if all(finding.remedy or finding.workaround for finding in keep.findings):
            steps = (*spell(keep.change, snapshot, matrix), *ways)
            torch = snapshot.torch.value.version
            same = chosen.change.build and chosen.change.build.torch == public(torch)
            yield Alternative(f"Or keep torch {torch if same else public(torch)}", steps)
    workarounds = _unique(step for finding in remaining for step in finding.workaround)
    if workarounds:
        yield Alternative("To work around what remains", tuple(workarounds))
