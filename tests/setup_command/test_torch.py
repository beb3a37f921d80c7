"""The torch that `setup` chooses, with what follows it."""

import errno
import subprocess
import sys

import pytest

from envdoctor.commands.errors import UsageError
from envdoctor.commands.setup import fresh_starts
from envdoctor.installers.pins import NamedIndex
from envdoctor.knowledge.matrix import load
from tests.setup_command.runs import DRY, PYTHON, UV, YES, untracked
from tests.support.dated_index import DatedIndex


def test_torch_moves_as_far_as_the_card_needs_with_what_must_follow(torches, setup):
    torches.wheel("xformers", "0.0.27", "2024-06-09", "torch==2.3.1")
    torches.wheel("xformers", "0.0.31.post1", "2025-07-08", "torch==2.7.1")
    torches.wheel("moshi", "0.1", "2023-01-01")
    torches.wheel("moshi", "0.2", "2024-01-01", "torch<2.7")
    pins = "torch==2.3.1\ntorchvision==0.18.1\nxformers==0.0.27\nmoshi\nnumpy==1.19.2\n"
    kept = setup(pins, *DRY, "--gpu", "A100")
    assert (kept.packages["torch"], kept.report["plan"]["changes"]) == ("2.3.1", [])
    moved = setup(None, *DRY, "--gpu", "RTX 5090")
    assert moved.packages == {
        **{"torch": "2.7.1", "torchvision": "0.22.1", "xformers": "0.0.31.post1"},
        **{"moshi": "0.2", "numpy": "1.21.0", "setuptools": "60.0"},
    }
    plan = moved.report["plan"]
    assert [change.split()[0] for change in plan["changes"]] == [
        *("torch==2.3.1", "torchvision==0.18.1", "xformers==0.0.27", "numpy==1.19.2")
    ]
    assert "torch==2.7.1+cu128 torchvision==0.22.1+cu128" in "\n".join(plan["commands"])
    assert "moshi==0.2 requires torch<2.7" in moved.finding("requirement-conflict")["evidence"][0]


def test_torch_keeps_a_name_that_the_code_uses_or_the_line_is_given(torches, setup):
    code = {"data.py": "import os\nfrom torch._six import string_classes\n"}
    assert setup("torch\n", *DRY, "--gpu", "A100", files=code).packages["torch"] == "1.13.1"
    run = setup(None, *DRY, "--gpu", "RTX 5090")
    (step,) = run.finding("torch-api-mismatch")["remedy"]
    assert (run.report["verdict"], run.code) == ("environment", 0)
    assert "data.py line 2" in step["text"]
    assert step["snippet"] == ["string_classes = (str, bytes)"]
    code = {"data.py": "from torch._six import with_metaclass\n"}
    assert setup("torch\n", *DRY, "--gpu", "RTX 5090", files=code).code == 1


@pytest.mark.parametrize(
    ("main", "file", "torch"),
    [
        ("numpy", "requirements-gpu.txt", "1.13.1"),
        ("torchvision==0.18.1", "requirements-gpu.txt", "2.3.1"),
        ("numpy", "requirements-docs.txt", "2.3.1"),
        ("numpy", "requirements-mac.txt", "2.3.1"),
    ],
)
def test_a_further_files_torch_counts_where_nothing_else_names_one(
    main, file, torch, torches, setup
):
    files = {"requirements-all.txt": "torch", file: "torch==1.13.1", "train.py": "import torch"}
    assert setup(main, *DRY, "--gpu", "A100", files=files).packages["torch"] == torch


def test_a_pin_that_needs_a_newer_python_moves_the_python_and_torch(torches, setup):
    torches.wheel("gradio", "5.0", "2024-01-01")
    torches.listings["gradio"][0]["requires-python"] = ">=3.11"
    run = setup("torch==1.11.0\ngradio==5.0\n", "--dry-run", "--json", "--gpu", "A100")
    assert (run.report["resolved"]["python"], run.packages["torch"]) == ("3.11", "1.13.1")


@pytest.mark.parametrize(("is_there", "torch"), [(True, "2.7.1+cu128"), (False, "2.8.0")])
def test_torch_comes_from_its_own_index_or_else_from_pypi(
    is_there, torch, index, setup, folder, monkeypatch
):
    if PYTHON not in load().releases["2.8.0"].python:
        pytest.skip("these releases of torch have no wheel for this Python")
    for version in ("2.7.1", "2.8.0"):
        index.wheel("torch", version, "2025-06-04", "nvidia-cublas-cu12==12.6")
    index.wheel("nvidia-cublas-cu12", "12.6", "2024-01-01")
    with DatedIndex() as own:
        if is_there:
            own.wheel("torch", "2.7.1+cu128", "2025-06-04", "nvidia-cublas-cu12==12.8")
            own.wheel("nvidia-cublas-cu12", "12.8", "2025-01-01")
        monkeypatch.setattr(NamedIndex, "of_variant", lambda *_: NamedIndex("own", own.url))
        run = setup("torch==2.3.1\n", *YES, "--gpu", "RTX 5090")
    assert run.packages == {"torch": torch, "nvidia-cublas-cu12": "12.8" if is_there else "12.6"}
    assert (own.url in (folder / "envdoctor-lock.txt").read_text()) == is_there
    assert ("cannot be reached" in run.report["plan"]["changes"][0]) != is_there


@pytest.mark.parametrize(
    ("page_folder", "wheels"),
    [
        ("", {"torch": "1.8.1+cu111", "torchvision": "0.9.1+cu111", "torchaudio": "0.8.1"}),
        ("cu113", {"torch": "1.10.1+cu113", "torchaudio": "0.10.1+cu113"}),
    ],
)
def test_an_old_torch_comes_from_its_page_of_links(
    page_folder, wheels, index, setup, folder, monkeypatch
):
    pins = {name: version.partition("+")[0] for name, version in wheels.items()}
    index.wheel("setuptools", "60.0", "2021-01-01")
    with DatedIndex() as own:
        own.page_folder = page_folder
        for name, version in wheels.items():
            index.wheel(name, pins[name], "2021-03-25")
            own.wheel(name, version, "2021-03-25")
        monkeypatch.setattr(load(), "indexes", load().indexes._replace(root=own.root))
        lines = "".join(f"{name}=={version}\n" for name, version in pins.items())
        run = setup(lines, *DRY, "--python-version", "3.9", "--gpu", "A100")
        (command,) = [each for each in run.report["plan"]["commands"] if "--find-links" in each]
        subprocess.run([UV, "venv", "--python", sys.executable, folder / ".venv"], check=True)
        subprocess.run(command, shell=True, check=True)
    frozen = subprocess.check_output([UV, "pip", "freeze", "--python", folder / ".venv"], text=True)
    assert dict(line.split("==") for line in frozen.split()) == wheels


def test_an_extension_that_pypi_lacks_is_left_to_fix(torches, setup):
    torches.wheel("apex", "0.9", "2020-01-01")
    run = setup("torch==2.3.1\napex\n", *DRY, "--gpu", "A100", files={"a.py": "import pytorch3d"})
    builds = [line.split()[-1] for line in run.report["plan"]["commands"] if " --build " in line]
    assert (builds, "apex" in run.packages) == (["apex", "pytorch3d"], False)


def test_a_readmes_torch_outweighs_a_pin_of_what_it_requires(torches, setup):
    torches.wheel("torch", "2.8.0", "2025-08-06", "sympy>=1.13.3")
    for version in ("1.12", "1.13.3"):
        torches.wheel("sympy", version, "2023-01-01")
    files = {"README.md": "    pip install torch\n"}
    run = setup("sympy==1.12\n", *DRY, "--gpu", "RTX 5090", day="2025-09-01", files=files)
    assert (run.packages["torch"], run.packages["sympy"]) == ("2.8.0", "1.13.3")


def test_an_added_package_is_not_dropped_for_a_bound_of_setups_own(torches, setup):
    torches.wheel("mxnet", "1.0", "2020-01-01", "numpy<1.20")
    run = setup("torch\n", *DRY, "--gpu", "RTX 5090", files={"a.py": "import mxnet"})
    assert run.packages["mxnet"] == "1.0"
    assert "mxnet==1.0 requires numpy<1.20" in run.finding("requirement-conflict")["evidence"][0]


def test_a_package_that_has_ended_is_left_out_beside_a_later_torch(torches, setup):
    torches.wheel("torchtext", "0.18.0", "2024-04-24", "torch>=2.3.0")
    kept = setup("torch\ntorchtext\n", *DRY, "--gpu", "A100", day="2025-07-01")
    assert (kept.packages["torch"], kept.packages["torchtext"]) == ("2.3.1", "0.18.0")
    moved = setup(None, *DRY, "--gpu", "RTX 5090")
    assert "torchtext" not in moved.packages
    assert "beside torch 2.7.1" in moved.finding("package-missing")["title"]


@pytest.mark.parametrize(("gpu", "is_kept"), [("A100", True), ("RTX 5090", False)])
def test_a_wheel_for_the_projects_torch_is_not_put_beside_another(gpu, is_kept, torches, setup):
    torches.wheel("flash-attn", "2.6.3", "2024-06-01")
    wheel = "flash_attn-2.6.3+cu123torch2.3cxx11abiFALSE-cp310-cp310-linux_x86_64.whl"
    run = setup(f"torch==2.3.1\n{torches.root}/{wheel}\n", *DRY, "--gpu", gpu)
    plan = run.report["plan"]
    assert any("torch2.3cxx11" in command for command in plan["commands"]) == is_kept
    assert any("that wheel is for torch 2.3" in each for each in plan["changes"]) != is_kept


@pytest.mark.parametrize("excluded", ["!=8.3.*", "!=8.3.1", "!=8.2.*,!=8.3.*", "!=7.0,!=8.3.1,<9"])
def test_a_pin_gives_way_that_the_moved_torchs_companion_excludes(excluded, index, setup):
    index.wheel("torch", "2.7.1", "2025-06-04")
    index.wheel("torchvision", "0.22.1", "2025-06-04", "torch==2.7.1", f"pillow>=5.3,{excluded}")
    index.wheel("setuptools", "60.0", "2021-12-20")
    for version, day in (("8.3.1", "2021-07-06"), ("8.4.0", "2021-10-15")):
        index.wheel("pillow", version, day)
    run = setup("torchvision==0.10.0\npillow==8.3.1\n", *DRY, "--gpu", "RTX 5090")
    assert run.packages["pillow"] == "8.4.0"


@pytest.fixture
def two_torches(index):
    """Makes torch 2.3.1, and a 2.4.1 whose torch.amp is the given text."""

    def make(later_amp):
        index.wheel("numpy", "1.26.4", "2024-02-05")
        for version, day, amp in (("2.3.1", "2024-06-05", ""), ("2.4.1", "2024-07-24", later_amp)):
            start = "from .amp import autocast\nfrom _csv import *"
            files = {"torch/__init__.py": start, "torch/amp/__init__.py": f"autocast = 1\n{amp}"}
            index.wheel("torch", version, day, files=files)

    return make


NEEDS_A_LATER_TORCH = "import torch\ncast = torch.amp.custom_fwd if hasattr(torch, 'amp') else None"


@pytest.mark.skipif(not (3, 8) <= sys.version_info < (3, 13), reason="torch 2.3 has no wheel")
@pytest.mark.parametrize(
    ("later_amp", "kept", "code"), [("custom_fwd = 1", "2.4.1", 0), ("", "2.3.1", 1)]
)
def test_a_name_under_a_condition_moves_torch_if_that_helps(
    later_amp, kept, code, two_torches, setup, folder
):
    two_torches(later_amp)
    run = setup("torch\n", *YES, "--gpu", "A100", files={"main.py": NEEDS_A_LATER_TORCH})
    assert run.packages["torch"] == kept
    assert f"torch=={kept}" in (folder / "envdoctor-lock.txt").read_text()
    assert "main.py line 2 uses torch.amp.custom_fwd" in run.err
    titles = [each["title"] for each in run.report["findings"]]
    assert titles.count("The project uses torch.amp.custom_fwd, which torch 2.3.1 lacks.") == code


def test_an_imported_package_that_has_ended_holds_torch_back(torches, setup):
    torches.wheel("torchtext", "0.18.0", "2024-04-24")
    files = {"main.py": "import torch, torchtext"}
    run = setup("torch\n", *DRY, "--gpu", "A100", day="2025-07-01", files=files)
    assert (run.packages["torch"], run.packages["torchtext"]) == ("2.3.1", "0.18.0")
    assert "that torchtext works with" in run.out


def test_an_ended_package_outside_the_main_code_does_not_hold_torch_back(torches, setup):
    torches.wheel("torchtext", "0.18.0", "2024-04-24")
    files = {"main.py": "import torch", "legacy/old/data.py": "import torchtext"}
    run = setup("torch\n", *DRY, "--gpu", "A100", day="2025-07-01", files=files)
    assert run.packages["torch"] == "2.7.1"


def test_an_extension_follows_torch_to_a_release_with_a_prebuilt_wheel(index, setup, tmp_path):
    index.wheel("torch", "2.8.0", "2025-08-06")
    index.wheel("setuptools", "60.0", "2021-12-20")
    index.source("flash-attn", "2.3.3", "2023-10-25", ran=tmp_path / "ran")
    index.source("flash-attn", "2.8.1", "2025-07-09", ran=tmp_path / "ran")
    index.wheel("torch", "2.7.1", "2025-06-04")
    run = setup("torch\nflash-attn==2.3.3\n", *DRY, "--gpu", "RTX 5090", day="2023-11-19")
    commands = "\n".join(run.report["plan"]["commands"])
    assert "/flash_attn-2.8.3+cu12torch2.7cxx11abiTRUE-cp310-" in commands
    assert " --build " not in commands
    assert "flash-attn==2.3.3 (requirements.txt line 2) -> ==2.8.3" in run.out


def test_a_library_that_another_package_needs_comes_unless_torch_brings_its_own(
    index, setup, monkeypatch
):
    if PYTHON not in load().releases["2.7.1"].python:
        pytest.skip("this release of torch has no wheel for this Python")
    cublas, cudnn, nccl = (f"nvidia-{each}-cu12" for each in ("cublas", "cudnn", "nccl"))
    index.wheel("torch", "2.7.1", "2025-06-04", *(f"{each}==1.0" for each in (cublas, cudnn, nccl)))
    for name in (cublas, cudnn, nccl):
        index.wheel(name, "1.0", "2024-01-01")
        index.wheel(name, "2.0", "2025-01-01")
    index.wheel("plugin", "1.0", "2025-01-01", cublas, cudnn)
    with DatedIndex() as own:
        own.wheel("torch", "2.7.1+cu128", "2025-06-04", f"{cublas}==2.0")
        monkeypatch.setattr(NamedIndex, "of_variant", lambda *_: NamedIndex("own", own.url))
        run = setup("torch==2.7.1\nplugin\n", *YES, "--gpu", "RTX 5090", day="2025-07-01")
    assert run.packages == {"torch": "2.7.1+cu128", "plugin": "1.0", cublas: "2.0", cudnn: "1.0"}


def test_a_prebuilt_wheel_gets_the_bounds_that_it_needs(index, setup):
    index.wheel("torch", "1.10.0", "2021-10-21")
    index.wheel("torch", "1.10.2", "2022-01-27")
    index.wheel("setuptools", "59.5.0", "2021-12-06")
    index.wheel("pillow", "9.5.0", "2023-04-01")
    index.wheel("pillow", "10.3.0", "2024-04-01")
    lines = "torch==1.10.0+cu113\npillow\ndetectron2\n"
    run = setup(lines, *DRY, "--python-version", "3.8", "--gpu", "A100")
    assert "detectron2==0.6" in "\n".join(run.report["plan"]["commands"])
    assert run.packages["pillow"] == "9.5.0"


def test_a_torch_whose_companions_pypi_lacks_is_passed_over(index, setup):
    for torch, vision, tag in (
        ("1.7.1", "0.8.2", "cp38-cp38-linux_x86_64"),
        ("1.8.1", "0.9.1", ""),
    ):
        index.wheel("torch", torch, "2021-01-01")
        index.wheel("torchvision", vision, "2021-01-01", tag=tag or "py3-none-any")
    machine = ("--python-version", "3.8", "--platform", "windows", "--gpu", "T4")
    run = setup("torch==1.7.1\ntorchvision==0.8.2\n", *DRY, *machine)
    assert (run.packages["torch"], run.packages["torchvision"]) == ("1.8.1", "0.9.1")


@pytest.mark.skipif(not (3, 8) <= sys.version_info < (3, 13), reason="torch 2.3 has no wheel")
@pytest.mark.parametrize(
    ("target", "error"),
    [
        ("envdoctor.commands.setup.command.resolve", UsageError("no answer")),
        ("envdoctor.commands.setup.environment.os.rename", OSError(errno.EXDEV, "another disk")),
    ],
)
def test_a_new_start_that_cannot_begin_leaves_the_environment_whole(
    target, error, two_torches, setup, folder, monkeypatch
):
    def fail(*arguments, **options):
        raise error

    def break_it_first(*arguments):
        monkeypatch.setattr(target, fail)
        return for_failures(*arguments)

    for_failures = fresh_starts.for_failures
    monkeypatch.setattr(fresh_starts, "for_failures", break_it_first)
    two_torches("custom_fwd = 1")
    run = setup("torch\n", *YES, "--gpu", "A100", files={"main.py": NEEDS_A_LATER_TORCH})
    assert (run.code, run.packages["torch"]) == (1, "2.3.1")
    assert untracked(folder) == ["envdoctor-lock.txt", ".venv/"]
    subprocess.run([folder / ".venv/bin/python", "-c", "import torch"], check=True)


@pytest.mark.parametrize(
    ("files", "torch"),
    [
        ({"setup.py": "setup(extras_require={'torch': ['torch==1.13.1']})"}, "1.13.1"),
        ({"setup.py": "setup(extras_require={'a': ['torch<2'], 'b': ['torch>=2']})"}, "2.3.1"),
        ({"requirements-docs.txt": "torch==1.13.1"}, "2.3.1"),
    ],
)
def test_a_pin_of_torch_is_either_kept_or_not_said_to_be_changed(files, torch, torches, setup):
    run = setup("numpy", *DRY, "--gpu", "A100", files={**files, "train.py": "import torch"})
    assert (run.packages["torch"], run.report["plan"]["changes"]) == (torch, [])


def test_a_further_files_torch_counts_though_only_other_files_import_it(torches, setup):
    files = {"requirements-gpu.txt": "torch==1.13.1", "main.py": "", "a/b.py": "import torch"}
    assert setup("numpy", *DRY, "--gpu", "A100", files=files).packages["torch"] == "1.13.1"
