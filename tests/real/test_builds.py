"""Build verdicts against real nvcc, printed commands really run, and --deep on real torch."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

import envdoctor
from envdoctor import cli
from envdoctor.probes.machine import build_tools
from tests.real.test_binaries import prefix, site
from tests.support import installs
from tests.support.driver import H100, RTX_4090
from tests.support.snapshots import loud

pytestmark = pytest.mark.real

SETUP = """from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension
setup(name="tiny", version="1", packages=["tiny"], cmdclass={"build_ext": BuildExtension},
      ext_modules=[CUDAExtension("tiny._C", ["tiny.cu"])])
"""
KERNEL = """#include <Python.h>
#include <c10/util/Exception.h>
__global__ void twice(float *x) { x[threadIdx.x] *= 2; }
void launch(float *x) { TORCH_CHECK(x, "no data"); twice<<<1, 1>>>(x); }
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "_C"};
PyMODINIT_FUNC PyInit__C() { return PyModule_Create(&module); }
"""


@pytest.fixture
def project(tmp_path):
    (tmp_path / "tiny ops/tiny").mkdir(parents=True)
    (tmp_path / "tiny ops/tiny/__init__.py").write_text("import torch\nfrom . import _C\n")
    (tmp_path / "tiny ops/setup.py").write_text(SETUP)
    (tmp_path / "tiny ops/tiny.cu").write_text(KERNEL)
    return tmp_path / "tiny ops"


def run_plan(report):
    assert all(step.command for step in report.plan.steps), report
    for command in report.plan.commands:
        subprocess.run(command, shell=True, check=True)


@pytest.mark.parametrize("editable", [False, True])
def test_printed_commands_build_and_rebuild(editable, project, copy_of, simulate, monkeypatch):
    python = copy_of("torch2.14")
    monkeypatch.setenv("CUDA_HOME", str(prefix("nvcc13")))
    simulate([RTX_4090], 580)
    report = envdoctor.check(python, build=project)
    assert report.verdict == "healthy"
    if editable:
        subprocess.run(
            report.plan.commands[-1].replace(f"'{project}'", f"-e '{project}'"),
            shell=True,
            check=True,
        )
    else:
        run_plan(report)
    assert envdoctor.check(python).snapshot.extension("tiny").archs.value == ("sm_89",)

    simulate([H100], 580)
    report = envdoctor.check(python)
    assert loud(report) == ["error extension-arch-missing"]
    run_plan(report)
    report = envdoctor.check(python)
    tiny = report.snapshot.extension("tiny")
    assert (report.verdict, tiny.archs.value, tiny.cuda.value) == ("healthy", ("sm_90",), "13.0")
    installs.run(python, "-c", "import tiny", cwd="/")


@pytest.mark.parametrize(
    ("install", "variables", "id", "message"),
    [
        ("torch2.14", {"TORCH_CUDA_ARCH_LIST": "7.0"}, "arch-dropped-by-nvcc", "Unsupported gpu"),
        ("torch2.14", {"TORCH_CUDA_ARCH_LIST": "10.7"}, "gpu-too-new-for-nvcc", "Unsupported gpu"),
        ("torch2.14", {"TORCH_CUDA_ARCH_LIST": "89"}, "arch-list-rejected", "Unknown CUDA arch"),
        ("torch2.14", {"CUDA_HOME": "/nowhere"}, "nvcc-missing", "/nowhere/bin/nvcc"),
        ("torch1.13-numpy2", {}, "nvcc-torch-mismatch", "mismatches the version"),
    ],
)
def test_a_build_that_is_said_to_fail_does(install, variables, id, message, project, monkeypatch):
    python = installs.interpreter(install)
    for name, value in {"CUDA_HOME": str(prefix("nvcc13")), **variables}.items():
        monkeypatch.setenv(name, value)
    assert f"error {id}" in loud(envdoctor.check(python, build=project))
    words = [python, "setup.py", "build_ext"]
    build = subprocess.run(words, cwd=project, capture_output=True, text=True)
    assert build.returncode
    assert message in build.stdout + build.stderr


@pytest.fixture
def uses_torchs_cuda_headers(project, simulate, tmp_path, monkeypatch):
    """The project, as most extensions are. Tools go into a folder of the test's."""
    (project / "tiny.cu").write_text(f"#include <ATen/cuda/CUDAContext.h>\n{KERNEL}")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    simulate([RTX_4090], 580)
    return project


def fix_build(python, project, capsys):
    """Run `fix --build` to a good end, and return all that it showed before the last report."""
    status = cli.main(["fix", "--yes", "--json", "--python", str(python), "--build", str(project)])
    out, shown = capsys.readouterr()
    summary = json.loads(out)["summary"]
    assert (status, summary) == (0, "Healthy: tiny imports, and has code for sm_89."), shown
    return shown


def test_fix_builds_with_the_systems_nvcc(uses_torchs_cuda_headers, copy_of, monkeypatch, capsys):
    """On a system without CUDA 13, conda's nvcc takes its place."""
    python, project = copy_of("torch2.14"), uses_torchs_cuda_headers
    home = next(Path("/usr/local").glob("cuda-13.0"), None) or prefix("nvcc13")
    monkeypatch.setenv("CUDA_HOME", str(home))
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "8.9")
    words = [python, "setup.py", "build_ext"]
    plain = subprocess.run(words, cwd=project, capture_output=True, text=True)
    lacks_headers = "cusparse.h: No such file" in plain.stdout + plain.stderr
    assert bool(plain.returncode) == lacks_headers
    shown = fix_build(python, project, capsys)
    assert ("error  cuda-headers-missing" in shown) == lacks_headers
    assert f"CUDA_HOME={home} " in shown


def test_fix_builds_with_a_toolkit_that_it_installs(
    uses_torchs_cuda_headers, copy_of, tmp_path, monkeypatch, capsys
):
    python = copy_of("torch2.14")
    folders = [folder for folder in os.get_exec_path() if not Path(folder, "nvcc").exists()]
    monkeypatch.setenv("PATH", os.pathsep.join(folders))
    monkeypatch.setenv("CUDA_HOME", "/nowhere")
    monkeypatch.setattr(build_tools, "SYSTEM_FOLDERS", ())
    shown = fix_build(python, uses_torchs_cuda_headers, capsys)
    home = f"CUDA_HOME={tmp_path}/cache/envdoctor/cuda-13.0/nvidia/cu13 "
    assert "error  nvcc-missing" in shown
    assert home in shown
    (command,) = envdoctor.check(python, build="another").plan.commands
    assert command.startswith(home)


OLD_KERNEL = """#include <ATen/ATen.h>
#include <THC/THC.h>
extern THCState *state;
void old(at::Tensor x) {
  AT_CHECK(x.type().is_cuda(), "on the CPU");
  CHECK_EQ(x.dim(), 1);
  cudaStream_t stream = THCState_getCurrentStream(state);
  THCudaFree(state, THCudaMalloc(state, THCCeilDiv(x.numel(), 512L)));
  AT_DISPATCH_FLOATING_TYPES(x.type(), "old", [&] { x.data_ptr<scalar_t>(); });
  THCudaCheck(cudaStreamSynchronize(stream));
}
"""


def test_fix_builds_sources_for_torch_1_4(project, copy_of, simulate, monkeypatch, capsys):
    flags = "{'cxx': [], 'nvcc': ['-std=c++11', '-gencode', 'arch=compute_50,code=sm_50']}"
    script = SETUP.replace('["tiny.cu"]', f'["tiny.cu"], extra_compile_args={flags}')
    (project / "setup.py").write_text(script)
    (project / "tiny.cu").write_text(KERNEL + OLD_KERNEL)
    monkeypatch.setenv("CUDA_HOME", str(prefix("nvcc13")))
    simulate([RTX_4090], 580)
    assert "error  source-outdated" in fix_build(copy_of("torch2.14"), project, capsys)


def test_the_working_folder_is_built_so_that_its_package_imports_there(
    project, copy_of, simulate, monkeypatch, capsys
):
    python = copy_of("torch2.14")
    monkeypatch.setenv("CUDA_HOME", str(prefix("nvcc13")))
    simulate([RTX_4090], 580)
    monkeypatch.chdir(project)
    fix_build(python, ".", capsys)
    for folder in (project, "/"):
        subprocess.run([python, "-c", "import tiny"], cwd=folder, check=True)


def test_a_linked_package_is_imported_by_its_name_and_not_by_its_folders(
    project, copy_of, simulate, monkeypatch, capsys
):
    (project / "tiny").rename(project / "functions")
    script = SETUP.replace("packages=", 'package_dir={"tiny": "functions"}, packages=')
    (project / "setup.py").write_text(script)
    monkeypatch.setenv("CUDA_HOME", str(prefix("nvcc13")))
    simulate([RTX_4090], 580)
    monkeypatch.chdir(project)
    fix_build(copy_of("torch2.14"), ".", capsys)


def outcomes(report):
    return {
        f"{trial.step} {trial.subject}": trial.outcome for trial in report.snapshot.trials.value
    }


@pytest.mark.parametrize("install", ["torch2.14", "torch1.10-cu102"])
@pytest.mark.usefixtures("no_driver")
def test_deep_without_a_gpu(install):
    report = envdoctor.check(installs.interpreter(install), deep=True)
    passed = ["import torch", "import torchvision", "import pillow"]
    passed += ["matmul cpu", "convolution cpu", "fft cpu"]
    assert [step for step, outcome in outcomes(report).items() if outcome == "passed"] == passed
    assert "nvrtc on cuda: skipped (torch sees no GPU)" in str(report)
    assert report.verdict == "healthy"


def test_deep_goes_on_past_an_extension_that_crashes(tmp_path, monkeypatch):
    (tmp_path / "crasher").mkdir()
    (tmp_path / "crasher/__init__.py").write_text("import ctypes; ctypes.string_at(0)")
    (tmp_path / "crasher/_C.so").symlink_to(site("xformers") / "xformers/_C.so")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    report = envdoctor.check(installs.interpreter("torch1.13-numpy2"), deep=True)
    assert outcomes(report)["import crasher"] == "crashed"
    assert outcomes(report)["import torchvision"] == "passed"
    assert "SIGSEGV" in str(report)


@pytest.mark.parametrize(
    ("fault", "broken", "ids"),
    [
        ("none", {}, []),
        ("abort", {"convolution cuda:1": "crashed"}, ["error computation-failed"]),
        ("zeros", {"copy cuda:0 to cuda:1": "failed"}, ["error gpu-p2p-broken"]),
        ("hang", {"copy cuda:0 to cuda:1": "hung"}, ["error gpu-p2p-broken"]),
    ],
)
def test_deep_on_two_pretended_gpus(fault, broken, ids, tmp_path, monkeypatch):
    shutil.copy(Path(installs.__file__).with_name("two_gpus.py"), tmp_path / "sitecustomize.py")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("BREAK", fault)
    report = envdoctor.check(installs.interpreter("torch1.10-cu102"), deep=True, timeout=2)
    seen = outcomes(report)
    assert {step: outcome for step, outcome in seen.items() if outcome != "passed"} == broken
    assert {"fft cuda:1", "copy cuda:0 to cuda:1", "import torchvision"} <= set(seen)
    assert loud(report) == ids
