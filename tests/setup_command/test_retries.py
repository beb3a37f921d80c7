"""What `setup` tries after an import has failed."""

import subprocess
import sys

import pytest

from envdoctor.commands.setup import dates, retries
from tests.setup_command.runs import PYTHON, YES, Terminal, untracked
from tests.support.dated_index import commit


def test_a_retry_that_adds_a_package_asks_again(index, setup, monkeypatch):
    index.wheel("user", "1.0", "2020-01-01", files={"user.py": "import yaml"})
    index.wheel("pyyaml", "6.0", "2020-01-01", files={"yaml.py": ""})
    monkeypatch.setattr(sys, "stdin", Terminal("y\nn\n"))
    run = setup("user\n", *YES[1:], files={"main.py": "import user"})
    assert run.err.count("[y/N]") == 2
    assert (run.code, run.packages) == (1, {"user": "1.0"})


def test_opencv_is_headless_where_the_system_lacks_its_libraries(index, setup):
    fails = "raise ImportError('libGL.so.1: cannot open shared object file')"
    index.wheel("opencv-python", "4.0", "2020-01-01", files={"cv2/__init__.py": fails})
    index.wheel("opencv-python-headless", "4.0", "2020-01-01", files={"cv2/__init__.py": ""})
    run = setup("opencv-python==4.0\n", *YES, files={"main.py": "import cv2"})
    assert (run.report["verdict"], run.packages) == ("healthy", {"opencv-python-headless": "4.0"})
    assert "opencv-python==4.0" in run.report["plan"]["changes"][0]


def test_a_package_goes_back_to_the_day_of_the_line_that_fails(index, setup, folder):
    index.wheel("moviepy", "1.0", "2020-01-01", files={"moviepy/editor.py": ""})
    index.wheel("moviepy", "2.0", "2024-01-01")
    commit(folder, "2021-01-01", {"a.py": "import moviepy.editor\n"})
    run = setup("moviepy\n", *YES, files={"a.py": "import moviepy.editor\nimport os\n"})
    assert (run.report["verdict"], run.packages["moviepy"]) == ("healthy", "1.0")
    assert "a.py line 1, written on 2021-01-01, imports moviepy.editor" in run.err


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


@pytest.mark.parametrize(("file", "version"), [("main.py", "1.0"), ("lib/old.py", "2.0")])
def test_only_the_main_code_moves_a_pin(file, version, index, setup):
    index.wheel("engine", "1.0", "2021-01-01", files={"engine/__init__.py": "layers = 1"})
    index.wheel("engine", "2.0", "2024-01-01")
    index.wheel("hub", "1.0", "2021-02-01", files={"hub.py": "exec('from engine import layers')"})
    run = setup("engine==2.0\nhub\n", *YES, files={"run.py": "import engine", file: "import hub"})
    assert run.packages["engine"] == version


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


@pytest.mark.parametrize(("asked", "verdict"), [("optuna", "healthy"), ("mystery", "environment")])
def test_a_package_that_another_asks_for_is_added_if_it_is_known(asked, verdict, index, setup):
    code = (
        f"from importlib.util import find_spec\nif not find_spec({asked!r}):\n"
        f"    raise ImportError('Tuning is off; install with: pip install {asked}')"
    )
    index.wheel("tuner", "1.0", "2023-01-01", files={"tuner.py": code})
    index.wheel(asked, "1.0", "2023-01-01")
    assert setup("tuner\n", *YES, files={"a.py": "import tuner"}).report["verdict"] == verdict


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


def test_an_optional_package_that_is_named_after_a_lacking_submodule_is_added(index, setup):
    index.wheel("kit", "1.0", "2020-01-01")
    index.wheel("kit-web", "1.0", "2020-01-01", files={"kit/QtWebView.py": ""})
    index.wheel("kit-sound", "1.0", "2020-01-01")
    files = {"main.py": "import kit.QtWebView", "requirements-extra.txt": "kit-web\nkit-sound\n"}
    run = setup("kit\n", *YES, files=files)
    assert (run.report["verdict"], sorted(run.packages)) == ("healthy", ["kit", "kit-web"])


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


def test_numpy_does_not_come_forward_for_a_package_that_wants_an_older_one(index, setup):
    index.wheel("numpy", "1.22.3", "2022-03-07")
    index.wheel("numpy", "1.24.4", "2023-06-26")
    refusal = "raise ImportError('Numba needs NumPy 1.21 or less')"
    index.wheel("jit", "0.5", "2024-11-30", files={"jit/__init__.py": refusal})
    run = setup("numpy==1.22.3\njit==0.5\n", *YES, files={"main.py": "import jit"})
    assert (run.code, run.packages["numpy"]) == (1, "1.22.3")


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


def test_a_package_comes_forward_where_the_index_has_no_provider_of_its_time(index, setup):
    index.wheel("front", "0.2", "2020-01-01", "core", files={"front.py": "from core import gone"})
    index.wheel("front", "0.3", "2021-01-01", "core", files={"front.py": "from core import gone"})
    index.wheel("front", "0.4", "2023-01-01", "core", files={"front.py": "from core import new"})
    index.wheel("core", "0.4", "2023-01-01", files={"core.py": "new = 1"})
    run = setup("front<=0.2\n", *YES, files={"main.py": "import front"})
    assert (run.report["verdict"], run.packages["front"]) == ("healthy", "0.4")


def test_the_last_of_a_series_that_lacks_a_name_gives_way_to_the_next_release(index, setup):
    index.wheel("core", "1.0", "2020-01-01", files={"core.py": "new = 1"})
    index.wheel("front", "0.6", "2020-01-01", "core", files={"front.py": "from core import gone"})
    for version, day in (("0.7", "2025-01-01"), ("0.8", "2025-06-01")):
        index.wheel("front", version, day, "core", files={"front.py": "from core import new"})
    run = setup("front\n", *YES, files={"main.py": "import front"})
    assert (run.report["verdict"], run.packages["front"]) == ("healthy", "0.7")


def test_an_error_that_begins_with_an_empty_line_is_still_quoted(index, setup):
    index.wheel("sim", "1.0", "2020-01-01", files={"sim.py": "raise Exception('\\nNo licence.')"})
    run = setup("sim\n", *YES, files={"main.py": "import sim"})
    assert "Exception: No licence." in run.finding("import-failed")["evidence"]
