"""The build of torch for a project: the one that it means, moved only as far as the GPU needs."""

from __future__ import annotations

from typing import Collection, Iterable, Mapping, NamedTuple, Optional, Sequence

from envdoctor.commands.setup.project import Project
from envdoctor.commands.setup.terms import NoSolution, merged
from envdoctor.knowledge.complete import platform_key
from envdoctor.knowledge.names import Answer
from envdoctor.knowledge.rows import Build, Release
from envdoctor.model.fact import UNSEEN, known
from envdoctor.model.snapshot import Gpu, Snapshot, Torch
from envdoctor.model.versions import cuda_variant, lower_bound, minor, numbers, satisfies
from envdoctor.model.wants import Want
from envdoctor.plan.change import Change
from envdoctor.plan.goal import Aim, Goal
from envdoctor.plan.search import Option, Search
from envdoctor.plan.simulate import PREDICTED, simulate
from envdoctor.queries import hardware, vendors


class Used(NamedTuple):
    """A module, or a name in it, that some code needs."""

    module: str
    name: Optional[str] = None


class Hints(NamedTuple):
    """What resolving has shown of the torch that a project's packages need."""

    specifiers: tuple[Want, ...] = ()
    used: tuple[Used, ...] = ()
    only_pypi: bool = False
    """PyTorch's own index cannot be reached."""


class TorchChoice(NamedTuple):
    """A build of torch, and why it is not the one that the project means."""

    build: Build
    versions: Mapping[str, str]
    """Those of torch and of each companion that has a release for it."""
    pythons: Sequence[str]
    meant: str
    """The release that the project's pins and its date give."""
    why: str
    after: Snapshot
    """The machine with this build."""

    @property
    def is_moved(self) -> bool:
        """Whether it is of another minor version than the project means."""
        return minor(self.build.torch) != minor(self.meant)


class TorchChooser:
    """Searches the matrix for a project's torch."""

    def __init__(self, project: Project, hints: Hints) -> None:
        self._project, self._hints, self._matrix = project, hints, project.matrix
        declared = [need.want for need in merged(project.needs.declared).values()]
        imported = sorted({each.distribution or "" for each in project.imports if each.is_main})
        self._ended = list(filter(self._matrix.stack.needs_an_older_torch, imported))
        """The imported packages that have no release for the later torches."""
        further = _in_further_files(project)
        self._allowed = self._releases_allowed_by(
            [*declared, *hints.specifiers, *map(Want, self._ended), *further]
        )
        of_the_date = [each for each in self._allowed if each.date <= project.date.day]
        self._meant = of_the_date[-1] if of_the_date else self._allowed[0]
        used = [Used(each.module, each.name) for each in project.imports]
        self._used = [each for each in {*used, *hints.used} if self._can_be_had(each)]
        wanted = {want.name for want in (*declared, *hints.specifiers)}
        wanted.update(each.distribution or "" for each in project.imports)
        wants = [Want(name) for name in self._matrix.companions if name in wanted]
        self._search = Search(Goal(Aim.NEAREST, self._start(), wants=wants), self._matrix)

    def choose(self, pythons: Sequence[str]) -> TorchChoice:
        """Return the best build for any of these Pythons. Raises NoSolution if none fits."""
        option = self._best(pythons)
        option = option and self._in_the_projects_variant(option, pythons)
        build = option.change.build if option else None
        if option is None or build is None:
            machine = ", ".join(map(hardware.describe, self._gpus())) or "this machine"
            raise NoSolution(
                f"No build of torch runs on {machine} with its driver and with Python "
                f"{' or '.join(pythons)}."
            )
        release = self._matrix.releases[build.torch]
        versions = {name: release.companion(name) or "" for name in self._matrix.companions}
        versions.update((pin.name, pin.version) for pin in option.change.pins)
        return TorchChoice(
            build,
            {name: version for name, version in versions.items() if version},
            [python for python in pythons if self._serves(build, python)],
            self._meant.torch,
            self._why(build),
            simulate(Change(build, option.change.pins), self._project.target, self._matrix),
        )

    def _gpus(self) -> Sequence[Gpu]:
        """Return the NVIDIA GPUs that the build is for."""
        target = self._project.target
        return hardware.judged_gpus(target) if hardware.has_nvidia_gpu(target) else ()

    def _start(self) -> Snapshot:
        """Return the machine with the torch that the project means, from which the search starts.

        With no GPU the search keeps the variant, so it is given PyPI's where no other can be had.
        """
        target, variant = self._project.target, UNSEEN
        if self._hints.only_pypi and not vendors.wanted_backend(target, self._matrix):
            builds = self._matrix.builds(platform_key(target.platform.value), self._meant.torch)
            variant = next((known(each.variant, PREDICTED) for each in builds if each.pypi), UNSEEN)
        return target._replace(torch=known(Torch(self._meant.torch, variant=variant), PREDICTED))

    def _releases_allowed_by(self, wants: Iterable[Want]) -> list[Release]:
        """Return the releases that meet torch's own want, and then as many of the others as can be.

        Raises NoSolution for a torch that is newer than all.
        """
        releases = sorted(self._matrix.releases.values(), key=lambda each: numbers(each.torch))
        for want in sorted(wants, key=lambda want: want.name != "torch"):
            fitting = [each for each in releases if self._accepts(want, each)]
            if want.name == "torch" and want.where and not fitting:
                fitting = self._nearest_to(want, releases)
            releases = fitting or releases
        return releases

    def _nearest_to(self, want: Want, releases: list[Release]) -> list[Release]:
        """Return the releases from the floor of a want that none meets, such as a nightly's."""
        floor = numbers(lower_bound(want.specifier) or "")[:2]
        later = [each for each in releases if numbers(each.torch) >= floor]
        if not later:
            raise NoSolution(
                f"{want.where} asks for {want}, and the newest torch that envdoctor knows is "
                f"{releases[-1].torch}."
            )
        return later[:1]

    def _accepts(self, want: Want, release: Release) -> bool:
        """Whether a want can be met beside a release of torch."""
        if self._project.is_of_torch(want.name):
            return bool(satisfies(_version_in(release, want.name), want.specifier))
        if not self._matrix.stack.works_beside(want.name, release.torch):
            return False
        pins = self._matrix.extensions.torch_pins(want.name, want.specifier)
        return not pins or any(satisfies(release.torch, pin.torch) for pin in pins)

    def _has(self, release: Release, used: Used) -> bool:
        """Whether a release and its companions are not known to lack something."""
        names = self._matrix.names
        version = _version_in(release, names.provider(used.module) or "torch")
        return names.has(version, *used) is not Answer.NO

    def _can_be_had(self, used: Used) -> bool:
        """Whether something is torch's or a companion's, in a release that the project allows."""
        is_of_torch = self._project.is_of_torch(self._matrix.names.provider(used.module))
        return is_of_torch and any(self._has(release, used) for release in self._allowed)

    def _best(self, pythons: Sequence[str]) -> Option | None:
        """Return the nearest build of the first kind that there is.

        A name that the code needs outweighs a pin, and also a warning about the GPU.
        """
        allowed = {release.torch for release in self._allowed}
        complete = {
            release.torch
            for release in self._matrix.releases.values()
            if all(self._has(release, used) for used in self._used)
        }
        every = set(self._matrix.releases)
        for kinds in ([allowed & complete, complete], [allowed, every]):
            options = [self._nearest(releases, pythons) for releases in kinds]
            best = min(filter(None, options), key=lambda option: option.cost, default=None)
            if best:
                return best
        return None

    def _in_the_projects_variant(self, option: Option, pythons: Sequence[str]) -> Option:
        """Return the same release for the CUDA that the project names, if that is as good.

        conda's CUDA says nothing of wheels, so it does not outweigh a build that PyPI has.
        """
        needs, build = self._project.needs, option.change.build
        variant = next((want.variant for want in needs.wants if want.name == "torch"), None)
        if variant is None and build and not build.pypi and needs.conda_cuda:
            variant = cuda_variant(lower_bound(needs.conda_cuda) or "")
        named = self._nearest([build.torch], pythons, variant) if build and variant else None
        return named if named and named.cost <= option.cost else option

    def _nearest(
        self, releases: Collection[str], pythons: Sequence[str], variant: str | None = None
    ) -> Option | None:
        """Return the best build of these releases, for any of these Pythons."""

        def is_allowed(build: Build) -> bool:
            """Whether a build is of these releases, and can be had."""
            is_asked_for = build.torch in releases and variant in (None, build.variant)
            is_served = build.pypi or not self._hints.only_pypi
            return is_asked_for and is_served and self._has_a_stand_in(build)

        def rank(option: Option) -> tuple[object, ...]:
            """Return what an option leaves undone, and then how far it is from what is meant."""
            build = option.change.build
            return (option.cost, build and self._search.distance(build))

        options = (self._search.best(python, is_allowed) for python in pythons)
        return min(filter(None, options), key=rank, default=None)

    def _has_a_stand_in(self, build: Build) -> bool:
        """Whether PyPI has a build's release with its companions, from which uv can resolve."""
        same_release = self._matrix.builds(build.platform, build.torch)
        return any(each.pypi and each.companions_on_pypi for each in same_release)

    def _serves(self, build: Build, python: str) -> bool:
        """Whether a build and the wanted companions have wheels for a Python."""
        search = self._search
        has_wheel = search.has_wheel(build, python) and search.suits_system(build, python)
        return has_wheel and search.switch_to(build, python) is not None

    def _why(self, build: Build) -> str:
        """Return why this build was taken."""
        gpus = " and the ".join(dict.fromkeys(map(hardware.describe, self._gpus())))
        lacking = sorted(
            ".".join(filter(None, u)) for u in self._used if not self._has(self._meant, u)
        )
        why = (
            f"the nearest build that suits the {gpus}"
            if gpus
            else "the nearest build for this machine"
        )
        if lacking and build.torch != self._meant.torch:
            why += f" and has {lacking[0]}"
        for name in self._ended:
            if self._matrix.stack.works_beside(name, build.torch):
                why += f", and that {name} works with"
        if self._project.described.python:
            why += f", on Python {self._project.described.python}"
        if self._hints.only_pypi:
            why += ", of PyPI's, as PyTorch's own index cannot be reached"
        return why


def _in_further_files(project: Project) -> list[Want]:
    """Return the bounds on torch and its companions that only an extra or a further file states.

    They count, if nothing else names one, for those that the main code imports. Where it imports
    none of them, the other files' imports decide.
    """
    if any(project.is_of_torch(want.name) for want in project.needs.wants):
        return []
    uses = [each for each in project.imports if project.is_of_torch(each.distribution)]
    imported = {each.distribution for each in [use for use in uses if use.is_main] or uses}
    first: dict[str, Want] = {}
    for want in project.needs.further:
        if want.name in imported and want.specifier:
            first.setdefault(want.name, Want(want.name, want.specifier))
    return list(first.values())


def _version_in(release: Release, name: str) -> str:
    """Return the version of torch, or of the companion that goes with it; empty if it has none."""
    return release.torch if name == "torch" else release.companion(name) or ""
