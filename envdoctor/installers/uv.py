"""Spell an Install for a uv project.

The next `uv sync` undoes `uv pip`, so the project itself is changed wherever that can be done.
"""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Sequence

from envdoctor.installers import pip, shell
from envdoctor.installers.install import Install
from envdoctor.installers.pins import NamedIndex, PinnedBuild
from envdoctor.knowledge.matrix import Matrix
from envdoctor.model.diagnosis import FileEdit, Step
from envdoctor.model.installer_settings import Installer, InstallerCall
from envdoctor.model.patterns import Pattern
from envdoctor.model.snapshot import Snapshot
from envdoctor.model.versions import backend, normal_name, variant_tag

if TYPE_CHECKING:
    from envdoctor.manifests.declarations import Declarations, Place

_NAMED_REQUIREMENT = Pattern(
    r"([A-Za-z][\w.-]*)(?:$|[=<>~!])",
    matches={"torch==2.4.1+cu121": "torch", "numpy<2": "numpy", "ninja": "ninja"},
    misses=["git+https://github.com/NVIDIA/apex.git", "./vendor/apex"],
    tested_with="match",
)


_NEEDS_ONLY_PYPI = ("cuda", "cpu")
"""The other backends require a Triton that only their own index has."""


def project_steps(install: Install, snapshot: Snapshot, matrix: Matrix) -> list[Step]:
    """Return the steps that make an install in the environment of a uv project."""
    names = [name for name in map(_name_in, install.all_requirements) if name]
    if install.reinstall and names and not (install.no_build_isolation or install.only_binary):
        return [_reinstall_step(install.text, names, snapshot)]
    if not _is_only_pins(install):
        text = f"{install.text} Add it to pyproject.toml too, or the next `uv sync` undoes this."
        return [pip.uv_step(install._replace(text=text), snapshot)]
    return _pinning_steps(install, snapshot, matrix)


def pyproject_lines(pinned: PinnedBuild, selection: Sequence[str], matrix: Matrix) -> list[str]:
    """Return the lines of pyproject.toml that pin a build.

    `selection` is empty, or selects an extra or a group, as in `--extra gpu`.
    """
    wanted = [*(pin.requirement for pin in pinned.pins), *pinned.numpy_requirements]
    lines = [f"# In place of the present requirements: {', '.join(wanted)}"]
    if not pinned.names_on_index:
        return lines
    index = NamedIndex.of_variant(pinned.build.variant, matrix)
    source = f'index = "{index.name}"'
    if selection:
        option, selected = selection
        source += f', {option.lstrip("-")} = "{selected}"'
    sources = [f"{name} = [{{ {source} }}]" for name in pinned.names_on_index]
    return [*lines, "[tool.uv.sources]", *sources, "", *_index_table(index)]


def _name_in(requirement: str) -> str:
    """Return the name that a requirement begins with, or "" for a URL or a folder."""
    match = _NAMED_REQUIREMENT.match(requirement)
    return match[1] if match else ""


def _is_only_pins(install: Install) -> bool:
    """Whether an install asks for nothing but packages by name, which `uv add` can record."""
    plain = Install(
        install.text,
        install.requirements,
        held=install.held,
        index_url=install.index_url,
        extra_index_url=install.extra_index_url,
        find_links=install.find_links,
    )
    return install == plain and all(map(_name_in, install.all_requirements))


def _project_step(text: str, snapshot: Snapshot, command: str, *words: str) -> Step:
    """Return a step that runs one of uv's commands on the project."""
    python = snapshot.python.value
    line = shell.line(snapshot, python.uv, command, "--project", python.uv_project or "", *words)
    return shell.runnable_step(text, line)._replace(call=InstallerCall(Installer.UV_PROJECT))


def _reinstall_step(text: str, names: Sequence[str], snapshot: Snapshot) -> Step:
    """Return the step that installs the locked versions of these packages again."""
    options = [word for name in names for word in ("--reinstall-package", name)]
    return _project_step(text, snapshot, "sync", "--inexact", *options)


def _pinning_steps(install: Install, snapshot: Snapshot, matrix: Matrix) -> list[Step]:
    """Return `uv add` commands for the pins, or `uv pip` if those could not change the project."""
    from envdoctor.manifests.declarations import Declarations  # Slow, and seldom needed.

    # The project of a pasted text is on another machine.
    declared = Declarations.of(None if snapshot.told else snapshot.python.value.uv_project)
    names = [normal_name(_name_in(pin)) for pin in install.all_requirements]
    by_hand = [name for name in names if not declared.can_add(name)]
    backends = set(map(backend, filter(None, map(variant_tag, _tagged_pins(install)))))
    if by_hand:
        advice = (
            f"`uv add` cannot change what the project says of {' and '.join(by_hand)}: "
            "edit pyproject.toml too"
        )
    elif backends.issubset(_NEEDS_ONLY_PYPI):
        return [
            *_binding_steps(install, snapshot, matrix),
            *_add_steps(install, declared, snapshot),
        ]
    else:
        advice = (
            "Edit pyproject.toml too, with the Triton package that this installs as a dependency "
            "from the same index"
        )
    text = f"{install.text} {advice}, or the next `uv sync` undoes this."
    step = pip.uv_step(install._replace(text=text), snapshot)
    return [step._replace(snippet=_index_snippet(install, matrix))]


def _binding_steps(install: Install, snapshot: Snapshot, matrix: Matrix) -> list[Step]:
    """Return the step that binds the tagged pins to their index, unless the project does so."""
    from pathlib import Path

    from envdoctor.installers.uv_sources import Binding

    index = _index_of(install, matrix)
    if index is None:
        return []
    path = os.path.join(snapshot.python.value.uv_project or "", "pyproject.toml")
    try:
        before = "" if snapshot.told else Path(path).read_bytes().decode()
    except (OSError, ValueError):
        before = ""
    binding = Binding(before, [normal_name(_name_in(p)) for p in _tagged_pins(install)], index)
    if not binding.lines:
        return []
    text = "Merge this into pyproject.toml, so that these packages come from PyTorch's index."
    after = binding.merged()
    if after is None:
        return [Step(text, snippet=binding.lines, blocks=True)]
    return [Step(text, snippet=binding.lines, edit=FileEdit(path, before, after))]


def _add_steps(install: Install, declared: Declarations, snapshot: Snapshot) -> list[Step]:
    """Return a `uv add` for each list of requirements, and a `uv sync` if there are several.

    uv locks all extras and groups together, so a pin replaces every mention of its package.
    """
    additions: dict[Place, list[str]] = {}
    for pin in install.all_requirements:
        for place in _places_of(pin, declared):
            additions.setdefault(place, []).append(pin)
    if len(additions) == 1:
        ((place, pins),) = additions.items()
        steps = [_project_step(install.text, snapshot, "add", *place.add, *pins)]
    else:  # Half of a change cannot be locked, so these commands only write, and one syncs.
        steps = []
        for place, pins in additions.items():
            text = f"Add {' and '.join(pins)} to the project."
            steps.append(_project_step(text, snapshot, "add", "--frozen", *place.add, *pins))
        first_places = (_places_of(pin, declared)[0] for pin in install.all_requirements)
        selection = dict.fromkeys(word for place in first_places for word in place.sync)
        steps.append(_project_step(install.text, snapshot, "sync", "--inexact", *selection))
    call = InstallerCall(Installer.UV_PROJECT, install.all_requirements)
    return [step._replace(call=call) for step in steps]


def _places_of(pin: str, declared: Declarations) -> list[Place]:
    """Return the lists that name a pin's package, else torch's first, else the project's own."""
    from envdoctor.manifests.declarations import Place

    own = declared.places(normal_name(_name_in(pin)))
    if own:
        return own
    return [next(iter(declared.places("torch")), Place())]


def _tagged_pins(install: Install) -> list[str]:
    """Return the pins of torch and its companions whose wheels only PyTorch's index has."""
    pins = [pin for pin in install.all_requirements if pin.startswith("torch")]
    tagged = [pin for pin in pins if variant_tag(pin)]
    # Without PyPI, a companion that has no tag comes from torch's index too.
    return pins if tagged and install.index_url else tagged


def _index_of(install: Install, matrix: Matrix) -> NamedIndex | None:
    """Return the index of an install's tagged pins, or None if it has none."""
    variant = next(filter(None, map(variant_tag, _tagged_pins(install))), None)
    return NamedIndex.of_variant(variant, matrix) if variant else None


def _index_snippet(install: Install, matrix: Matrix) -> tuple[str, ...]:
    """Return the lines of pyproject.toml that bind the tagged pins to their index."""
    index = _index_of(install, matrix)
    if index is None:
        return ()
    names = (normal_name(_name_in(pin)) for pin in _tagged_pins(install))
    sources = (f'{name} = {{ index = "{index.name}" }}' for name in names)
    return (*_index_table(index), "", "[tool.uv.sources]", *sources)


def _index_table(index: NamedIndex) -> list[str]:
    """Return the table that declares an index for the packages that name it, and no others."""
    return ["[[tool.uv.index]]", *index.toml_lines, "explicit = true"]
