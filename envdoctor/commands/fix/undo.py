"""Save what a plan replaces, and the way back."""

from __future__ import annotations

import os
import shutil
import tempfile
import time

from envdoctor.installers import pip, shell
from envdoctor.knowledge.complete import official_build
from envdoctor.knowledge.matrix import Matrix
from envdoctor.model.snapshot import Snapshot
from envdoctor.model.versions import numbers, variant_tag


def save(snapshot: Snapshot, matrix: Matrix) -> list[str]:
    """Write down what is installed, and return the lines that tell the way back.

    Raises OSError.
    """
    python = snapshot.python.value
    root = python.prefix if os.access(python.prefix, os.W_OK) else None
    folder = tempfile.mkdtemp(prefix=time.strftime("envdoctor-undo-%Y%m%d-"), dir=root)
    path = os.path.join(folder, "requirements.txt")
    with open(path, "w", encoding="utf-8") as file:
        file.writelines(f"{line}\n" for line in _requirements_file(snapshot, matrix))
    if not python.uv_project:
        return _way_back(path, snapshot)
    for name in ("pyproject.toml", "uv.lock"):
        shutil.copy2(os.path.join(python.uv_project, name), folder)
    return [
        f"To go back, copy pyproject.toml and uv.lock from {folder} into the "
        "project, and run uv sync."
    ]


def _way_back(path: str, snapshot: Snapshot) -> list[str]:
    """Return the lines that say how to install a saved requirements file, and conda's packages."""
    python = snapshot.python.value
    words = [python.executable, "-m", "pip", "install"]
    if pip.is_replaced_by_uv(snapshot):
        words = [
            python.uv,
            "pip",
            "install",
            "--python",
            python.executable,
            *pip.SEARCH_EVERY_INDEX,
        ]
    lines = ["To go back:", f"  {shell.line(snapshot, *words, '--no-deps', '-r', path)}"]
    by_conda = ", ".join(p.label for p in snapshot.packages.value if p.installer == "conda")
    if by_conda:
        lines.append(f"Then have conda reinstall its own {by_conda}, with --force-reinstall.")
    return lines


def _requirements_file(snapshot: Snapshot, matrix: Matrix) -> list[str]:
    """Return the lines of a requirements file that brings back the installed wheels."""
    packages = [package for package in snapshot.packages.value if package.installer != "conda"]
    build = official_build(snapshot, matrix) if snapshot.torch.known else None
    tags = dict.fromkeys(filter(None, (variant_tag(package.version) for package in packages)))
    lines = [f"--extra-index-url {matrix.indexes.root}/{tag}" for tag in tags]
    if build and build.page and tags:
        lines.append(f"--find-links {matrix.indexes.page_of(build)}")
    # With ==, pip would take an installed 2.14.1+cu126 for 2.14.1.
    lines += [f"{p.name}==={p.version}  # {p.variant or 'as it was'}" for p in packages]
    for other in snapshot.distributions.get() or ():
        is_listed = snapshot.package(other.name) or snapshot.extension(other.name)
        if other.from_index and numbers(other.version) and not is_listed:
            lines.append(f"{other.name}==={other.version}")
    for extension in snapshot.extensions.get() or ():
        if not snapshot.package(extension.name):
            label = " ".join(extension.label.split())  # A line break would end the comment.
            lines.append(f"# Rebuild or reinstall if the plan replaced it: {label}")
    return lines
