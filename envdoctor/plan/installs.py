"""The installs that make a change, such that they really replace the installed wheels."""

from __future__ import annotations

import os
from typing import Iterator

from envdoctor.installers import shell
from envdoctor.installers.install import Action, Install
from envdoctor.installers.pins import Pin
from envdoctor.knowledge.matrix import Matrix
from envdoctor.knowledge.rows import Build
from envdoctor.model.diagnosis import Step
from envdoctor.model.snapshot import DamageKind, Snapshot
from envdoctor.model.versions import public
from envdoctor.plan.change import Change


def actions_for(change: Change, snapshot: Snapshot, matrix: Matrix) -> list[Action]:
    """Return what has to be done to make a change: clear the way, install, and restore."""
    return [
        *_steps_by_hand(change, snapshot),
        *_steps_for_overlaid_files(change, snapshot),
        *_installs(change, snapshot, matrix),
        *_library_installs(change, snapshot),
    ]


def _steps_by_hand(change: Change, snapshot: Snapshot) -> Iterator[Step]:
    """Yield a step against each thing that would fail the install, or hide the new torch."""
    torch = snapshot.torch.get()
    entries = filter(None, (snapshot.variable("PYTHONPATH") or "").split(os.pathsep))
    folder = os.path.dirname(torch.location) if torch else ""
    if change.installs_torch and folder in map(os.path.normpath, entries):
        text = "Take the folder of the present torch off PYTHONPATH: it would hide the new one."
        yield Step(text, blocks=True)
    for pin in change.pins:
        installed = snapshot.package(pin.name)
        if installed is None or installed.removable or snapshot.python.value.externally_managed:
            continue
        if not _is_damaged(pin, change, snapshot):
            text = (
                f"Delete {pin.name}'s folder and its .dist-info from site-packages: its RECORD is "
                "gone, so pip refuses to replace it."
            )
            yield Step(text, blocks=True)


def _steps_for_overlaid_files(change: Change, snapshot: Snapshot) -> Iterator[Step]:
    """Yield the steps after which no file of an older version stays among a package's own.

    The installer deletes what the one record that it finds lists, and writes over the rest.
    """
    pinned = {pin.name for pin in change.pins}
    for damage in snapshot.damage:
        if damage.kind != DamageKind.OVERLAID or damage.package not in pinned:
            continue
        records = (*damage.paths, damage.record or "")
        old_record, *other_records = records
        if all(record.endswith(".dist-info") for record in records):
            text = "Leave only the old record, so that the install below clears its files away."
            yield shell.removal_step(snapshot, text, *other_records)
        else:
            folder = os.path.join(os.path.dirname(old_record), damage.package)
            text = f"Delete {damage.package} whole: conda's record does not tell pip its files."
            yield Step(text, shell.remove(snapshot, folder, *records), blocks=True)


def _library_installs(change: Change, snapshot: Snapshot) -> Iterator[Install]:
    """Yield the installs that put back the libraries that torch needs."""
    packages = filter(None, map(snapshot.package, change.restored))
    pins = {package.name: f"{package.name}=={package.version}" for package in packages}
    torch = pins.pop("torch", None)
    if pins:
        text = "Reinstall the wheels whose libraries are damaged."
        yield Install(text, tuple(pins.values()), reinstall=True, no_deps=True)
    if torch:
        yield Install("Install what torch requires.", (torch,))


def _installs(change: Change, snapshot: Snapshot, matrix: Matrix) -> Iterator[Install]:
    """Yield the installs of a change's pins, NumPy and Triton."""
    others = []
    if change.numpy_specifier is not None:
        others.append(f"numpy{change.numpy_specifier}")
    if change.triton:
        others.append(f"triton{change.triton}")
    if change.build and change.pins:
        yield from _BuildInstalls(change, change.build, others, snapshot, matrix).all()
    elif others:
        yield Install(f"Install {' and '.join(others)}.", tuple(others))


class _BuildInstalls:
    """Works out the installs of the pins of one build. `others` are requirements from PyPI."""

    def __init__(
        self, change: Change, build: Build, others: list[str], snapshot: Snapshot, matrix: Matrix
    ) -> None:
        self._change, self._build, self._others = change, build, others
        self._snapshot, self._matrix = snapshot, matrix
        self._uses_index = self._needs_index()
        self._requirements = [self._requirement(pin) for pin in change.pins]
        torch = snapshot.package("torch")
        if torch and not change.installs_torch:  # So that no companion pulls in another.
            self._requirements.insert(0, f"torch=={torch.version}")

    def all(self) -> Iterator[Install]:
        """Yield a forced install of what pip would leave as it is, and then the install of all."""
        change, snapshot = self._change, self._snapshot
        forced = tuple(self._requirement(pin) for pin in change.pins if self._needs_force(pin))
        if forced:
            installed = filter(None, (snapshot.package(pin.name) for pin in change.pins))
            # Without its RECORD pip cannot uninstall a package, only write over it.
            overwrite = not all(package.removable for package in installed)
            text = "Reinstall what pip would otherwise leave as it is."
            yield self._from_index(
                Install(text, forced, reinstall=True, no_deps=True, overwrite=overwrite)
            )
        if self._others and self._takes_only_the_index():
            yield self._from_index(Install(self._text(), tuple(self._requirements)))
            yield Install(f"Install {' and '.join(self._others)}.", tuple(self._others))
        elif self._others or not all(_is_damaged(pin, change, snapshot) for pin in change.pins):
            yield self._from_index(Install(self._text(), (*self._requirements, *self._others)))

    def _takes_only_the_index(self) -> bool:
        """Whether PyPI must be left out, as its CPU wheel of a companion has the very same name."""
        has_companion = any(pin.name != "torch" for pin in self._change.pins)
        return has_companion and not self._build.companions_tagged

    def _text(self) -> str:
        """Return what the step of the main install says."""
        if not self._change.installs_torch:
            return "Install the packages that fit torch."
        companions = [pin.name for pin in self._change.pins if pin.name != "torch"]
        if companions:
            return f"Install torch {self._build.label} with its {' and '.join(companions)}."
        return f"Install torch {self._build.label}."

    def _needs_index(self) -> bool:
        """Whether PyTorch's index has to be named, as PyPI's wheels would not do."""
        build = self._build
        if build.index is None:
            return False
        if not (build.pypi and build.companions_on_pypi):
            return True
        # A uv project may have torch bound to another index, and only naming one undoes that.
        is_uv_project = bool(self._snapshot.python.value.uv_project)
        return is_uv_project or any(map(self._is_met_by_wrong_wheel, self._change.pins))

    def _from_index(self, install: Install) -> Install:
        """Return an install with the place that the build's wheels come from."""
        if not self._uses_index:
            return install
        build, root = self._build, self._matrix.indexes.root
        if build.index == "find-links":
            return install._replace(find_links=self._matrix.indexes.page_of(build))
        if self._takes_only_the_index():
            return install._replace(index_url=f"{root}/{build.variant}")
        _torch, *companions = self._requirements
        needs_pypi = self._others or any("+" not in companion for companion in companions)
        if needs_pypi or build.index == "extra-index-url":
            return install._replace(extra_index_url=f"{root}/{build.variant}")
        return install._replace(index_url=f"{root}/{build.variant}")

    def _requirement(self, pin: Pin) -> str:
        """Return a pin as a requirement, with the +variant tag if its wheel has one."""
        if self._is_tagged(pin):
            return f"{pin.requirement}+{self._build.variant}"
        return pin.requirement

    def _is_tagged(self, pin: Pin) -> bool:
        """Whether a pin's wheel comes from the index, and has a +variant tag there."""
        if pin.from_pypi or not self._uses_index:
            return False
        return bool(self._matrix.tag_on_index(self._build, pin.name, pin.version))

    def _needs_force(self, pin: Pin) -> bool:
        """Whether pip would find a pin met by a wheel that is wrong or damaged."""
        is_passed_over = self._is_met_by_wrong_wheel(pin) and not self._is_tagged(pin)
        return is_passed_over or _is_damaged(pin, self._change, self._snapshot)

    def _is_met_by_wrong_wheel(self, pin: Pin) -> bool:
        """Whether another wheel of the pin's version is installed, which meets it without a tag."""
        installed = self._snapshot.package(pin.name)
        if installed is None or public(installed.version) != pin.version:
            return False
        if pin.name == "torch":
            return not self._change.reinstalls_torch(self._snapshot) or "+" in installed.version
        if installed.installer == "conda":
            return True
        if not installed.variant and self._build.pypi and not installed.importable:
            return False  # Only its record is left, and that is of PyPI's wheel.
        return installed.variant != self._build.variant


def _is_damaged(pin: Pin, change: Change, snapshot: Snapshot) -> bool:
    """Whether this very version is installed but broken, so that only a reinstall mends it.

    It may lack files, hold another's, not be importable, or have libraries that do not load.
    """
    installed = snapshot.package(pin.name)
    if installed is None or public(installed.version) != pin.version:
        return False
    kinds = [damage.kind for damage in snapshot.damage if damage.package == pin.name]
    if DamageKind.OVERLAID in kinds or DamageKind.GONE in kinds:
        return True
    if pin.name == "torch":
        return change.reinstalls_torch(snapshot) and bool(snapshot.torch.value.missing_files.get())
    extension, build = snapshot.extension(pin.name), change.build
    is_same_wheel = build is not None and installed.variant in (None, build.variant)
    return not installed.importable or bool(is_same_wheel and extension and extension.faults)
