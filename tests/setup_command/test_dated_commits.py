"""The new start in which a package from git is as of the project's date."""

import subprocess

import pytest

from envdoctor.commands.setup import dated_commits
from tests.setup_command.runs import YES
from tests.support.dated_index import commit, source_files

MAIN = {"main.py": "import remote"}


@pytest.fixture
def repository(index, tmp_path):
    """Makes a repository with `remote` 1.0 before the project's date, and 2.0 after it."""
    for name in ("setuptools", "wheel"):
        index.wheel(name, "60.0", "2020-01-01")

    def make(code="1 / 0", tool="os", name="remote"):
        place, ran = tmp_path / name, tmp_path / "ran"
        commit(place, "2024-01-01", source_files("remote", "1.0", ran, files={"remote.py": "a=1"}))
        newest = source_files("remote", "2.0", ran, tool=tool, files={"remote.py": code})
        commit(place, "2025-01-01", newest)
        for words in (("tag", "v2"), ("branch", "work")):
            subprocess.run(["git", *words], cwd=place, check=True)
        return place

    return make


@pytest.fixture
def dated(monkeypatch):
    """The packages whose history setup has looked at."""
    names = []
    monkeypatch.setattr(dated_commits, "address_of_the_date", lambda w, _: names.append(w.name))
    return names


def commit_of(place, revision):
    return subprocess.check_output(["git", "rev-parse", revision], cwd=place, text=True).strip()


def test_a_package_that_works_stays_at_its_newest_commit(repository, setup):
    run = setup(f"git+{repository(code='').as_uri()}\n", *YES, files=MAIN)
    assert (run.report["verdict"], run.packages["remote"]) == ("healthy", "2.0")


@pytest.mark.parametrize("name", ["remote", "Some-Repo"])
@pytest.mark.parametrize("fault", [{"code": "1 / 0"}, {"tool": "os; 1 / 0"}])
def test_a_package_that_fails_is_taken_as_of_the_date_and_listed(fault, name, repository, setup):
    place = repository(name=name, **fault)
    run = setup(f"git+{place.as_uri()}\n", *YES, files=MAIN)
    assert (run.report["verdict"], run.packages["remote"]) == ("healthy", "1.0")
    (change,) = run.report["plan"]["changes"]
    assert commit_of(place, "HEAD~") in change


@pytest.mark.parametrize(("revision", "taken"), [("work", "1.0"), ("v2", "2.0"), (None, "2.0")])
def test_only_a_branch_is_dated(revision, taken, repository, setup):
    place = repository()
    line = f"remote @ git+{place.as_uri()}@{revision or commit_of(place, 'HEAD')}"
    assert setup(line, *YES, files=MAIN).packages["remote"] == taken


def outer_with(requirement, code, tmp_path):
    files = source_files("outer", "1.0", tmp_path / "ran", [requirement], files={"outer.py": code})
    return f"outer @ git+{commit(tmp_path / 'outer', '2020-01-01', files).as_uri()}"


def test_another_packages_git_requirement_is_dated(repository, setup, tmp_path):
    inner = f"remote @ git+{repository(code='').as_uri()}"
    line = outer_with(inner, "from remote import a", tmp_path)
    run = setup(line, *YES, files={"main.py": "import outer"})
    assert (run.report["verdict"], run.packages["remote"]) == ("healthy", "1.0")
    assert len(run.report["plan"]["changes"]) == 1


@pytest.mark.parametrize("name", ["detectron2", "unfetched"])
@pytest.mark.parametrize("is_direct", [True, False])
def test_a_package_that_was_never_installed_starts_nothing(
    name, is_direct, repository, dated, new_torch, setup, tmp_path
):
    line, code = f"{name} @ git+{(tmp_path / name).as_uri()}", f"import {name}"
    if not is_direct:
        line, code = outer_with(line, code, tmp_path), "import outer"
    run = setup(line, *YES, "--gpu", "RTX 5090", files={"main.py": code})
    assert (dated, run.finding("build-needed")["package"]) == ([], name)
