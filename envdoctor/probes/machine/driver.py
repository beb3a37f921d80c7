"""The NVIDIA driver and its GPUs: from NVML, else nvidia-smi, else CUDA itself."""

from __future__ import annotations

import os
from typing import Any, Tuple

from envdoctor.host.files import read_optional
from envdoctor.host.processes import Child, Children, Outcome
from envdoctor.model import mask, sources
from envdoctor.model.fact import Fact, absent, failed, known, unknown
from envdoctor.model.named_tuple import NamedTuple
from envdoctor.model.patterns import Pattern
from envdoctor.model.snapshot import Driver, DriverStatus, Gpu
from envdoctor.model.sources import CUDA, NVML
from envdoctor.probes.machine.driver_answers import Answers, cuda_version, from_nvml, gpus_from_cuda
from envdoctor.probes.machine.driver_start import start_driver

_MASK = "CUDA_VISIBLE_DEVICES"
_HEAD_START_OF_NVML = 0.2
"""The share of the deadline for which NVML may be silent before CUDA is asked beside it."""
_KERNEL_MODULE_VERSION = Pattern(
    r"NVRM version:.*? (\d{3,}\.\d+(?:\.\d+)?) ",
    matches={
        "NVRM version: NVIDIA UNIX x86_64 Kernel Module  535.104.05  Sat Aug 19": "535.104.05",
        "NVRM version: NVIDIA UNIX Open Kernel Module for x86_64  570.144  Release": "570.144",
    },
    misses=["GCC version:  gcc version 12.3.0 "],
)


class Reading(NamedTuple):
    """The fields of a Snapshot that come from the NVIDIA driver."""

    driver: Driver
    gpus: Fact[Tuple[Gpu, ...]]
    visible: Fact[Tuple[int, ...]]


def read(child: Child, children: Children) -> Reading:
    """Wait for the process that `start_driver` began, and return the driver and its GPUs."""
    answers, nvml_problem, cuda_stall = _gather(child, children)
    if answers.nvml_is_missing and not cuda_stall:
        driver, gpus = _without_nvml(answers, children)
    else:
        driver, gpus = from_nvml(answers, nvml_problem.problem if nvml_problem else None)

    if answers.cuda_devices:
        driver, gpus = _beside_working_cuda(driver, gpus, answers, nvml_problem)
    elif nvml_problem and nvml_problem.stalled:
        driver = _unresponsive(driver, f"{NVML} {nvml_problem.problem}")
    elif cuda_stall:
        driver = _unresponsive(driver, f"CUDA's start-up {cuda_stall.problem}")
    driver = _with_libcuda(driver, answers)._replace(kernel_module=_kernel_module_version())
    gpus = _with_slice_memory(gpus, answers.cuda_devices)
    if gpus.get() and gpus.source == NVML and answers.cuda_is_done:
        from envdoctor.probes.machine import gpu_state

        gpus = known(gpu_state.with_states(gpus.value, answers), NVML)
    return Reading(driver, gpus, _visible(gpus, answers.cuda_devices))


def _gather(child: Child, children: Children) -> tuple[Answers, Outcome | None, Outcome | None]:
    """Return all answers, how the child ended if NVML cut it short, and how if CUDA did.

    One child asks NVML and then CUDA. If NVML crashes or falls silent, a second asks CUDA alone.
    It gets what is left of the deadline, so that a driver that answers neither costs only one.
    The GPUs' state comes last, and a child that falls silent over it is not waited for.
    """
    head_start = children.timeout * _HEAD_START_OF_NVML
    second = None
    so_far = Answers(child.output_once_silent(head_start))
    if so_far.cuda_is_done:
        child.stop()
        return so_far, None, None
    if not so_far.nvml_is_done:
        second = start_driver(children, "ask_cuda_alone", children.timeout - head_start)
    outcome = child.wait()
    answers = Answers(outcome.stdout)
    if answers.nvml_is_done or second is None:
        if second:
            second.stop()
        has_stalled = outcome.stalled and not answers.cuda_is_done
        return answers, None, outcome if has_stalled else None
    of_cuda = second.wait()
    answers = Answers(f"{outcome.stdout}\n{of_cuda.stdout}")
    return answers, outcome, of_cuda if of_cuda.stalled else None


def _without_nvml(answers: Answers, children: Children) -> tuple[Driver, Fact[tuple[Gpu, ...]]]:
    """Return the driver and its GPUs from nvidia-smi, as NVML or its binding cannot be loaded."""
    from envdoctor.probes.machine import smi

    driver, gpus = smi.read(children)
    binding_error = answers.error_texts.get("pynvml")
    if binding_error and driver.status.absent:  # NVML's library is there, and so is a driver.
        reason = f"{NVML} could not be asked: {binding_error}"
        return Driver(failed(reason)), unknown(reason)
    return driver, gpus


def _unresponsive(driver: Driver, reason: str) -> Driver:
    """Return the driver as one that hung or crashed."""
    return driver._replace(status=known(DriverStatus.UNRESPONSIVE, reason))


def _beside_working_cuda(
    driver: Driver, gpus: Fact[tuple[Gpu, ...]], answers: Answers, nvml_problem: Outcome | None
) -> tuple[Driver, Fact[tuple[Gpu, ...]]]:
    """Return the driver and GPUs where CUDA starts, which outweighs most of NVML's faults."""
    status = driver.status
    if nvml_problem:
        fault = f"{NVML} {nvml_problem.problem or 'ended early'}"
    elif status.get() == DriverStatus.MISMATCH:
        return driver, gpus_from_cuda(answers)
    elif not gpus.get():
        fault = "" if status.get() in (None, DriverStatus.OK) else status.source
        if status.failed:  # NVML was not asked, so all that is lost is the driver's version.
            driver = driver._replace(version=status.without_value())
    elif status.get() == DriverStatus.OK or len(answers.cuda_devices) < _count_wanted(gpus.value):
        return driver, gpus
    elif not _shows_any(answers.faulty_gpus, gpus.value, answers.cuda_devices):
        working = known(DriverStatus.OK, NVML)
        return driver._replace(status=working, hidden_fault=status.source), gpus
    elif answers.says_a_gpu_is_down:
        return driver, gpus
    else:
        fault = status.source
    if fault and answers.values.get("nvml.path"):  # It may be the toolkit's stub.
        fault += f", from {answers.values['nvml.path']}"
    working = known(DriverStatus.OK, "CUDA works, though NVML does not")
    return driver._replace(status=working, nvml_fault=fault or None), gpus_from_cuda(answers)


def _count_wanted(gpus: tuple[Gpu, ...]) -> int:
    """Return how many GPUs CUDA would show under the mask if all of them worked."""
    value = os.environ.get(_MASK)
    if value is None:
        return len(gpus)
    if value.startswith(mask.UUID_PREFIXES):  # A GPU that is down does not give its UUID.
        return min(len(value.strip(",").split(",")), len(gpus))
    return len(mask.resolve(value, [gpu.uuids for gpu in gpus]).visible)


def _shows_any(faulty: set[int], gpus: tuple[Gpu, ...], cuda_devices: list[dict[str, Any]]) -> bool:
    """Whether a device that CUDA shows is, or may be, one of the GPUs with these indices."""
    indices = [_index_of(device, gpus) for device in cuda_devices]
    return any(index is None or index in faulty for index in indices)


def _with_slice_memory(
    gpus: Fact[tuple[Gpu, ...]], cuda_devices: list[dict[str, Any]]
) -> Fact[tuple[Gpu, ...]]:
    """Add to each GPU under MIG the memory of the instance that CUDA shows of it."""
    if not gpus.known:
        return gpus
    memory_by_index = {
        _index_of(device, gpus.value): known(device["memory"], CUDA)
        for device in reversed(cuda_devices)
    }
    not_shown = unknown("CUDA shows no MIG instance of that GPU")
    sliced = (
        gpu._replace(slice_memory=memory_by_index.get(gpu.index, not_shown))
        if gpu.mig_instances.known or (gpu.mig_instances.failed and gpu.index in memory_by_index)
        else gpu
        for gpu in gpus.value
    )
    return known(tuple(sliced), gpus.source)


def _with_libcuda(driver: Driver, answers: Answers) -> Driver:
    """Add the path of libcuda, the result of cuInit, and the CUDA version if NVML gave none."""
    load_error = answers.error_texts.get("libcuda")
    if load_error is None:
        libcuda = answers.fact("libcuda", "its library", str, "the loader")
    elif answers.nvml_is_missing and not driver.status.absent:
        libcuda = unknown(load_error)  # The fault may lie in this Python's own loader path.
    else:
        libcuda = absent(load_error)

    if libcuda.known:
        cuinit = answers.fact("cuinit", "a result for cuInit", int, "cuInit")
    else:
        cuinit = libcuda.without_value()

    cuda = driver.cuda
    if not cuda.known and driver.status.get() == DriverStatus.OK:
        cuda = answers.fact("libcuda.cuda", "its version", cuda_version, CUDA)
    entry = _entry_that_leads_to(libcuda.value) if libcuda.known else None
    return driver._replace(libcuda=libcuda, libcuda_entry=entry, cuinit=cuinit, cuda=cuda)


def _entry_that_leads_to(libcuda: str) -> str | None:
    """Return the entry of LD_LIBRARY_PATH in which the loader found this libcuda, if any."""
    for entry in filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":")):
        if os.path.realpath(os.path.join(entry, "libcuda.so.1")) == libcuda:
            return entry
    return None


def _visible(
    gpus: Fact[tuple[Gpu, ...]], cuda_devices: list[dict[str, Any]]
) -> Fact[tuple[int, ...]]:
    """Return the indices of the GPUs that CUDA_VISIBLE_DEVICES leaves, cuda:0 first."""
    if not gpus.known:
        return gpus.without_value()
    indices = [gpu.index for gpu in gpus.value]
    if sources.is_from_cuda(gpus):
        return known(tuple(indices), CUDA)
    # CUDA numbers the fastest GPU first and NVML goes by bus, so CUDA's own list says best
    # which GPUs the numbers in a mask mean.
    identified = [_index_of(device, gpus.value) for device in cuda_devices]
    shown = tuple(dict.fromkeys(index for index in identified if index is not None))
    value = os.environ.get(_MASK)
    if value is not None:
        lacks_uuids = any(not gpu.uuid.known or gpu.mig_instances.failed for gpu in gpus.value)
        if value.startswith(mask.UUID_PREFIXES) and lacks_uuids:
            if shown and None not in identified:
                return known(shown, CUDA)
            return unknown("CUDA_VISIBLE_DEVICES names UUIDs, and the driver did not give them all")
        positions = mask.resolve(value, [gpu.uuids for gpu in gpus.value]).visible
        indices = [indices[position] for position in positions]
    if shown and len(shown) == len(indices):
        return known(shown, CUDA)
    return known(tuple(indices), f"CUDA_VISIBLE_DEVICES, in the order of {gpus.source}")


def _index_of(device: dict[str, Any], gpus: tuple[Gpu, ...]) -> int | None:
    """Return the index of the GPU that has the UUID of one of CUDA's devices, if one has."""
    for gpu in gpus:
        hex_digits = [uuid[len("GPU-") :].replace("-", "") for uuid in gpu.uuids]
        if device["uuid"] in hex_digits:
            return gpu.index
    return None


def _kernel_module_version() -> Fact[str]:
    """Return the version of the NVIDIA kernel module that is loaded."""
    source = "/proc/driver/nvidia/version"
    match = _KERNEL_MODULE_VERSION.search(read_optional(source))
    return known(match[1], source) if match else unknown(f"not in {source}")
