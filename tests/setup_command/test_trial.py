"""How `setup` judges a project's imports."""

import pytest

from tests.setup_command.runs import DRY, YES


def test_an_import_that_crashes_or_needs_the_network_is_not_called_healthy(index, setup):
    fetch = f"import urllib.request; urllib.request.urlopen('{index.root}/weights')"
    index.wheel("crash", "1.0", "2020-01-01", files={"crash.py": "import os; os.abort()"})
    index.wheel("fetch", "1.0", "2020-01-01", files={"fetch.py": fetch})
    run = setup("crash\nfetch\n", *YES, files={"main.py": "import crash\nimport fetch"})
    assert run.code == 1
    assert "SIGABRT" in " ".join(run.report["findings"][0]["evidence"])
    assert "importing fetch, which needs the network" in run.report["not_checked"]
    assert "/weights" not in index.asked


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


def test_an_attribute_may_be_a_submodule_that_a_later_file_imports(index, setup):
    index.wheel("kit", "1.0", "2023-01-01", files={"kit/__init__.py": "", "kit/tools.py": "a = 1"})
    files = {"a.py": "import kit\nvalue = kit.tools.a", "b.py": "import kit.tools"}
    assert setup("kit\n", *YES, files=files).report["verdict"] == "healthy"


def test_an_attribute_is_no_submodule_that_nothing_imports(index, setup):
    index.wheel("kit", "1.0", "2023-01-01", files={"kit/__init__.py": "", "kit/tools.py": "a = 1"})
    files = {"a.py": "import kit\nvalue = kit.tools.a"}
    assert setup("kit\n", *YES, files=files).report["verdict"] == "environment"


def test_a_submodule_that_its_package_has_unbound_raises_no_alarm(index, setup):
    files = {"kit/__init__.py": "import kit.tools\ndel tools", "kit/tools.py": "class A: pass"}
    index.wheel("kit", "1.0", "2023-01-01", files=files)
    code = {"a.py": "from kit import tools\ndef f(a: tools.A): pass"}
    assert setup("kit\n", *YES, files=code).report["verdict"] == "healthy"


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


def test_a_classs_lacking_attribute_is_not_called_a_failed_import(index, setup):
    index.wheel("lib", "1.0", "2020-01-01", files={"lib/__init__.py": "class Model: pass"})
    run = setup("lib\n", *YES, files={"main.py": "from lib import Model\nmask = Model.mask"})
    title = run.finding("import-failed")["title"]
    assert title == "The project uses lib.Model.mask, which is not there."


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


@pytest.mark.parametrize(
    ("files", "is_a_problem"),
    [
        ({}, False),
        ({"model.py": "def build():\n    import librosa"}, True),
        ({"configs/net.yaml": "target: librosa.stft"}, True),
        ({"config.json": '{"backend": "librosa"}'}, True),
        ({"setup.cfg": "[options]\ninstall_requires = librosa"}, False),
        ({"backend/pyproject.toml": '[project]\ndependencies = ["librosa"]'}, False),
    ],
)
def test_a_broken_package_is_a_problem_only_if_the_project_names_it(
    files, is_a_problem, index, setup
):
    index.wheel("six", "1.0", "2020-01-01")
    index.wheel("librosa", "1.0", "2020-01-01", files={"librosa/__init__.py": "import tensorflow"})
    run = setup("six\nlibrosa\n", *YES, files={"main.py": "import six", **files})
    assert (run.code, run.report["verdict"]) == (
        (1, "environment") if is_a_problem else (0, "unknown")
    )
    assert run.finding("package-missing")["package"] == "librosa"
    repair = run.report["plan"]["steps"][0]
    assert "tensorflow" in repair["command"]
    assert repair["text"].startswith("Only if you need librosa:") != is_a_problem


def test_a_broken_package_that_another_requires_is_a_problem(index, setup):
    index.wheel("player", "1.0", "2020-01-01", "librosa")
    index.wheel("librosa", "1.0", "2020-01-01", files={"librosa/__init__.py": "import tensorflow"})
    run = setup("player\nlibrosa\n", *YES, files={"main.py": "import player"})
    assert run.finding("package-missing")["severity"] == "error"


def test_an_ended_package_that_no_code_names_is_left_out_with_a_note(new_torch, setup):
    new_torch.wheel("setuptools", "60.0", "2021-12-20")
    new_torch.wheel("torchtext", "0.18.0", "2024-04-24")
    run = setup("torch\ntorchtext\n", *YES, "--gpu", "RTX 5090", files={"main.py": "import torch"})
    assert run.finding("package-missing")["severity"] == "note"


def test_a_note_on_a_lacking_system_library_names_it_and_its_package(index, setup):
    failing = {"sounddevice.py": "raise OSError('PortAudio library not found')"}
    index.wheel("sounddevice", "1.0", "2020-01-01", files=failing)
    files = {"main.py": "", "extras/play.py": "import sounddevice"}
    note = setup("sounddevice\n", *YES, files=files).finding("package-missing")
    assert (note["severity"], "PortAudio" in note["title"]) == ("note", True)
    assert "libportaudio2" in note["details"][-1]


def test_a_failure_of_the_main_code_is_not_repeated_for_the_other_files(index, setup):
    index.wheel("six", "1.0", "2020-01-01")
    files = {"main.py": "import theirs.engine", "extras/tool.py": "import theirs.data"}
    findings = setup("six\n", *YES, files=files).report["findings"]
    assert [each["severity"] for each in findings if each["id"] == "package-missing"] == ["warning"]
