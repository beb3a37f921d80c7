"""What a report must not hold, and what a command must not do."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time

import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import envdoctor
from envdoctor.output import private_patterns as private
from tests.conftest import CHECKOUT
from tests.support import standins
from tests.support.driver import RTX_4090, T4
from tests.support.pastes import MISSION

ENVDOCTOR = (sys.executable, "-m", "envdoctor")
SECRETS = ["s3cr3tpw", "hf_" + "aB3" * 11, "0123456789abcdef" * 2, "hunter2x", "dXNlcjpwYXNz"]
NAMES = ["gmartinez", "Gloria", "titan-07", "vision.example", "10.31.7.44", "pkgs.example"]
INDEX = "https://gmartinez:s3cr3tpw@pkgs.example.edu/simple"
LOG = rf"""(base) gmartinez@titan-07.vision.example.edu:~/work$ pip install torch -i {INDEX}
PyTorch version: 2.4.1+cu121
Python executable: C:\Users\Gloria Martinez\app\python.exe
CUDA_HOME=/scratch/gmartinez/cuda-12.1
nvidia-cudnn-cu12==9.1.0.70
nvidia-curand-cu12==10.3.5.119
ImportError: /scratch/gmartinez/site-packages/ext.so: undefined symbol: _ZN3c104cudaEv {SECRETS[1]}
CUDA error: out of memory at {INDEX} --api-key {SECRETS[2]} {{"password": "hunter2x"}}
titan-07:41:41 [0] NCCL WARN CUDA driver version is insufficient for CUDA runtime version 10.31.7.44
cuDNN error: CUDNN_STATUS_INTERNAL_ERROR (9.1.0.70, 10.3.5.119) Authorization: Basic dXNlcjpwYXNz
"""
MARKUP = "<script>alert(1)</script> [red]x[/red] \x1b]0;title\x07\x1b[2J `id` $(id)"


@pytest.mark.parametrize("form", ["json", "markdown", "html"])
def test_a_pasted_log_gives_nobody_away(form):
    shared = getattr(envdoctor.explain(LOG), f"to_{form}")().replace("\\", "")
    assert [word for word in (*SECRETS, *NAMES) if word in shared] == []
    assert "(9.1.0.70, 10.3.5.119)" in shared


def test_the_terminal_shows_a_logs_paths_and_no_secret():
    text = str(envdoctor.explain(LOG))
    assert ([word for word in SECRETS if word in text], "/scratch/gmartinez" in text) == ([], True)


def test_a_name_in_a_steps_own_words_is_redacted(env, tmp_path, monkeypatch):
    second = standins.Environment(tmp_path / "gmartinez")
    second.torch("2.13.0+cpu")
    monkeypatch.setenv("PYTHONPATH", str(second.site))
    monkeypatch.setenv("USER", "gmartinez")
    report = envdoctor.check(env.python)
    assert "gmartinez" in report.plan.steps[0].text
    assert "gmartinez" not in report.to_json()


def test_markup_from_a_log_or_a_package_stays_text(env, tmp_path):
    env.record("tool", "1`id`$(id)<b>", requires="torch<2")
    from_log = envdoctor.explain(f"RuntimeError: CUDA error: out of memory {MARKUP}")
    for report, shown in ((from_log, "&lt;script&gt;"), (envdoctor.check(env.python), "&lt;b&gt;")):
        page = report.to_html(redact=False)
        assert shown in page
        assert "\x1b" not in str(report) + report.to_markdown(redact=False) + page
        assert "$(id)" not in str([step.command for step in report.plan.steps])


@pytest.mark.parametrize(
    "words",
    [
        ["check"],
        ["check", "--ignore", "driver-too-old"],
        ["check", "--build", "detectron2"],
        ["plan", "torch==1.10.0", "--gpu", "RTX 5090"],
        ["plan", "-r", "requirements.txt", "--gpu", "RTX 5090"],
        ["explain", "log.txt"],
    ],
    ids=" ".join,
)
def test_a_reopened_report_has_the_same_findings(
    words, env, simulate, doctor, tmp_path, monkeypatch
):
    simulate([RTX_4090], 535)
    monkeypatch.setenv("PYTHONPATH", str(CHECKOUT))
    (tmp_path / "requirements.txt").write_text("torch==1.13.1\nnumpy>=2\n")
    (tmp_path / "log.txt").write_text(MISSION + LOG)
    python = ["--python", env.python] * (words[0] == "check")
    doctor(*words, *python, "--json", "-o", "saved.json", cwd=tmp_path)
    saved = json.loads((tmp_path / "saved.json").read_text())
    again = doctor("explain", "saved.json", "--json", cwd=tmp_path).report
    for report in (saved, again):
        report["findings"] = [(f["id"], f["severity"]) for f in report["findings"]]
    assert (again["verdict"], again["findings"]) == (saved["verdict"], saved["findings"])


def test_a_write_that_fails_leaves_the_old_file(env, doctor, tmp_path):
    folder = tmp_path / "out"
    folder.mkdir()
    (folder / "report.json").write_text("old")
    limited = ("sh", "-c", 'ulimit -f 1; exec "$@"', "sh", sys.executable, "-B", "-m", "envdoctor")
    result = doctor("--python", env.python, "--json", "-o", folder / "report.json", command=limited)
    assert (result.code, result.report["schema_version"]) == (2, 1)
    assert {path.name: path.read_text() for path in folder.iterdir()} == {"report.json": "old"}


def test_a_report_never_replaces_a_file_whose_imports_were_followed(env, doctor, tmp_path):
    (tmp_path / "train.py").write_text("import helper\n")
    helper = tmp_path / "helper.py"
    helper.write_text("import os\n")
    result = doctor("--python", env.python, "--imports", tmp_path / "train.py", "-o", helper)
    assert "was not overwritten" in result.err
    assert helper.read_text() == "import os\n"


def test_output_through_a_link_and_to_a_device(env, doctor, tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "real")
    doctor("--python", env.python, "--json", "-o", tmp_path / "link")
    assert ((tmp_path / "link").is_symlink(), (tmp_path / "real").is_file()) == (True, True)
    assert doctor("--python", env.python, "--json", "-o", "/dev/stdout").report["verdict"]


@pytest.mark.parametrize("form", ["text", "json", "markdown", "html"])
def test_no_home_and_an_ascii_locale(form, doctor, tmp_path, monkeypatch):
    env = standins.build("torch2.14", tmp_path / "研究")
    hostile = {"HOME": "/proc/none", "LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    for name, value in hostile.items():
        monkeypatch.setenv(name, value)
    for output in ([], ["-o", tmp_path / "report"]):
        result = doctor("--python", env.python, "--format", form, *output)
        assert (result.code, result.err) == (0, "")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_an_interrupt_leaves_no_traceback_and_no_child(number, env, simulate):
    simulate([T4], 580, cuInit="hang")
    process = psutil.Popen(
        [*ENVDOCTOR, "--python", str(env.python), "--timeout", "99"],
        stderr=subprocess.PIPE,
        cwd=CHECKOUT,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    )
    asking = []
    while not asking:
        time.sleep(0.1)
        asking = [child for child in process.children() if has_loaded_the_driver(child)]
    process.send_signal(number)
    assert (process.communicate(timeout=60)[1], process.returncode) == (b"", 128 + number)
    assert not asking[0].is_running()


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="one core gets no fork")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_during_the_fork_is_not_lost(number, env):
    program = (
        "import os, time\nfrom envdoctor import cli\n"
        f"def interrupt():\n    os.kill(os.getpid(), {number.value})\n    time.sleep(0.05)\n"
        "import envdoctor.host.second_core as core\nfork = core._fork\n"
        "def hooked(*arguments):\n"
        "    os.register_at_fork(after_in_parent=interrupt)\n    return fork(*arguments)\n"
        "core._fork = hooked\ncli.run()"
    )
    result = subprocess.run(
        [sys.executable, "-c", program, "--python", str(env.python)],
        capture_output=True,
        cwd=CHECKOUT,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    )
    assert (result.stderr, result.returncode) == (b"", 128 + number)


def has_loaded_the_driver(process):
    try:
        return any("libcuda" in region.path for region in process.memory_maps())
    except psutil.Error:
        return False


SOCKET_TRAP = r"""
#include <stdlib.h>
#include <sys/stat.h>
int socket(int family, int kind, int protocol) { return mkdir(getenv("SOCKET_MARK"), 0700), -1; }
"""


def test_no_command_but_fix_and_cluster_opens_a_socket(
    env, simulate, doctor, tmp_path, monkeypatch
):
    simulate([T4], 535)
    source, trap, mark = tmp_path / "trap.c", tmp_path / "trap.so", tmp_path / "opened"
    source.write_text(SOCKET_TRAP)
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", trap], check=True)
    log, report, needs = tmp_path / "log", tmp_path / "report.json", tmp_path / "requirements.txt"
    log.write_text(LOG)
    needs.write_text("torch\n-r https://example.invalid/more.txt\n")
    monkeypatch.setenv("LD_PRELOAD", str(trap))
    monkeypatch.setenv("SOCKET_MARK", str(mark))
    python = ("--python", env.python)
    for words in (
        ("check", *python, "--json", "-o", report, "--matrix", CHECKOUT / "matrix"),
        ("check", *python, "--deep", "--build", "git+https://example.invalid/ext"),
        ("explain", log, "--here", "--format", "html"),
        ("plan", "torch", "detectron2"),
        ("plan", "-r", needs, "--gpu", "A100"),
        ("compare", report, report),
        ("run", "--", "false"),
        ("rules",),
    ):
        assert (doctor(*words).code in (0, 1), mark.exists()) == (True, False), words
    subprocess.run([sys.executable, "-c", "import envdoctor; envdoctor.preflight()"], cwd=CHECKOUT)
    assert not mark.exists()
    subprocess.run([sys.executable, "-c", "import socket; socket.socket()"], capture_output=True)
    assert mark.exists()


def test_nothing_posix_only_is_imported_at_the_start():
    code = (
        "import sys, subprocess, shutil, pkgutil, importlib, envdoctor\n"
        "sys.modules.update(dict.fromkeys('pwd grp fcntl termios tty pty resource'.split()))\n"
        "for each in pkgutil.walk_packages(envdoctor.__path__, 'envdoctor.'):\n"
        "    if 'guarding.' not in each.name and '__main__' not in each.name:\n"
        "        importlib.import_module(each.name)"
    )
    assert subprocess.run([sys.executable, "-c", code], cwd=CHECKOUT).returncode == 0


@pytest.fixture
def newer(tmp_path):
    folder = shutil.copytree(CHECKOUT / "matrix", tmp_path / "matrix")

    def edit(name, old, new):
        text = (folder / name).read_text(encoding="utf-8")
        assert old in text
        (folder / name).write_text(text.replace(old, new, 1), encoding="utf-8-sig")
        return folder

    return edit


def test_another_matrix_is_used_and_its_date_stated(newer, doctor):
    newer("gpus.json", '"as_of": "20', '"as_of": "19')
    folder = newer(
        "torch.json", 'https://download.pytorch.org/whl",', 'https://mirror.example/whl",'
    )
    out = doctor(
        "plan",
        "torch<2.6",
        "--gpu",
        "T4",
        "--python-version",
        "3.11",
        "--driver",
        "470",
        "--matrix",
        folder,
    ).out
    assert ("matrix of 19" in out, "mirror.example/whl/cu118" in out) == (True, True)


@pytest.mark.parametrize(
    ("name", "old", "new", "cause"),
    [
        ("torch.json", '"numpy2": false', '"numpy2": "no"', "torch.json, at releases/0/numpy2"),
        ("torch.json", '"torch": "1.0.0", "variant"', '"torch": "0.9.9", "variant"', "no release"),
        ("gpus.json", '"pattern": "', '"pattern": "(', "gpus.json: missing )"),
        ("toolkits.json", "{", "", "toolkits.json"),
    ],
)
def test_a_faulty_matrix_is_refused_with_the_place(
    name, old, new, cause, newer, doctor, monkeypatch
):
    monkeypatch.setenv("ENVDOCTOR_MATRIX", os.fspath(newer(name, old, new)))
    result = doctor()
    assert (result.code, result.out, cause in result.err) == (2, "", True)


@pytest.mark.parametrize("replacement", [*private.SECRETS, *private.PERSONAL_DETAILS])
@settings(max_examples=40)
@given(data=st.data())
def test_each_text_that_a_private_pattern_matches_holds_one_of_its_signs(replacement, data):
    pattern = replacement.pattern
    examples = st.sampled_from(list(pattern.matches))
    generated = st.from_regex(pattern.compiled).map(
        lambda text: text.encode("ascii", "ignore").decode()
    )
    generated |= examples.map(lambda text: text.replace("i", "\N{LATIN SMALL LETTER DOTLESS I}"))
    text = data.draw(examples | examples.map(str.upper) | generated)
    assert replacement.apply(text) == pattern.sub(replacement.template, text)
