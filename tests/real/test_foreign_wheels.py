"""The file probes on PyPI's real wheels for Windows and macOS, which are read and never run."""

import os
import shutil
import sys

import pytest

from envdoctor.host.processes import Children
from envdoctor.probes.python import interpreter
from envdoctor.probes.python.distributions import InstalledDistributions
from envdoctor.probes.python.target import Target, start_python
from envdoctor.probes.pytorch import torch_files
from tests.support import installs
from tests.support.snapshots import MATRIX

pytestmark = pytest.mark.real
# The site folder, the matrix's platform, torch's version and variant, torchvision, the Python
WHEELS = {
    "windows-torch2.14": ("Lib", "windows-x86_64", "2.14.1+cpu", "cpu", "0.29.1", "3.11"),
    "windows-torch1.13": ("Lib", "windows-x86_64", "1.13.1+cpu", "cpu", "0.14.1", "3.10"),
    "macos-torch2.14": ("lib/python3.11", "macos-arm64", "2.14.1", "macos", "0.29.1", "3.11"),
}
LIBRARIES = [
    ("windows-torch2.14", "torch/lib/torch_cpu.dll"),
    ("windows-torch2.14", "torch/_C.cp311-win_amd64.pyd"),
    ("windows-torch1.13", "torch/lib/fbgemm.dll"),
    ("macos-torch2.14", "torch/lib/libtorch_python.dylib"),
    ("macos-torch2.14", "torch/_C.cpython-311-darwin.so"),
]


@pytest.fixture
def site_of():
    """A copy through hard links: a test replaces a file, and never edits one."""
    prefix = installs.CACHE / f"foreign-{os.getpid()}"

    def lay_out(name):
        site = prefix / WHEELS[name][0] / "site-packages"
        shutil.copytree(installs.interpreter(name).parents[1] / "site", site, copy_function=os.link)
        return site

    yield lay_out
    shutil.rmtree(prefix)


@pytest.fixture
def installed(monkeypatch):
    """What this Python finds with the site folder in front of its standard library."""

    def read(site):
        target = Target(sys.executable, "the test", own=True)
        with Children(60) as children:
            with monkeypatch.context() as patch:
                patch.setattr(sys, "path", [str(site), os.path.dirname(os.__file__)])
                child = start_python(children, target)
            return InstalledDistributions(interpreter.read(child, target).value)

    return read


def cut(path, size):
    with path.open("rb") as file:
        start = file.read(size)
    path.unlink()
    path.write_bytes(start)


@pytest.mark.parametrize("name", WHEELS)
def test_a_whole_wheel_is_read_as_the_matrix_describes_it(name, site_of, installed):
    _, platform, version, variant, torchvision, python = WHEELS[name]
    site = site_of(name)
    found = installed(site)
    torch = torch_files.read(found).value
    assert (torch.version, torch.variant.value, torch.python.value) == (version, variant, python)
    assert (torch.location, torch.shadowed_by) == (str(site / "torch"), None)
    assert torch.missing_files.value == ()
    assert torch.cuda.absent
    assert torch.archs.absent

    release = MATRIX.release(version)
    assert [b.variant for b in MATRIX.builds(platform, release.torch) if b.pypi] == [variant]
    packages = {package.name: package for package in found.packages()}
    assert {name: package.version for name, package in packages.items()} == {
        "torch": release.torch,
        "torchvision": torchvision,
    }
    for package in packages.values():
        assert (package.installer, package.importable, package.removable) == ("pip", True, True)
        assert package.variant == ("cpu" if variant == "cpu" else None)
    pin = "==1.13.1" if release.torch == "1.13.1" else ">=2.14.0"
    assert packages["torchvision"].requires_torch.value == pin


@pytest.mark.parametrize(("name", "library"), LIBRARIES)
def test_an_empty_or_deleted_library_is_missed(name, library, site_of, installed):
    site = site_of(name)
    cut(site / library, 0)
    assert torch_files.read(installed(site)).value.missing_files.value == (library,)
    (site / library).unlink()
    assert torch_files.read(installed(site)).value.missing_files.value == (library,)


@pytest.mark.parametrize(
    ("name", "library"),
    LIBRARIES,
)
def test_a_cut_library_is_missed(name, library, site_of, installed):
    site = site_of(name)
    cut(site / library, (site / library).stat().st_size // 2)
    assert torch_files.read(installed(site)).value.missing_files.value == (library,)


@pytest.mark.parametrize("name", WHEELS)
def test_without_version_py_the_record_gives_the_version(name, site_of, installed):
    site = site_of(name)
    (site / "torch/version.py").unlink()
    torch = torch_files.read(installed(site)).value
    assert torch.version == WHEELS[name][2].partition("+")[0]
    assert not torch.variant.known
    assert torch.missing_files.value == ("torch/version.py",)
