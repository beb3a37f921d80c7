"""The interpreter, its packages, the toolchain and the system, sound and broken."""

import shutil
import sys
from pathlib import Path

import psutil
import pytest

import envdoctor
from envdoctor.probes import COMPANIONS
from envdoctor.probes.machine import capacity, pci, system
from envdoctor.probes.python.target import choose_python
from tests.support import standins
from tests.support.driver import RTX_4090
from tests.support.snapshots import MATRIX, loud, notes


@pytest.fixture(autouse=True)
def _rtx_4090(simulate):
    simulate([RTX_4090], 580)


def failures(report):
    return " ".join(line for f in report.findings if f.id == "probe-failed" for line in f.evidence)


def test_reads_torch_and_its_packages(env):
    snapshot = envdoctor.check(env.python).snapshot
    torch = snapshot.torch.value
    assert (torch.version, torch.variant.value) == ("2.14.1+cu130", "cu130")
    assert (torch.cuda.value, torch.cudnn.value) == ("13.0", "9.24.0.43")
    assert torch.archs.value == ("sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120")
    assert [package.label for package in snapshot.packages.value] == [
        "numpy 2.4.6",
        "nvidia-cudnn-cu13 9.24.0.43",
        "torch 2.14.1+cu130",
        "torchvision 0.29.1+cu130",
        "triton 3.8.0",
    ]
    assert snapshot.python.value[4:7] == ("venv", "pip", "24.0")


def test_under_conda_the_runtime_can_be_later_than_the_build(tmp_path):
    snapshot = envdoctor.check(standins.build("torch1.10-cu113", tmp_path).python).snapshot
    assert snapshot.torch.value.cuda.value == "11.2"
    assert snapshot.torch.value.cuda_runtime.value == "11.3"
    assert snapshot.python.value.installer == "conda"


@pytest.mark.parametrize("how", ["PYTHONPATH", "pth", "finder"])
def test_the_targets_own_import_system_decides(how, env, tmp_path, monkeypatch):
    bare = standins.build("no-torch", tmp_path / "bare")
    if how == "PYTHONPATH":
        monkeypatch.setenv("PYTHONPATH", str(env.site))
    elif how == "pth":
        bare.write("elsewhere.pth", str(env.site))
    else:
        bare.write("editable.pth", "import editable_finder")
        bare.write(
            "editable_finder.py",
            "import sys, importlib.machinery as m\n"
            "class Finder:\n"
            "    def find_spec(name, path, target=None):\n"
            f"        return m.PathFinder.find_spec(name, [{str(env.site)!r}])\n"
            "sys.meta_path.append(Finder)\n",
        )
    report = envdoctor.check(bare.python)
    assert (report.verdict, report.snapshot.torch.value.version) == ("healthy", "2.14.1+cu130")


def test_a_noisy_start_up_is_no_obstacle(env):
    env.write("noise.pth", "import sys; sys.stdout.write('hello {'); sys.stderr.write('careful')")
    assert envdoctor.check(env.prefix).verdict == "healthy"


def test_of_two_records_the_one_that_matches_the_files_counts(env):
    env.record("torchvision", "0.14.1", requires="torch (==1.13.1)")
    assert loud(envdoctor.check(env.python)) == ["warning install-damaged"]


def test_a_stray_torch_py(env, tmp_path, monkeypatch):
    (tmp_path / "torch.py").write_text("")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    report = envdoctor.check(env.python)
    assert loud(report) == ["error torch-shadowed"]
    assert report.plan.commands == ()


@pytest.mark.parametrize("gone", ["lib", "version.py", "__init__.py", "_C.abi3.so", "nn", ""])
def test_a_half_deleted_torch_is_reinstalled(gone, env):
    path = env.site / "torch" / gone
    shutil.rmtree(path) if path.is_dir() else path.unlink()
    report = envdoctor.check(env.python)
    assert loud(report) == ["error install-damaged"]
    assert f"torch/{gone}" in " ".join(report.findings[0].evidence)
    (command,) = report.plan.commands
    assert command.endswith("-m pip install --force-reinstall --no-deps torch==2.14.1")
    assert report.snapshot.gpus.known


@pytest.mark.parametrize(("kept", "damaged"), [(0, True), (5000, True), (None, False)])
def test_a_cut_library_is_damage_and_a_stripped_one_is_not(kept, damaged, env, driver_folder):
    library = (driver_folder / "libcuda.so.1").read_bytes()
    (env.site / "torch/lib/libtorch_cpu.so").write_bytes(library[:kept])
    env.write("torch-2.14.1.dist-info/RECORD", "torch/lib/libtorch_cpu.so,sha256=0,99999999\n")
    assert loud(envdoctor.check(env.python)) == ["error install-damaged"] * damaged


@pytest.mark.parametrize("gone", ["version.py", "__init__.py"])
def test_leftovers_without_a_record_are_damage(gone, env):
    shutil.rmtree(env.site / "torch-2.14.1.dist-info")
    (env.site / "torch" / gone).unlink()
    report = envdoctor.check(env.python)
    assert loud(report) == ["error install-damaged"]
    assert "pip install torch==" in report.plan.commands[0]


def test_a_companion_that_is_gone_but_for_its_record(env):
    shutil.rmtree(env.site / "torchvision")
    env.record("torchvision", "0.29.1", files=["torchvision/__init__.py"])
    (command,) = envdoctor.check(env.python).plan.commands
    assert command.endswith("install --force-reinstall --no-deps torchvision==0.29.1")


def test_without_a_record_pip_is_not_asked_to_uninstall(env):
    (env.site / "torch-2.14.1.dist-info/RECORD").unlink()
    (env.site / "torch/_C.abi3.so").unlink()
    assert "--ignore-installed torch==2.14.1" in envdoctor.check(env.python).plan.commands[0]


def test_another_version_without_a_record_has_to_be_deleted_first(env):
    shutil.rmtree(env.site / "torchvision-0.29.1.dist-info")
    env.package("torchvision", "0.28.0+cu130")
    (env.site / "torchvision-0.28.0.dist-info/RECORD").unlink()
    assert "RECORD is gone" in envdoctor.check(env.python).plan.steps[0].text


def test_a_torch_on_pythonpath_has_to_leave_it(env, tmp_path, monkeypatch):
    (env.site / "torch/_C.abi3.so").unlink()
    monkeypatch.setenv("PYTHONPATH", f"{env.site}/")
    steps = envdoctor.check(standins.build("no-torch", tmp_path / "bare").python).plan.steps
    assert "off PYTHONPATH" in steps[0].text


def test_a_torch_for_another_python(env):
    env.write("torch/_C.cpython-36m-x86_64-linux-gnu.so")
    assert loud(envdoctor.check(env.python)) == ["error wrong-interpreter"]


def test_without_the_header_the_matrix_gives_the_archs(env):
    shutil.rmtree(env.site / "torch/include")
    report = envdoctor.check(env.python)
    assert (report.verdict, report.snapshot.torch.value.archs.source) == ("healthy", "the matrix")


@pytest.mark.parametrize("package", ["torch-2.14.1", "torchvision-0.29.1"])
@pytest.mark.parametrize("damage", ["binary", "folder", "gone"])
def test_unreadable_metadata_costs_only_itself(package, damage, env):
    metadata = env.site / f"{package}.dist-info/METADATA"
    metadata.unlink()
    if damage == "binary":
        metadata.write_bytes(bytes(range(256)))
    elif damage == "folder":
        metadata.mkdir()
    report = envdoctor.check(env.python)
    assert loud(report) == []
    assert f"{package}.dist-info/METADATA" in failures(report)
    assert report.snapshot.torch.value.archs.known


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_files_saved_on_windows(encoding, env):
    for name in ("torch/version.py", "torchvision-0.29.1.dist-info/METADATA"):
        path = env.site / name
        path.write_bytes(path.read_text().replace("\n", "\r\n").encode(encoding))
    report = envdoctor.check(env.python)
    assert (report.verdict, failures(report)) == ("healthy", "")
    assert report.snapshot.package("torchvision").requires_torch.value == ">=2.14.0"


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        (None, "No such file"),
        ("echo hello", "is not a working Python"),
        ("echo 'bad option' >&2; exit 3", "status 3: bad option"),
        ("kill -SEGV $$", "crashed (SIGSEGV)"),
        ("sleep 600 & echo $! > $0.pid; wait", "gave no answer in 3 s"),
    ],
)
def test_a_bad_python_is_named_and_the_rest_is_reported(script, cause, program, doctor, tmp_path):
    python = program("badpython", script) if script else tmp_path / "nothing"
    result = doctor("--python", python, "--json", "--timeout", "3")
    assert (result.code, result.report["verdict"], result.loud) == (2, "unknown", [])
    assert result.err.count("\n") == 1
    assert cause in result.err
    assert result.report["snapshot"]["gpus"]["state"] == "known"
    pid = Path(f"{python}.pid")
    if pid.exists() and psutil.pid_exists(int(pid.read_text())):
        assert psutil.Process(int(pid.read_text())).status() == psutil.STATUS_ZOMBIE


def test_from_a_tool_environment_the_active_one_is_examined(env, tmp_path, monkeypatch):
    tool = tmp_path / "tool"
    tool.mkdir()
    monkeypatch.setattr(sys, "prefix", str(tool))
    monkeypatch.setenv("VIRTUAL_ENV", str(env.prefix))
    monkeypatch.delenv("CONDA_PREFIX", raising=False)
    assert choose_python(None).own
    (tool / "pipx_metadata.json").write_text("{}")
    assert choose_python(None)[:2] == (str(env.python), "VIRTUAL_ENV")
    monkeypatch.delenv("VIRTUAL_ENV")
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{env.python.parent}")
    assert choose_python(None)[:2] == (str(env.python), "PATH")


def test_check_sees_the_callers_own_path(env, monkeypatch):
    monkeypatch.syspath_prepend(env.site)
    assert envdoctor.check().snapshot.torch.value.location == str(env.site / "torch")


def test_the_toolkit_is_found_as_torch_finds_it(env, program, monkeypatch):
    nvcc = program("nvcc", "echo 'Cuda compilation tools, release 11.8, V11.8.89'")
    program("c++", "echo 'c++ (Ubuntu 13.2.0-23) 13.2.0'; echo '(C) Free Software Foundation'")
    report = envdoctor.check(env.python)
    assert report.snapshot.toolchain.cuda_home.value == str(nvcc.parent.parent)
    assert report.verdict == "healthy"
    assert {"nvcc-torch-mismatch", "host-compiler-unsupported"} <= set(notes(report))

    monkeypatch.setenv("CUDA_PATH", "/no/such/toolkit")
    report = envdoctor.check(env.python)
    assert report.snapshot.toolchain.nvcc.absent
    assert (report.verdict, "nvcc-missing" in notes(report)) == ("healthy", True)


@pytest.mark.parametrize(
    ("script", "cause"),
    [("kill -ABRT $$", "crashed (SIGABRT)"), ("yes | head -c 9000000", "printed no version")],
)
def test_a_broken_nvcc_costs_one_fact(script, cause, env, program):
    program("nvcc", script)
    report = envdoctor.check(env.python)
    assert report.verdict == "healthy"
    assert f"nvcc {cause}" in failures(report)


def tree(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n")
    return str(root)


def test_pci_lists_gpus_and_not_their_audio(tmp_path):
    slots = {
        "0000:00:02.0": ("0x8086", "0xa780", "0x030000"),
        "0000:01:00.0": ("0x10de", "0x2684", "0x030200"),
        "0000:01:00.1": ("0x10de", "0x22ba", "0x040300"),
    }
    files = {
        f"sys/bus/pci/devices/{slot}/{name}": value
        for slot, values in slots.items()
        for name, value in zip(("vendor", "device", "class"), values)
    }
    assert not pci.read(str(tmp_path)).absent
    tree(tmp_path, files)
    (tmp_path / "sys/bus/pci/devices/0000:01:00.0/driver").symlink_to("../../drivers/nouveau")
    assert [card[:3] for card in pci.read(str(tmp_path)).value] == [
        ("intel", "a780", None),
        ("nvidia", "2684", "nouveau"),
    ]


@pytest.mark.parametrize(
    "files",
    [
        {"proc/self/cgroup": "0::/", "sys/fs/cgroup/memory.max": 1 << 28},
        {
            "proc/self/cgroup": "0::/job/step",
            "sys/fs/cgroup/job/memory.max": 1 << 28,
            "sys/fs/cgroup/job/step/memory.max": "max",
        },
        {"proc/self/cgroup": "4:memory:/a", "sys/fs/cgroup/memory/memory.limit_in_bytes": 1 << 28},
    ],
)
def test_a_cgroup_limits_the_ram(files, tmp_path):
    assert capacity.read("/", str(tmp_path)).ram.value == psutil.virtual_memory().total
    assert capacity.read("/", tree(tmp_path, files)).ram.value == 1 << 28


@pytest.mark.parametrize(
    ("files", "variables", "expected"),
    [
        ({}, [], ()),
        ({".dockerenv": ""}, ["COLAB_RELEASE_TAG"], ("colab", "container")),
        ({}, ["COLAB_RELEASE_TAG", "KAGGLE_KERNEL_RUN_TYPE"], ("kaggle",)),
        ({"proc/sys/kernel/osrelease": "5.15.167.4-microsoft-standard-WSL2"}, [], ("wsl",)),
        ({"etc/nv_tegra_release": "# R36"}, ["SLURM_JOB_ID"], ("slurm", "jetson")),
    ],
)
def test_contexts(files, variables, expected, tmp_path, monkeypatch):
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    for name in variables:
        monkeypatch.setenv(name, "1")
    assert system.platform(None, tree(tmp_path, files)).value.contexts == expected


def test_the_probes_look_for_the_companions_of_the_matrix():
    assert set(COMPANIONS) == set(MATRIX.companions)
