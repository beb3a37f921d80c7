"""Work on a second core gives what this process would, whatever becomes of the fork."""

import json
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from envdoctor.host.this_process import usable_cores

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or usable_cores() < 2, reason="there is no fork here"
)

CHECKOUT = Path(__file__).resolve().parent.parent
PROLOGUE = """
import json, os, signal, sys, threading, time
from envdoctor.host import files, inputs, second_core, this_process
from envdoctor.host.processes import Children

parent = os.getpid()

def where():
    return "here" if os.getpid() == parent else "fork"

def twice():
    yield where()
    yield where()

def show(work):
    with second_core.doing(work) as results:
        print(json.dumps(list(results)))
"""
CLAIM = "this_process.claim()\n"


def run(code):
    command = [sys.executable, "-W", "error", "-c", PROLOGUE + code]
    return subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True, timeout=60)


def shown(code):
    ended = run(code)
    assert (ended.returncode, ended.stderr) == (0, "")
    return json.loads(ended.stdout)


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_the_fork_works_while_a_child_is_awaited():
    code = "with Children(30) as children: children.start('sleep', '30'); show(twice)"
    assert shown(CLAIM + code) == ["fork", "fork"]


@pytest.mark.parametrize(
    "setting",
    [
        "",
        CLAIM + "threading.Thread(target=time.sleep, args=(30,), daemon=True).start()",
        CLAIM + "os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])",
        CLAIM + "def refuse(): raise BlockingIOError(11, 'no more processes')\nos.fork = refuse",
    ],
    ids=["the user's process", "another thread", "one core", "no more processes"],
)
def test_without_a_fork_this_process_does_the_work(setting):
    assert shown(setting + "\nshow(twice)") == ["here", "here"]


def test_this_process_finishes_the_work_of_a_fork_that_is_killed():
    code = """
def work():
    yield where()
    if where() == "fork":
        os.kill(os.getpid(), signal.SIGKILL)
    yield where()
show(work)
"""
    assert shown(CLAIM + code) == ["fork", "here"]


def test_an_error_in_the_work_is_raised_once_and_here():
    ended = run(CLAIM + "show(lambda: (1 / 0 for _ in [0]))")
    assert ended.returncode == 1
    assert ended.stderr.count("ZeroDivisionError") == 1


def test_a_result_may_be_larger_than_the_pipe():
    assert shown(CLAIM + "show(lambda: iter([where() * 10**6]))") == ["fork" * 10**6]


def test_a_file_that_the_fork_has_read_is_not_to_be_overwritten():
    code = """
def work():
    files.read_bytes("README.md")
    yield where()
with inputs.recording(()), second_core.doing(work) as results:
    print(json.dumps([next(results), inputs.includes("README.md")]))
"""
    assert shown(CLAIM + code) == ["fork", True]


def test_the_fork_ends_when_its_parent_is_killed():
    code = """
def work():
    yield os.getpid()
    time.sleep(50)
with second_core.doing(work) as results:
    print(next(results), flush=True)
    os.kill(parent, signal.SIGKILL)
"""
    fork = int(run(CLAIM + code).stdout)
    deadline = time.monotonic() + 30
    while is_running(fork) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not is_running(fork)


def test_the_fork_and_its_children_end_with_the_block():
    code = """
def work():
    with Children(300) as children:
        child = children.start("sh", "-c", "echo $$; exec sleep 300")
        yield [os.getpid(), int(next(child.lines()))]
        child.wait()
with second_core.doing(work) as results:
    print(json.dumps(next(results)))
"""
    fork, its_child = shown(CLAIM + code)
    assert not psutil.pid_exists(fork)
    deadline = time.monotonic() + 30
    while is_running(its_child) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not is_running(its_child)
