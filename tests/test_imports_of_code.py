"""check --imports: the user's own scripts, notebooks and folders."""

import json
import os

import pytest

import envdoctor
from envdoctor import cli
from tests.support.libraries import follow, install, places
from tests.support.snapshots import loud
from tests.support.standins import Environment


@pytest.fixture(scope="module")
def shelf(tmp_path_factory):
    env = Environment(tmp_path_factory.mktemp("shelf"))
    env.torch("2.13.0+cpu")
    install(env, "huggingface_hub 0.26.0", {"huggingface_hub/__init__.py": ""})
    install(env, "datasets 99.0", {"datasets/__init__.py": "def load(): pass"})
    install(env, "board 1.0", {"board/__init__.py": "", "board/main.py": "import nowhere"})
    hook = "import sys, importlib.machinery as m; sys.meta_path.append(type('F', (), {'find_spec': staticmethod(lambda n, *a, m=m: m.ModuleSpec(n, None) if n == 'hooked' else None)}))"  # noqa: E501
    env.write("hook.pth", hook)
    return env


@pytest.fixture
def write(tmp_path):
    def write_files(files):
        for path, content in files.items():
            file = tmp_path / "project" / path
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / "project"

    return write_files


def notebook(*sources):
    cells = [{"cell_type": "code", "source": source.splitlines(True)} for source in sources]
    return json.dumps({"cells": [{"cell_type": "markdown", "source": "import words"}, *cells]})


def test_a_script_is_followed_through_the_modules_that_it_imports(shelf, write):
    project = write(
        {
            "train.py": "import os, sys, hooked\nfrom model import net\nimport datasets.own\n",
            "model/__init__.py": "from . import net",
            "model/net.py": "import train\nfrom .layers import *",
            "model/layers.py": "\nfrom huggingface_hub import cached_download",
            "unused.py": "import nowhere",
            "datasets/data.csv": "",
        }
    )
    assert places(follow(shelf, project / "train.py")) == [
        "train.py, line 3: datasets.own",
        "model/layers.py, line 2: huggingface_hub.cached_download",
    ]


def test_a_folder_is_read_whole_but_for_environments(shelf, write):
    project = write(
        {
            "tools/run.py": "import core.a, helper, vendored\nfrom datasets import load, gone",
            "tools/helper.py": "try:\n    import optional\nexcept ImportError:\n    pass",
            "src/core/a.py": "def f():\n    import later",
            "third_party/x/vendored/__init__.py": "",
            "env/pyvenv.cfg": "",
            "env/lib/a.py": "import nowhere",
            ".cache/a.py": "import nowhere",
        }
    )
    os.symlink(project, project / "loop")
    found = follow(shelf, project)
    assert (places(found), found.gaps) == (["tools/run.py, line 2: datasets.gone"], ())


def test_an_installed_module_that_the_code_imports_is_followed_too(shelf, write):
    [failure] = follow(shelf, write({"a.py": "from board import main"})).failures
    assert (failure.entry, failure.place, failure.module) == (
        "board.main",
        "board/main.py, line 1",
        "nowhere",
    )


def test_a_notebook_is_read_cell_by_cell_without_its_magics(shelf, write):
    cells = [
        "%matplotlib inline\nx = !ls \\\n -l\nimport one",
        "%%bash\nimport two",
        "def (",
        "import three",
    ]
    found = follow(shelf, write({"a.ipynb": notebook(*cells)}) / "a.ipynb")
    assert places(found) == ["a.ipynb, cell 2, line 4: one", "a.ipynb, cell 5, line 1: three"]
    assert found.gaps[0].startswith("the imports of a.ipynb, cell 4: Python 3.")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.py", "import sys\nsys.path.append('../x')\nimport elsewhere"),
        ("a.ipynb", notebook("!pip install -q elsewhere", "import elsewhere")),
    ],
)
def test_code_that_changes_what_is_found_leaves_missing_modules_open(name, content, shelf, write):
    found = follow(shelf, write({name: content}))
    assert found.failures == ()
    assert found.gaps[0].startswith(f"whether elsewhere will be found: {name} changes the path")


def test_a_shim_in_the_code_is_respected(shelf, write):
    shim = "import huggingface_hub\nhuggingface_hub.cached_download = print"
    files = {"shim.py": shim, "a.py": "import shim\nfrom huggingface_hub import cached_download"}
    assert follow(shelf, write(files) / "a.py").failures == ()


def test_files_as_people_save_them_are_read_and_bad_ones_cost_only_themselves(shelf, write):
    project = write(
        {
            "bom.py": b"\xef\xbb\xbfimport one\r\n",
            "latin.py": b"# coding: latin-1\nimport two  # caf\xe9\n",
            "old.py": "import three\nprint 'x'",
            "binary.py": b"\xff\xfe\0\0",
            "cut.ipynb": '{"cells": [',
        }
    )
    os.mkfifo(project / "pipe.py")
    found = follow(shelf, project)
    assert places(found) == ["bom.py, line 1: one", "latin.py, line 2: two"]
    assert [gap.split()[3] for gap in found.gaps] == [
        "binary.py:",
        "cut.ipynb:",
        "old.py:",
        "pipe.py:",
    ]


def test_each_kind_of_failure_is_a_finding_and_only_known_names_are_installed(shelf, write):
    text = "import yaml\nimport not_a_known_name\nfrom huggingface_hub import cached_download"
    report = envdoctor.check(shelf.python, imports=write({"a.py": text}))
    assert sorted(loud(report)) == [*["error package-missing"] * 2, "error package-version-clash"]
    assert {line for finding in report.findings for line in finding.evidence} >= {
        "a.py, line 1: yaml",
        "a.py, line 2: not_a_known_name",
        "a.py, line 3: huggingface_hub.cached_download",
    }
    commands = " ".join(report.plan.commands).lower()
    assert "pyyaml" in commands
    assert "known" not in commands


def test_a_path_that_is_not_there_is_wrong_usage(tmp_path, capsys):
    assert cli.main(["check", "--imports", str(tmp_path / "a.py")]) == 2
    assert "a.py: No such file or directory" in capsys.readouterr().err


def test_a_missing_package_in_a_shared_namespace_is_named_whole(shelf, write):
    found = follow(shelf, write({"a.py": "from google.protobuf.message import Message"}))
    assert places(found) == ["a.py, line 1: google.protobuf"]
