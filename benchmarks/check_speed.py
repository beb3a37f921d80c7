"""Times a full check beside cuda-doctor and `import torch`, on torch 2.14.1.

    python -m benchmarks.check_speed [ROUNDS]

Linux only. docs/speed.md has the method and the figures.
"""

import contextlib
import json
import os
import pty
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import psutil

from maintenance import bundle
from tests.support import driver, installs, wheels

CHECKOUT = Path(__file__).resolve().parent.parent
# One that fits torch 2.14, and two that were built for 2.13 and 1.13.
DONORS = [("torch2.14", "torchvision"), ("torch2.13-cpu", "torchvision"), ("xformers", "xformers")]
WHOLE_MATRIX = ["torchvision", "torchaudio", "--gpu", "12.0", "--gpu", "6.1"]
PREFLIGHT = "import envdoctor; print(envdoctor.preflight().verdict)"
WITH_RUNTIMES = "envdoctor --json, TensorFlow and JAX"
PEER = "cuda-doctor==0.2.0"


class Measured(NamedTuple):
    """One run of a command."""

    seconds: float
    output: str
    mebibytes: float
    """The sum of each process's peak, or 0 if memory was not watched."""


def prepare(folder, with_torch):
    """Return the Python of a new environment with both doctors and, by a .pth file, an install."""
    installs.run(with_torch, "-m", "venv", folder / "env")
    python = folder / "env/bin/python"
    installs.run(python, "-m", "pip", "install", "-q", PEER, CHECKOUT)
    site = "lib/python3.11/site-packages"
    (folder / "env" / site / "torch.pth").write_text(str(with_torch.parent.parent / site))
    return python


def with_tensorflow_and_jax():
    """Return a Python that has both beside torch, each with all that it needs for the GPU."""
    prefix = installs.CACHE / "benchmark-runtimes"
    shutil.rmtree(prefix, ignore_errors=True)
    tensorflow = (*wheels.TENSORFLOW, *wheels.CUDA_12)
    return wheels.compose(prefix, *tensorflow, *wheels.JAX, *wheels.JAX_PLUGIN)


def crowd(folder):
    """Write 400 more distributions, and return their folder.

    20 hold real extensions, 40 hold ten other libraries each, and 340 are pure Python.
    """
    site = folder / "crowd"
    donors = [
        next((installs.CACHE / install).glob(f"**/site*/{package}"))
        for install, package in DONORS
        if installs.interpreter(install)
    ]
    plain = next((installs.CACHE / "torch2.14").glob("lib/*/site-packages/numpy/fft/*.so"))
    for number in range(400):
        name = f"package{number}"
        libraries = []
        if number < 20:
            libraries = sorted(donors[number % len(donors)].glob("_C*.so"))
        elif number < 60:
            libraries = [plain] * 10
        files = [f"{name}/module{index}.py" for index in range(150)]
        (site / name).mkdir(parents=True)
        (site / name / "__init__.py").touch()
        for index, library in enumerate(libraries):
            files.append(f"{name}/library{'abcdefghij'[index]}.so")
            (site / files[-1]).symlink_to(library)
        (site / f"{name}-1.0.dist-info").mkdir()
        (site / f"{name}-1.0.dist-info/METADATA").write_text(metadata_of(number))
        lines = "".join(f"{file},sha256={'0' * 43},1000\n" for file in files)
        (site / f"{name}-1.0.dist-info/RECORD").write_text(lines)
    return site


def metadata_of(number):
    """Return the METADATA of one of the crowd: four requirements, and twenty more for extras."""
    needed = [f"package{(number + step) % 400}>=0.{number % 40}" for step in range(1, 4)]
    needed.append(f'numpy>=1.{number % 26}; python_version >= "3.{number % 12}"')
    needed += [f'extra{index}>=1; extra == "dev"' for index in range(20)]
    lines = [f"Name: package{number}", "Version: 1.0", *(f"Requires-Dist: {x}" for x in needed)]
    return "\n".join(lines) + "\n\n" + "A line of its description.\n" * 300


def without_network():
    """Return the words that run a command without a network, having tried that they work."""
    prefix = ["unshare", "--map-root-user", "--net"]
    subprocess.run([*prefix, "true"], check=True)
    return prefix


def note_memory(process, peaks):
    """Note the peak, in KiB, of a process and of each child. Of a fork, its own pages count."""
    for member in (process, *process.children(recursive=True)):
        if member is process or member.cmdline() != process.cmdline():
            status = Path(f"/proc/{member.pid}/status").read_text()
            peaks[member.pid] = int(status.split("VmHWM:")[1].split()[0])
        elif os.getsid(member.pid) == os.getsid(process.pid):  # Else it is about to exec.
            peaks[member.pid] = max(peaks.get(member.pid, 0), member.memory_full_info().uss // 1024)


def run(command, environment, watch_memory=False):
    """Run a command on a pseudo-terminal, and return what was measured."""
    ours, theirs = pty.openpty()
    os.set_blocking(ours, not watch_memory)
    started = time.perf_counter()
    process = psutil.Popen(command, stdout=theirs, stderr=theirs, env=environment, cwd="/")
    os.close(theirs)
    output, peaks = b"", {}
    while True:
        if watch_memory:
            with contextlib.suppress(psutil.Error, OSError, IndexError):
                note_memory(process, peaks)
        try:
            output += os.read(ours, 65536)
        except BlockingIOError:
            continue
        except OSError:
            break
    process.wait()
    os.close(ours)
    return Measured(time.perf_counter() - started, output.decode(), sum(peaks.values()) / 1024)


def verify(commands, environment):
    """Run each command once, which warms the caches, and assert that it does its whole job."""
    outputs = {name: run(command, environment).output for name, command in commands.items()}
    report = json.loads(outputs["envdoctor --json"])
    assert report["verdict"] == "healthy", report
    assert report["snapshot"]["driver"]["cuinit"]["value"] == 0
    report = json.loads(outputs["envdoctor --json, crowded"])
    assert len(report["snapshot"]["extensions"]["value"]) == 21
    assert json.loads(outputs["envdoctor.pyz --json"])["verdict"] == "healthy"
    assert "Healthy" in outputs["envdoctor.pyz"]
    report = json.loads(outputs["envdoctor --json, fine-tuning"])
    assert report["verdict"] == "healthy", report
    assert "transformers" in report["snapshot"]["ml_stack"]
    runtimes = json.loads(outputs[WITH_RUNTIMES])["snapshot"]["runtimes"]
    reaching = [each["name"] for each in runtimes if each["reaches_gpu"].get("value")]
    assert reaching == ["jax", "tensorflow"], runtimes
    assert "Nothing fits" in outputs["envdoctor plan"]
    assert outputs["envdoctor.preflight()"].strip() == "healthy"
    assert "+cu130" in outputs["cuda-doctor"], outputs["cuda-doctor"]
    assert "Error" not in outputs["import torch"], outputs["import torch"]


def print_table(times, memory):
    """Print each command's median, range and memory, and how envdoctor's compare."""
    median = {name: statistics.median(samples) for name, samples in times.items()}
    print("| command | median | range | memory | against cuda-doctor | against `import torch` |")
    print("|---|---|---|---|---|---|")
    for name, samples in times.items():
        ratios = [
            f"{median[other] / median[name]:.1f}x, 1/{memory[other] / memory[name]:.1f} memory"
            if name.startswith("envdoctor")
            else ""
            for other in ("cuda-doctor", "import torch")
        ]
        spread = f"{min(samples) * 1000:.0f}-{max(samples) * 1000:.0f} ms"
        cells = [f"`{name}`", f"{median[name] * 1000:.0f} ms", spread, f"{memory[name]:.0f} MiB"]
        print(f"| {' | '.join(cells + ratios)} |")


def main(rounds):
    """Time every command in turn for this many rounds, and print the table."""
    with tempfile.TemporaryDirectory() as scratch:
        python = prepare(Path(scratch), installs.interpreter("torch2.14"))
        tuning = prepare(Path(scratch, "tuning"), installs.interpreter("fine-tuning"))
        runtimes = prepare(Path(scratch, "runtimes"), with_tensorflow_and_jax())
        machine = driver.variables(driver.build(scratch), [driver.RTX_4090], 580)
        environment = {**os.environ, **machine, "TERM": "xterm"}
        pyz = Path(scratch, "envdoctor.pyz")
        bundle.build(pyz)
        offline = without_network()
        crowded = [*offline, "env", f"PYTHONPATH={crowd(Path(scratch))}"]
        commands = {
            "envdoctor --json": [*offline, python.with_name("envdoctor"), "--json"],
            "envdoctor": [*offline, python.with_name("envdoctor")],
            "envdoctor --json, crowded": [*crowded, python.with_name("envdoctor"), "--json"],
            "envdoctor, crowded": [*crowded, python.with_name("envdoctor")],
            "envdoctor --json, fine-tuning": [*offline, tuning.with_name("envdoctor"), "--json"],
            WITH_RUNTIMES: [*offline, runtimes.with_name("envdoctor"), "--json"],
            "pip check, fine-tuning": [*offline, tuning, "-m", "pip", "check"],
            # No build fits these two GPUs together, so every one in the matrix is tried.
            "envdoctor plan": [*offline, python.with_name("envdoctor"), "plan", *WHOLE_MATRIX],
            "envdoctor.preflight()": [*offline, python, "-c", PREFLIGHT],
            "envdoctor.pyz --json": [*offline, python, pyz, "--json"],
            "envdoctor.pyz": [*offline, python, pyz],
            "cuda-doctor": [*offline, python.with_name("cuda-doctor"), "diagnose"],
            "import torch": [*offline, python, "-c", "import torch"],
        }
        verify(commands, environment)

        times = {name: [] for name in commands}
        for _ in range(rounds):
            for name, command in commands.items():
                times[name].append(run(command, environment).seconds)
        memory = {
            name: max(run(command, environment, watch_memory=True).mebibytes for _ in range(3))
            for name, command in commands.items()
        }

    print_table(times, memory)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 15)
