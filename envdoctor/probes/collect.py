"""Run every probe, the child processes beside the file probes."""

from __future__ import annotations

import os
from typing import Callable

from envdoctor import host
from envdoctor.model.fact import known
from envdoctor.model.snapshot import Snapshot
from envdoctor.probes import driver, interpreter, pci, system, toolchain, torch_files
from envdoctor.probes.distributions import Installed


def collect(python: str | None, timeout: float, meanwhile: Callable[[], object]) -> Snapshot:
    """`meanwhile` is work of the caller's that can be done while the children run."""
    target = interpreter.choose(python)
    with host.Children(timeout) as children:
        asking_driver = driver.start(children)
        asking_python = interpreter.start(children, target)
        asking_tools = toolchain.start(children)

        from envdoctor.probes import resources  # psutil is the slowest import on this path

        meanwhile()
        answer = interpreter.read(asking_python, target)
        found = answer.get()
        snapshot = Snapshot(
            platform=system.platform(found.machine if found else None),
            cards=pci.read(),
            resources=resources.read(found.python.prefix if found else os.path.abspath(os.sep)),
            variables=system.variables(),
        )
        if found:
            installed = Installed(found)
            pip = installed.find("pip")
            snapshot = snapshot._replace(
                python=known(found.python._replace(pip=pip and pip.version), answer.source),
                torch=torch_files.read(installed),
                packages=known(installed.packages(), "this Python's path"),
            )
        else:
            unread = answer.without_value()
            snapshot = snapshot._replace(python=unread, torch=unread, packages=unread)
        reading = driver.read(asking_driver, children)
        return snapshot._replace(
            driver=reading.driver,
            gpus=reading.gpus,
            visible=reading.visible,
            toolchain=toolchain.read(asking_tools),
        )
