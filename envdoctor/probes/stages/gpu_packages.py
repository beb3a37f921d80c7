"""Run the probes of torch, of its extensions and of the other runtimes."""

from __future__ import annotations

import contextlib
from typing import Iterator

from envdoctor.knowledge import matrix
from envdoctor.model.binaries import Runtime
from envdoctor.model.fact import known
from envdoctor.model.snapshot import DamageKind, Snapshot, Torch
from envdoctor.probes.libraries.survey import Survey
from envdoctor.probes.machine import toolchain
from envdoctor.probes.python import other_pythons, requirements
from envdoctor.probes.python.distributions import ITS_PATH, InstalledDistributions
from envdoctor.probes.pytorch import damage, shadowing, torch_files
from envdoctor.probes.stages import all_packages
from envdoctor.probes.stages.os_errors import adding, fact_from, unreadable


def with_versions(snapshot: Snapshot, installed: InstalledDistributions) -> Snapshot:
    """Add the versions of torch and of the packages around it."""
    packages = fact_from("the packages", lambda: known(installed.packages(), ITS_PATH))
    return snapshot._replace(packages=packages)


def read(
    snapshot: Snapshot,
    installed: InstalledDistributions,
    folder: str | None,
    of_all_packages: Iterator[all_packages.Found],
) -> Snapshot:
    """Add these packages' facts. It takes the first two results of `all_packages.read`."""
    snapshot = _with_torchs_files(snapshot, installed, folder)
    compiled = Survey(installed, next(of_all_packages).compiled)
    snapshot = _with_binaries(snapshot, installed, compiled)
    snapshot = _with_installed_name_of_build(snapshot)
    snapshot = all_packages.with_inventory(snapshot, next(of_all_packages).snapshot)
    snapshot = _with_requirements(snapshot, installed)
    return adding(
        snapshot, "other runtimes", runtimes=lambda: _runtimes(snapshot, installed, compiled)
    )


def _with_requirements(snapshot: Snapshot, installed: InstalledDistributions) -> Snapshot:
    """Add what the project and the distributions require of the packages around torch."""
    distributions = snapshot.distributions.get() or ()
    return adding(
        snapshot,
        "what other packages require",
        requirements=lambda: tuple(requirements.read(installed, distributions, snapshot.needs)),
    )


def _with_torchs_files(
    snapshot: Snapshot, installed: InstalledDistributions, folder: str | None
) -> Snapshot:
    """Add torch, the damage to the packages around it, and what may be used in their place."""
    examined = installed.interpreter
    torch = fact_from("torch's files", lambda: torch_files.read(installed, folder))
    snapshot = snapshot._replace(torch=torch)
    if torch.known:
        snapshot = adding(
            snapshot,
            "whether the packages around torch are whole",
            damage=lambda: tuple(damage.read(installed, torch.value)),
        )
    snapshot = adding(
        snapshot,
        "other Pythons, and files that hide a package",
        other_pythons=lambda: other_pythons.read(examined.python, folder, search=torch.absent),
        strays=lambda: tuple(shadowing.strays(installed, folder)),
    )
    return adding(snapshot, "torch.compile's tools", jit=lambda: toolchain.jit(examined.header))


def _with_binaries(
    snapshot: Snapshot, installed: InstalledDistributions, compiled: Survey
) -> Snapshot:
    """Add the libraries that importing torch would load, and the compiled extensions."""
    torch = snapshot.torch.get()
    if torch is None:
        no_torch = snapshot.torch.without_value()
        return snapshot._replace(linkage=no_torch, extensions=no_torch)
    try:
        return _with_replayed_import(snapshot, installed, compiled, torch)
    except OSError as error:
        unread = unreadable("the compiled files", error)
        return snapshot._replace(linkage=unread, extensions=unread)


def _with_replayed_import(
    snapshot: Snapshot, installed: InstalledDistributions, compiled: Survey, torch: Torch
) -> Snapshot:
    """Add what `_with_binaries` does, for a torch that is there. Raises OSError."""
    from envdoctor.probes.pytorch import extensions
    from envdoctor.probes.pytorch.torch_import import TorchImport

    with contextlib.ExitStack() as files:
        torch_import: TorchImport | WindowsTorchImport
        if installed.interpreter.on_windows:
            from envdoctor.probes.pytorch.windows_import import WindowsTorchImport

            torch_import = WindowsTorchImport(installed, torch, files)
        else:
            torch_import = TorchImport(installed, torch, files)
        damages = tuple(
            each._replace(faults=torch_import.faults_with(each.paths))
            if each.kind == DamageKind.OVERWRITTEN
            else each
            for each in snapshot.damage
        )
        found, gaps = extensions.read(installed, compiled, torch_import, torch.cuda.get())
    return snapshot._replace(
        linkage=torch_import.linkage, damage=damages, extensions=found, unsearched=gaps
    )


def _runtimes(
    snapshot: Snapshot, installed: InstalledDistributions, compiled: Survey
) -> tuple[Runtime, ...]:
    """Return the runtimes other than torch. Their reader is imported only if there may be one."""
    of_torch = {extension.name for extension in snapshot.extensions.get() or ()}
    of_torch.update(package.name for package in snapshot.packages.get() or ())
    cuda_users = list(compiled.cuda_users(except_for=of_torch))
    modules = {module for each in snapshot.distributions.get() or () for module in each.modules}
    if not (cuda_users or modules & matrix.load().stack.runtime_modules):
        return ()
    from envdoctor.probes.runtimes import reader

    return tuple(reader.read(installed, snapshot, cuda_users, matrix.load()))


def _with_installed_name_of_build(snapshot: Snapshot) -> Snapshot:
    """Name the requested build after the extension that was installed from the same source."""
    build = snapshot.build
    if build is None:
        return snapshot
    for extension in snapshot.extensions.get() or ():
        if extension.source and extension.source.place == build.source.place:
            build = build._replace(name=extension.name)
    return snapshot._replace(build=build)
