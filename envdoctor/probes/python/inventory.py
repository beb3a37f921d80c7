"""Every distribution on a Python's path, with its modules and the requirements that apply there.

packaging takes 0.1 ms to parse a requirement, and a large environment states ten thousand. So those
of unused extras are dropped, the others are split by a pattern, and each marker is judged once.
"""

from __future__ import annotations

import os
import sys
from typing import Iterable, Iterator, Mapping, Optional, Sequence

from envdoctor.host.files import describe_error, raise_if_obstacle
from envdoctor.knowledge import matrix
from envdoctor.model.distributions import Installed, as_dependency
from envdoctor.model.named_tuple import NamedTuple
from envdoctor.model.versions import lower_bound, minor, satisfies
from envdoctor.parse import metadata
from envdoctor.parse.markers import evaluate_plain
from envdoctor.probes import TORCH_AND_COMPANIONS
from envdoctor.probes.python.distributions import Distribution, InstalledDistributions
from envdoctor.probes.python.interpreter import Interpreter

_IMPLEMENTATIONS = {"cpython": "CPython", "pypy": "PyPy", "graalpy": "GraalVM"}
_SYSTEMS = {"linux": "Linux", "darwin": "Darwin", "win32": "Windows"}


class Markers:
    """Evaluates environment markers for the examined Python, which need not be this one."""

    def __init__(self, interpreter: Interpreter) -> None:
        version = interpreter.python.version
        implementation, _, _ = interpreter.python.abi.partition("-")
        self.environment = {
            "python_version": minor(version),
            "python_full_version": version,
            "os_name": os.name,
            "sys_platform": sys.platform,
            "implementation_name": implementation,
            "platform_python_implementation": _IMPLEMENTATIONS.get(implementation, implementation),
        }
        if implementation == "cpython":
            self.environment["implementation_version"] = version
        if sys.platform in _SYSTEMS:
            self.environment["platform_system"] = _SYSTEMS[sys.platform]
        if interpreter.machine:
            self.environment["platform_machine"] = interpreter.machine
        self._answers = {"": True}

    def hold(self, marker: str) -> bool:
        """Whether a marker is true here. Raises ValueError or KeyError for a malformed one."""
        if marker not in self._answers:
            answer = evaluate_plain(marker, self.environment)
            if answer is None:
                from packaging.markers import Marker

                answer = Marker(marker).evaluate(self.environment)
            self._answers[marker] = answer
        return self._answers[marker]


class _Stated(NamedTuple):
    """What some requirement lines say for this Python and system."""

    requires: tuple[str, ...] = ()
    extras: tuple[tuple[str, str], ...] = ()
    """Each required package of which an extra is asked, with that extra."""
    unread: Optional[str] = None
    """Why the requirements, or some of them, are unknown."""


def read(installed: InstalledDistributions) -> tuple[Installed, ...]:
    """Return every distribution, in the order of their names."""
    markers = Markers(installed.interpreter)
    distributions: dict[str, Installed] = {}
    asked: list[tuple[str, str]] = []
    for name in sorted({*installed.names(), *installed.source_eggs}):
        record = installed.find(name) or installed.source_eggs.get(name)
        if record:
            requires, extras, unread = _requirements(record, installed, markers)
            modules = tuple(installed.modules_of(record))
            distributions[name] = Installed(
                name, record.version, requires, modules, record.is_from_index, unread
            )
            # torch's CUDA wheels are judged apart, and conda installs no extras.
            if extras and name != "torch" and not installed.conda_package(name):
                asked += extras
    for name, requirement in list(_of_extras_in_use(asked, distributions, installed, markers)):
        each = distributions[name]
        if requirement not in each.requires:
            distributions[name] = each._replace(requires=(*each.requires, requirement))
    return tuple(distributions.values())


def _of_extras_in_use(
    asked: Iterable[tuple[str, str]],
    distributions: Mapping[str, Installed],
    installed: InstalledDistributions,
    markers: Markers,
) -> Iterator[tuple[str, str]]:
    """Yield each package with each requirement that an extra in use adds to it.

    Nothing records which extras were installed. One is in use if another package asks for it.
    The `torch` extra of a lazy package also tells how old torch and its helpers may be, and
    the matrix has bounds on optional packages that only compiled code states.
    """
    for name, extra in dict.fromkeys(asked):
        for requirement in _requirements_of_extra(name, extra, installed, markers):
            yield name, requirement
    for row in matrix.load().stack.lazy_parts():
        stated = _requirements_of_extra(row.name, "torch", installed, markers)
        for helper, specifier in map(as_dependency, stated):
            floor = lower_bound(specifier)
            is_a_companion = helper != "torch" and helper in TORCH_AND_COMPANIONS
            if floor and helper in distributions and not is_a_companion:
                yield row.name, f"{helper}>={floor}"
    for name, versions, bound in matrix.load().stack.unstated_bounds():
        is_in_use = name in distributions and as_dependency(bound).name in distributions
        if is_in_use and satisfies(distributions[name].version, versions):
            yield name, bound


def _requirements_of_extra(
    name: str, extra: str, installed: InstalledDistributions, markers: Markers
) -> tuple[str, ...]:
    """Return what an extra of a wheel requires here; nothing if that cannot be read."""
    record = installed.find(name)
    if record is None or record.is_egg:
        return ()
    try:
        header = installed.header_of(record)
    except OSError as error:  # The package's own requirements give the reason.
        raise_if_obstacle(error)
        return ()
    return _applying(metadata.requirements_of_extra(header, extra), record, markers).requires


def unrecorded(
    installed: InstalledDistributions, distributions: Sequence[Installed]
) -> tuple[str, ...]:
    """Return the required packages that are there without a record of their name.

    Images drop records, conda leaves some out, and a variant such as pillow-simd has another name.
    """
    required = {dependency.name for each in distributions for dependency in each.dependencies}
    return tuple(
        name
        for name in sorted(required - {each.name for each in distributions})
        if installed.conda_package(name) or _has_module_of(name, installed.interpreter)
    )


def _has_module_of(name: str, interpreter: Interpreter) -> bool:
    """Whether the module that a distribution would bring lies on the path."""
    module = matrix.load().stack.module_of(name)
    endings = ("/__init__.py", ".py", *interpreter.suffixes)
    return module in interpreter.editables or any(
        os.path.isfile(os.path.join(folder, module + ending))
        for folder in interpreter.path
        for ending in endings
    )


def _requirements(
    record: Distribution, installed: InstalledDistributions, markers: Markers
) -> _Stated:
    """Return the requirements of a record that apply here, and why any could not be read."""
    source = os.path.basename(record.path)
    if record.is_egg:
        lines = metadata.requirements_of_egg(record.read("requires.txt"))
    else:
        try:
            header = installed.header_of(record)
        except OSError as error:
            raise_if_obstacle(error)
            return _Stated(unread=f"{source}/METADATA cannot be read: {describe_error(error)}")
        if not metadata.has_name(header):
            return _Stated(unread=f"{source}/METADATA is damaged: it has no Name field")
        lines = metadata.requirements_of_wheel(header)
    return _applying(lines, record, markers)


def _applying(lines: Iterable[str], record: Distribution, markers: Markers) -> _Stated:
    """Return what those of a record's requirement lines say whose markers hold here."""
    requires, unread = [], None
    extras: list[tuple[str, str]] = []
    for line in lines:
        try:
            requirement, marker = metadata.split_requirement(line)
            if markers.hold(marker):
                requires.append(requirement)
                if "[" in line:
                    name = as_dependency(requirement).name
                    extras += [(name, extra) for extra in metadata.extras_in(line)]
        except (ValueError, KeyError):
            unread = f"{os.path.basename(record.path)} has a malformed requirement: {line[:80]}"
    return _Stated(tuple(dict.fromkeys(requires)), tuple(extras), unread)
