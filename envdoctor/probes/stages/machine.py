"""Run the probes of the machine: its hardware, its driver and its compilers."""

from __future__ import annotations

import os

from envdoctor.host.processes import Child, Children
from envdoctor.model.snapshot import Driver, Snapshot
from envdoctor.probes import COMPANIONS
from envdoctor.probes.machine import amd, capacity, driver, pci, system, toolchain
from envdoctor.probes.python.distributions import InstalledDistributions
from envdoctor.probes.python.interpreter import Interpreter
from envdoctor.probes.stages.os_errors import adding, fact_from, unreadable


def with_hardware(snapshot: Snapshot, examined: Interpreter | None) -> Snapshot:
    """Add the platform, the graphics cards, the resources and the environment variables."""
    try:
        cards, amd_access = amd.read(pci.read())
    except OSError as error:
        cards = amd_access = unreadable("the PCI bus", error)
    machine = examined.machine if examined else None
    snapshot = snapshot._replace(
        platform=fact_from("the system", lambda: system.platform(machine)),
        cards=cards,
        amd_access=amd_access,
        variables=system.variables(),
    )
    prefix = examined.python.prefix if examined else os.path.abspath(os.sep)
    return adding(snapshot, "memory and disk", resources=lambda: capacity.read(prefix))


def with_compilers(snapshot: Snapshot, asked: toolchain.Pending, children: Children) -> Snapshot:
    """Add the toolkit and the compiler that torch would build with."""
    return adding(snapshot, "the compilers", toolchain=lambda: toolchain.read(asked, children))


def has_extension_to_rebuild(snapshot: Snapshot) -> bool:
    """Whether a plan might have to build an extension, as it might any but a companion."""
    return any(extension.name not in COMPANIONS for extension in snapshot.extensions.get() or ())


def with_build_tools(
    snapshot: Snapshot, installed: InstalledDistributions, children: Children
) -> Snapshot:
    """Add the toolkits, compilers and packages that a source build could use."""
    from envdoctor.probes.machine import build_tools

    tools = fact_from("build tools", lambda: build_tools.read(children, installed, snapshot))
    return snapshot._replace(build_tools=tools)


def with_driver(snapshot: Snapshot, child: Child, children: Children) -> Snapshot:
    """Add the NVIDIA driver, its GPUs, and which of them are visible."""
    try:
        reading = driver.read(child, children)
    except OSError as error:
        unread = unreadable("the driver", error)
        reading = driver.Reading(Driver(status=unread), gpus=unread, visible=unread)
    return snapshot._replace(driver=reading.driver, gpus=reading.gpus, visible=reading.visible)
