"""What envdoctor reads in real binaries, against cuobjdump, real imports and the process map."""

import os
import re
import subprocess
from collections import Counter

import pytest

import envdoctor
from envdoctor.parse import fatbin
from envdoctor.probes.libraries.binaries import ElfFile
from tests.real.test_truth import CUDA_INSTALLS, ask
from tests.support import installs
from tests.support.driver import H100, T4
from tests.support.snapshots import loud

pytestmark = pytest.mark.real


def prefix(name):
    return installs.interpreter(name).parent.parent


def site(name):
    return next(prefix(name).glob("lib/python3.*/site-packages"), prefix(name) / "site")


@pytest.mark.parametrize(
    ("install", "pattern", "cuda", "cuobjdump"),
    [
        ("torch2.14", "torchvision/_C*.so", "13.0", "nvcc13"),
        ("torch1.13-numpy2", "torchvision/_C.so", "11.7", "cuobjdump12"),
        ("torch1.10-cu102", "torchvision/_C.so", "10.2", "cuobjdump12"),
        ("xformers", "xformers/_C.so", "11.7", "cuobjdump12"),
        ("xformers", "xformers/_C_flashattention.so", "11.7", "cuobjdump12"),
        ("detectron2-cuda", "detectron2/_C*.so", "11.2", "cuobjdump12"),
    ],
)
def test_archs_are_those_that_cuobjdump_lists(install, pattern, cuda, cuobjdump):
    path, theirs = next(site(install).glob(pattern)), Counter()
    for option, kind in (("-lelf", "sm"), ("-lptx", "compute")):
        listed = subprocess.check_output([prefix(cuobjdump) / "bin/cuobjdump", option, path])
        theirs.update(f"{kind}_{n}" for n in re.findall(r"sm_(\d+)a?\.\w+$", listed.decode(), re.M))
    with ElfFile(str(path)) as elf:
        found = fatbin.read(elf)
    assert theirs
    assert Counter(arch for container in found.containers for arch in container) == theirs
    assert found.cuda == cuda


@pytest.mark.parametrize("install", [*CUDA_INSTALLS, "torch2.13-cpu"])
def test_will_not_load_is_said_just_where_a_real_load_fails(install, tmp_path, monkeypatch):
    donors = dict.fromkeys((*CUDA_INSTALLS[:3], "torch2.13-cpu"), "torchvision")
    donors.update(
        {"xformers": "xformers", "detectron2-cpu": "detectron2", "detectron2-cuda": "detectron2"}
    )
    for number, (donor, package) in enumerate(donors.items()):
        (tmp_path / f"donor{number}").mkdir()
        library = min((site(donor) / package).glob("_C*.so"))
        (tmp_path / f"donor{number}/_C.so").symlink_to(library)
    for folder in {folder for donor in donors for folder in site(donor).glob("torchvision.libs/*")}:
        (tmp_path / "torchvision.libs").mkdir(exist_ok=True)
        if not (tmp_path / "torchvision.libs" / folder.name).exists():
            (tmp_path / "torchvision.libs" / folder.name).symlink_to(folder)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    extensions = envdoctor.check(installs.interpreter(install)).snapshot.extensions.value
    ours = {e.name: bool(e.faults) for e in extensions if e.name.startswith("donor")}
    theirs = ask(
        install,
        f"""import ctypes, os, torch
answer = {{}}
for name in {list(ours)!r}:
    if not os.fork():
        try:
            ctypes.CDLL({str(tmp_path)!r} + "/%s/_C.so" % name)
        finally:
            os._exit(int(__import__("sys").exc_info()[0] is not None))
    answer[name] = bool(os.wait()[1])""",
    )
    assert len(ours) == len(donors)
    assert ours == theirs


def test_conda_forges_detectron2_beside_pypis_torch(simulate, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", f"{site('detectron2-cpu')}:{site('xformers')}")
    simulate([T4], 535)
    # Those two were unpacked without what they require.
    ignore = ["numpy-abi", "package-missing"]
    report = envdoctor.check(installs.interpreter("torch1.13-numpy2"), ignore=ignore)
    clash = "error package-version-clash"
    assert loud(report) == ["error extension-torch-abi", clash, "warning extension-cpu-build"]
    assert "PIL.Image.LINEAR" in report.findings[1].title  # Pillow 10 removed it.
    assert "_GLIBCXX_USE_CXX11_ABI=0" in report.findings[0].details[1]
    assert report.plan.commands[-1].endswith("detectron2.git")


def test_a_new_torch_takes_xformers_along(simulate, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(site("xformers")))
    simulate([H100], 535)
    first, *_, last = envdoctor.check(installs.interpreter("torch1.13-numpy2")).plan.commands
    assert "torch==2.0.1+cu118" in first
    assert "xformers==" in last


@pytest.mark.parametrize(
    ("install", "decoy"),
    [(install, None) for install in (*CUDA_INSTALLS, "torch2.13-cpu")]
    + [("torch2.14", "torch1.10-cu113"), ("torch1.10-cu102", "torch1.10-cu113")],
)
def test_the_loaders_choice_is_the_process_maps(install, decoy, monkeypatch):
    if decoy:
        monkeypatch.setenv("LD_LIBRARY_PATH", str(prefix(decoy) / "lib"))
    report = envdoctor.check(installs.interpreter(install))
    maps = ask(install, "import torch\nanswer = open('/proc/self/maps').read()")
    linkage = report.snapshot.linkage.value
    ours = {os.path.realpath(library.path) for library in linkage.libraries}
    assert (linkage.faults, len(ours) > 5) == ((), True)
    assert ours <= set(re.findall(r"/\S+", maps))
    assert not any(finding.id.startswith("library") for finding in report.findings)


@pytest.mark.parametrize(
    ("install", "folder", "culprit"),
    [
        ("torch1.13-numpy2", lambda: prefix("torch1.10-cu113") / "lib", "libcublasLt.so.11"),
        ("torch1.10-cu102", lambda: site("torch1.13-numpy2") / "torch/lib", "libtorch_python.so"),
    ],
)
def test_a_shadowed_import_fails_until_the_plan_is_run(install, folder, culprit, monkeypatch):
    python = installs.interpreter(install)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(folder()))
    report = envdoctor.check(python, ignore=["numpy-abi"])
    assert loud(report) == ["error library-shadowed"]
    assert f"loaded: {folder() / culprit}" in report.findings[0].evidence
    attempt = f"{python} -c 'import torch'"
    assert subprocess.run(attempt, shell=True, capture_output=True).returncode
    subprocess.run(f"{report.plan.commands[0]}; {attempt}", shell=True, check=True)
