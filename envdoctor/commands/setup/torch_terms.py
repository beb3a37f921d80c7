"""Put a chosen torch into the terms, with the packages that have to follow it."""

from __future__ import annotations

from typing import Iterable

from packaging.requirements import Requirement

from envdoctor.commands.setup import dates
from envdoctor.commands.setup.refusals import Refusal
from envdoctor.commands.setup.resolver import NO_DATE, Question, at_once
from envdoctor.commands.setup.terms import Terms
from envdoctor.commands.setup.torch_choice import TorchChoice
from envdoctor.knowledge.releases import dependencies_of, find_release
from envdoctor.model.fact import known
from envdoctor.model.patterns import Pattern
from envdoctor.model.snapshot import Python
from envdoctor.model.versions import minor, normal_name, satisfies
from envdoctor.model.wants import Want
from envdoctor.plan.simulate import PREDICTED
from envdoctor.plan.wheels import listed_wheel

_GPU_LIBRARY = Pattern(
    r"nvidia-(?!ml-py)|cuda-|(?:pytorch-)?triton$",
    matches=["nvidia-cublas-cu12", "cuda-bindings", "triton"],
    misses=["nvidia-ml-py", "tritonclient"],
    tested_with="match",
)


def apply(terms: Terms, torch: TorchChoice) -> list[str]:
    """Pin torch and its companions, whatever other packages require of them.

    Returns the GPU libraries that torch's build on the user's index requires.
    """
    matrix, release = terms.project.matrix, torch.build.torch
    for name, version in torch.versions.items():
        terms.pin(name, version, torch.why if name == "torch" else f"it goes with torch {release}")
        terms.overridden.add(name)
        terms.apart.discard(name)
    _drop_wheels_for_another_torch(terms, release)
    libraries = _gpu_libraries(terms, release)
    for name in {*libraries, *filter(_GPU_LIBRARY.compiled.match, terms.needs)}:
        terms.dates[name] = NO_DATE
        if name in libraries and terms.specifier(name):
            terms.bounds[name], terms.reasons[name] = "", f"torch {release} pins its own"
    _reveal_requirements(terms, release)
    for row in matrix.stack.bounds_beside(release):
        terms.require(row.name, row.versions, f"torch {release} needs it: {row.why}")
    if not matrix.releases[release].takes_numpy2(terms.project.target.platform.value.system):
        terms.require("numpy", "<2", f"torch {release} was built for NumPy 1")
    # Many packages import pkg_resources without requiring it, as `venv` used to add it.
    last = matrix.names.versions_with("pkg_resources")[-1]
    terms.add(Want("setuptools", f"<={last}", where="packages take it for granted"))
    follow(terms, torch, terms.wanted)
    return libraries


def follow(terms: Terms, torch: TorchChoice, packages: Iterable[str]) -> bool:
    """Take the packages that are tied to torch from its time. Returns whether any moved."""
    matrix, release, before = terms.project.matrix, torch.build.torch, terms.question()
    for name in filter(matrix.stack.follows_torch, packages):
        if not matrix.stack.works_beside(name, release):
            terms.left_out[name] = f"none of its releases loads beside torch {release}"
        if name in terms.bounds or name in terms.left_out:
            continue
        why = f"it has to follow torch {release}"
        rows = matrix.extensions.torch_pins(name, "")
        fitting = [
            each for row in rows if satisfies(release, row.torch) for each in row.versions[::-1]
        ]
        if fitting:
            allowed = [version for version in fitting if terms.allows(name, version)]
            terms.pin(name, (allowed or fitting)[0], why)
        elif torch.is_moved:
            question = Question(
                (), terms.python, terms.date and dates.end_of_torch(release, matrix)
            )
            newest = terms.project.resolver.newest({name: ""}, question).get(name)
            if newest:
                terms.pin(name, newest.version, why)
    return terms.question() != before


def take_listed_wheels(terms: Terms, torch: TorchChoice) -> bool:
    """Add the bounds that the extensions' prebuilt wheels need.

    An extension that setup has moved to a release with no such wheel moves on to one that has.
    Returns whether uv has to be asked again.
    """
    matrix, before = terms.project.matrix, terms.question()
    machine = torch.after._replace(python=known(Python("python", terms.python), PREDICTED))
    for name in sorted(terms.apart):
        asked = terms.needs[name].want
        if asked.url or not matrix.extensions.covers(asked):
            continue
        wants = [asked._replace(specifier=terms.specifier(name))]
        wants += [asked, Want(name)] if name in terms.bounds else []
        listed = (
            listed_wheel(matrix.extensions[name], each, (), machine, matrix) for each in wants
        )
        wheel = next(filter(None, listed), None)
        if wheel is None:
            continue
        if not terms.allows(name, wheel.version):
            terms.pin(name, wheel.version, f"it has a wheel for torch {torch.build.torch}")
        for needed in map(Requirement, wheel.also):
            why = f"the wheel of {name} {wheel.version} needs it"
            terms.require(normal_name(needed.name), str(needed.specifier), why)
    return terms.question() != before


def _drop_wheels_for_another_torch(terms: Terms, release: str) -> None:
    """Ask by name for each known package whose address is that of a wheel for another torch."""
    matrix = terms.project.matrix
    for name, need in terms.needs.items():
        want, extension = need.want, matrix.extensions[name]
        is_known = extension.known or name in matrix.names.surveyed(matrix.stack.module_of(name))
        if is_known and want.wheel_tags and want.built_for not in (None, minor(release)):
            terms.needs[name] = need._replace(want=want._replace(url=None, wheel_tags=None))
            terms.other_builds[name] = f"that wheel is for torch {want.built_for}"
            if not extension.only_repositories:
                terms.apart.discard(name)


def _reveal_requirements(terms: Terms, version: str) -> None:
    """Move the dates of what a later torch requires, all at once. uv would name one in a round."""
    release = find_release(terms.project.matrix.names, "torch", version)
    if release and release.date > terms.project.date.day:
        bounded = [each for each in dependencies_of(release, None) if each.specifier]
        at_once(lambda each: terms.reveal(*each), bounded)


def _gpu_libraries(terms: Terms, release: str) -> list[str]:
    """Return the GPU libraries that a release of torch requires."""
    question = Question([f"torch=={release}"], terms.python)
    answer = terms.project.resolver.resolve(question)
    return [] if isinstance(answer, Refusal) else list(filter(_GPU_LIBRARY.compiled.match, answer))
