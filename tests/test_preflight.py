"""Real scripts that begin with envdoctor.preflight(), beside a stand-in for torch."""

import pickle
import subprocess
import sys

import pytest

import envdoctor
from tests.conftest import CHECKOUT
from tests.support import standins
from tests.support.driver import RTX_4090, T4


@pytest.fixture
def script(tmp_path, env, monkeypatch):
    def run(body="envdoctor.preflight()", site=env.site, table=None):
        monkeypatch.setenv("PYTHONPATH", f"{site}:{CHECKOUT}")
        path = tmp_path / "project" / "src" / "train.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"import envdoctor, sys\n{body}\nprint('trained')\n")
        if table:
            (tmp_path / "project" / "pyproject.toml").write_text(f"[tool.envdoctor]\n{table}\n")
        return subprocess.run([sys.executable, path], capture_output=True, text=True, cwd="/")

    return run


@pytest.fixture
def old_site(tmp_path, simulate):
    simulate([RTX_4090], 535)
    old = standins.Environment(tmp_path / "old")
    old.torch("1.10.0+cu113", "11.3", "37 50 60 70 75 80 86")
    old.package("numpy", "1.21.6")
    return old.site


def test_it_is_silent_and_loads_nothing_heavy_when_all_is_well(script, simulate):
    simulate([T4], 580)
    done = script(
        "envdoctor.preflight()\nimport threading\n"
        "assert not {'torch', 'rich', 'pynvml'} & set(sys.modules)\n"
        "assert 'libcuda' not in open('/proc/self/maps').read()\n"
        "assert threading.active_count() == 1"
    )
    assert (done.stdout, done.stderr) == ("trained\n", "")


def test_an_error_stops_the_script_with_the_finding_and_the_plan(script, simulate):
    simulate([T4], 535)
    done = script()
    assert (done.returncode, done.stdout) == (1, "")
    for part in ("PreflightError", "error  driver-too-old", "Upgrade the NVIDIA driver"):
        assert part in done.stderr


def test_the_error_carries_its_report_through_pickle(env, simulate, monkeypatch):
    simulate([T4], 535)
    monkeypatch.syspath_prepend(env.site)
    with pytest.raises(envdoctor.PreflightError) as raised:
        envdoctor.preflight()
    copy = pickle.loads(pickle.dumps(raised.value))
    assert copy.report.findings[0].id == "driver-too-old"
    assert str(copy) == str(raised.value)


def test_a_warning_comes_once_though_workers_run_the_script_again(script, old_site):
    done = script(
        "envdoctor.preflight()\nenvdoctor.preflight()\nimport multiprocessing\n"
        "if __name__ == '__main__':\n"
        "    multiprocessing.get_context('spawn').Process(target=print).start()",
        old_site,
    )
    assert done.stdout.count("trained") == 2
    assert done.stderr.count("warning  gpu-too-new-for-jit\n") == 1
    assert "train.py:2" in done.stderr


@pytest.mark.parametrize(
    ("call", "table", "stops", "speaks"),
    [
        ("strict=True", None, True, True),
        ("ignore=['gpu-too-new-for-jit']", None, False, False),
        ("", "strict = true", True, True),
        ("strict=False", "strict = true", False, True),
        ("strict=True", "ignore = ['gpu-too-new-for-jit']", False, False),
    ],
)
def test_arguments_and_the_projects_table_tune_it(call, table, stops, speaks, script, old_site):
    done = script(f"envdoctor.preflight({call})", old_site, table)
    assert (bool(done.returncode), bool(done.stderr)) == (stops, speaks)


def test_a_gpu_can_be_required(script, no_driver):
    assert script().returncode == 0
    assert "driver-missing" in script(table="require-gpu = true").stderr


def test_a_variable_switches_it_off(script, simulate, monkeypatch):
    simulate([T4], 535)
    monkeypatch.setenv("ENVDOCTOR_PREFLIGHT", "0")
    assert script().stdout == "trained\n"


@pytest.mark.parametrize("variable", ["LOCAL_RANK", "SLURM_LOCALID"])
def test_another_rank_is_silent_on_a_warning_and_gives_the_plan_if_nobody_has(
    variable, script, old_site, monkeypatch, tmp_path
):
    monkeypatch.setenv(variable, "1")
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    assert script(site=old_site).stderr == ""
    hurried = "import envdoctor.hook\nenvdoctor.hook._HEAD_START_SECONDS = 0\n"
    stopped = script(f"{hurried}envdoctor.preflight(strict=True)", old_site)
    assert "gpu-too-new-for-jit" in stopped.stderr.partition("PreflightError:")[2]


@pytest.mark.parametrize(
    ("body", "table", "cause"),
    [
        ("import envdoctor.hook\nenvdoctor.hook.judge = None", None, "TypeError"),
        ("", "strict = 'yes'", "must be true or false"),
        ("", "stirct = true", "has no key 'stirct'"),
        ("", "strict = ", "pyproject.toml"),
    ],
)
def test_our_own_trouble_never_ends_the_job(body, table, cause, script):
    done = script(f"{body}\nenvdoctor.preflight()", table=table)
    assert done.stdout == "trained\n"
    assert cause in done.stderr


def test_a_check_that_hangs_never_ends_the_job(script):
    hanging = "import envdoctor.hook, time\nenvdoctor.hook.judge = lambda *a: time.sleep(99)\n"
    done = script(f"{hanging}envdoctor.preflight(timeout=2)")
    assert done.stdout == "trained\n"
    assert "did not finish" in done.stderr


def test_a_hung_driver_is_an_error_at_the_deadline(script, simulate):
    simulate([T4], 580, cuInit="hang")
    # A busy machine may need longer for the rest of the check.
    patient = "import envdoctor.hook\nenvdoctor.hook._SECONDS_BEYOND_THE_PROBES *= 20\n"
    assert "driver-unresponsive" in script(f"{patient}envdoctor.preflight(timeout=2)").stderr


def test_a_slip_in_the_arguments_or_a_rank_of_minus_one_hides_no_error(
    script, simulate, monkeypatch
):
    simulate([T4], 535)
    monkeypatch.setenv("LOCAL_RANK", "-1")
    said = script("envdoctor.preflight(ignore=['typo'])", table="stirct = true").stderr
    assert [
        part for part in ("'typo'", "'stirct'", "error  driver-too-old") if part not in said
    ] == []
