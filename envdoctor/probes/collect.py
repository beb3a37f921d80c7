"""Run every probe: the child processes and a second core work beside this process."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Callable, Sequence

from envdoctor.host.processes import Children
from envdoctor.probes.machine.driver_start import start_driver
from envdoctor.probes.python.target import choose_python, start_python

if TYPE_CHECKING:
    from envdoctor.model.snapshot import Needs, Request, Snapshot


def collect(
    python: str | None,
    timeout: float,
    meanwhile: Callable[[Snapshot], object] = lambda snapshot: None,
    build: Request | None = None,
    deep: Callable[[str], None] | None = None,
    survey: bool = False,
    hardware_only: bool = False,
    needs: Needs | None = None,
    folder: str | None = None,
    may_import: bool = False,
    code: str | None = None,
    tries: Sequence[str] = (),
    first: Callable[[], object] = lambda: None,
) -> Snapshot:
    """Examine this machine and one Python on it, and return all that was found.

    `meanwhile` is work of the caller's to do before each wait for the second core, and is given the
    facts so far. With `deep`, torch is also imported and run, and `deep` is told each step.
    `may_import` allows the import alone, where files cannot show whether it works. `survey` looks
    for build tools whatever is installed, and `hardware_only` reads no package. `folder` is where
    the user's script lies. `code` is the absolute path of a script, notebook or folder whose
    imports are to be followed. `tries` names packages that are imported after torch, even without
    `deep`.

    An error of the operating system costs only the facts of the probe that met it.
    Some probes consult the matrix, so a caller that reports a faulty one has to load it before, or
    in `first`, which is called as soon as the children run.
    """
    target = choose_python(python)
    with Children(timeout) as children:
        asking_driver = start_driver(children)
        asking_python = start_python(children, target)
        first()

        # Imports are a third of a check's time, so they come only now that the children run.
        from envdoctor.host import second_core
        from envdoctor.model.snapshot import Snapshot
        from envdoctor.probes.machine import toolchain
        from envdoctor.probes.stages import all_packages, gpu_packages, machine, the_python, trials

        asking_tools = toolchain.start(children)
        examined = the_python.answer_of(asking_python, target)
        records = the_python.installed_in(examined)
        snapshot = the_python.with_python(
            Snapshot(build=build, needs=needs), records, examined.source
        )
        snapshot = machine.with_hardware(snapshot, examined.get())
        snapshot = machine.with_compilers(snapshot, asking_tools, children)
        if target.own:
            snapshot = the_python.with_imported_packages(snapshot)

        if records.known and not hardware_only:
            installed = records.value
            snapshot = gpu_packages.with_versions(snapshot, installed)
            work = partial(
                all_packages.read, snapshot, installed, timeout, folder, code, bool(deep)
            )
            with second_core.doing(work) as of_all_packages:
                meanwhile(snapshot)
                snapshot = gpu_packages.read(snapshot, installed, folder, of_all_packages)
                if build or survey or machine.has_extension_to_rebuild(snapshot):
                    snapshot = machine.with_build_tools(snapshot, installed, children)
                meanwhile(snapshot)
                snapshot = all_packages.with_faults(snapshot, next(of_all_packages).snapshot)
        snapshot = machine.with_driver(snapshot, asking_driver, children)

    if examined.known and (
        deep or tries or (may_import and trials.only_import_can_tell(snapshot, examined.value))
    ):
        snapshot = trials.with_trials(snapshot, examined.value, timeout, deep, tries)
    return snapshot
