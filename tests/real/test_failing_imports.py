"""Predicted imports against real ones, in real packages."""

import shutil

import pytest

import envdoctor
from tests.support import installs
from tests.support.libraries import really_failing
from tests.support.snapshots import MATRIX

pytestmark = pytest.mark.real

BROKEN = {
    "diffusers": "diffusers==0.25.1",
    "timm": "timm==0.3.2",
    "flask": "flask==2.0.3",
    "attrdict": "attrdict==2.0.1",
}
SOUND = {"kornia": "kornia==0.5.0", "lpips": "lpips==0.1.4", "requests": "requests==2.32.3"}
THEIR_DEPENDENCIES = ("itsdangerous", "six", "urllib3", "certifi", "charset-normalizer")


def entries(report):
    return {failure.entry for failure in report.snapshot.imports.value.failures}


def test_old_packages_are_reported_if_and_only_if_they_fail():
    prefix = installs.CACHE / "copy-with-old-packages"
    pins = [
        *BROKEN.values(),
        *SOUND.values(),
        *THEIR_DEPENDENCIES,
        "importlib-metadata==7.0.0",
        "zipp==3.17.0",
    ]
    try:
        python = installs.broken_copy(prefix, *pins)
        failing = set(BROKEN)
        assert entries(envdoctor.check(python, timeout=60)) == failing
        assert really_failing(python, *failing, *SOUND) == failing
    finally:
        shutil.rmtree(prefix, ignore_errors=True)


@pytest.mark.parametrize("name", ["fine-tuning", "torch1.10-cu102", "torch1.13-numpy2"])
def test_numpy_refuses_the_names_that_it_is_said_to_and_no_import_is_doubted(name):
    python = installs.interpreter(name)
    report = envdoctor.check(python, timeout=60)
    assert entries(report) == set()
    version = report.snapshot.package("numpy").version
    names = sorted(MATRIX.names.refused("numpy", "1.24") | MATRIX.names.refused("numpy", "2.0"))
    refused = MATRIX.names.refused("numpy", version)
    lacking = f"[name for name in {names} if not hasattr(numpy, name)]"
    script = f"import numpy; assert {lacking} == {sorted(refused)}"
    installs.run(python, "-W", "ignore", "-c", script)
