"""Drivers that are slow, half broken or in the wrong place, and what each means for a job."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import envdoctor
from envdoctor import hook
from envdoctor.commands.diagnose import diagnose
from envdoctor.host.processes import Children, Ending
from envdoctor.model.snapshot import Card, Needs
from envdoctor.probes import collect
from envdoctor.probes.machine import driver as driver_probe
from envdoctor.probes.machine.driver_start import start_driver
from tests.conftest import CHECKOUT
from tests.support.driver import A100, T4
from tests.support.snapshots import MATRIX, fact, loud, notes


def on_a_host(report, *contexts, cards=(), **changes):
    """Judge a report's facts again, as those of a machine in this place and with these cards."""
    snapshot = report.snapshot
    platform = fact(snapshot.platform.value._replace(contexts=contexts))
    return diagnose(snapshot._replace(platform=platform, cards=fact(cards), **changes), MATRIX)


@pytest.fixture
def started(monkeypatch):
    """The deadline of each child that asks the driver."""
    timeouts = []

    def spy(children, function="main", timeout=None):
        timeouts.append(timeout or children.timeout)
        return start_driver(children, function, timeout)

    for caller in (collect, driver_probe):
        monkeypatch.setattr(caller, "start_driver", spy)
    return timeouts


def test_gpus_that_wake_one_by_one_move_every_deadline(simulate, monkeypatch):
    simulate([A100] * 16, 580, nvmlDeviceGetHandleByIndex_v2="slow:450")
    monkeypatch.setattr(hook, "_SECONDS_BEYOND_THE_PROBES", 1.5)
    with pytest.warns(UserWarning, match="torch-missing"):
        report = envdoctor.preflight(timeout=5)
    assert (report.snapshot.gpus.source, len(report.snapshot.gpus.value)) == ("NVML", 16)


def test_other_output_moves_no_deadline():
    with Children(0.3) as children:
        chatter = children.start("sh", "-c", "while sleep 0.05; do echo; done", sign_of_life=b"!")
        assert chatter.wait().ending == Ending.TIMED_OUT


def test_a_job_waits_longer_than_a_person(doctor):
    assert "60)" in doctor("run", "--help").out
    assert "10)" in doctor("check", "--help").out


def test_a_healthy_driver_takes_one_child(env, simulate, started):
    simulate([T4], 580)
    assert envdoctor.check(env.python, timeout=300).verdict == "healthy"
    assert started == [300]


@pytest.mark.parametrize(
    ("function", "fault"),
    [
        ("nvmlInitWithFlags", "crash"),
        ("nvmlInitWithFlags", "hang"),
        ("nvmlInitWithFlags", 999),
        ("nvmlInitWithFlags", 9),
        ("nvmlDeviceGetHandleByIndex_v2", 999),
        ("nvmlDeviceGetName_1", "crash"),
    ],
)
def test_a_dead_nvml_beside_a_working_cuda_is_a_note(function, fault, env, simulate):
    simulate([T4, T4], 580, **{function: fault})
    report = envdoctor.check(env.python, timeout=5 if fault == "hang" else 60)
    assert (report.verdict, "driver-unresponsive" in notes(report)) == ("healthy", True)
    assert [gpu.capability.value for gpu in report.snapshot.gpus.value] == ["7.5", "7.5"]
    assert report.snapshot.driver.nvml_fault.endswith("/libnvidia-ml.so.1")


def test_without_nvml_an_old_driver_is_still_found(env, simulate):
    simulate([T4], 535, nvmlInitWithFlags="crash")
    assert loud(envdoctor.check(env.python)) == ["error driver-too-old"]


def test_a_mismatch_that_cuda_survives_stops_no_job(env, simulate):
    simulate([T4], 580, nvmlInitWithFlags=18)
    assert loud(envdoctor.check(env.python)) == ["warning driver-library-mismatch"]


def test_when_neither_answers_cuda_gets_the_rest_of_one_deadline(simulate, started):
    simulate([T4], 580, nvmlInitWithFlags="hang", cuInit="hang")
    with Children(1) as children:
        status = driver_probe.read(driver_probe.start_driver(children), children).driver.status
    assert (status.value, status.source) == ("unresponsive", "NVML gave no answer in 1 s")
    assert started == [1, 0.8]


@pytest.mark.parametrize(
    ("mask", "is_hidden"),
    [
        ("0,2", True),
        ("GPU-a1b20001", True),
        (None, False),
        ("0,1", False),
        ("GPU-a1b20001,GPU-a1b20002", False),
    ],
)
def test_a_lost_gpu_matters_only_if_it_is_asked_for(mask, is_hidden, env, simulate, monkeypatch):
    simulate([T4] * 3, 580, LOST=1)
    if mask:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", mask)
    report = envdoctor.check(env.python)
    if is_hidden:
        assert (report.verdict, "driver-unresponsive" in notes(report)) == ("healthy", True)
    else:
        assert loud(report) == ["error driver-unresponsive"]


@pytest.mark.parametrize("binding", ["def nvmlInit(): pass", "print 'Python 2'"])
@pytest.mark.parametrize("has_smi", [True, False])
@pytest.mark.usefixtures("no_driver")
def test_another_packages_pynvml(has_smi, binding, env, simulate, program, tmp_path, monkeypatch):
    simulate([T4], 580)
    (tmp_path / "pynvml.py").write_text(binding)
    monkeypatch.syspath_prepend(tmp_path)
    if has_smi:
        program("nvidia-smi", "echo 'Tesla T4, GPU-12, 580.65.06, 15360, 7.5, [N/A]'")
    report = envdoctor.check(env.python)
    assert report.verdict == "healthy"
    assert "driver-unresponsive" not in notes(report)
    assert report.snapshot.gpus.source == ("nvidia-smi" if has_smi else "CUDA")


def test_a_login_node(env, simulate):
    simulate([], 580, nvmlInitWithFlags=9)
    report = envdoctor.check(env.python)
    found = on_a_host(report)
    assert (found.verdict, "no GPU on this node" in found.findings[0].title) == ("healthy", True)
    required = on_a_host(report, require_gpu=True)
    assert loud(required) == ["error driver-missing"]
    assert "GPU node" in required.plan.steps[0].text
    assert "Reboot" in on_a_host(report, cards=(Card("nvidia", "2684"),)).plan.steps[0].text


@pytest.mark.parametrize(("gibibytes", "fits"), [(10, True), (40, False)])
def test_a_mig_slice_has_its_own_memory(gibibytes, fits, env, simulate, monkeypatch):
    simulate([A100._replace(mig_instances=7)], 580)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "MIG-a1b20201")
    needs = Needs("pyproject.toml", memory=gibibytes << 30)
    found = on_a_host(envdoctor.check(env.python), needs=needs)
    assert loud(found) == ([] if fits else ["error gpu-memory-too-small"])


def test_the_toolkits_stubs(env, simulate, driver_folder, tmp_path, monkeypatch):
    simulate([], 580, nvmlInitWithFlags=9, cuInit=34)
    stubs = shutil.copytree(driver_folder, tmp_path / "stubs")
    monkeypatch.setenv("LD_LIBRARY_PATH", f"/opt/other:{stubs}")
    report = envdoctor.check(env.python)
    with_card = on_a_host(report, cards=(Card("nvidia", "2684"),))
    assert loud(with_card) == ["error cuda-init-failed"]
    assert "stubs" in with_card.findings[0].title
    assert with_card.plan.commands == ("export LD_LIBRARY_PATH=/opt/other",)
    assert loud(on_a_host(report, "container")) == ["warning cuda-init-failed"]


@pytest.mark.parametrize(("nvml", "severity"), [(0, "error"), (9, "warning"), (18, "warning")])
def test_a_linux_libcuda_under_wsl(
    nvml, severity, env, simulate, driver_folder, tmp_path, monkeypatch
):
    simulate([T4], 580, cuInit=100, nvmlInitWithFlags=nvml)
    folder = shutil.copytree(driver_folder, tmp_path / "lib")
    (folder / "libcuda.so.1").rename(folder / "libcuda.so.535.104.05")
    (folder / "libcuda.so.1").symlink_to("libcuda.so.535.104.05")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(folder))
    found = on_a_host(envdoctor.check(env.python), "wsl")
    assert loud(found) == [f"{severity} cuda-init-failed"]
    assert found.plan.commands == (f"export LD_LIBRARY_PATH=/usr/lib/wsl/lib:{folder}",)


def processes_with(text):
    """The ids of the live processes that have this text in their environment."""
    found = []
    for path in Path("/proc").glob("[0-9]*/environ"):
        try:
            if text.encode() in path.read_bytes():
                found.append(int(path.parent.name))
        except OSError:
            continue
    return found


def eventually(condition):
    deadline = time.monotonic() + 120
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
    return condition()


@pytest.mark.parametrize(
    ("words", "number"),
    [
        (["-m", "envdoctor", "--timeout", "900"], signal.SIGKILL),
        (["-c", "import envdoctor; envdoctor.preflight(timeout=900)"], signal.SIGTERM),
    ],
)
def test_no_child_outlives_a_kill(words, number, simulate, program, tmp_path):
    simulate([T4], 580, nvmlInitWithFlags="hang")
    running = tmp_path / "running"
    compiler = program("c++", f"sleep 900 & sleep 0.5; : > {running}; wait")
    variables = {**os.environ, "MARK": str(tmp_path), "CXX": str(compiler)}
    mark = f"MARK={tmp_path}"
    command = [sys.executable, *words]
    with subprocess.Popen(command, env=variables, cwd=CHECKOUT, start_new_session=True) as ours:
        assert eventually(running.exists)
        assert len(processes_with(mark)) >= 4
        os.killpg(ours.pid, number)
    assert eventually(lambda: not processes_with(mark))
