"""envdoctor, installed as users install it, on the real installs."""

import sys

import pytest

from tests.conftest import CHECKOUT
from tests.support import installs, standins
from tests.support.machines import each_machine

pytestmark = pytest.mark.real


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from the sdist, so that both are known to be whole."""
    folder = tmp_path_factory.mktemp("dist")
    installs.run(sys.executable, "-m", "build", "--outdir", folder, CHECKOUT)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module", params=["wheel on 3.7", "git URL on the newest"])
def command(request, tmp_path_factory, wheel):
    prefix = tmp_path_factory.mktemp("installed")
    from_wheel = request.param.startswith("wheel")
    base = installs.interpreter("python3.7" if from_wheel else "python-newest")
    installs.run(base, "-m", "venv", prefix)
    pip = (prefix / "bin/python", "-m", "pip", "install", "-q")
    if from_wheel:
        installs.run(*pip, "pip==24.0")
    installs.run(*pip, wheel if from_wheel else f"git+{CHECKOUT.as_uri()}")
    return [prefix / "bin/envdoctor"]


@each_machine
def test_machine(machine, command, doctor, simulate, monkeypatch, tmp_path):
    python = installs.interpreter(machine.install)
    options = machine.enter(simulate, monkeypatch)
    result = doctor("--python", python, "--json", *options, command=command, cwd=tmp_path)
    machine.check_findings(result)
    machine.check_plan(result.report["plan"])


@pytest.mark.usefixtures("no_driver")
def test_without_a_gpu(command, doctor, tmp_path):
    python = installs.interpreter("torch2.14")
    result = doctor("--python", python, command=command, cwd=tmp_path)
    assert (result.code, result.out[:17]) == (0, "Healthy, CPU only")
    assert doctor("--python", python, "--require-gpu", command=command, cwd=tmp_path).code == 1


def test_under_uvx_it_examines_the_active_environment(wheel, doctor, tmp_path, monkeypatch):
    env = standins.build("torch2.14", tmp_path)
    monkeypatch.setenv("VIRTUAL_ENV", str(env.prefix))
    uvx = (sys.executable, "-m", "uv", "tool", "run", "--python", sys.executable, "--from", wheel)
    result = doctor("envdoctor", "--json", "--no-redact", command=uvx, cwd=tmp_path)
    assert result.report["snapshot"]["python"]["value"]["executable"] == str(env.python)
