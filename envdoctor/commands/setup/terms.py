"""What uv is asked for: the project's own words, and each change that setup has made to them."""

from __future__ import annotations

import contextlib
import copy
from typing import Iterable, Iterator, NamedTuple

from envdoctor.commands.setup import dates
from envdoctor.commands.setup.project import Project
from envdoctor.commands.setup.resolver import NO_DATE, Question, Release
from envdoctor.commands.setup.source_archives import SourceArchive
from envdoctor.model.needs import Declared, Origin
from envdoctor.model.versions import is_satisfiable, joined, lower_bound, numbers, satisfies
from envdoctor.model.wants import Want


class NoSolution(Exception):
    """No set of packages meets the project's requirements. The message is the cause."""


class OtherPythonNeeded(NoSolution):
    """A package that cannot be done without does not run on the chosen Python."""

    def __init__(self, message: str, specifier: str) -> None:
        super().__init__(message)
        self.specifier = specifier


class Need(NamedTuple):
    """A package that the project needs, with all that its lines say of it."""

    want: Want
    origin: Origin | None = None
    """None for a package that setup has added, which gives way in a conflict."""


class Terms:
    """The terms of a project's resolution. Each repair changes them, and records why."""

    def __init__(self, project: Project, python: str) -> None:
        self.project, self.python = project, python
        declared = (Declared(self._dated(want), origin) for want, origin in project.needs.declared)
        self.needs = merged(each for each in declared if not each.want.only_limits)
        limits = merged(each for each in project.needs.declared if each.want.only_limits)
        self.limits = {name: need.want.specifier for name, need in limits.items()}
        """The project's constraints."""
        self.bounds: dict[str, str] = {}
        """The specifiers that stand in place of the project's."""
        self.reasons: dict[str, str] = {}
        """Why each of `bounds` is there."""
        self.without_wheel: set[str] = set()
        """The packages that were moved as they had no wheel for the Python."""
        self.without_release: set[str] = set()
        """The packages that were left out as they have no release for the Python."""
        self.overridden = project.needs.overrides
        """The packages whose specifier holds whatever other packages require."""
        self.left_out: dict[str, str] = {}
        """The packages that cannot be had, each with the reason."""
        self.replaced: dict[str, str] = {}
        """The packages whose module another one brings, each with that one."""
        self.other_builds: dict[str, str] = {}
        """The packages that are not taken from the project's address, each with the reason."""
        self.apart = {name for name, need in self.needs.items() if self._is_apart(need.want)}
        """The packages that come from elsewhere than the user's indexes."""
        self.sources: dict[str, SourceArchive] = {}
        """The packages to build from their source archives."""
        self.newest_tried: set[str] = set()
        """The packages whose newest release was tried once, and is not to be tried again."""
        self.expected: set[str] = set()
        """The packages whose source was offered before anything needed it."""
        self.tried: set[tuple[str, str]] = set()
        """The packages and the specifiers that a lacking name has led to."""
        self.date: str | None = project.date.day
        self.dates = dates.before_new_majors(project.date.day, project.matrix.names)
        """Other dates for single packages."""
        self.dates.update((name, NO_DATE) for name, need in self.needs.items() if need.want.pin)

    def specifier(self, name: str) -> str:
        """Return the versions of a package that are asked for now."""
        if name in self.bounds:
            return self.bounds[name]
        asked = self.needs[name].want.specifier if name in self.needs else ""
        return joined(asked, self.limits.get(name, ""))

    def is_binding(self, name: str) -> bool:
        """Whether the project means its word on a package, and pip would not go on without it.

        A frozen list only records what somebody had installed, conflicts and private packages too.
        """
        need = self.needs.get(name)
        if need is None or need.want.conda or self.project.needs.is_frozen:
            return False
        return need.origin in (Origin.DEPENDENCY_FILE, Origin.SETUP)

    @property
    def absent(self) -> set[str]:
        """The packages that uv is not to look for, whoever requires them."""
        return {*self.left_out, *self.replaced, *self.apart}

    @property
    def wanted(self) -> dict[str, str]:
        """The specifier of each package that uv is asked for by name."""
        absent = self.absent
        return {name: self.specifier(name) for name in self.needs if name not in absent}

    @property
    def exclusions(self) -> list[str]:
        """The overrides that keep the absent packages out."""
        return [f"{name}; python_version < '0'" for name in sorted(self.absent)]

    def copy(self) -> Terms:
        """Return terms that can be changed without changing these."""
        other = copy.copy(self)
        vars(other).update((name, copy.copy(value)) for name, value in vars(self).items())
        return other

    @contextlib.contextmanager
    def keeping_pins(self) -> Iterator[None]:
        """Undo a block's changes if they rule out a version that the project pins."""
        before = self.copy()
        yield
        wants = (need.want for need in before.needs.values() if need.origin)
        pins = [(want.name, want.pin) for want in wants if want.pin]
        if any(before.allows(*pin) and not self.allows(*pin) for pin in pins):
            vars(self).update(vars(before))

    def question(self) -> Question:
        """Return these terms as uv takes them."""
        requirements = [_line(self.needs[name].want, each) for name, each in self.wanted.items()]
        bounded = {*self.limits, *self.bounds} - self.absent
        overrides = [name + self.specifier(name) for name in sorted(self.overridden - self.absent)]
        return Question(
            requirements,
            self.python,
            self.date,
            dict(self.dates),
            constraints=[name + self.specifier(name) for name in sorted(bounded)],
            overrides=[*overrides, *self.exclusions],
            sources={name: archive.requires or () for name, archive in self.sources.items()},
            stated=dict.fromkeys(self.project.needs.without_requirements, ()),
        )

    def add(self, want: Want) -> None:
        """Ask for a package that the project does not declare."""
        self.needs.setdefault(want.name, Need(self._dated(want)))
        if self._is_apart(want):
            self.apart.add(want.name)

    def take_from_address(self, want: Want) -> None:
        """Install a package from a want's address, in place of the index's release."""
        origin = self.needs[want.name].origin if want.name in self.needs else None
        self.needs[want.name] = Need(self._dated(want), origin)
        self.apart.add(want.name)
        for of_the_index in (self.sources, self.bounds, self.reasons):
            of_the_index.pop(want.name, None)

    def _dated(self, want: Want) -> Want:
        """Return a want with the commit of the project's date, if that is to be taken."""
        return want._replace(url=self.project.dated_addresses.get(want.url or "", want.url))

    def _is_apart(self, want: Want) -> bool:
        """Whether a want has an address, or is for an extension that only its makers have."""
        return bool(want.url) or self.project.matrix.extensions[want.name].only_repositories

    def bound(self, name: str, specifier: str, why: str) -> None:
        """Ask for other versions of a package, and let the date show the first of them."""
        self.bounds[name], self.reasons[name] = specifier, why
        self.reveal(name, specifier)

    def require(self, name: str, specifier: str, why: str) -> None:
        """Add a bound to what is asked for. If they contradict, take the nearest that meets it."""
        both = joined(self.specifier(name), specifier)
        if is_satisfiable(both):
            self.bound(name, both, why)
            return
        is_upwards = numbers(lower_bound(specifier) or "") >= numbers(
            lower_bound(self.specifier(name)) or ""
        )
        first = self.first_release(name, specifier) if is_upwards else None
        if first:
            self.pin(name, first.version, why)
        else:
            self.bound(name, specifier, why)

    def pin(self, name: str, version: str, why: str) -> None:
        """Ask for one release of a package, whatever its date."""
        self.bounds[name], self.reasons[name] = f"=={version}", why
        self.dates[name] = NO_DATE

    def reveal(self, name: str, specifier: str) -> bool:
        """Move a package's date up to its first release that meets a specifier, if it is earlier.

        Returns whether the date has moved.
        """
        present = self.dates.get(name, self.date)
        if present in (None, NO_DATE):
            return False
        first = self.first_release(name, specifier)
        if first is None or first.uploaded is None:
            return False
        day = dates.later(first.uploaded, 1)  # A release's files do not all arrive at once.
        if present and day <= present:
            return False
        self.dates[name] = max(day, self.date or day)  # A needed new major comes with its patches.
        return True

    def first_release(self, name: str, specifier: str) -> Release | None:
        """Return a package's oldest release that meets a specifier, with a wheel if any has one."""
        oldest = self.project.resolver.oldest
        as_wheel = None if name in self.sources else oldest(name, specifier, self.python, True)
        return as_wheel or oldest(name, specifier, self.python, False)

    def newest_release(self, name: str, specifier: str) -> Release | None:
        """Return a package's newest release of the date that meets a specifier, wheel or not."""
        return self.project.resolver.newest({name: specifier}, self.question()).get(name)

    def release_as_of(self, day: str, name: str, specifier: str = "") -> Release | None:
        """Return what `newest_release` would on another day."""
        question = self.question()._replace(date=day, dates={})
        return self.project.resolver.newest({name: specifier}, question).get(name)

    def allows(self, name: str, version: str) -> bool:
        """Whether a version is among those that are asked for now."""
        return bool(satisfies(version, self.specifier(name)))


def merged(declared: Iterable[Declared]) -> dict[str, Need]:
    """Return one need for each package, which meets all the lines that name it."""
    needs: dict[str, Need] = {}
    for want, origin in declared:
        first = needs.setdefault(want.name, Need(want, origin)).want
        whole = first._replace(
            specifier=want.specifier if want.pin else joined(first.specifier, want.specifier),
            extras=tuple(sorted({*first.extras, *want.extras})),
            variant=first.variant or want.variant,
            url=first.url or want.url,
            editable=first.editable or want.editable,
        )
        if first.pin and whole.pin != first.pin:
            whole = whole._replace(specifier=joined(first.specifier, want.specifier))
        needs[want.name] = Need(whole, origin)
    return needs


def _line(want: Want, specifier: str) -> str:
    """Return a want as a requirement, with another specifier."""
    extras = f"[{','.join(want.extras)}]" if want.extras else ""
    return want.name + extras + specifier
