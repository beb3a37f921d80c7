"""Who else held the GPU's memory when a command ran out of it."""

from __future__ import annotations

from envdoctor.findings.gpu_state import with_holders_named
from envdoctor.findings.memory import GPU_OUT_OF_MEMORY
from envdoctor.host.processes import Children
from envdoctor.model.fact import known
from envdoctor.model.snapshot import Gpu, Snapshot
from envdoctor.probes.machine import driver
from envdoctor.probes.machine.driver_start import start_driver
from envdoctor.report import Report


def ran_out_of_memory(report: Report) -> bool:
    """Whether a report says that the GPU's memory ran out."""
    return any(map(GPU_OUT_OF_MEMORY.matches, report.findings))


def read_again(before: Snapshot, timeout: float) -> Snapshot:
    """Return the snapshot with each GPU as it was when others held more: before the job, or now."""
    if not before.gpus.get():
        return before
    with Children(timeout) as children:
        reading = driver.read(start_driver(children), children)
    now = {gpu.uuids: gpu for gpu in reading.gpus.get() or ()}
    gpus = tuple(max(now.get(gpu.uuids, gpu), gpu, key=_held) for gpu in before.gpus.value)
    return before._replace(gpus=known(gpus, before.gpus.source))


def _held(gpu: Gpu) -> int:
    """Return the bytes that other processes are known to hold of a GPU."""
    return gpu.state.others.value.memory if gpu.state and gpu.state.others.known else 0


def with_holders(report: Report) -> Report:
    """Return a report whose out-of-memory also names those who hold too little for gpu-busy."""
    findings = (
        with_holders_named(each, report.snapshot) if GPU_OUT_OF_MEMORY.matches(each) else each
        for each in report.findings
    )
    return report._replace(findings=tuple(findings))
