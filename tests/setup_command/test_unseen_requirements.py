"""The requirements of a folder or a git package, which are known only once it is installed."""

import platform
import sys

import pytest

from tests.setup_command.runs import YES
from tests.support.dated_index import commit, source_files


@pytest.fixture
def with_lib(index, setup, tmp_path):
    """Sets up a project that has some lines, and a folder `lib` with some requirements."""
    for name in ("setuptools", "wheel", "tqdm"):
        index.wheel(name, "60.0", "2020-01-01")

    def run(lines, *requires, code="import lib"):
        lib = source_files("lib", "1.0", tmp_path / "ran", requires)
        files = {f"lib/{name}": content for name, content in lib.items()}
        return setup(f"{lines}\n./lib\n", *YES, files={**files, "main.py": code})

    return run


@pytest.fixture
def fork(index, tmp_path):
    """The address of a package `inner` 1.0, of which the index has 60.0."""
    index.wheel("inner", "60.0", "2020-01-01")
    files = source_files("inner", "1.0", tmp_path / "ran")
    return f"git+{commit(tmp_path / 'inner', '2020-01-01', files).as_uri()}"


@pytest.mark.parametrize(
    "bound", ["six==9.9", "six<2", "six==3.0"], ids=["no release", "conflict", "failure"]
)
def test_a_bad_bound_spares_the_other_requirements_and_is_named(bound, index, with_lib):
    for version, code in (("1.0", ""), ("3.0", "1 / 0"), ("4.0", "")):
        index.wheel("six", version, "2020-01-01", files={"six.py": code})
        index.wheel("attrs", version, "2020-01-01")
    index.wheel("user", "1.0", "2020-01-01", "six>=2")
    run = with_lib("user\nattrs", bound, "attrs<2", "tqdm", code="import lib, six")
    assert [run.packages[name] for name in ("six", "attrs", "tqdm")] == ["4.0", "1.0", "60.0"]
    unmet = f"lib 1.0 requires {bound}; taken: 4.0"
    assert run.finding("requirement-conflict")["evidence"] == [unmet]


def test_a_missing_package_comes_in_another_version_if_need_be(with_lib):
    run = with_lib("", "tqdm==99")
    assert run.packages["tqdm"] == "60.0"
    assert run.finding("requirement-conflict")["severity"] == "note"


def test_a_requirement_that_no_index_has_is_not_healthy(with_lib):
    run = with_lib("", "mystery", "tqdm")
    assert (run.packages["tqdm"], run.finding("package-missing")["severity"]) == ("60.0", "warning")


def test_an_extra_of_a_requirement_is_installed(index, with_lib):
    index.wheel("requests", "2.0", "2020-01-01", "tqdm; extra == 'bar'", "a; extra == 'other'")
    run = with_lib("", "requests[bar]")
    assert (run.report["verdict"], run.packages["tqdm"]) == ("healthy", "60.0")


def test_a_bound_with_no_wheel_moves_to_the_next_release_with_one(index, with_lib, tmp_path):
    tag = "cp{0}{1}-cp{0}{1}-linux_{2}".format(*sys.version_info[:2], platform.machine())
    index.source("codec", "1.0", "2019-01-01", ran=tmp_path / "built")
    for version in ("2.0", "3.0"):
        index.wheel("codec", version, "2020-01-01", tag=tag)
    assert with_lib("codec", "codec==1.0").packages["codec"] == "2.0"
    assert not (tmp_path / "built").exists()


@pytest.mark.parametrize("lines", ["", "inner"])
def test_a_requirement_comes_from_its_address_and_not_from_the_index(lines, fork, with_lib):
    run = with_lib(lines, f"inner @ {fork}")
    assert (run.report["verdict"], run.packages["inner"]) == ("healthy", "1.0")
    assert "Install inner (lib requires it) from its own address" in run.err


@pytest.mark.parametrize(("lines", "ending"), [("inner==60.0", ""), ("inner", "-gone")])
def test_an_address_that_is_not_taken_is_not_healthy(lines, ending, fork, with_lib):
    run = with_lib(lines, f"inner @ {fork}{ending}")
    assert run.packages["inner"] == "60.0"
    assert run.finding("requirement-conflict")["severity"] == "warning"


@pytest.mark.parametrize("marker", ["extra == 'dev'", "python_version < '3'"])
def test_an_address_under_a_marker_that_does_not_hold_is_not_taken(marker, fork, with_lib):
    run = with_lib("", "inner", f"inner @ {fork} ; {marker}")
    assert (run.report["verdict"], run.packages["inner"]) == ("healthy", "60.0")


def test_an_undone_package_from_an_address_is_removed(index, with_lib, folder, tmp_path):
    index.wheel("six", "1.0", "2020-01-01", files={"six.py": ""})
    files = source_files("real-name", "1.0", tmp_path / "ran", files={"six/__init__.py": "1 / 0"})
    address = f"git+{commit(tmp_path / 'harm', '2020-01-01', files).as_uri()}"
    run = with_lib("six", f"harm @ {address}", code="import six")
    assert "real-name" not in run.packages
    assert address not in (folder / "envdoctor-lock.txt").read_text()
