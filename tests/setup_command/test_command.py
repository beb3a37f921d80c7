"""The options, errors, indexes and lock file of `setup`."""

import os
import shlex
import signal
import subprocess
import sys

import pytest

from envdoctor import cli
from envdoctor.commands.setup import uv_program
from tests.setup_command.runs import DRY, PYTHON, UV, YES, Terminal, untracked
from tests.support.dated_index import DatedIndex, commit, source_files, wheel_of


def test_a_package_that_only_pips_extra_index_has_comes_from_there(index, setup, monkeypatch):
    with DatedIndex() as private:
        private.wheel("ours", "1.0", "2020-01-01")
        monkeypatch.setenv("PIP_EXTRA_INDEX_URL", private.url)
        assert setup("ours\n", *YES).packages == {"ours": "1.0"}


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


def test_a_later_fix_runs_the_uv_that_setup_has_used(index, setup, folder, monkeypatch, tmp_path):
    index.wheel("tqdm", "4.0", "2020-01-01")
    index.wheel(
        "librosa", "1.0", "2020-01-01", "tqdm", files={"librosa/__init__.py": "import tqdm"}
    )
    assert setup("librosa\n", *YES).code == 0
    python = str(folder / ".venv" / "bin" / "python")
    subprocess.run([UV, "pip", "uninstall", "--python", python, "tqdm"], check=True)
    own = tmp_path / "own" / "envdoctor" / "uv" / "bin"
    own.mkdir(parents=True)
    (own / "uv").symlink_to(UV)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "own"))
    monkeypatch.setenv("PATH", str(tmp_path / "nothing"))
    monkeypatch.setattr(sys, "executable", python)
    assert cli.main(["fix", "--python", python, "--yes", "--ignore", "torch-missing"]) == 0
    subprocess.run([python, "-c", "import librosa"], check=True)


def test_the_printed_commands_work_where_only_pip_knows_the_index(index, setup, monkeypatch):
    index.wheel("only-on-the-mirror", "1.0", "2020-01-01")
    monkeypatch.delenv("UV_DEFAULT_INDEX")
    monkeypatch.setenv("PIP_INDEX_URL", index.url)
    run = setup("only-on-the-mirror\n", *DRY, "--python-version", PYTHON)
    commands = map(shlex.split, run.report["plan"]["commands"])
    assert [subprocess.run(words, check=False).returncode for words in commands] == [0, 0]
