"""An error of the operating system is "not checked", and never a fault of the user's."""

import builtins
import errno
import os
import shutil
import subprocess
import sys

import pytest

import envdoctor
from envdoctor.commands.diagnose import diagnose
from envdoctor.probes.collect import collect
from envdoctor.probes.machine import capacity
from tests.support import compiled
from tests.support.driver import T4
from tests.support.snapshots import MATRIX, loud

ENVDOCTOR = (sys.executable, "-m", "envdoctor")


@pytest.fixture
def torch(env, simulate):
    simulate([T4], 580)
    with open(env.site / "torch-2.14.1.dist-info/METADATA", "a") as metadata:
        metadata.write("Requires-Dist: nvidia-cublas\n")
    torch = compiled.Torch(env)
    torch.extension("ops", "sm_75")
    return torch


def test_a_low_limit_on_open_files(torch, env, doctor, tmp_path):
    many = [torch.c10.with_name(f"libpart{n}.so") for n in range(40)]
    options = [f"-L{torch.c10.parent}"]
    nameless = tmp_path / "nameless.so"
    subprocess.run(["cc", "-shared", "-xc", os.devnull, "-o", str(nameless)], check=True)
    for path in many:
        shutil.copy(nameless, path)
        options.append(f"-l:{path.name}")
    compiled.library(torch.c10, [compiled.CHECK], rpath="$ORIGIN", options=options)
    limited = ("sh", "-c", 'ulimit -n 40; exec "$@"', "sh", *ENVDOCTOR)
    result = doctor("--python", env.python, "--format", "json", command=limited)
    assert (result.code, result.loud) == (0, [])
    assert "Too many open files" in str(result.report["findings"])


@pytest.mark.parametrize(
    "name", ["nvidia", "nvidia/cublas/lib/libcublas.so.13", "torch/lib", "torch", "torchvision", ""]
)
def test_something_that_may_not_be_read(name, torch, env, doctor):
    command = ENVDOCTOR
    if os.geteuid() == 0:
        if not shutil.which("setpriv"):
            pytest.skip("root may read everything")
        command = ("setpriv", "--bounding-set=-dac_override,-dac_read_search", *ENVDOCTOR)
    (env.site / name).chmod(0)
    try:
        result = doctor("--python", env.python, "--format", "json", command=command)
    finally:
        (env.site / name).chmod(0o755)
    assert (result.code, result.loud) == (0, [])
    assert "Permission denied" in str(result.report["findings"])


def test_a_failing_disk_under_any_one_file(torch, env, monkeypatch):
    assert envdoctor.check(env.python).verdict == "healthy"
    seen, failing = {}, None

    def guarded(function):
        def call(path, *arguments, **options):
            if isinstance(path, str) and path.startswith((str(env.prefix), "/proc", "/etc")):
                seen[path] = True
                if path == failing:
                    raise OSError(errno.EIO, os.strerror(errno.EIO), path)
            return function(path, *arguments, **options)

        return call

    for module, name in ((builtins, "open"), (os, "open"), (os, "listdir"), (os, "scandir")):
        monkeypatch.setattr(module, name, guarded(getattr(module, name)))
    remembered = {}

    def once(module, name):
        function = getattr(module, name)

        def call(*arguments):
            if (module, name) not in remembered:
                remembered[module, name] = function(*arguments)
            return remembered[module, name]

        monkeypatch.setattr(module, name, call)

    # The children's answers stay the same, and take most of the time.
    for start in ("start_driver", "start_python"):
        once(envdoctor.probes.collect, start)
    collect(str(env.python), 60)
    assert len(seen) > 20
    for failing in list(seen):
        found = diagnose(collect(str(env.python), 60), MATRIX)
        assert loud(found) == [], failing
        is_in_the_matrix = failing.endswith("libtorch_python.so")
        assert is_in_the_matrix or "Input/output error" in str(found), failing


@pytest.mark.parametrize(
    ("line", "files", "cpus"),
    [
        ("0::/job/step", {"job/cpu.max": "250000 100000", "job/step/cpu.max": "max 100000"}, 3),
        ("0::/", {"cpu.max": "max 100000"}, 64),
        ("4:cpu,cpuacct:/", {"cpu/cpu.cfs_quota_us": "5000", "cpu/cpu.cfs_period_us": "10000"}, 1),
        ("4:cpu,cpuacct:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "10000"}, 64),
    ],
)
def test_a_cgroups_quota_limits_the_cpus(line, files, cpus, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(64))
    texts = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {"proc/self/cgroup": line, **texts}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert capacity.read("/", root=str(tmp_path)).cpus.value == cpus
