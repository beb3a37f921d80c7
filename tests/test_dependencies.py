"""What every distribution states that it requires, and which jobs a fault in one of them stops."""

import os
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from envdoctor.model.distributions import Installed
from envdoctor.parse import metadata
from tests.conftest import CHECKOUT


def install(env, name, version, *requires, module=None):
    file = f"{module or name.replace('-', '_')}/__init__.py"
    env.write(file, "#")
    lines = "\nRequires-Dist: ".join(requires)
    env.record(name.replace("-", "_"), version, files=[file], requires=lines)


def findings(result, *ids):
    ids = ids or ("requirement-conflict", "package-missing")
    return [(f["severity"], f["id"]) for f in result.report["findings"] if f["id"] in ids]


def test_each_unmet_requirement_has_the_severity_of_its_effect(env, doctor):
    install(env, "transformers", "5.27.1", "tokenizers<0.24,>=0.23.1", "typer")
    install(env, "tokenizers", "0.24.0")
    install(env, "tensorboard", "2.22.0", "protobuf (>=6.31.1)", "markdown<3")
    install(env, "protobuf", "3.20.3")
    install(env, "markdown", "3.11")
    install(env, "unheard-of", "1.0", "protobuf>=4", "absent")
    result = doctor("--python", env.python, "--json")
    assert findings(result) == [
        ("error", "requirement-conflict"),
        ("warning", "package-missing"),
        ("warning", "requirement-conflict"),
        ("note", "requirement-conflict"),
    ]
    note = next(f for f in result.report["findings"] if f["title"].startswith("2 unmet"))
    assert note["evidence"] == [
        "tensorboard 2.22.0 requires markdown<3; found 3.11",
        "unheard-of 1.0 requires absent; found none",
    ]
    commands = " ".join(result.report["plan"]["commands"])
    if sys.version_info >= (3, 10):  # An older Python has neither of these releases.
        assert "typer" in commands
        assert "tokenizers==0.23." in commands
        assert "protobuf==7." in commands
    assert "markdown" not in commands
    assert result.report["plan"]["remaining"] == []


def test_what_does_not_apply_or_is_there_by_another_name_is_no_fault(env, doctor):
    requires = ["a; extra == 'x'", "b; python_version < '3'", "c; sys_platform == 'none'"]
    install(env, "ultralytics", "8.3.0", *requires, "opencv-python>=4", "bare", "own>=2", "v>=2")
    install(env, "opencv-python-headless", "4.12.0", module="cv2")
    install(env, "own", "0.0.0")
    install(env, "v", "2.0.0a0+abc")
    env.write("bare.py")
    assert findings(doctor("--python", env.python, "--json")) == []


def test_an_extra_counts_where_another_package_asks_for_it(env, doctor):
    install(env, "app", "1.0", "datasets[Audio_Files]>=2")
    extras = ["sound; extra == 'audio-files'", "pixels; extra == 'vision'"]
    install(env, "datasets", "9.0", *extras, "old; python_version < '3' and extra == 'audio-files'")
    report = doctor("--python", env.python, "--json").report
    titles = [each["title"] for each in report["findings"] if each["id"] == "package-missing"]
    assert titles == ["datasets 9.0 requires sound, which is not installed."]


@pytest.mark.parametrize(("version", "loud"), [("0.0.9", ["requirement-conflict"]), ("2.0", [])])
def test_the_torch_extra_of_transformers_sets_a_floor_for_accelerate(version, loud, env, doctor):
    extras = ['accelerate<2,>=0.26.0; extra == "torch"', 'absent>=1; extra == "torch"']
    install(env, "transformers", "9.0", *extras)
    install(env, "accelerate", version)
    assert doctor("--python", env.python, "--json").loud == loud


@pytest.mark.parametrize(("floor", "loud"), [("99.0", ["requirement-conflict"]), ("2.1", [])])
def test_a_transformers_that_is_too_new_for_torch_gives_way(floor, loud, env, doctor):
    install(env, "transformers", "9.0", f'torch>={floor}; extra == "torch"')
    result = doctor("--python", env.python, "--json")
    assert result.loud == loud
    assert ("transformers[torch]" in result.out) == bool(loud)


def test_a_missing_companion_is_the_one_that_fits_torch(env, doctor):
    install(env, "timm", "1.0.0", "torchaudio")
    result = doctor("--python", env.python, "--json")
    assert result.loud == ["package-missing"]
    assert "torchaudio==" in result.report["plan"]["commands"][0]


def test_a_requirement_with_an_address_is_not_asked_of_the_index(env, doctor):
    address = "git+https://example.org/clip.git@v1"
    install(env, "diffusers", "9.0", f"CLIP[all]@ {address} ; python_version > '3'", "psutil")
    assert f"'clip @ {address}' psutil" in doctor("--python", env.python).out
    install(env, "private", "1.0", "psutil @ https://ann:hunter2@example.org/psutil.zip")
    assert "hunter2" not in doctor("--python", env.python, "--json").out
    install(env, "clip", "1.0")
    install(env, "psutil", "7.0")
    assert findings(doctor("--python", env.python, "--json")) == []


@pytest.mark.parametrize(
    ("line", "ending"),
    [
        ("apex", "--build apex"),
        ("mmcv>=2", "--build 'mmcv>=2'"),
        ("detectron2 @ git+https://example.org/d2", "--build git+https://example.org/d2"),
        ("flash-attn @ https://example.org/flash_attn-2.8-py3-none-any.whl", None),
        ("mmcv<2", None),
        ("deepspeed", None),
    ],
)
def test_a_missing_extension_that_a_plain_install_cannot_bring_is_built(line, ending, env, doctor):
    install(env, "diffusers", "9.0", line)
    [command] = doctor("--python", env.python, "--json").report["plan"]["commands"]
    assert command.endswith(ending) if ending else "pip install" in command


@pytest.mark.parametrize("line", ["detectron2", "detectron2 @ git+https://example.org/fork.git"])
def test_the_plan_of_a_build_does_not_ask_for_that_build_again(line, env, doctor):
    install(env, "diffusers", "9.0", line)
    plan = doctor("--python", env.python, "--build", line.split()[-1], "--json").report["plan"]
    assert any("git+https://" in command for command in plan["commands"])
    assert not any("envdoctor fix" in command for command in plan["commands"])


def test_unreadable_metadata_costs_that_one_fact(env, doctor):
    install(env, "peft", "0.22.0", "two words", "psutil")
    install(env, "zeroed", "1.0")
    env.write("zeroed-1.0.dist-info/METADATA", "\0\0\0")
    result = doctor("--python", env.python, "--json")
    assert result.loud == ["package-missing"]
    listed = {each["name"]: each for each in result.report["snapshot"]["distributions"]["value"]}
    assert listed["peft"]["requires"] == ["psutil"]
    assert "no Name field" in listed["zeroed"]["unread"]
    assert any("malformed requirement: two words" in gap for gap in result.report["not_checked"])


def test_a_shared_report_keeps_requirements_that_look_like_secrets_or_addresses(env, doctor):
    install(env, "a", "1.0", "tiktoken==0.7.0", "b==12.1.3.1")
    listed = doctor("--python", env.python, "--json").report["snapshot"]["distributions"]["value"]
    assert listed[0]["requires"] == ["tiktoken==0.7.0", "b==12.1.3.1"]


def test_eggs_and_files_with_windows_line_ends_are_read(env, doctor):
    env.write("old.egg-info/PKG-INFO", "Name: Old\nVersion: 0.3\n")
    env.write("old.egg-info/requires.txt", "a>1\n\n[:python_version>'3']\nb\n\n[gpu]\nc\n")
    env.write("crlf-1.0.dist-info/METADATA").write_bytes(
        b"\xef\xbb\xbfName: crlf\r\nRequires-Dist: Old>=0.1\r\n\r\nRequires-Dist: prose\r\n"
    )
    listed = doctor("--python", env.python, "--json").report["snapshot"]["distributions"]["value"]
    requires = {each["name"]: each["requires"] for each in listed}
    assert (requires["old"], requires["crlf"]) == (["a>1", "b"], ["old>=0.1"])


@settings(derandomize=True, deadline=None, max_examples=200)
@given(
    name=st.from_regex(r"[A-Za-z][a-z0-9]{0,4}([-_.][a-z0-9]{1,3})?", fullmatch=True),
    extras=st.sampled_from(["", "[a]", " [a, b]"]),
    clauses=st.lists(st.sampled_from([">=1.2", "< 3", "==2.*", "!=1.0+cpu", "~=1.4"]), max_size=3),
    form=st.sampled_from(["{}", " {}", " ({})"]),
    marker=st.sampled_from(["", "; os_name == 'nt'", ' ;(python_version<"3.9")']),
)
def test_a_requirement_is_split_as_packaging_does(name, extras, clauses, form, marker):
    line = name + extras + (form.format(", ".join(clauses)) if clauses else "") + marker
    text, own_marker = metadata.split_requirement(line)
    [dependency], expected = Installed("a", "1", (text,)).dependencies, Requirement(line)
    assert dependency.name == canonicalize_name(expected.name)
    assert SpecifierSet(dependency.specifier) == expected.specifier
    assert bool(own_marker) == bool(expected.marker)


def test_reports_show_the_stack_and_compare_shows_what_differs(env, doctor, tmp_path):
    install(env, "peft", "0.22.0", "psutil")
    install(env, "psutil", "7.0")
    install(env, "cowsay", "1.0")
    assert "ML stack   peft 0.22.0\n" in doctor("--python", env.python).out
    doctor("--python", env.python, "--json", "-o", tmp_path / "a.json")
    install(env, "psutil", "7.1")
    install(env, "cowsay", "2.0")
    doctor("--python", env.python, "--json", "-o", tmp_path / "b.json")
    compared = doctor("compare", tmp_path / "a.json", tmp_path / "b.json", "--json").report
    differences = {d["fact"]: d["matters"] for d in compared["comparison"]["differences"]}
    assert differences == {"psutil": True, "cowsay": False}


@pytest.fixture
def project(env, tmp_path):
    """A folder for scripts, beside an environment whose transformers cannot be imported."""
    install(env, "transformers", "5.27.1", "regex>=2025")
    install(env, "regex", "2020.1")
    folder = tmp_path / "project"
    folder.mkdir()
    (folder / "model.py").write_text("from transformers import AutoModel\n")
    return folder


JOBS = {
    "import json": False,
    "try:\n    import transformers\nexcept ImportError:\n    pass": False,
    "def unused():\n    import transformers": False,
    "import transformers.utils": True,
    "import model": True,
}


@pytest.mark.parametrize("code", JOBS)
def test_run_stops_only_a_script_that_imports_the_broken_package(code, env, project, doctor):
    (project / "train.py").write_text(f"print('started')\n{code}\n")
    result = doctor("run", "--", env.python, project / "train.py")
    assert "requirement-conflict" in result.err
    assert (result.code, result.out) == ((1, "") if JOBS[code] else (0, "started\n"))


@pytest.mark.parametrize(
    ("code", "table", "stops"),
    [("", "", False), ("import model", "", True), ("", 'packages = ["transformers"]', True)],
)
def test_preflight_stops_only_for_a_package_in_use(code, table, stops, env, project):
    (project / "pyproject.toml").write_text(f"[tool.envdoctor]\n{table}\n")
    (project / "train.py").write_text(f"import envdoctor\nenvdoctor.preflight()\n{code}\n")
    variables = {**os.environ, "PYTHONPATH": f"{env.site}:{CHECKOUT}"}
    command = [sys.executable, str(project / "train.py")]
    done = subprocess.run(command, capture_output=True, text=True, env=variables)
    assert "transformers 5.27.1 requires regex" in done.stderr
    assert ("PreflightError" in done.stderr, done.returncode) == (stops, int(stops))


def test_several_missing_packages_are_one_install(env, doctor):
    install(env, "peft", "0.22.0", "psutil>=5", "absent")
    install(env, "tensorboard", "2.22.0", "markdown")
    (command,) = doctor("--python", env.python, "--json").report["plan"]["commands"]
    words = [word.strip("'\"") for word in command.split()]
    assert {"psutil>=5", "absent", "markdown"} <= set(words)
    assert len(words) == len(set(words))
