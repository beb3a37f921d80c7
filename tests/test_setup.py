"""`envdoctor setup`, with the real uv on a loopback index of stand-in wheels."""

import errno
import io
import json
import os
import platform
import random
import shutil
import signal
import subprocess
import sys
from types import SimpleNamespace

import pytest

from envdoctor import cli, explain
from envdoctor.commands.errors import UsageError
from envdoctor.commands.setup import dates, fresh_starts, pythons, resolver, retries, uv_program
from envdoctor.installers.pins import NamedIndex
from envdoctor.knowledge.matrix import load
from envdoctor.model.versions import satisfies
from tests.support import report_schema
from tests.support.dated_index import DatedIndex, commit, source_files, wheel_of

UV = shutil.which(
    "uv", path=os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()])
)
PYTHON = "{}.{}".format(*sys.version_info)
pytestmark = pytest.mark.skipif(UV is None, reason="uv has no wheel for this Python")


@pytest.fixture
def index(tmp_path, monkeypatch):
    """The user's index. No other is asked, and only the running Python is installed."""
    with DatedIndex() as server:
        monkeypatch.setenv("UV_DEFAULT_INDEX", server.url)
        monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "cache"))
        monkeypatch.setenv("UV_PYTHON_DOWNLOADS", "never")
        monkeypatch.setenv("UV_HTTP_RETRIES", "0")
        monkeypatch.setattr(pythons, "start_listing", lambda uv, children: None)
        running = pythons.InstalledPython(platform.python_version(), sys.executable)
        monkeypatch.setattr(pythons, "installed", lambda listing: {PYTHON: running})
        yield server


@pytest.fixture
def torches(index):
    for torch, vision, day in (
        ("1.11.0", "0.12.0", "2022-03-10"),
        ("1.13.1", "0.14.1", "2022-12-15"),
        ("2.3.1", "0.18.1", "2024-06-05"),
        ("2.7.1", "0.22.1", "2025-06-04"),
    ):
        index.wheel("torch", torch, day, f"nvidia-cublas-cu12=={torch}")
        index.wheel("nvidia-cublas-cu12", torch, day)
        index.wheel("torchvision", vision, day, f"torch=={torch}", "numpy")
    for version, day in (
        ("1.19.2", "2020-09-10"),
        ("1.21.0", "2021-06-22"),
        ("1.26.4", "2024-02-05"),
    ):
        index.wheel("numpy", version, day)
    index.wheel("numpy", "2.0.0", "2024-06-16")
    index.wheel("setuptools", "60.0", "2021-12-20")
    return index


class Run:
    def __init__(self, code, output):
        self.code, self.out, self.err = code, output.out, output.err

    @property
    def report(self):
        assert self.out, self.err
        report = json.loads(self.out)
        report_schema.validate(report)
        return report

    @property
    def packages(self):
        return self.report["resolved"]["packages"]

    def finding(self, id):
        return next(each for each in self.report["findings"] if each["id"] == id)


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "my project"


@pytest.fixture
def setup(index, folder, capsys):
    def run(requirements, *words, day="2024-07-01", files=()):
        if requirements is not None:
            commit(folder, day, {"requirements.txt": requirements, **dict(files)})
        return Run(cli.main(["setup", str(folder), *words]), capsys.readouterr())

    return run


DRY = ("--dry-run", "--json", "--no-redact", "--python-version", "3.10")
YES = ("--yes", "--json", "--python-version", PYTHON)


def untracked(folder):
    status = ("git", "-C", str(folder), "status", "--porcelain", "--ignored")
    return subprocess.check_output(status, text=True).split()[1::2]


def test_the_date_is_the_dependency_files_and_a_new_major_release_is_left_out(
    torches, setup, folder
):
    torches.wheel("einops", "0.7.0", "2023-10-01")
    torches.wheel("einops", "0.9.0", "2025-01-01")
    commit(folder, "2024-06-27", {"requirements.txt": "einops\nnumpy\n"})
    commit(folder, "2026-01-01", {"README.md": "Hello"})
    run = setup(None, *DRY)
    assert run.report["resolved"]["as_of"] == "2024-06-27"
    assert (run.code, run.packages) == (0, {"einops": "0.7.0", "numpy": "1.26.4"})
    assert untracked(folder) == []
    assert explain(run.out).resolved.packages == run.packages
    assert setup(None, *DRY, "--as-of", "2025-02-01").packages["einops"] == "0.9.0"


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


@pytest.fixture
def new_torch(index, monkeypatch):
    """The first releases for an RTX 5090, on the user's index alone."""
    if PYTHON not in load().releases["2.8.0"].python:
        pytest.skip("this release of torch has no wheel for this Python")
    vision = {"torchvision/__init__.py": "", "torchvision/transforms/__init__.py": ""}
    vision["torchvision/transforms/_functional_tensor.py"] = "def rgb_to_grayscale(): return 'grey'"
    vision["torchvision/transforms/functional.py"] = "def get_image_size(): return 7"
    vision["torchvision/models/__init__.py"] = ""
    vision["torchvision/models/vgg.py"] = (
        "class VGG11_BN_Weights:\n    class IMAGENET1K_V1: url = 'https://example.org/vgg'"
    )
    hub = "import socket\ndef load(): socket.getaddrinfo('localhost', 80)"
    for torch, torchvision in (("2.7.1", "0.22.1"), ("2.8.0", "0.23.0")):
        files = {"torch/__init__.py": "from typing import Any", "torch/hub.py": hub}
        index.wheel("torch", torch, "2025-06-04", files=files)
        index.wheel("torchvision", torchvision, "2025-06-04", files=vision)
    monkeypatch.setattr(NamedIndex, "of_variant", lambda *_: NamedIndex("own", index.url))
    return index


def test_a_module_that_torch_has_removed_gets_a_stand_in(new_torch, setup, folder):
    old = "from torch._six import container_abcs\nList = container_abcs.Sequence"
    new_torch.wheel("old", "1.0", "2020-01-01", files={"old.py": old})
    code = (
        "import old\nfrom torch._six import inf\n"
        "from torchvision.transforms.functional_tensor import rgb_to_grayscale\n"
        "print(inf, rgb_to_grayscale(), isinstance([], old.List))"
    )
    run = setup("torch\nold\n", *YES, "--gpu", "RTX 5090", files={"main.py": code})
    main = [folder / ".venv/bin/python", folder / "main.py"]
    assert subprocess.check_output(main, text=True) == "inf grey True\n"
    notes = [each for each in run.report["findings"] if each["id"] == "torch-api-mismatch"]
    assert [(each["severity"], each["evidence"][0].split(":")[0]) for each in notes] == [
        *(("note", "main.py line 2"), ("note", "main.py line 3"))
    ]
    assert "torch/_six.py" in (folder / "envdoctor-lock.txt").read_text()


def test_a_name_that_torch_has_only_respelled_gets_its_old_name_too(new_torch, setup, folder):
    code = "from torchvision.transforms.functional import _get_image_size\nprint(_get_image_size())"
    run = setup("torch\n", *YES, "--gpu", "RTX 5090", files={"main.py": code})
    main = [folder / ".venv/bin/python", folder / "main.py"]
    assert subprocess.check_output(main, text=True) == "7\n"
    assert run.finding("torch-api-mismatch")["severity"] == "note"
    (cached,) = folder.parent.glob("cache/archive-*/*/torchvision/transforms/functional.py")
    assert cached.read_text() == "def get_image_size(): return 7"


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="torch 1.13 has no wheel for this Python")
def test_a_known_name_returns_to_a_module_that_torch_still_has(index, setup, folder, monkeypatch):
    files = {"torch/__init__.py": "", "torch/_six.py": "string_classes = (str, bytes)"}
    index.wheel("torch", "1.13.1", "2022-12-15", files=files)
    index.wheel("numpy", "1.24.0", "2022-12-15")
    monkeypatch.setattr(NamedIndex, "of_variant", lambda *_: NamedIndex("own", index.url))
    code = "from torch._six import string_classes, int_classes\nprint(int_classes is int)"
    run = setup("torch==1.13.1\n", *YES, "--gpu", "A100", files={"main.py": code})
    main = [folder / ".venv/bin/python", folder / "main.py"]
    assert subprocess.check_output(main, text=True) == "True\n"
    assert run.finding("torch-api-mismatch")["severity"] == "note"


def test_a_stand_in_does_not_hide_a_name_that_it_lacks(new_torch, setup):
    code = {"main.py": "from torch._six import inf\nfrom torch._six import with_metaclass"}
    run = setup("torch\n", *YES, "--gpu", "RTX 5090", files=code)
    error = run.finding("torch-api-mismatch")
    assert (run.code, error["severity"]) == (1, "error")
    assert error["evidence"] == ["main.py line 2: torch._six.with_metaclass"]


def test_the_history_of_names_bounds_what_packages_and_the_project_import(index, setup):
    index.wheel("diffusers", "0.25.1", "2024-01-17", "huggingface-hub")
    for version, day in (("0.25.2", "2024-10-09"), ("0.26.0", "2024-10-18")):
        index.wheel("huggingface-hub", version, day)
    for version, day in (("1.23.5", "2022-11-20"), ("1.26.4", "2024-02-05")):
        index.wheel("numpy", version, day)
    code = {"a.py": "from numpy import float\n"}
    run = setup("diffusers==0.25.1\n", *DRY, day="2024-12-01", files=code)
    assert (run.packages["huggingface-hub"], run.packages["numpy"]) == ("0.25.2", "1.23.5")


def test_only_a_mapped_import_is_added_and_a_dry_run_builds_and_visits_nothing(
    index, setup, tmp_path
):
    ran = tmp_path / "ran"
    for name in ("pyyaml", "mystery", "six"):
        index.wheel(name, "1.0", "2020-01-01")
    index.wheel("antlr", "1.0", "2019-01-01")
    index.source("antlr", "2.0", "2020-01-01", "six", ran=ran)
    lines = f"--extra-index-url {index.root}/theirs\nantlr\nclip @ git+{index.root}/clip.git\n"
    files = {"a.py": "import yaml, mystery", "setup.py": f"open({str(ran)!r}, 'w')"}
    run = setup(lines, *DRY, files=files)
    assert run.packages == {"antlr": "2.0", "six": "1.0", "pyyaml": "1.0"}
    assert run.finding("package-missing")["evidence"] == ["a.py line 1: mystery"]
    listed = {each["what"] for each in run.report["resolved"]["addresses"]}
    assert listed == {f"{index.root}/theirs", f"git+{index.root}/clip.git"}
    assert not ran.exists()
    assert [path for path in index.asked if "theirs" in path or "clip" in path] == []


def test_a_package_that_often_lacks_a_wheel_is_built_only_if_it_does(index, setup, tmp_path):
    index.wheel("user", "1.0", "2020-01-01", "rare", "fire", "future")
    index.source("rare", "1.0", "2020-01-01", ran=tmp_path / "ran")
    index.source("future", "1.0", "2020-01-01", "six", ran=tmp_path / "ran")
    for name in ("fire", "six"):
        index.wheel(name, "1.0", "2020-01-01")
    run = setup("user\n", *DRY)
    assert set(run.packages) == {"user", "rare", "fire", "future", "six"}
    builds = [step["text"].split()[1] for step in run.report["plan"]["steps"][2:]]
    assert builds == ["future", "rare"]


def test_a_source_that_a_package_pins_is_built_though_later_ones_have_wheels(
    index, setup, tmp_path
):
    for version in ("4.9", "4.13"):
        index.source("antlr4-python3-runtime", version, "2020-01-01", ran=tmp_path / "ran")
    index.wheel("antlr4-python3-runtime", "4.13", "2020-01-01")
    index.source("other", "1.0", "2020-01-01", ran=tmp_path / "ran")
    index.wheel("omegaconf", "2.3.0", "2022-12-08", "antlr4-python3-runtime==4.9")
    index.wheel("omegaconf", "2.4.0.dev3", "2024-02-29")
    assert setup("omegaconf\nother\n", *DRY).packages["omegaconf"] == "2.3.0"


def test_the_python_is_one_for_which_the_pins_have_wheels_or_else_the_pin_moves(index, setup):
    index.wheel("av", "8.0", "2020-01-01", tag="cp38-cp38-manylinux1_x86_64")
    for version in ("9.0", "10.0"):
        index.wheel("av", version, "2022-01-01", tag="cp310-cp310-manylinux1_x86_64")
    run = setup("av==8.0\n", "--dry-run", "--json", "--platform", "linux", day="2022-06-01")
    assert (run.report["resolved"]["python"], run.packages) == ("3.8", {"av": "8.0"})
    run = setup(None, *DRY, "--platform", "linux")
    assert run.packages == {"av": "9.0"}
    assert "has no wheel for Python 3.10" in run.report["plan"]["changes"][0]


def test_one_of_two_packages_with_the_same_files_is_kept(index, setup):
    index.wheel("opencv-python", "4.0", "2020-01-01")
    index.wheel("opencv-python-headless", "4.5", "2020-01-01")
    index.wheel("augment", "1.0", "2020-01-01", "opencv-python-headless")
    assert set(setup("opencv-python\naugment\n", *DRY).packages) == {"opencv-python", "augment"}


def test_a_package_that_only_pips_extra_index_has_comes_from_there(index, setup, monkeypatch):
    with DatedIndex() as private:
        private.wheel("ours", "1.0", "2020-01-01")
        monkeypatch.setenv("PIP_EXTRA_INDEX_URL", private.url)
        assert setup("ours\n", *YES).packages == {"ours": "1.0"}


def test_a_pin_that_needs_a_newer_python_moves_the_python_and_torch(torches, setup):
    torches.wheel("gradio", "5.0", "2024-01-01")
    torches.listings["gradio"][0]["requires-python"] = ">=3.11"
    run = setup("torch==1.11.0\ngradio==5.0\n", "--dry-run", "--json", "--gpu", "A100")
    assert (run.report["resolved"]["python"], run.packages["torch"]) == ("3.11", "1.13.1")


def test_an_index_without_dates_is_named(index, setup):
    index.gives_dates = False
    index.wheel("six", "1.0", "2026-01-01")
    run = setup("six\n", *DRY)
    assert run.packages == {"six": "1.0"}
    assert "the index gives no dates" in run.report["resolved"]["dated_by"]


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ("nowhere\n", "line 1 asks for nowhere, which no package index has"),
        ("six==99\n", "line 1 asks for six==99, and there is no such release"),
        ("user==1.0\nsix==1.0\n", "user==1.0 requires six>=2, but requirements.txt line 2"),
        ("six>=2\nsix<2\n", "six>=2 (requirements.txt line 1) and six<2 (requirements.txt line 2)"),
        ("torch==99\n", "line 1 asks for torch==99"),
    ],
)
def test_no_solution_names_its_cause_and_makes_nothing(lines, cause, index, setup, folder):
    index.wheel("six", "1.0", "2020-01-01")
    index.wheel("six", "2.0", "2020-01-01")
    index.wheel("user", "1.0", "2020-01-01", "six>=2")
    run = setup(lines, *YES)
    assert (run.code, untracked(folder)) == (1, [])
    assert cause in run.finding("no-solution")["title"]


@pytest.mark.parametrize("seed", range(3))
def test_whatever_is_not_as_it_was_required_is_named(seed, index, setup):
    """Five packages of three releases each require each other at random, and three are pinned."""
    chance, names, required = random.Random(seed), "abcde", {}

    bounds = [
        "",
        *(sign + version for sign in (">=", "<=", "==") for version in ("1.0", "2.0", "3.0")),
    ]
    for position, name in enumerate(names):
        for version in (1, 2, 3):
            others = [other for other in names[position + 1 :] if chance.random() < 0.4]
            needs = required[name, f"{version}.0"] = {
                other: chance.choice(bounds) for other in others
            }
            index.wheel(
                name, f"{version}.0", f"{2017 + version}-01-01", *map("".join, needs.items())
            )
    pins = {name: f"{chance.randint(1, 3)}.0" for name in chance.sample(names, 3)}
    run = setup("".join(f"{n}=={v}\n" for n, v in pins.items()), *DRY, day="2019-06-01")
    assert run.report["resolved"], run.report["findings"]
    changed = {change[0] for change in run.report["plan"]["changes"]}
    assert changed == {name for name in pins if run.packages[name] != pins[name]}
    named = " ".join(line for each in run.report["findings"] for line in each["evidence"])
    for name, version in run.packages.items():
        for other, specifier in required[name, version].items():
            is_met = satisfies(run.packages[other], specifier)
            assert is_met or f"{name}=={version} requires {other}" in named


def test_it_installs_builds_retries_and_leaves_a_lock_that_uv_installs(
    index, setup, folder, tmp_path
):
    ran, own_code_ran = tmp_path / "ran", tmp_path / "own"
    index.wheel(
        "user", "1.0", "2020-01-01", "lib", files={"user.py": "import yaml\nfrom lib import a"}
    )
    index.wheel("lib", "1.0", "2019-01-01", files={"lib.py": "a = 1"})
    index.wheel("lib", "2.0", "2023-01-01", files={"lib.py": ""})
    index.wheel("pyyaml", "6.0", "2020-01-01", files={"yaml.py": ""})
    index.wheel("six", "1.0", "2020-01-01")
    index.source("built", "1.0", "2020-01-01", ran=ran)
    remote = commit(tmp_path / "remote", "2020-01-01", source_files("remote", "1.0", ran, ["six"]))
    code = f"import user, built, remote\nopen({str(own_code_ran)!r}, 'w')"
    lines = f"user\nbuilt\nremote @ git+{remote.as_uri()}\n"
    run = setup(lines, *YES, files={"main.py": code, "setup.py": code})
    assert (run.code, run.report["verdict"]) == (0, "healthy")
    assert (run.packages["lib"], run.packages["pyyaml"], run.packages["six"]) == (
        "1.0",
        "6.0",
        "1.0",
    )
    assert (ran.exists(), own_code_ran.exists()) == (True, False)
    assert untracked(folder) == ["envdoctor-lock.txt", ".venv/"]
    target = tmp_path / "again"
    install = (UV, "pip", "install", "--python", sys.executable, "--target", target, "--no-deps")
    subprocess.run([*install, "-r", folder / "envdoctor-lock.txt"], check=True)
    subprocess.run([sys.executable, "-c", "import user, built, remote"], cwd=target, check=True)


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


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_a_retry_that_adds_a_package_asks_again(index, setup, monkeypatch):
    index.wheel("user", "1.0", "2020-01-01", files={"user.py": "import yaml"})
    index.wheel("pyyaml", "6.0", "2020-01-01", files={"yaml.py": ""})
    monkeypatch.setattr(sys, "stdin", Terminal("y\nn\n"))
    run = setup("user\n", *YES[1:], files={"main.py": "import user"})
    assert run.err.count("[y/N]") == 2
    assert (run.code, run.packages) == (1, {"user": "1.0"})


def test_a_build_gets_the_tool_that_it_misses_and_a_failed_one_spares_the_rest(
    index, setup, tmp_path
):
    index.wheel("pyyaml", "6.0", "2020-01-01", files={"yaml.py": ""})
    index.source("mended", "1.0", "2020-01-01", ran=tmp_path / "ran", tool="yaml")
    index.source("lost", "1.0", "2020-01-01", ran=tmp_path / "ran", tool="mystery")
    run = setup("mended\nlost\n", *YES, files={"main.py": "import mended, lost"})
    assert (run.code, set(run.packages)) == (1, {"mended", "pyyaml"})
    assert run.finding("build-needed")["package"] == "lost"


def test_an_extension_that_pypi_lacks_is_left_to_fix(torches, setup):
    torches.wheel("apex", "0.9", "2020-01-01")
    run = setup("torch==2.3.1\napex\n", *DRY, "--gpu", "A100", files={"a.py": "import pytorch3d"})
    builds = [line.split()[-1] for line in run.report["plan"]["commands"] if " --build " in line]
    assert (builds, "apex" in run.packages) == (["apex", "pytorch3d"], False)


def test_a_package_is_not_taken_years_back_for_a_newer_requirement(index, setup):
    index.wheel("first", "1.0", "2024-01-01", "fsspec")
    index.wheel("fsspec", "1.0", "2024-01-01")
    index.wheel("fsspec", "2.0", "2024-02-01")
    index.wheel("second", "1.0", "2020-01-01", "fsspec")
    index.wheel("second", "2.0", "2024-01-01", "fsspec<2")
    assert setup("first==1.0\nsecond\n", *DRY).packages["second"] == "2.0"


def test_opencv_is_headless_where_the_system_lacks_its_libraries(index, setup):
    fails = "raise ImportError('libGL.so.1: cannot open shared object file')"
    index.wheel("opencv-python", "4.0", "2020-01-01", files={"cv2/__init__.py": fails})
    index.wheel("opencv-python-headless", "4.0", "2020-01-01", files={"cv2/__init__.py": ""})
    run = setup("opencv-python==4.0\n", *YES, files={"main.py": "import cv2"})
    assert (run.report["verdict"], run.packages) == ("healthy", {"opencv-python-headless": "4.0"})
    assert "opencv-python==4.0" in run.report["plan"]["changes"][0]


def test_an_import_that_crashes_or_needs_the_network_is_not_called_healthy(index, setup):
    fetch = f"import urllib.request; urllib.request.urlopen('{index.root}/weights')"
    index.wheel("crash", "1.0", "2020-01-01", files={"crash.py": "import os; os.abort()"})
    index.wheel("fetch", "1.0", "2020-01-01", files={"fetch.py": fetch})
    run = setup("crash\nfetch\n", *YES, files={"main.py": "import crash\nimport fetch"})
    assert run.code == 1
    assert "SIGABRT" in " ".join(run.report["findings"][0]["evidence"])
    assert "importing fetch, which needs the network" in run.report["not_checked"]
    assert "/weights" not in index.asked


def test_without_a_terminal_or_yes_nothing_is_installed(index, setup, folder):
    index.wheel("six", "1.0", "2020-01-01")
    run = setup("six\n", "--python-version", PYTHON)
    assert "requirements.txt line 1" in run.out
    assert (run.code, "Add --yes" in run.err, untracked(folder)) == (1, True, [])


def test_an_environment_that_is_there_is_left_alone(setup, folder):
    run = setup("six\n", "--yes", files={".venv/mine": "kept"})
    assert (run.code, (folder / ".venv/mine").read_text()) == (2, "kept")
    assert ".venv is there already" in run.err


def test_no_network_is_one_message(index, setup, folder):
    index.__exit__()
    run = setup("six\n", *YES)
    assert (run.code, run.err.count("\n"), untracked(folder)) == (2, 1, [])
    assert "could not ask the package index" in run.err


def test_ctrl_c_leaves_nothing(index, setup, folder):
    def interrupt(path):
        if (folder / "new/env").exists():
            index.on_request = lambda path: None
            os.kill(os.getpid(), signal.SIGINT)

    index.wheel("six", "1.0", "2020-01-01")
    index.on_request = interrupt
    run = setup("six\n", *YES, "--env", str(folder / "new/env"))
    assert (run.code, (folder / "new").exists()) == (130, False)
    assert "Interrupted" in run.err


def test_a_full_disk_leaves_nothing(index, setup, folder, program):
    index.wheel("six", "1.0", "2020-01-01")
    full = "echo 'error: No space left on device (os error 28)' >&2; exit 2"
    program("uv", f'case "$*" in *"pip install"*) {full};; esac; exec {UV} "$@"')
    run = setup("six\n", *YES)
    assert (run.code, untracked(folder)) == (2, [])
    assert "the disk is full" in run.err


@pytest.mark.parametrize(
    ("words", "cause"),
    [(("--as-of", "May"), "--as-of takes a date"), (("--platform", "windows"), "add --dry-run")],
)
def test_a_wrong_option_is_named(words, cause, setup):
    run = setup("six\n", *words)
    assert (run.code, cause in run.err) == (2, True)


def test_shared_commands_name_the_new_environment(index, setup, folder):
    index.wheel("six", "1.0", "2020-01-01")
    run = setup("six\n", "--dry-run", "--json", "--python-version", PYTHON)
    assert "my project/.venv/bin/python" in run.report["plan"]["commands"][1]


def test_a_folder_of_wheels_is_found_and_a_password_stays_out_of_the_lock(
    index, setup, folder, tmp_path
):
    file, content = wheel_of("mine", "1.0")
    files = {f"wheels/{file}": content, "main.py": "import mine"}
    with DatedIndex() as private:
        private.wheel("theirs", "1.0", "2020-01-01")
        address = private.url.replace("//", "//ann:hunter2@")
        run = setup(f"-f wheels\n--extra-index-url {address}\nmine\ntheirs\n", *YES, files=files)
        assert (run.code, run.packages) == (0, {"mine": "1.0", "theirs": "1.0"})
        lock = folder / "envdoctor-lock.txt"
        assert ("hunter2" in lock.read_text(), "//${LOGIN}@" in lock.read_text()) == (False, True)
        install = (UV, "pip", "install", "--python", sys.executable, "--target", tmp_path / "again")
        subprocess.run([*install, "-r", lock], check=True, env={**os.environ, "LOGIN": "a:b"})


def test_lines_that_name_no_package_do_not_stop_the_rest(index, setup):
    index.wheel("six", "1.0", "2020-01-01")
    run = setup("python>=3.6\nos\npkg-resources==0.0.0\nsix\n", *DRY)
    assert (run.code, run.packages) == (0, {"six": "1.0"})
    assert [each["severity"] for each in run.report["findings"]] == ["note"] * 3


def test_a_project_that_cannot_be_read_is_not_called_healthy(index, setup):
    index.wheel("six", "1.0", "2020-01-01")
    assert setup("six\n", *DRY, files={"a.py": "print 'old'"}).report["verdict"] == "unknown"
    assert setup(None, *YES).report["verdict"] == "unknown"


def test_a_plain_folder_of_the_projects_gets_an_install_and_no_build(index, setup, folder):
    files = {"tools/setup.py": "from setuptools import setup\nsetup(name='tools')"}
    commands = setup("tools @ file:tools\n", *DRY, files=files).report["plan"]["commands"]
    assert commands[-1].endswith(f" -e '{folder}/tools'")


def test_a_submodule_that_was_not_cloned_is_fetched_before_its_build(index, setup, folder):
    (folder / "submodules/knn").mkdir(parents=True)
    run = setup("./submodules/knn\n", *DRY, files={".gitmodules": "path = submodules/knn"})
    fetch, build = run.report["plan"]["commands"][-2:]
    assert fetch.endswith("submodule update --init --recursive")
    assert build.endswith(f"--build '{folder}/submodules/knn'")


def test_the_projects_uv_toml_does_not_hide_pips_index(index, setup, folder, monkeypatch):
    index.wheel("six", "1.0", "2020-01-01")
    commit(folder, "2024-01-01", {"uv.toml": f'index-url = "{index.root}/projects"'})
    monkeypatch.chdir(folder)
    monkeypatch.delenv("UV_DEFAULT_INDEX")
    monkeypatch.setenv("PIP_INDEX_URL", index.url)
    assert uv_program.variables()["UV_DEFAULT_INDEX"] == index.url


def test_a_full_cache_is_not_blamed_on_the_index(setup, program):
    full = "echo 'error: No space left on device (os error 28)' >&2; exit 2"
    program("uv", f'case "$*" in *"pip compile"*) {full};; esac; exec {UV} "$@"')
    assert "the disk is full" in setup("six\n", *DRY).err


def test_ctrl_c_at_the_question_is_named(index, setup, monkeypatch):
    class Interrupted(Terminal):
        def readline(self):
            raise KeyboardInterrupt

    index.wheel("six", "1.0", "2020-01-01")
    monkeypatch.setattr(sys, "stdin", Interrupted())
    run = setup("six\n", "--python-version", PYTHON)
    assert (run.code, run.err.endswith("Interrupted. Nothing was installed.\n")) == (130, True)


@pytest.mark.parametrize(
    ("typed", "advice"), [("https://example.org/a", "git clone"), (__file__, "project's folder")]
)
def test_what_is_no_folder_gets_advice(typed, advice, capsys):
    assert (cli.main(["setup", typed]), advice in capsys.readouterr().err) == (2, True)


@pytest.mark.parametrize(("requirement", "is_malformed"), [("six>=1.*", True), ("six>=1", False)])
def test_the_lock_names_a_pip_that_takes_its_packages(
    requirement, is_malformed, index, setup, folder
):
    index.wheel("six", "1.0", "2020-01-01")
    index.wheel("old", "1.0", "2020-01-01", requirement)
    setup("old\n", *YES)
    assert ('"pip<24.1"' in (folder / "envdoctor-lock.txt").read_text()) == is_malformed


def test_a_strict_uv_gives_way_to_a_later_one_on_path(index, setup, program):
    program("uv", "echo uv 0.14.0")
    index.wheel("six", "1.0", "2020-01-01")
    run = setup("six\n", *DRY)
    assert run.packages == {"six": "1.0"}
    assert run.report["plan"]["commands"][0].startswith(f"{UV} venv")


def test_a_strict_uv_serves_where_no_other_can_be_installed(program, tmp_path, monkeypatch):
    strict, said = program("uv", "echo uv 0.14.0"), []
    monkeypatch.setenv("PATH", str(strict.parent))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "own"))
    monkeypatch.setattr(sys, "executable", str(program("python", "exit 1")))
    assert uv_program.find("0.14", said.append) == str(strict)
    assert said[-1].startswith(f"Going on with {strict}, as uv could not be installed")


def test_an_editable_git_line_is_a_checkout_of_its_revision(index, setup, folder, tmp_path):
    backend = """
import os, zipfile
def build_editable(wheel_directory, config_settings=None, metadata_directory=None):
    assert config_settings == {"editable_mode": "compat"}
    name = "remote-1.0-py3-none-any.whl"
    with zipfile.ZipFile(os.path.join(wheel_directory, name), "w") as wheel:
        wheel.writestr("remote.pth", os.getcwd())
        info = "remote-1.0.dist-info/"
        wheel.writestr(info + "METADATA", "Metadata-Version: 2.1\\nName: remote\\nVersion: 1.0\\n")
        wheel.writestr(info + "WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n")
        wheel.writestr(info + "RECORD", "")
    return name
"""
    table = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    files = {"pyproject.toml": table, "backend.py": backend, "remote.py": "old = 1"}
    remote = commit(tmp_path / "remote", "2020-01-01", files)
    first = subprocess.check_output(("git", "rev-parse", "HEAD"), cwd=remote, text=True).strip()
    commit(remote, "2021-01-01", {"remote.py": "raise ImportError"})
    address = f"git+{remote.as_uri()}"
    line, code = f"-e {address}@{first[:8]}#egg=remote\n", {"main.py": "from remote import old"}
    assert "git clone" in setup(line, *DRY, files=code).report["plan"]["commands"][1]
    run = setup(None, *YES)
    assert (run.code, run.report["verdict"]) == (0, "healthy")
    assert (folder / ".venv/src/remote/remote.py").read_text() == "old = 1"
    lock = (folder / "envdoctor-lock.txt").read_text()
    assert f"-e {address}@{first}#egg=remote" in lock
    assert ".venv" not in lock


def test_an_added_package_that_has_no_solution_is_dropped_and_named(index, setup):
    index.wheel("six", "1.0", "2020-01-01")
    index.wheel("scann", "1.0", "2020-01-01", "six>=2")
    index.wheel("mxnet", "1.0", "2020-01-01")
    run = setup("six==1.0\n", *DRY, files={"side.py": "import scann, mxnet"})
    assert run.packages == {"six": "1.0", "mxnet": "1.0"}
    left_out = run.finding("package-missing")
    assert (left_out["title"][:17], left_out["severity"]) == ("scann is left out", "warning")


def test_a_much_used_package_is_found_by_its_module_and_a_namesake_is_not(index, setup):
    for name in ("six", "connected-components-3d", "cc3d", "likelihood"):
        index.wheel(name, "1.0", "2020-01-01")
    run = setup("six\n", *DRY, files={"a.py": "import cc3d, likelihood"})
    assert run.packages == {"six": "1.0", "connected-components-3d": "1.0"}
    assert run.finding("package-missing")["evidence"] == ["a.py line 1: likelihood"]


def test_a_subfolders_files_say_what_only_its_own_code_means(index, setup):
    for name in ("six", "pyyaml", "rare-api", "unused"):
        index.wheel(name, "1.0", "2020-01-01")
        index.wheel(name, "2.0", "2021-01-01")
    files = {
        "main.py": "import yaml",
        "eval/run.py": "import yaml, rare",
        "eval/requirements.txt": "pyyaml==1.0\nunused\n",
        "eval/README.md": "Run `pip install rare-api==1.0`.",
    }
    run = setup("six\n", *DRY, files=files)
    assert run.packages == {"six": "2.0", "pyyaml": "2.0", "rare-api": "1.0"}
    assert "eval/README.md line 1; imported in eval/run.py line 1" in run.out


def test_a_package_goes_back_to_the_day_of_the_line_that_fails(index, setup, folder):
    index.wheel("moviepy", "1.0", "2020-01-01", files={"moviepy/editor.py": ""})
    index.wheel("moviepy", "2.0", "2024-01-01")
    commit(folder, "2021-01-01", {"a.py": "import moviepy.editor\n"})
    run = setup("moviepy\n", *YES, files={"a.py": "import moviepy.editor\nimport os\n"})
    assert (run.report["verdict"], run.packages["moviepy"]) == ("healthy", "1.0")
    assert "a.py line 1, written on 2021-01-01, imports moviepy.editor" in run.err


def test_a_missing_module_may_be_in_a_submodule_that_was_not_cloned(index, setup, folder):
    index.wheel("six", "1.0", "2020-01-01")
    files = {".gitmodules": '[submodule "a"]\n\tpath = libs/a\n', "a.py": "import mystery"}
    assert "submodule update --init" in setup("six\n", *DRY, files=files).out
    (folder / "libs/a/data").mkdir(parents=True)
    assert "submodule update" not in setup(None, *DRY).out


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


def test_a_placeholder_gives_way_to_the_package_that_has_its_module(index, setup, tmp_path):
    index.source("sklearn", "0.0.post12", "2023-12-01", ran=tmp_path / "ran")
    index.wheel("scikit-learn", "1.5.0", "2024-05-21")
    run = setup("sklearn\n", *DRY, files={"a.py": "import sklearn"})
    assert run.packages == {"scikit-learn": "1.5.0"}


def test_a_package_that_fails_on_a_later_python_comes_forward_to_its_time(index, setup):
    failing = {"old/__init__.py": "import json; json.loads('')"}
    index.wheel("old", "1.0", "2017-01-01", files=failing)
    index.wheel("old", "1.1", dates.of_python(PYTHON))
    index.wheel("old", "2.0", dates.later(dates.of_python(PYTHON), 200))
    run = setup("old==1.0\n", *YES, files={"a.py": "import old"})
    assert (run.report["verdict"], run.packages["old"]) == ("healthy", "1.1")
    assert f"older than Python {PYTHON}" in run.report["plan"]["changes"][0]


@pytest.mark.parametrize(("later", "kept"), [("", "1.1"), ("1 / 0", "1.0")])
def test_an_old_pin_that_fails_comes_forward_in_its_series_if_that_helps(later, kept, index, setup):
    as_cython_fails = "exec(compile('1 / 0', 'old/core.pyx', 'exec'))"
    index.wheel("old", "1.0", "2024-01-01", files={"old/__init__.py": "", "old/a.py": ""})
    index.wheel("old", "1.1", "2024-02-01", files={"old/__init__.py": f"mended = 1\n{later}"})
    index.wheel("old", "2.0", "2024-03-01", files={"old/__init__.py": "mended = 1"})
    user = f"import old\nif not hasattr(old, 'mended'): {as_cython_fails}"
    index.wheel("user", "1.0", "2024-06-01", "old", files={"user.py": user})
    run = setup("old==1.0\nuser\n", *YES, files={"main.py": "import user"})
    is_mended = kept == "1.1"
    assert (run.packages["old"], run.report["verdict"] == "healthy") == (kept, is_mended)
    assert any("old==1.0" in each for each in run.report["plan"]["changes"]) == is_mended


def test_a_package_that_downloads_through_torch_comes_forward(new_torch, setup):
    eager = {"vision.py": "import torch.hub; torch.hub.load()"}
    new_torch.wheel("vision", "0.6.0", "2021-10-01", files=eager)
    new_torch.wheel("vision", "0.6.1", "2021-10-02")
    files = {"a.py": "import vision"}
    run = setup("torch\nvision==0.6\n", *YES, "--gpu", "RTX 5090", files=files)
    assert run.packages["vision"] == "0.6.1"


def test_a_package_that_could_not_be_fetched_is_to_be_fetched_again(index, setup):
    index.wheel("setuptools", "60.0", "2021-12-20")
    index.wheel("wheel", "0.37", "2021-12-20")
    address = f"git+{index.root}/clip.git"
    (step,) = setup(f"clip @ {address}\n", *YES, "--no-redact").finding("build-needed")["remedy"]
    assert "pip install" in step["command"]
    assert address in step["command"]


def test_one_failure_gets_one_remedy_at_a_time(index, setup):
    for version, text in (("3.20.3", "1"), ("4.23.2", "no JSON")):
        code = f"def FieldDescriptor(): return {text!r}"
        files = {"google/protobuf/__init__.py": "", "google/protobuf/descriptor.py": code}
        files["google/_upb/_message.abi3.so"] = ""
        index.wheel("protobuf", version, "2017-01-01", files=files)
    generated = "from google.protobuf import descriptor as _descriptor\n"
    generated += "_A = _descriptor.FieldDescriptor()\nimport json\njson.loads(_A)"
    files = {"app/__init__.py": "from . import a_pb2", "app/a_pb2.py": generated}
    index.wheel("app", "1.0", "2017-01-01", "protobuf", files=files)
    index.wheel("app", "2.0", dates.of_python(PYTHON), "protobuf>=4")
    run = setup("app==1.0\n", *YES, files={"a.py": "import app"})
    assert (run.packages["app"], run.packages["protobuf"]) == ("1.0", "3.20.3")
    assert run.report["verdict"] == "healthy"


def test_a_retry_takes_from_explains_plan_only_what_bears_on_the_failure(index, setup, monkeypatch):
    for name in ("helper", "other"):
        for version in (1, 2):
            index.wheel(name, f"{version}.0", "2024-01-01", files={f"{name}.py": f"V = {version}"})
    error = "numpy.dtype size changed, may indicate binary incompatibility. Expected 96, got 88"
    code = f"import helper\nif helper.V == 2: raise ValueError({error!r})"
    index.wheel("app", "1.0", "2024-01-01", "helper", files={"app.py": code})
    monkeypatch.setattr(retries, "_requirements_in", lambda _: [("helper", "<2"), ("other", "<2")])
    run = setup("app\nother==2.0\n", *YES, files={"a.py": "import app"})
    assert run.packages == {"app": "1.0", "helper": "1.0", "other": "2.0"}


@pytest.mark.parametrize(("tool", "verdict"), [("wheel-stub", "unknown"), ("wheel", "healthy")])
def test_a_dry_run_does_not_vouch_for_a_stub(tool, verdict, index, setup, tmp_path):
    index.source("libs", "1.0", "2020-01-01", ran=tmp_path / "ran", build_requires=[tool])
    report = setup("libs\n", *DRY).report
    assert report["verdict"] == verdict
    assert ("downloads it" in report["plan"]["steps"][-1]["text"]) == (verdict == "unknown")


def test_a_stub_that_fails_is_to_be_run_again_and_not_compiled(index, setup, tmp_path):
    index.wheel("wheel-stub", "1.0", "2020-01-01")
    build = {"build_requires": ["wheel-stub"], "tool": "mystery"}
    index.source("libs", "1.0", "2020-01-01", ran=tmp_path / "ran", **build)
    (step,) = setup("libs\n", *YES).finding("build-needed")["remedy"]
    assert "pip install" in step["command"]
    assert "libs==1.0" in step["command"]


def test_a_package_that_has_ended_is_left_out_beside_a_later_torch(torches, setup):
    torches.wheel("torchtext", "0.18.0", "2024-04-24", "torch>=2.3.0")
    kept = setup("torch\ntorchtext\n", *DRY, "--gpu", "A100", day="2025-07-01")
    assert (kept.packages["torch"], kept.packages["torchtext"]) == ("2.3.1", "0.18.0")
    moved = setup(None, *DRY, "--gpu", "RTX 5090")
    assert "torchtext" not in moved.packages
    assert "beside torch 2.7.1" in moved.finding("package-missing")["title"]


def test_a_mirror_that_allows_no_caching_is_asked_for_a_page_once(index, setup, monkeypatch):
    monkeypatch.delenv("UV_DEFAULT_INDEX")
    monkeypatch.setenv("UV_NO_CONFIG", "1")
    monkeypatch.setenv("PIP_INDEX_URL", index.url)
    index.wheel("six", "1.0", "2020-01-01")
    assert setup("six\n", *DRY).packages == {"six": "1.0"}
    assert index.asked.count("/simple/six/") == 1


def test_an_index_table_of_uvs_outranks_pips_index(index, setup, tmp_path, monkeypatch):
    (tmp_path / "uv.toml").write_text(f'[[index]]\nurl = "{index.url}"\ndefault = true\n')
    monkeypatch.delenv("UV_DEFAULT_INDEX")
    monkeypatch.setenv("UV_CONFIG_FILE", str(tmp_path / "uv.toml"))
    monkeypatch.setenv("PIP_INDEX_URL", f"{index.root}/pips")
    index.wheel("six", "1.0", "2020-01-01")
    assert setup("six\n", *DRY).packages == {"six": "1.0"}


@pytest.mark.parametrize("version", ["3.6", "3.99"])
def test_a_python_that_cannot_be_had_is_refused(version, setup):
    run = setup("six\n", "--dry-run", "--python-version", version)
    assert run.code == 2
    assert f"cannot make an environment with Python {version}" in run.err


@pytest.mark.skipif(sys.platform == "win32", reason="Windows is this platform")
def test_commands_for_another_platform_have_no_path_of_this_machine(index, setup):
    index.wheel("six", "1.0", "2020-01-01")
    lines = f"six\n-e git+{index.root}/clip.git#egg=clip\n"
    commands = setup(lines, *DRY, "--platform", "windows").report["plan"]["commands"]
    assert ".venv\\Scripts\\python.exe" in commands[1]
    assert [each for each in commands if "/" in each.replace(f"{index.root}/", "")] == []


@pytest.fixture
def clashing(index):
    index.wheel("codec", "1.0", "2023-01-01", "wire<4")
    index.wheel("wire", "3.0", "2022-01-01")
    index.wheel("wire", "5.0", "2024-01-01")
    return index


@pytest.mark.parametrize("direct", [[], ["wire==5.0"]])
def test_the_projects_own_override_holds(direct, clashing, setup, folder):
    table = f"[project]\nname = 'a'\ndependencies = {['codec==1.0', *direct]}\n"
    table += "[tool.uv]\noverride-dependencies = ['wire>=5']\n"
    commit(folder, "2024-07-01", {"pyproject.toml": table})
    run = setup(None, *DRY)
    assert (run.code, run.packages) == (0, {"codec": "1.0", "wire": "5.0"})
    assert "wire<4" in run.finding("requirement-conflict")["evidence"][0]


def test_a_frozen_list_gives_way_where_a_written_one_has_no_solution(clashing, setup):
    lines = "codec==1.0\nwire==5.0\nin-house==0.1\n"
    assert setup(lines, *DRY).finding("no-solution")
    for number in range(25):
        clashing.wheel(f"part{number}", "1.0", "2023-01-01")
        lines += f"part{number}==1.0\n"
    run = setup(lines, *DRY)
    assert (run.packages["codec"], run.packages["wire"]) == ("1.0", "3.0")
    assert "wire==5.0" in run.report["plan"]["changes"][0]
    assert "in-house is left out" in run.finding("package-missing")["title"]


def test_a_submodules_folder_is_not_taken_for_the_package_of_its_name(index, setup):
    index.wheel("dependencies", "7.0", "2023-01-01")
    index.wheel("six", "1.16", "2023-01-01")
    files = {
        ".gitmodules": '[submodule "net"]\n\tpath = dependencies/net\n',
        "main.py": "from dependencies.net.src import model",
    }
    run = setup("six\n", *DRY, files=files)
    assert run.packages == {"six": "1.16"}
    assert any("submodule update" in line for line in run.report["plan"]["commands"])


def test_the_names_that_one_package_lacks_are_one_finding(index, setup):
    index.wheel("server", "0.11", "2024-01-01")
    code = "".join(f"from server.part{number} import Thing\n" for number in range(6))
    run = setup("server==0.11\n", *YES, files={"main.py": code})
    (finding,) = [each for each in run.report["findings"] if each["severity"] == "error"]
    assert "server.part0.Thing and 5 other names, which server 0.11 lacks" in finding["title"]
    assert len(finding["evidence"]) == 6


@pytest.mark.parametrize(("options", "word"), [(DRY, "will fail"), (YES, "main code")])
def test_a_file_that_nothing_loads_raises_no_alarm_and_is_not_called_healthy(
    options, word, index, setup
):
    index.wheel("six", "1.16", "2023-01-01")
    run = setup("six\n", *options, files={"main.py": "import six", "lib/old.py": "import in_house"})
    assert (run.code, run.report["verdict"]) == (0, "unknown")
    assert word in run.report["summary"]
    finding = run.finding("package-missing")
    assert (finding["severity"], finding["evidence"]) == ("note", ["lib/old.py line 1: in_house"])


@pytest.mark.parametrize(("file", "version"), [("main.py", "1.0"), ("lib/old.py", "2.0")])
def test_only_the_main_code_moves_a_pin(file, version, index, setup):
    index.wheel("engine", "1.0", "2021-01-01", files={"engine/__init__.py": "layers = 1"})
    index.wheel("engine", "2.0", "2024-01-01")
    index.wheel("hub", "1.0", "2021-02-01", files={"hub.py": "exec('from engine import layers')"})
    run = setup("engine==2.0\nhub\n", *YES, files={"run.py": "import engine", file: "import hub"})
    assert run.packages["engine"] == version


@pytest.mark.parametrize(("tool", "version"), [("os", "0.3"), ("os; 1 / 0", None)])
def test_a_source_that_does_not_build_gives_way_to_a_later_one_that_does(
    tool, version, index, setup, tmp_path
):
    index.source("vocoder", "0.2", "2020-01-01", ran=tmp_path / "ran", tool="os; 1 / 0")
    index.source("vocoder", "0.3", "2023-01-01", ran=tmp_path / "ran", tool=tool)
    run = setup("vocoder==0.2\n", *YES, files={"main.py": "import vocoder"})
    assert run.packages.get("vocoder") == version
    assert (run.code, len(run.report["plan"]["changes"])) == ((0, 1) if version else (1, 0))


def test_mpi_comes_from_a_wheel_where_the_system_has_none(index, setup):
    load = (
        "import importlib.util\nif not importlib.util.find_spec('mpich'):\n"
        "    raise RuntimeError('libmpi.so: cannot open shared object file')"
    )
    index.wheel("mpi4py", "4.1", "2024-01-01", files={"mpi4py/__init__.py": load})
    index.wheel("mpich", "0.0.0", "2020-01-01", files={})
    index.wheel("mpich", "4.3", "2025-06-01")
    run = setup("mpi4py\n", *YES, files={"main.py": "import mpi4py"})
    assert (run.report["verdict"], run.packages["mpich"]) == ("healthy", "4.3")


def test_an_old_source_is_built_with_the_tools_of_its_own_time(index, setup, tmp_path):
    born = dates.later(dates.of_python(PYTHON), 200)
    index.wheel("maker", "1.0", born)
    index.wheel("maker", "2.0", dates.later(born, 40), files={"maker.py": "1 / 0"})
    build = {"ran": tmp_path / "ran", "tool": "maker", "build_requires": ["maker"]}
    index.source("arcade", "0.21", dates.later(born, 10), **build)
    index.wheel("arcade", "0.26", dates.later(born, 50))
    day = dates.later(born, 60)
    run = setup("arcade==0.21\n", *YES, day=day, files={"main.py": "import arcade"})
    assert (run.report["verdict"], run.packages["arcade"]) == ("healthy", "0.21")


def test_a_version_that_only_conda_can_spell_binds_nothing(index, setup, folder):
    index.wheel("tzdata", "2024.1", "2024-02-01")
    commit(folder, "2024-07-01", {"environment.yml": "dependencies:\n- tzdata=2024a=h0c5_0\n"})
    assert setup(None, *DRY).packages == {"tzdata": "2024.1"}


def test_a_name_that_has_left_the_index_gives_way_to_one_with_its_module(index, setup):
    index.wheel("av", "13.1", "2024-02-01")
    run = setup("pyav>=13\n", *DRY)
    assert run.packages == {"av": "13.1"}
    assert "-> av, which has the same module" in run.report["plan"]["changes"][0]


def test_a_readmes_no_deps_holds(clashing, setup):
    files = {"README.md": "    pip install codec --no-deps\n", "main.py": "import codec"}
    assert setup("wire==5.0\n", *DRY, files=files).packages == {"codec": "1.0", "wire": "5.0"}


@pytest.mark.parametrize(("gpu", "is_kept"), [("A100", True), ("RTX 5090", False)])
def test_a_wheel_for_the_projects_torch_is_not_put_beside_another(gpu, is_kept, torches, setup):
    torches.wheel("flash-attn", "2.6.3", "2024-06-01")
    wheel = "flash_attn-2.6.3+cu123torch2.3cxx11abiFALSE-cp310-cp310-linux_x86_64.whl"
    run = setup(f"torch==2.3.1\n{torches.root}/{wheel}\n", *DRY, "--gpu", gpu)
    plan = run.report["plan"]
    assert any("torch2.3cxx11" in command for command in plan["commands"]) == is_kept
    assert any("that wheel is for torch 2.3" in each for each in plan["changes"]) != is_kept


def test_a_new_major_that_is_needed_comes_with_its_patches(index, setup):
    for version, day in (("1.10.9", "2023-06-07"), ("2.0", "2023-06-30"), ("2.3.0", "2023-08-23")):
        index.wheel("pydantic", version, day)
    index.wheel("trainer", "1.0", "2023-08-01", "pydantic>=2")
    assert setup("trainer\n", *DRY, day="2023-08-31").packages["pydantic"] == "2.3.0"


def test_an_attribute_may_be_a_submodule_that_a_later_file_imports(index, setup):
    index.wheel("kit", "1.0", "2023-01-01", files={"kit/__init__.py": "", "kit/tools.py": "a = 1"})
    files = {"a.py": "import kit\nvalue = kit.tools.a", "b.py": "import kit.tools"}
    assert setup("kit\n", *YES, files=files).report["verdict"] == "healthy"


def test_an_attribute_is_no_submodule_that_nothing_imports(index, setup):
    index.wheel("kit", "1.0", "2023-01-01", files={"kit/__init__.py": "", "kit/tools.py": "a = 1"})
    files = {"a.py": "import kit\nvalue = kit.tools.a"}
    assert setup("kit\n", *YES, files=files).report["verdict"] == "environment"


def test_names_in_annotations_and_tables_of_weights_return_to_torch(new_torch, setup, folder):
    code = (
        "import torch\nfrom torchvision.models.vgg import model_urls\n"
        "class Sampler:\n    def draw(self, size: torch.Tuple[torch.Any]): pass\nprint(model_urls)"
    )
    run = setup("torch\n", *YES, "--gpu", "RTX 5090", files={"main.py": code})
    main = [folder / ".venv/bin/python", folder / "main.py"]
    assert subprocess.check_output(main, text=True) == "{'vgg11_bn': 'https://example.org/vgg'}\n"
    notes = [each for each in run.report["findings"] if each["id"] == "torch-api-mismatch"]
    assert sorted((each["severity"], *each["evidence"]) for each in notes) == [
        ("note", "main.py line 2: torchvision.models.vgg.model_urls"),
        ("note", "main.py line 4: torch.Tuple"),
    ]


@pytest.fixture
def served(index, tmp_path):
    """A package without a known history, whose releases have each lost something."""
    for version, day, files in (
        ("0.1", "2023-01-01", {"served/old.py": "def run(): pass"}),
        ("0.2", "2023-05-01", {"served/old.py": "def run(): pass"}),
        ("0.3", "2023-09-01", {"served/old.py": f"open({str(tmp_path / 'ran')!r}, 'w')"}),
        ("0.4", "2024-01-01", {}),
    ):
        index.wheel("served", version, day, files={"served/__init__.py": "", **files})


def test_a_package_goes_back_to_the_release_whose_files_have_the_name(served, setup, tmp_path):
    run = setup("served\n", *YES, files={"main.py": "from served.old import run"})
    assert (run.report["verdict"], run.packages["served"]) == ("healthy", "0.2")
    assert "served 0.4 -> 0.2: main.py line 1 imports served.old.run" in run.err
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("line", "main", "version"),
    [
        *(("served>=0.3", "", "0.4"), ("served\n-c limits.txt", "", "0.4"), ("client", "", "0.4")),
        *(("served", "import served", "0.4"), ("served", "", "0.2")),
    ],
)
def test_a_package_goes_back_neither_past_a_bound_nor_under_the_main_code(
    line, main, version, served, index, setup
):
    index.wheel("client", "1.0", "2024-01-01", "served>=0.4")
    files = {"main.py": main, "copied/worker.py": "from served.old import run"}
    files["limits.txt"] = "served>=0.3"
    assert setup(line, *YES, files=files).packages["served"] == version


def test_a_release_that_excludes_a_pythons_first_patch_is_taken(index, setup):
    index.wheel("ffmpeg-kit", "1.0", "2020-01-01")
    index.wheel("ffmpeg-kit", "2.0", "2024-01-01", python=">=3.10.1")
    assert setup("ffmpeg-kit\n", *DRY).packages == {"ffmpeg-kit": "2.0"}


def test_a_release_for_a_later_patch_than_the_installed_one_is_not_taken(index, setup):
    index.wheel("ffmpeg-kit", "1.0", "2020-01-01")
    index.wheel("ffmpeg-kit", "2.0", "2024-01-01", python=f">={PYTHON}.{sys.version_info[2] + 1}")
    assert setup("ffmpeg-kit\n", *YES).packages == {"ffmpeg-kit": "1.0"}


def test_a_submodule_that_its_package_has_unbound_raises_no_alarm(index, setup):
    files = {"kit/__init__.py": "import kit.tools\ndel tools", "kit/tools.py": "class A: pass"}
    index.wheel("kit", "1.0", "2023-01-01", files=files)
    code = {"a.py": "from kit import tools\ndef f(a: tools.A): pass"}
    assert setup("kit\n", *YES, files=code).report["verdict"] == "healthy"


@pytest.mark.parametrize(("asked", "verdict"), [("optuna", "healthy"), ("mystery", "environment")])
def test_a_package_that_another_asks_for_is_added_if_it_is_known(asked, verdict, index, setup):
    code = (
        f"from importlib.util import find_spec\nif not find_spec({asked!r}):\n"
        f"    raise ImportError('Tuning is off; install with: pip install {asked}')"
    )
    index.wheel("tuner", "1.0", "2023-01-01", files={"tuner.py": code})
    index.wheel(asked, "1.0", "2023-01-01")
    assert setup("tuner\n", *YES, files={"a.py": "import tuner"}).report["verdict"] == verdict


def test_a_build_that_cannot_download_is_to_be_run_again_and_not_compiled(index, setup, tmp_path):
    fails = "os; raise OSError('<urlopen error [Errno -2] Name or service not known>')"
    index.source("lexicon", "1.0", "2023-01-01", ran=tmp_path / "ran", tool=fails)
    (step,) = setup("lexicon\n", *YES).finding("build-needed")["remedy"]
    assert "--no-deps lexicon==1.0" in step["command"]


def test_a_private_function_is_not_taken_for_its_public_successor(new_torch, setup):
    code = {"main.py": "from torch.nn.functional import _scaled_dot_product_attention"}
    error = setup("torch\n", *DRY, "--gpu", "RTX 5090", files=code).finding("torch-api-mismatch")
    assert (error["severity"], error["remedy"][0]["snippet"]) == ("error", [])


@pytest.mark.parametrize("excluded", ["!=8.3.*", "!=8.3.1", "!=8.2.*,!=8.3.*", "!=7.0,!=8.3.1,<9"])
def test_a_pin_gives_way_that_the_moved_torchs_companion_excludes(excluded, index, setup):
    index.wheel("torch", "2.7.1", "2025-06-04")
    index.wheel("torchvision", "0.22.1", "2025-06-04", "torch==2.7.1", f"pillow>=5.3,{excluded}")
    index.wheel("setuptools", "60.0", "2021-12-20")
    for version, day in (("8.3.1", "2021-07-06"), ("8.4.0", "2021-10-15")):
        index.wheel("pillow", version, day)
    run = setup("torchvision==0.10.0\npillow==8.3.1\n", *DRY, "--gpu", "RTX 5090")
    assert run.packages["pillow"] == "8.4.0"


def test_a_package_whose_bound_was_overridden_comes_forward_if_it_fails(index, setup):
    old = {"pydantic/__init__.py": "", "pydantic/fields.py": "class ModelField: pass"}
    index.wheel("pydantic", "1.10.14", "2024-01-19", files=old)
    new = {"pydantic/__init__.py": "class RootModel: pass", "pydantic/fields.py": ""}
    index.wheel("pydantic", "2.6.3", "2024-02-27", files=new)
    code = {"api.py": "from pydantic.fields import ModelField"}
    index.wheel("api", "0.95", "2023-04-01", "pydantic<2", files=code)
    index.wheel("api", "0.110", "2024-02-24", "pydantic")
    index.wheel(
        "ui", "4.0", "2024-01-26", "pydantic>=2", files={"ui.py": "from pydantic import RootModel"}
    )
    run = setup("api==0.95\nui==4.0\n", *YES, files={"main.py": "import api, ui"})
    assert run.packages == {"api": "0.110", "ui": "4.0", "pydantic": "2.6.3"}
    assert run.report["verdict"] == "healthy"


def test_an_import_under_a_condition_counts_only_where_that_holds(index, setup):
    index.wheel("lib", "1.10", "2020-01-01", files={"lib/__init__.py": "__version__ = '1.10'"})
    index.wheel("einops", "0.7.0", "2020-01-01")
    code = (
        "import os, lib\n"
        "if float(lib.__version__[:3]) < 1.5:\n    from lib import gone\n    import einops\n"
        "else:\n    from lib import spared\n"
        "if os.getpid() == 1:\n    from lib import undecided\n"
        "try:\n    import own\nexcept ImportError:\n    from lib import fallback\n"
    )
    run = setup("lib==1.10\n", *YES, files={"main.py": code, "own.py": "import lib"})
    assert run.finding("package-version-clash")["evidence"] == ["main.py line 3: lib.gone"]
    assert (run.code, run.packages["einops"]) == (1, "0.7.0")


@pytest.mark.skipif(not (3, 9) <= sys.version_info < (3, 14), reason="torch 2.8 has no wheel")
def test_a_misread_version_of_torchvision_gets_the_names_that_it_asks_for(index, setup, folder):
    files = {"torchvision/__init__.py": "__version__ = '0.23.0'", "torchvision/ops/misc.py": ""}
    index.wheel("torch", "2.8.0", "2025-08-06")
    index.wheel(
        "torchvision", "0.23.0", "2025-08-06", files={**files, "torchvision/ops/__init__.py": ""}
    )
    code = (
        "import torchvision\nif float(torchvision.__version__[:3]) < 0.5:\n"
        "    from torchvision.ops.misc import _NewEmptyTensorOp\n"
        "    print(callable(_NewEmptyTensorOp.apply))"
    )
    run = setup(
        "torch==2.8.0\n", *YES, "--gpu", "RTX 5090", day="2025-09-01", files={"main.py": code}
    )
    main = [folder / ".venv/bin/python", folder / "main.py"]
    assert subprocess.check_output(main, text=True) == "True\n"
    assert run.finding("torch-api-mismatch")["severity"] == "note"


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


@pytest.mark.skipif(sys.version_info < (3, 10), reason="collections still has Mapping")
@pytest.mark.parametrize("is_agreed", [True, False])
def test_an_older_python_is_offered_and_one_that_cannot_be_had_costs_nothing(
    is_agreed, index, setup, folder, monkeypatch
):
    index.wheel("old", "1.0", "2019-01-01", files={"old.py": "from collections import Mapping"})
    answers = [True, is_agreed]
    monkeypatch.setattr("envdoctor.cli.commands.setup._agrees", lambda *_: answers.pop(0))
    monkeypatch.setenv("UV_PYTHON_PREFERENCE", "only-managed")
    monkeypatch.setenv("UV_PYTHON_INSTALL_DIR", str(folder.parent / "no pythons"))
    run = setup("old\n", "--json", day=dates.today(), files={"a.py": "import old"})
    assert "Make the environment with Python 3.9, which uv downloads" in run.err
    assert ("the first environment is put back" in run.err) is is_agreed
    assert (answers, run.code, run.report["resolved"]["python"]) == ([], 1, PYTHON)
    assert untracked(folder) == ["envdoctor-lock.txt", ".venv/"]
    listed = [folder / ".venv/bin/python", "-c", "import importlib.metadata as m; m.version('old')"]
    subprocess.run(listed, check=True)


def test_a_pre_release_gives_way_to_its_final_release(index, setup):
    index.wheel("lib", "1.0", "2024-01-01", tag="cp27-cp27m-manylinux1_x86_64")
    index.wheel("lib", "1.1rc0", "2024-06-01")
    index.wheel("lib", "1.1", "2024-08-01")
    index.wheel("lib", "1.2", "2024-12-01")
    assert setup("lib\n", *DRY).packages == {"lib": "1.1"}
    assert setup("lib==1.1rc0\n", *DRY).packages == {"lib": "1.1rc0"}


def test_a_scripts_requirements_may_lie_beside_it(index, setup, folder):
    index.wheel("einops", "0.6.0", "2023-01-01")
    index.wheel("einops", "0.7.0", "2023-10-01")
    script = "pip install -r requirements.txt\n"
    commit(folder, "2024-07-01", {"env/install.sh": script, "env/requirements.txt": "einops<0.7"})
    assert setup(None, *DRY).packages == {"einops": "0.6.0"}
    elsewhere = f"git clone https://example.org/other\ncd other\n{script}"
    commit(folder, "2024-07-01", {"env/install.sh": elsewhere, "main.py": "import einops"})
    assert setup(None, *DRY).packages == {"einops": "0.7.0"}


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


def test_an_optional_package_that_is_named_after_a_lacking_submodule_is_added(index, setup):
    index.wheel("kit", "1.0", "2020-01-01")
    index.wheel("kit-web", "1.0", "2020-01-01", files={"kit/QtWebView.py": ""})
    index.wheel("kit-sound", "1.0", "2020-01-01")
    files = {"main.py": "import kit.QtWebView", "requirements-extra.txt": "kit-web\nkit-sound\n"}
    run = setup("kit\n", *YES, files=files)
    assert (run.report["verdict"], sorted(run.packages)) == ("healthy", ["kit", "kit-web"])


@pytest.mark.parametrize(("day", "python"), [("2021-12-07", "3.9"), ("2023-07-01", "3.10")])
def test_a_python_that_was_new_at_the_date_gives_way(day, python):
    everything = ["3.9", "3.10", "3.11"]
    resolver = SimpleNamespace(newest=lambda wanted, question: {})
    assert pythons.choose(everything, {}, day, None, everything, resolver) == python


def test_numpy_comes_forward_for_a_package_that_was_built_for_a_later_one(index, setup):
    for version, day in (
        ("1.22.3", "2022-03-07"),
        ("1.22.4", "2022-05-20"),
        ("1.24.4", "2023-06-26"),
        ("2.0.0", "2024-06-16"),
    ):
        index.wheel("numpy", version, day, files={"numpy/__init__.py": f"API = {version[2:4]!r}"})
    error = "numpy.core.multiarray failed to import"
    built = f"import numpy\nif numpy.API < '24': raise ImportError({error!r})"
    index.wheel("lap", "0.5", "2024-11-30", files={"lap/__init__.py": built})
    run = setup("numpy\nlap==0.5\n", *YES, day="2022-04-01", files={"main.py": "import lap"})
    assert (run.report["verdict"], run.packages["numpy"]) == ("healthy", "1.24.4")


def test_a_classs_lacking_attribute_is_not_called_a_failed_import(index, setup):
    index.wheel("lib", "1.0", "2020-01-01", files={"lib/__init__.py": "class Model: pass"})
    run = setup("lib\n", *YES, files={"main.py": "from lib import Model\nmask = Model.mask"})
    title = run.finding("import-failed")["title"]
    assert title == "The project uses lib.Model.mask, which is not there."


def test_a_build_that_misses_wheel_gets_it(index, setup, tmp_path):
    index.wheel("wheel", "0.37.0", "2021-08-01")
    index.wheel("setuptools", "58.0", "2021-08-01")
    tool = (
        "importlib.util as util\n"
        "if not util.find_spec('wheel'): raise SystemExit(\"error: invalid command 'bdist_wheel'\")"
    )
    index.source("old", "1.0", "2019-01-01", ran=tmp_path / "ran", tool=tool)
    run = setup("old\n", *YES, files={"main.py": "import old"})
    assert (run.report["verdict"], run.packages["old"]) == ("healthy", "1.0")


def test_a_failed_build_is_forgotten_once_the_package_comes_as_a_wheel(index, setup, tmp_path):
    index.source("vocoder", "0.2", "2020-01-01", ran=tmp_path / "ran", tool="os; 1 / 0")
    index.wheel("vocoder", "0.3", "2023-01-01")
    run = setup("vocoder==0.2\n", *YES, files={"main.py": "import vocoder"})
    assert (run.report["verdict"], run.packages["vocoder"]) == ("healthy", "0.3")


IF_IT_LOADS = "try:\n    {}\n    HAS = True\nexcept ImportError:\n    HAS = False\nif HAS:\n    "


@pytest.mark.parametrize(
    ("start", "fails"),
    [
        ("import sys\nif sys.version_info >= (3,):\n    ", True),
        ("import sys\nif sys.version_info < (3,):\n    ", False),
        ("import sys\nif sys.version_info >= (3,):\n    import bpy\n    ", False),
        (IF_IT_LOADS.format("import lib"), True),
        (IF_IT_LOADS.format("import pkg._C"), False),
        (IF_IT_LOADS.format("from . import _C"), False),
    ],
)
def test_only_a_condition_that_is_certain_to_hold_counts(start, fails, index, setup):
    index.wheel("lib", "1.0", "2020-01-01")
    files = {
        "main.py": "import lib, pkg.part",
        "pkg/__init__.py": "",
        "pkg/part.py": f"{start}from lib import gone",
    }
    assert setup("lib\n", *YES, files=files).code == fails


def test_a_file_named_after_a_package_does_not_hide_its_conditional_imports(index, setup):
    index.wheel("einops", "0.7.0", "2020-01-01")
    code = "import sys, einops\nif sys.version_info >= (3,):\n    from einops import gone"
    files = {"main.py": code, "pkg/__init__.py": "", "pkg/einops.py": ""}
    run = setup("einops\n", *YES, files=files)
    assert run.finding("package-version-clash")["evidence"] == ["main.py line 3: einops.gone"]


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


def test_numpy_does_not_come_forward_for_a_package_that_wants_an_older_one(index, setup):
    index.wheel("numpy", "1.22.3", "2022-03-07")
    index.wheel("numpy", "1.24.4", "2023-06-26")
    refusal = "raise ImportError('Numba needs NumPy 1.21 or less')"
    index.wheel("jit", "0.5", "2024-11-30", files={"jit/__init__.py": refusal})
    run = setup("numpy==1.22.3\njit==0.5\n", *YES, files={"main.py": "import jit"})
    assert (run.code, run.packages["numpy"]) == (1, "1.22.3")


def test_a_subfolder_with_all_the_code_has_the_main_dependency_file(index, setup, folder):
    index.wheel("einops", "0.3.0", "2020-09-01")
    index.wheel("einops", "0.8.0", "2024-04-01")
    index.wheel("unimported", "1.0", "2020-09-01")
    inner = {"net/requirements.txt": "einops\nunimported\n", "net/train.py": "import einops"}
    commit(folder, "2021-01-01", inner)
    commit(folder, "2025-01-01", {"README.md": "Hello"})
    run = setup(None, *DRY)
    assert run.packages == {"einops": "0.3.0", "unimported": "1.0"}
    assert "net/requirements.txt line 2" in run.out
    commit(folder, "2025-01-01", {"lib/__init__.py": "import einops"})
    assert setup(None, *DRY).packages == {"einops": "0.8.0"}


def test_a_subfolders_pin_gives_way_before_an_imported_package_and_is_named(index, setup):
    index.wheel("six", "1.0", "2020-01-01")
    index.wheel("scikit-image", "0.20.0", "2023-03-01", "pillow>=9")
    index.wheel("scikit-image", "0.15.0", "2019-03-01", tag="cp27-cp27m-win32")
    index.wheel("pillow", "8.0.0", "2020-10-01")
    index.wheel("pillow", "9.2.0", "2022-07-01")
    files = {"main.py": "import six", "eval/score.py": "import skimage, PIL"}
    files["eval/requirements.txt"] = "scikit-image==0.15.0\npillow==8.0.0\n"
    run = setup("six\n", *DRY, files=files)
    assert run.packages == {"six": "1.0", "scikit-image": "0.20.0", "pillow": "9.2.0"}
    changed = [each.split()[0] for each in run.report["plan"]["changes"]]
    assert changed == ["scikit-image==0.15.0", "pillow==8.0.0"]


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


@pytest.mark.skipif(sys.version_info < (3, 9), reason="uv takes no Python before it")
def test_a_package_that_does_not_build_moves_to_a_python_with_its_wheel(
    index, setup, folder, tmp_path, monkeypatch
):
    older = f"3.{sys.version_info[1] - 1}"  # The running Python stands in for it too.
    present = {
        each: pythons.InstalledPython(f"{each}.9", sys.executable) for each in (older, PYTHON)
    }
    monkeypatch.setattr(pythons, "installed", lambda listing: present)
    tag = "cp{0}{1}-cp{0}{1}-linux_{2}".format(*sys.version_info[:2], platform.machine())
    index.source("codec", "1.0", "2019-01-01", ran=tmp_path / "ran", tool="os; 1 / 0")
    index.wheel("codec", "2.0", dates.today(), tag=tag)
    files = {"main.py": "import codec", ".python-version": older}
    run = setup("codec\n", "--yes", "--json", day=dates.of_python(older), files=files)
    assert f"codec does not build here, and has a wheel for Python {PYTHON}" in run.err
    assert (run.report["verdict"], run.packages) == ("healthy", {"codec": "2.0"})
    assert run.report["resolved"]["python"] == PYTHON
    assert untracked(folder) == ["envdoctor-lock.txt", ".venv/"]


@pytest.mark.parametrize(("file", "code"), [("main.py", 1), ("old/tool.py", 0)])
def test_imports_that_wait_for_a_build_are_not_blamed_on_versions(file, code, index, setup):
    index.wheel("setuptools", "70.0.0", "2024-05-21")  # Much older ones fail on Python 3.12.
    index.wheel("wheel", "0.43.0", "2024-03-11")
    index.wheel("mmdet", "3.3.0", "2024-01-01", files={"mmdet/__init__.py": "import apex"})
    files = {"run.py": "", "README.md": "", "old/fast.py": "import apex", file: "import mmdet"}
    run = setup("mmdet\n", *YES, files=files)
    titles = {each["title"]: each["id"] for each in run.report["findings"]}
    assert titles["Importing mmdet fails until apex is installed."] == "build-needed"
    assert not {"package-missing", "package-version-clash"} & {*titles.values()}
    assert run.code == code


def test_a_builds_warnings_are_not_given_as_the_cause_of_its_failure():
    output = (
        "error: Failed to build `av==7.0.1`\n  [stdout]\n  running config\n"
        "  Could not find libavformat with pkg-config.\n\n  [stderr]\n"
        "  warning: build_py: byte-compiling is disabled, skipping.\n\nhint: Build failures\n"
    )
    cause = "Failed to build `av==7.0.1`: Could not find libavformat with pkg-config."
    assert resolver.causes_in(output) == cause


@pytest.mark.parametrize(
    ("name", "packages"), [("Logger", {}), ("program", {"tensorboard": "2.0"})]
)
def test_a_script_in_a_package_may_import_the_file_beside_it(name, packages, index, setup):
    index.wheel("six", "1.0", "2020-01-01")
    index.wheel("tensorboard", "2.0", "2020-01-01")
    files = {"net/__init__.py": "", "net/tensorboard.py": "class Logger: pass"}
    files["net/train.py"] = f"from tensorboard import {name}\nif __name__ == '__main__': pass"
    assert setup("six\n", *DRY, files=files).packages == {"six": "1.0", **packages}


@pytest.mark.parametrize(("code", "python"), [("import cv2", "3.11"), ("", "3.12")])
def test_an_imported_package_with_no_release_for_the_python_leads_to_an_older_one(
    code, python, index, setup, monkeypatch
):
    present = {each: pythons.InstalledPython(f"{each}.9", "python") for each in ("3.11", "3.12")}
    monkeypatch.setattr(pythons, "installed", lambda listing: present)
    index.wheel("six", "1.0", "2020-01-01")
    index.wheel("opencv-python", "4.5", "2023-01-01", tag=f"cp311-cp311-linux_{platform.machine()}")
    files = {"main.py": code, "old/unused.py": "import cv2"}
    run = setup("six\n", "--dry-run", "--json", day="2026-01-01", files=files)
    assert run.report["resolved"]["python"] == python
    assert ("opencv-python" in run.packages) is bool(code)


def test_examples_count_if_the_readme_links_their_folder_and_are_else_named(index, setup):
    index.wheel("six", "1.0", "2020-01-01")
    index.wheel("tqdm", "4.0", "2020-01-01")
    files = {
        "main.py": "import six",
        "demo/cam/run.py": "import tqdm",
        "demo/app.py": "import flask",
    }
    run = setup("six\n", *YES, files={**files, "README.md": "Try [the demo](demo/cam)."})
    assert (run.report["verdict"], run.packages) == ("healthy", {"six": "1.0", "tqdm": "4.0"})
    assert "its tests, examples and the like, which also import flask" in run.report["not_checked"]


def test_a_readmes_commented_install_names_the_package_of_an_import(index, setup):
    for name, version in (
        ("six", "1.0"),
        ("asr-onnx", "1.0"),
        ("asr-onnx", "2.0"),
        ("idle", "1.0"),
    ):
        index.wheel(name, version, "2020-01-01")
    readme = "```python\n# pip3 install -U idle asr-onnx==1.0\nimport asr_onnx\n```\n"
    run = setup("six\n", *DRY, files={"README.md": readme, "main.py": "import asr_onnx"})
    assert run.packages == {"six": "1.0", "asr-onnx": "2.0"}


def test_paths_in_a_subfolders_main_file_start_in_that_folder(index, setup, folder):
    for tool in ("setuptools", "wheel"):
        index.wheel(tool, "60.0", "2020-01-01")
    script = "from setuptools import setup\nsetup(name='tools')"
    files = {"net/requirements.txt": "-e ./tools\n", "net/tools/setup.py": script}
    commit(folder, "2024-01-01", {**files, "net/train.py": ""})
    last = setup(None, *DRY).report["plan"]["commands"][-1]
    assert last.endswith(f" -e '{folder}/net/tools'")


def test_a_commented_install_changes_neither_the_main_file_nor_the_order_of_steps(torches, setup):
    steps = "pip install -r requirements.txt\n# pip install -r old.txt\npip install torch==2.3.1"
    files = {"README.md": steps, "old.txt": "torch==1.11.0\n", "main.py": "import torch"}
    run = setup("torch==1.13.1\n", *DRY, "--gpu", "A100", files=files)
    assert run.packages["torch"] == "2.3.1"
    files["README.md"] = "# pip install -r old.txt"
    assert setup("", *DRY, "--gpu", "T4", files=files).packages["torch"] == "2.3.1"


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


def test_one_name_may_be_a_package_in_one_file_and_the_projects_own_in_another(index, setup):
    index.wheel("datasets", "2.11.0", "2023-03-29", files={"datasets/__init__.py": "load = 1"})
    files = {"main.py": "from datasets import load", "vision/datasets.py": "build = 1"}
    files["vision/train.py"] = "from datasets import build"
    assert setup("datasets\n", *YES, files=files).report["verdict"] == "healthy"


def test_a_library_comes_from_a_wheel_where_a_package_words_the_error_itself(index, setup):
    load = (
        "import ctypes, importlib.util\nif not importlib.util.find_spec('openslide_bin'):\n"
        "    try: ctypes.CDLL('libnowhere.so.1')\n"
        "    except OSError: raise ModuleNotFoundError('Could not locate OpenSlide')"
    )
    index.wheel("openslide-python", "1.4.1", "2024-01-01", files={"openslide/__init__.py": load})
    index.wheel("openslide-bin", "4.0.0.6", "2024-10-01")
    run = setup("openslide-python\n", *YES, files={"main.py": "import openslide"})
    assert (run.report["verdict"], run.packages["openslide-bin"]) == ("healthy", "4.0.0.6")


def test_a_clone_inside_another_clone_keeps_its_own_address(index, setup):
    for tool in ("setuptools", "wheel"):
        index.wheel(tool, "60.0", "2020-01-01")
    steps = "git clone https://example.org/{0}.git\ncd {0}\npip install -e .\n"
    files = {"README.md": steps.format("outer") + steps.format("inner"), "a.py": "import inner"}
    commands = setup("wheel\n", *DRY, files=files).report["plan"]["commands"]
    assert commands[-1].endswith(" git+https://example.org/inner.git")
