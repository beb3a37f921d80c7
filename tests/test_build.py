"""--build, and the plans that replace extensions."""

import shlex

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import envdoctor
from envdoctor.commands.diagnose import diagnose
from envdoctor.model import archs
from envdoctor.model import snapshot as model
from envdoctor.model.binaries import Extension, Fault, Library, Source
from envdoctor.model.fact import absent
from envdoctor.model.versions import numbers
from envdoctor.output import redact
from envdoctor.probes.python.sources import requested
from tests.support.driver import RTX_4090
from tests.support.snapshots import MATRIX, fact, loud, snapshot

MISSION = {"torch": "1.10.0+cu113", "python": "3.8.10", "gcc": "9.4.0"}
TOOLS = ["setuptools 69.0", "wheel 0.4", "ninja 1.1", "packaging 24.0", "psutil 7.0"]
OWN = "/own"


def machine(package=None, nvcc="13.0", gcc="12.2.0", others=(), tools=TOOLS, ram=64, **options):
    """`others` are further toolkits and compilers, as "cuda 11.3" and "g++ 9.5.0"."""
    header, extensions = options.pop("header", fact("Python.h")), options.pop("extensions", ())
    found_too = {"own_folder": OWN, "conda": "conda", **options.pop("build_tools", {})}
    more = [other.split() for other in others]
    homes = [("/cuda", nvcc)] * bool(nvcc) + [(f"/cuda-{v}", v) for k, v in more if k == "cuda"]
    compiler = fact(model.Tool("gcc", gcc, "c++")) if gcc else absent("there is no c++")
    found = fact(model.Tool("nvcc", nvcc, "/cuda/bin/nvcc")) if nvcc else absent("no nvcc")
    build_tools = model.BuildTools(
        tuple(model.CudaToolkit(home, version, fact("include")) for home, version in homes),
        compiler,
        tuple(model.Tool("gcc", v, f"/bin/g++-{numbers(v)[0]}") for k, v in more if k == "g++"),
        header,
        tuple(model.Package(*tool.split()) for tool in tools),
    )
    return snapshot(**options)._replace(
        build=package and requested(package),
        toolchain=model.Toolchain(fact("/cuda"), found, compiler),
        build_tools=fact(build_tools._replace(**found_too)),
        resources=model.Resources(fact(ram << 30), cpus=fact(16)),
        extensions=fact(tuple(extensions)),
    )


def examine(*arguments, **options):
    return diagnose(machine(*arguments, **options), MATRIX)


def variables(command):
    words = shlex.split(command)
    return dict(word.split("=", 1) for word in words[: words.index("python")])


@pytest.mark.parametrize("nvcc", ["11.1", "11.3", "11.8"])
def test_the_missions_example_builds(nvcc):
    found = examine("detectron2", nvcc, **MISSION)
    assert loud(found) == ["warning gpu-too-new-for-jit"]
    assert found.plan.commands == (
        "python -m pip install torch==1.10.0+cu113 torchvision==0.11.1+cu113 'numpy<2' "
        "-f https://download.pytorch.org/whl/cu113/torch_stable.html",
        "python -m pip install 'setuptools<59.6'",
        "CUDA_HOME=/cuda TORCH_CUDA_ARCH_LIST=8.6+PTX FORCE_CUDA=1 MAX_JOBS=16 python -m pip "
        "install --no-build-isolation --no-cache-dir "
        "git+https://github.com/facebookresearch/detectron2.git"
        "@65184fc057d4fab080a98564f6b60fae0b94edc4 torch==1.10.0+cu113 'numpy<2'",
    )
    assert "detectron2==0.6+cu113" in str(found.plan.alternatives)


@pytest.mark.parametrize(
    ("nvcc", "id"),
    [(None, "nvcc-missing"), ("12.1", "nvcc-torch-mismatch"), ("11.0", "gpu-too-new-for-nvcc")],
)
def test_the_missions_example_needs_nvcc_11_1_to_11_8(nvcc, id):
    found = examine("detectron2", nvcc, **MISSION)
    assert loud(found) == [f"error {id}", "warning gpu-too-new-for-jit"]
    assert "Needs: nvcc 11.1 to 11.8." in found.findings[0].details
    assert variables(found.plan.commands[-1])["CUDA_HOME"] == "/own/cuda-11.3"
    assert variables(found.plan.commands[-1])["TORCH_CUDA_ARCH_LIST"] == "8.6+PTX"


def arch_list(value):
    return {"variables": {"TORCH_CUDA_ARCH_LIST": value}}


@pytest.mark.parametrize(
    ("package", "options", "errors", "settings"),
    [
        ("anything", {}, [], {"TORCH_CUDA_ARCH_LIST": "8.9", "FORCE_CUDA": "1"}),
        (
            "anything",
            {"nvcc": "13.2", "gpus": ["8.9", "7.5"]},
            [],
            {"TORCH_CUDA_ARCH_LIST": "8.9;7.5"},
        ),
        ("anything", {"driver": None}, [], {"TORCH_CUDA_ARCH_LIST": "7.5;8.0;8.6;9.0;10.0;12.0"}),
        ("anything", arch_list("7.5 8.0+PTX"), [], {"TORCH_CUDA_ARCH_LIST": "7.5;8.0+PTX"}),
        (
            "anything",
            arch_list("7.0;8.9"),
            ["arch-dropped-by-nvcc"],
            {"TORCH_CUDA_ARCH_LIST": "8.9"},
        ),
        ("anything", arch_list("7.5"), ["extension-arch-missing"], {"TORCH_CUDA_ARCH_LIST": "8.9"}),
        ("anything", arch_list("8.6,8.9"), ["arch-list-rejected"], {"TORCH_CUDA_ARCH_LIST": "8.9"}),
        (
            "anything",
            {"nvcc": "12.4", "others": ["cuda 13.0"]},
            ["nvcc-torch-mismatch"],
            {"CUDA_HOME": "/cuda-13.0"},
        ),
        (
            "anything",
            {"gcc": "16.1.0", "others": ["g++ 9.5.0", "g++ 13.2.0"]},
            ["host-compiler-unsupported"],
            {"CC": "/bin/gcc-13"},
        ),
        (
            "anything",
            {"gcc": "9.4.0"},
            ["host-compiler-unsupported"],
            {"CXX": "/own/gcc-10/bin/g++"},
        ),
        ("anything", {"gcc": None}, ["host-compiler-unsupported"], {}),
        ("anything", {"header": absent("no Python.h")}, ["python-headers-missing"], {}),
        ("anything", {"tools": []}, ["build-tools-missing"], {}),
        ("anything", {"torch": "2.14.1+cpu", "driver": None, "nvcc": None}, [], {"MAX_JOBS": "16"}),
        (
            "anything",
            {"torch": "2.0.1+cu118", "nvcc": "11.7", "gcc": "11.4.0"},
            ["gpu-too-new-for-nvcc"],
            {"CUDA_HOME": "/cuda", "TORCH_CUDA_ARCH_LIST": "8.6+PTX"},
        ),
        (
            "anything",
            {"torch": "2.7.1+cu128", "nvcc": "12.4", "gpus": ["12.0"]},
            ["gpu-too-new-for-nvcc"],
            {"CUDA_HOME": "/own/cuda-12.8"},
        ),
        (
            "anything",
            {
                "torch": "1.12.1+cu113",
                "python": "3.9.1",
                "gpus": ["8.6"],
                "nvcc": "11.3",
                "gcc": "10.3.0",
            },
            ["host-compiler-unsupported"],
            {"CXX": "/own/gcc-9/bin/g++"},
        ),
        ("apex", {"nvcc": "13.2"}, ["nvcc-torch-mismatch"], {"APEX_CUDA_EXT": "1"}),
        ("flash_attn", {"ram": 32}, [], {"MAX_JOBS": "3", "FLASH_ATTN_CUDA_ARCHS": "80"}),
        (
            "flash-attention",
            {"ram": 32, "variables": {"MAX_JOBS": "8"}},
            ["host-out-of-memory"],
            {"MAX_JOBS": "3"},
        ),
    ],
)
def test_verdicts_and_commands(package, options, errors, settings):
    found = examine(package, **options)
    assert [finding.id for finding in found.findings if finding.is_problem] == errors
    assert found.plan.remaining == ()
    assert "--no-build-isolation" in found.plan.commands[-1]
    assert settings.items() <= variables(found.plan.commands[-1]).items()


@pytest.mark.parametrize(("setuptools", "is_too_new"), [("59.5.0", False), ("65.6.3", True)])
def test_detectron2_gets_a_setuptools_with_which_tensorboard_imports(setuptools, is_too_new):
    found = examine(
        "detectron2", "11.3", tools=[f"setuptools {setuptools}", "wheel 0.4"], **MISSION
    )
    assert loud(found) == ["warning gpu-too-new-for-jit"]
    assert ("python -m pip install 'setuptools<59.6'" in found.plan.commands) == is_too_new


@pytest.mark.parametrize(("setuptools", "fails"), [("70.1", True), ("79.0", False), ("82.0", True)])
def test_an_old_torch_needs_an_old_setuptools(setuptools, fails):
    found = examine("detectron2", "11.3", tools=[f"setuptools {setuptools}"], **MISSION)
    assert ("error build-tools-missing" in loud(found)) == fails
    assert "install 'setuptools<59.6' wheel" in found.plan.commands[1]


@pytest.mark.parametrize(
    ("package", "gpu", "id"),
    [("flash-attn", "7.5", "gpu-lacks-feature"), ("mmcv", "8.9", "no-known-source")],
)
def test_no_command_is_given_for_a_build_that_cannot_work(package, gpu, id):
    plan = examine(package, gpus=[gpu]).plan
    assert (plan.commands, plan.remaining) == ((), (id,))
    assert package in plan.notes[0]


def test_a_package_that_nobody_compiles_gets_its_wheel():
    found = examine("bitsandbytes", nvcc=None)
    assert (loud(found), len(found.plan.commands)) == ([], 1)
    assert "--only-binary bitsandbytes" in found.plan.commands[0]


def test_a_torch_that_has_to_go_is_replaced_before_the_build():
    first, *_, last = examine("anything", driver="535.1").plan.commands
    assert "torch==2.14.1+cu126" in first
    assert variables(last)["CUDA_HOME"] == "/own/cuda-12.6"


def broken(name, version):
    library = Library("_C.so", fact(()), fact((Fault("symbol", "_ZN2at3oldEv", "_C.so"),)))
    return Extension(name, version, libraries=(library,))


@pytest.mark.parametrize(
    ("torch", "extension", "expected"),
    [
        (
            "1.10.0+cu113",
            broken("detectron2", "0.6"),
            "--no-deps detectron2==0.6+cu113 'Pillow<10'",
        ),
        ("2.1.2+cu121", broken("mmcv", "2.1.0"), "mmcv==2.1.0 --only-binary mmcv -f"),
        ("2.4.1+cu121", broken("flash-attn", "2.5.8"), "torch2.4cxx11abiFALSE-cp39-cp39"),
        ("2.4.1+cu121", broken("xformers", "0.0.16"), "xformers==0.0.28.post1"),
        ("2.5.1+cu121", broken("mmcv", "2.1.0"), "--no-binary mmcv mmcv==2.2.0"),
        ("2.5.1+cu121", broken("private", "1"), "export CUDA_HOME="),
    ],
)
def test_a_broken_extension_gets_a_wheel_where_one_fits(torch, extension, expected):
    plan = examine(torch=torch, python="3.9.1", gpus=["8.6"], extensions=[extension]).plan
    assert expected in plan.commands[-1]
    assert plan.remaining == ()


def test_the_missions_upgrade_rebuilds_detectron2_and_keeping_torch_does_not():
    wheel = Extension("detectron2", "0.6+cu113", archs=fact(("sm_86",)), cuda=fact("11.3"))
    plan = examine(nvcc="11.8", extensions=[wheel], **MISSION).plan
    assert "torch==2.0.1+cu118" in plan.commands[0]
    assert plan.commands[-1].endswith("detectron2.git")
    assert "detectron2" not in str(plan.alternatives)


BUILDS = [b for b in MATRIX.builds("linux-x86_64") if b.cuda and numbers(b.torch) >= (1, 4)]


@settings(max_examples=150)
@given(
    st.sampled_from([build for build in BUILDS if not build.doubt]),
    st.sampled_from(["6.1", "7.5", "8.0", "8.6", "8.9", "9.0", "10.3", "12.0"]),
    st.sampled_from(list(MATRIX.toolkits)),
    st.sampled_from(["7.5.0", "11.4.0", "14.2.0"]),
)
def test_the_printed_settings_clear_every_build_finding(build, gpu, nvcc, gcc):
    python = MATRIX.releases[build.torch].python[-1] + ".0"
    options = {"torch": build.label, "python": python, "gpus": [gpu]}
    plan = examine("anything", nvcc, gcc, **options).plan
    if plan.changes or not plan.commands:
        assert archs.serving(archs.from_arch_list(build.archs.replace("+PTX", "")), gpu) is None
        return
    chosen = variables(plan.commands[-1])
    nvcc = chosen["CUDA_HOME"].partition("-")[2].partition("/")[0] or nvcc
    if "CXX" in chosen:
        gcc = chosen["CXX"].partition("-")[2].partition("/")[0] + ".5.0"
    again = examine("anything", nvcc, gcc, variables=chosen, **options)
    assert {f.id for f in again.findings if f.is_problem} <= {
        "gpu-too-new-for-jit",
        "gpu-too-new-for-torch",
    }


def test_a_shared_command_hides_names_and_still_runs():
    seen = machine("anything")._replace(
        build=model.Request("x", Source("folder", "/home/ann/my ops", ("/data/ann/build",)))
    )
    shared = redact.for_sharing(diagnose(seen, MATRIX), redact.Identity(["/home/ann"], ["ann"]))
    assert shared.plan.commands[0] == 'rm -r /data/"$USER"/build'
    assert "''\"$HOME\"'/my ops'" in shared.plan.commands[1]


def test_a_live_check_finds_the_toolkit_behind_a_wrapper(env, simulate, program, tmp_path):
    simulate([RTX_4090], 580)
    home = tmp_path / "toolkit"
    (home / "include").mkdir(parents=True)
    (home / "include/cuda_runtime.h").touch()
    (home / "bin").mkdir()
    link = program("nvcc", "echo 'Cuda compilation tools, release 13.4, V13.4.1'")
    link.rename(home / "bin/nvcc")
    link.symlink_to(home / "bin/nvcc")
    report = envdoctor.check(env.python, build="anything")
    assert "error nvcc-missing" in loud(report)
    assert "CUDA_HOME=" in report.plan.commands[-1]
    assert f"CUDA_HOME={link.parent.parent} " not in report.plan.commands[-1]


@pytest.mark.parametrize("text", ["", "a; rm x", "--help", "./nowhere", "$(x)"])
def test_what_names_no_package_is_refused(text, doctor):
    result = doctor(f"--build={text}")
    assert (result.code, result.out) == (2, "")
    assert "--build takes a package's name" in result.err


@pytest.mark.parametrize(
    ("text", "name", "target"),
    [
        ("detectron2==0.6", "detectron2", "detectron2.git@v0.6"),
        ("torchvision", "torchvision", "vision.git@v0.29.1"),
        ("foo[extra] >= 1.0", "foo", "'foo[extra]>=1.0'"),
        ("foo @ git+ssh://git@host/a/b.git", "foo", " git+ssh://git@host/a/b.git"),
        ("https://github.com/a/My_Ops", "my-ops", " git+https://github.com/a/My_Ops"),
        ("git+https://github.com/a/ops.git@feature/x", "ops", "ops.git@feature/x"),
        ("https://github.com/a/ops/archive/refs/tags/v2.8.tar.gz", "ops", " https://github.com/a/"),
    ],
)
def test_the_ways_to_name_a_package(text, name, target):
    found = redact.for_sharing(examine(text), redact.Identity())
    assert found.snapshot.build.name == name
    assert target in found.plan.commands[-1]


@pytest.mark.parametrize(
    ("value", "id"), [("Volta", "arch-dropped-by-nvcc"), ("Hopper", "extension-arch-missing")]
)
def test_family_names_in_the_arch_list_are_judged(value, id):
    assert loud(examine("anything", **arch_list(value))) == [f"error {id}"]


def test_a_password_in_a_url_is_never_shown():
    found = examine("git+https://ann:hunter2@host/ops.git")
    assert "hunter2" not in str(redact.for_terminal(found))


def test_an_extension_without_cuda_is_rebuilt_without_a_toolkit():
    extension = broken("text", "1")._replace(cuda=absent("none"), source=Source("folder", "/text"))
    assert [step.text for step in examine(nvcc=None, extensions=[extension]).plan.steps] == [
        "Rebuild text from source."
    ]


@pytest.mark.parametrize(
    ("setuptools", "package", "ending"),
    [
        ("69.0", "net", "--no-cache-dir -e {}"),
        ("60.0", "net", "setup.py build_ext --inplace -f)"),
        ("69.0", None, "--no-cache-dir {}"),
    ],
)
def test_the_working_folder_is_built_in_place_if_it_has_a_package(
    setuptools, package, ending, tmp_path, monkeypatch
):
    (tmp_path / "setup.py").touch()
    if package:
        (tmp_path / package).mkdir()
        (tmp_path / package / "__init__.py").touch()
    monkeypatch.chdir(tmp_path)
    report = examine(".", tools=[f"setuptools {setuptools}", *TOOLS[1:]])
    assert ending.format(tmp_path) in report.plan.commands[-1]


def test_a_folder_that_setup_has_installed_for_is_built_without_its_requirements(tmp_path):
    (tmp_path / "setup.py").touch()
    assert "--no-deps" not in examine(str(tmp_path)).plan.commands[-1]
    (tmp_path / "envdoctor-lock.txt").touch()
    assert examine(str(tmp_path)).plan.commands[-1].endswith(f"--no-deps {tmp_path}")


def test_the_lock_file_holds_for_a_subfolder_unless_that_is_another_repository(tmp_path):
    ops = tmp_path / "models" / "ops"
    ops.mkdir(parents=True)
    (ops / "setup.py").touch()
    (tmp_path / "envdoctor-lock.txt").touch()
    assert "--no-deps" in examine(str(ops)).plan.commands[-1]
    (ops / ".git").mkdir()
    assert "--no-deps" not in examine(str(ops)).plan.commands[-1]
