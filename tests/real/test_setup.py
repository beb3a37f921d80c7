"""`envdoctor setup` on small projects, with the real uv and the real package index."""

import shlex
import shutil
import subprocess
import sys

import pytest

from tests.support import installs
from tests.support.dated_index import commit

pytestmark = pytest.mark.real


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """A project's folder. uv has a cache of its own, and both are deleted afterwards."""
    python = installs.interpreter("python3.11")
    monkeypatch.setenv("PATH", str(python.parent), prepend=":")
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("UV_PYTHON_DOWNLOADS", "never")
    yield tmp_path / "project"
    shutil.rmtree(tmp_path)


def test_a_project_that_drift_has_broken_imports_again_and_pip_installs_its_lock(folder, doctor):
    """Today's Jinja2 has no `escape`, today's NumPy no `float`, and antlr4's runtime no wheel."""
    code = "import flask, omegaconf, yaml\nfrom numpy import float\nfrom PIL import Image\n"
    files = {"requirements.txt": "flask==1.1.2\nomegaconf==2.1.1\n", "main.py": code}
    commit(folder, "2023-06-01", files)
    result = doctor("setup", folder, "--yes", "--json", "--python-version", "3.11")
    packages = result.report["resolved"]["packages"]
    assert (result.code, result.report["verdict"]) == (0, "healthy")
    assert (packages["flask"], packages["numpy"], packages["pillow"]) == (
        "1.1.2",
        "1.23.5",
        "9.5.0",
    )
    subprocess.run([folder / ".venv/bin/python", folder / "main.py"], check=True)

    again = folder.with_name("again")
    installs.run(installs.interpreter("python3.11"), "-m", "venv", again)
    install = ("-m", "pip", "install", "-q", "--no-compile", "--no-deps")
    installs.run(again / "bin/python", *install, "-r", folder / "envdoctor-lock.txt")
    subprocess.run([again / "bin/python", folder / "main.py"], check=True)


@pytest.mark.parametrize(
    ("gpu", "torch", "xformers"),
    [("A100", "2.3.1", "0.0.27"), ("RTX 5090", "2.7.1", "0.0.31.post1")],
)
def test_a_dry_run_moves_torch_for_the_card_and_keeps_the_rest(
    gpu, torch, xformers, folder, doctor
):
    pins = "torch==2.3.1\nxformers==0.0.27\ndiffusers==0.25.1\n"
    commit(folder, "2025-01-15", {"requirements.txt": pins, "main.py": "import torchvision"})
    report = doctor("setup", folder, "--dry-run", "--json", "--gpu", gpu).report
    packages = report["resolved"]["packages"]
    assert (packages["torch"], packages["xformers"]) == (torch, xformers)
    assert (packages["huggingface-hub"], "torchvision" in packages) == ("0.25.2", True)
    assert sorted(path.name for path in folder.iterdir()) == [".git", "main.py", "requirements.txt"]


def test_without_uv_it_installs_one_into_its_cache(folder, doctor, tmp_path, monkeypatch):
    commit(folder, "2021-01-01", {"requirements.txt": "six\n"})
    python = tmp_path / "alone/bin/python"
    installs.run(sys.executable, "-m", "venv", "--without-pip", python.parents[1])
    monkeypatch.setenv("PYTHONPATH", ":".join(filter(None, sys.path)))
    monkeypatch.setenv("PATH", str(python.parent))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "own"))
    words = ("setup", folder, "--dry-run", "--json", "--as-of", "2021-01-01")
    result = doctor(*words, command=(python, "-m", "envdoctor"))
    assert result.report["resolved"]["packages"] == {"six": "1.15.0"}
    assert f"Installing it into {tmp_path}/own/envdoctor/uv" in result.err


def test_beside_the_newest_uv_releases_with_malformed_metadata_are_installed(
    folder, doctor, tmp_path, monkeypatch
):
    """omegaconf requires `PyYAML>=5.1.*`, and nltk Python `>=3.5.*`."""
    files = {"requirements.txt": "omegaconf==2.0.6\nnltk==3.6.2\n", "main.py": "import omegaconf"}
    commit(folder, "2023-06-01", files)
    python = tmp_path / "newest/bin/python"
    installs.run(installs.interpreter("python3.11"), "-m", "venv", python.parents[1])
    installs.run(python, "-m", "pip", "install", "uv")
    monkeypatch.setenv("PYTHONPATH", ":".join(filter(None, sys.path)))
    monkeypatch.setenv("PATH", f"{python.parent}:{installs.interpreter('python3.11').parent}")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "own"))
    alone = tmp_path / "alone/bin/python"
    installs.run(sys.executable, "-m", "venv", "--without-pip", alone.parents[1])
    words = ("setup", folder, "--yes", "--json", "--python-version", "3.11")
    result = doctor(*words, command=(alone, "-m", "envdoctor"))
    assert (result.code, result.report["resolved"]["packages"]["nltk"]) == (0, "3.6.2")
    assert f"Installing it into {tmp_path}/own/envdoctor/uv" in result.err
    lock = folder / "envdoctor-lock.txt"
    (line,) = (each for each in lock.read_text().splitlines() if each.startswith("#   uvx"))
    command = shlex.split(line[1:].replace("THIS_FILE", str(lock)))
    subprocess.run([*command, "--python", python], check=True)
    subprocess.run([python, "-I", "-c", "import nltk, omegaconf"], check=True)


def test_a_source_from_before_isolated_builds_is_built(folder, doctor, monkeypatch):
    monkeypatch.setenv("PATH", str(installs.interpreter("python3.7").parent), prepend=":")
    commit(folder, "2018-11-01", {"requirements.txt": "termcolor\n", "a.py": "import termcolor"})
    result = doctor("setup", folder, "--yes", "--json", "--python-version", "3.7")
    assert (result.code, result.report["resolved"]["packages"]) == (0, {"termcolor": "1.1.0"})


def test_the_printed_build_of_a_projects_cython_code_makes_it_import(folder, doctor):
    """The script lies in the package that it builds for, and no file asks for Cython."""
    script = "from setuptools import setup\nfrom Cython.Build import cythonize\n"
    files = {
        "requirements.txt": "six\n",
        "main.py": "import six, align\nassert align.twice(2) == 4",
        "align/__init__.py": "from .align.core import twice",
        "align/core.pyx": "def twice(int x):\n    return 2 * x",
        "align/setup.py": f"{script}setup(name='align', ext_modules=cythonize('core.pyx'))",
    }
    commit(folder, "2024-03-01", files)
    report = doctor("setup", folder, "--yes", "--json", "--python-version", "3.11").report
    subprocess.run(report["plan"]["commands"][0], shell=True, check=True)
    subprocess.run([folder / ".venv/bin/python", folder / "main.py"], check=True)
