"""Installed extensions and torch's libraries, in real files that the C compiler links."""

import json
import os
import shutil
import subprocess
import zipfile

import pytest

import envdoctor
from tests.support import compiled
from tests.support.compiled import SUFFIX, library
from tests.support.driver import H100, RTX_4090, RTX_5090, T4
from tests.support.snapshots import loud, notes
from tests.support.this_python import needs_wheels


@pytest.fixture
def torch(env, simulate):
    simulate([RTX_4090], 580)
    return compiled.Torch(env)


@pytest.fixture
def check(env):
    return lambda **options: envdoctor.check(env.python, **options)


def really_loads(env, *files):
    """The error of a real dlopen after torch's own, or "" if there is none."""
    first = [env.site / "torch/lib/libtorch_global_deps.so", env.site / "torch/_C.abi3.so"]
    code = "import ctypes, sys\nfor n, f in enumerate(sys.argv[1:]): ctypes.CDLL(f, 256 * (n == 0))"
    return subprocess.run(
        [env.python, "-c", code, *first, *files], capture_output=True
    ).stderr.decode()


def failures(report):
    return " ".join(line for f in report.findings if f.id == "probe-failed" for line in f.evidence)


@pytest.mark.parametrize(
    ("containers", "gpus", "expected"),
    [
        (["sm_86"], [RTX_4090], []),
        (["sm_75 compute_75"], [RTX_5090], []),
        (["sm_75"], [RTX_4090], ["error"]),
        (["sm_90 compute_90"], [RTX_4090], ["error"]),
        (["sm_90"], [H100, RTX_4090], ["warning"]),
        (["sm_75", "sm_75 sm_86"], [RTX_4090], ["warning"]),
        (["sm_86", "sm_86", "sm_75"], [RTX_4090], []),
        (["sm_90"] * 20 + ["compute_52"], [RTX_4090], ["warning"]),
        (["sm_80", "sm_90a"], [RTX_4090], []),
        (["sm_90a", "sm_120"], [RTX_5090], []),
    ],
)
def test_archs_against_each_gpu(containers, gpus, expected, torch, simulate, check):
    torch.extension("ops", *containers)
    simulate(gpus, 580)
    assert loud(check()) == [f"{severity} extension-arch-missing" for severity in expected]


def test_ptx_needs_a_driver_as_new_as_its_toolkit(torch, check):
    torch.extension("ops", "compute_75", cuda=132)
    (finding,) = (f for f in check().findings if f.is_problem)
    assert "the driver takes none newer than CUDA 13.0" in finding.details[1]


def test_the_report_lists_archs_and_cuda(torch, env, doctor):
    torch.extension("ops", "sm_86 compute_86")
    assert "Extension  ops 0.6, CUDA 13.0, sm_86 compute_86" in doctor("--python", env.python).out
    (found,) = doctor("--python", env.python, "--json").report["snapshot"]["extensions"]["value"]
    assert (found["archs"]["value"], found["cuda"]["value"]) == (["sm_86", "compute_86"], "13.0")


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [("detectron2", "", True), ("ops", "Not compiled with GPU support", True), ("ops", "", False)],
)
def test_a_cpu_build_is_a_warning_where_there_is_a_cuda_build(name, text, expected, torch, check):
    torch.extension(name, text=text)
    report = check()
    assert loud(report) == ["warning extension-cpu-build"] * expected
    assert ("extension-cpu-build" in notes(report)) != expected


def test_faults_are_found_just_where_loading_fails(torch, env, tmp_path, check):
    old = library(tmp_path / "libtorch_cuda_cu.so")
    runtime = library(tmp_path / "libcudart.so.12", ["cudaMalloc"])
    newer = library(tmp_path / "libcudart.so.13", ["cudaNew"], version="runtime")
    libc = library(tmp_path / "libc.so.6", ["future"], version="GLIBC_9.9")
    cases = {
        "fine": ({}, None),
        "stable": ({"uses": ["aoti_torch_empty"]}, None),
        "symbol": ({"uses": ["_ZN3c107removedEv"]}, "extension-torch-abi"),
        "split": ({"needs": [torch.c10, old], "uses": []}, "extension-torch-abi"),
        "runtime": ({"needs": [torch.c10, runtime], "uses": []}, "extension-cuda-mismatch"),
        "minor": ({"needs": [torch.c10, newer], "uses": ["cudaNew"]}, "extension-cuda-mismatch"),
        "glibc": ({"needs": [torch.c10, libc], "uses": ["future"]}, "libstdcxx-too-old"),
    }
    files = {
        name: torch.extension(name, "sm_86", **options) for name, (options, _) in cases.items()
    }
    found = {f.package: f.id for f in check().findings if f.severity == "error"}
    assert found == {name: id for name, (_, id) in cases.items() if id}
    assert {name for name, file in files.items() if really_loads(env, file)} == set(found)


@pytest.mark.parametrize(("cuda", "expected"), [(128, True), (131, False)])
def test_only_another_cuda_major_is_a_mismatch(cuda, expected, torch, check):
    torch.extension("ops", "sm_86", cuda=cuda)
    assert loud(check()) == ["warning extension-cuda-mismatch"] * expected


def test_a_build_for_another_python_counts_only_without_a_twin(torch, check):
    torch.extension("ops", "sm_86", file="ops/_C.cpython-36m-x86_64-linux-gnu.so", record=False)
    assert "built for Python 3.6" in check().findings[0].title
    torch.extension("ops", "sm_86", record=False)
    assert loud(check()) == []


def test_optional_and_alternative_libraries_raise_no_alarm(torch, tmp_path, check):
    ffmpeg = library(tmp_path / "libavutil.so.1")
    torch.extension("codec", "sm_86", file="codec/av.so", needs=[torch.c10, ffmpeg], record=False)
    torch.extension("codec", "sm_86", file="codec/core4.so", uses=["_ZN2at3oldEv"], record=False)
    torch.extension("codec", "sm_86", file="codec/core5.so", record=False)
    torch.extension("torchao", "sm_86", uses=["_ZN2at3oldEv"])
    report = check()
    assert loud(report) == []
    assert "libavutil.so.1" in " ".join(report.not_checked)


@pytest.mark.parametrize(("variants", "fits"), [("128 130", True), ("121 128", False)])
def test_of_one_library_per_cuda_only_torchs_is_judged(variants, fits, torch, env, check):
    for cuda in variants.split():
        gpu = compiled.fatbin("sm_86" if cuda == "130" else "sm_50", cuda=int(cuda))
        library(env.site / f"bitsandbytes/libbitsandbytes_cuda{cuda}.so", gpu=gpu)
    assert loud(check()) == ([] if fits else ["warning extension-cuda-mismatch"])


@pytest.mark.parametrize("way", ["egg", "develop", "finder", "pythonpath", "module"])
def test_every_way_of_installing_is_found(way, torch, env, tmp_path, monkeypatch, check):
    project = tmp_path / "my project"
    site = {"egg": env.site / "my_ops-1.2-py3.9-linux-x86_64.egg", "module": env.site}.get(
        way, project
    )
    file = f"ops{SUFFIX}" if way == "module" else f"ops/csrc/_C{SUFFIX}"
    torch.extension("ops", "sm_75", site=site, file=file, record=False)
    (project / "build/temp.linux-x86_64-3.9").mkdir(parents=True)
    (project / "setup.py").touch()
    if way == "pythonpath":
        monkeypatch.setenv("PYTHONPATH", str(project))
    elif way == "finder":
        env.write("__editable___ops_finder.py", f"MAPPING = {{'ops': {str(project / 'ops')!r}}}")
        env.write("ops.pth", "import __editable___ops_finder")
        env.record("my_ops", "1.2")
        env.write("my_ops-1.2.dist-info/top_level.txt", "ops\n")
        origin = {"url": project.as_uri(), "dir_info": {"editable": True}}
        env.write("my_ops-1.2.dist-info/direct_url.json", json.dumps(origin))
    elif way != "module":
        env.write("easy-install.pth", str(site))
    if way == "develop":
        (project / "my_ops.egg-info").mkdir()
        (project / "my_ops.egg-info/top_level.txt").write_text("ops\n")
        (project / "my_ops.egg-info/PKG-INFO").write_text("Name: my_ops\nVersion: 1.2\n")

    report = check()
    label = "my-ops 1.2" if way in ("egg", "develop", "finder") else "ops"
    assert [extension.label for extension in report.snapshot.extensions.value] == [label]
    assert (loud(report), report.plan.remaining) == (["error extension-arch-missing"], ())
    *_, clean, build = ("", *report.plan.commands)
    assert "TORCH_CUDA_ARCH_LIST=8.9" in build
    if site == project:
        assert clean == f"rm -r '{project}/build/temp.linux-x86_64-3.9'"
        assert (f"-e '{project}'" if way == "finder" else "build_ext --inplace") in build


def test_a_copy_further_down_the_path_is_not_judged(torch, tmp_path, monkeypatch, check):
    torch.extension("ops", "sm_75")
    torch.extension("ops", "sm_86", site=tmp_path / "first", record=False)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "first"))
    assert loud(check()) == []


def test_a_symbol_that_is_not_torchs_and_is_nowhere_is_named(torch, check):
    torch.extension("ops", "sm_86", uses=["_Z6launchi"])
    assert "needs _Z6launchi" in " ".join(check().not_checked)


def test_a_zipped_egg_is_named_as_not_checked(torch, env, check):
    with zipfile.ZipFile(env.site / "ops-1.0-py3.9.egg", "w") as egg:
        egg.writestr("ops/_C.so", "")
    env.write("easy-install.pth", "./ops-1.0-py3.9.egg")
    assert "ops-1.0-py3.9.egg is zipped" in " ".join(check().not_checked)


def patch(path, offset, data):
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(data)


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        (lambda path: os.truncate(path, 5000), "cut short"),
        (lambda path: os.truncate(path, 0), "cut short"),
        (lambda path: patch(path, 58, bytes(6)), "no section table"),
        (lambda path: patch(path, 18, b"\x15\0"), "built for ppc64le"),
        (lambda path: patch(path, 4, b"\1"), "not a 64-bit"),
        (
            lambda path: (path.write_text("version https://git-lfs"), os.truncate(path, 2 << 30)),
            "not an ELF",
        ),
        (os.unlink, "No such file"),
        (lambda path: (path.unlink(), os.mkfifo(path)), "not a regular file"),
    ],
)
def test_a_bad_library_costs_its_own_facts_only(damage, reason, torch, check):
    damage(torch.extension("bad", "sm_86"))
    torch.extension("good", "sm_75")
    report = check()
    assert f"bad/_C{SUFFIX} cannot be read" in failures(report)
    assert reason in failures(report)
    # A library that is gone may also count as a damaged install.
    problems = [
        each for each in report.findings if each.is_problem and each.id != "install-damaged"
    ]
    assert [finding.package for finding in problems] == ["good"]


@pytest.mark.parametrize("change", ["strip", "pad"])
def test_a_stripped_or_huge_library_reads_the_same(change, torch, check):
    path = torch.extension("ops", "sm_75")
    subprocess.run(["strip", path], check=True) if change == "strip" else os.truncate(path, 2 << 30)
    report = check()
    assert (loud(report), failures(report)) == (["error extension-arch-missing"], "")


def add_to_library_path(monkeypatch, folder):
    before = os.environ["LD_LIBRARY_PATH"]
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{folder}:{before}")
    return before


@pytest.mark.parametrize("variable", ["LD_LIBRARY_PATH", "LD_PRELOAD"])
def test_a_shadowing_library_is_named_with_its_setting(
    variable, torch, env, tmp_path, monkeypatch, check
):
    old = library(tmp_path / "cuda/libcublasLt.so.13", ["ltOld"], version="lt")
    if variable == "LD_PRELOAD":
        monkeypatch.setenv(variable, str(old))
        command = "unset LD_PRELOAD"
    else:
        command = f"export LD_LIBRARY_PATH={add_to_library_path(monkeypatch, f'{old.parent}/')}"
    torch.extension("ops", "sm_86")
    report = check()
    assert "undefined symbol: ltNew" in really_loads(env)
    assert (loud(report), report.plan.commands) == (["error library-shadowed"], (command,))
    assert report.findings[0].title.startswith(variable)
    assert f"loaded: {old}" in report.findings[0].evidence


def test_a_copy_that_rpath_outranks_or_that_serves_is_no_alarm(
    torch, env, tmp_path, monkeypatch, check
):
    library(tmp_path / "cuda/libcublas.so.13")
    add_to_library_path(monkeypatch, tmp_path / "cuda")
    assert "library-shadowed" not in str(check())
    shutil.copy(torch.lt, tmp_path / "cuda")
    assert (loud(check()), really_loads(env)) == ([], "")
    assert "library-shadowed" in notes(check())


@pytest.mark.parametrize("damage", [os.unlink, lambda path: os.truncate(path, 100)])
def test_a_lost_library_is_restored_from_its_wheel(damage, torch, env, check):
    damage(torch.cublas)
    report = check()
    assert "libcublas.so.13" in really_loads(env)
    assert (loud(report), report.plan.remaining) == (["error library-missing"], ())
    assert report.plan.commands[0].endswith("--force-reinstall --no-deps nvidia-cublas==13.1.0")


@needs_wheels
def test_a_new_torch_redoes_just_the_extensions_that_it_breaks(torch, env, simulate, check):
    for name, containers in {"gpu": ["sm_75"], "cpu": []}.items():
        torch.extension(name, *containers)
        origin = {
            "url": f"https://example.org/{name}",
            "vcs_info": {"vcs": "git", "commit_id": "1f"},
        }
        env.write(f"{name}-0.6.dist-info/direct_url.json", json.dumps(origin))
    simulate([T4], 535)
    plan = check().plan
    assert "torch==2.14.1+cu126" in plan.commands[0]
    assert plan.commands[-1].endswith("--force-reinstall --no-deps git+https://example.org/gpu@1f")
    assert "--no-build-isolation --no-cache-dir" in plan.commands[-1]
    assert "example.org/cpu" not in str(plan.commands)
