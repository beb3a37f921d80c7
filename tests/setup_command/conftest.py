"""The real uv on a loopback index of stand-in wheels."""

import platform
import sys

import pytest

from envdoctor import cli
from envdoctor.commands.setup import pythons
from envdoctor.installers.pins import NamedIndex
from envdoctor.knowledge.matrix import load
from tests.setup_command.runs import PYTHON, UV, Run
from tests.support.dated_index import DatedIndex, commit


@pytest.fixture
def index(tmp_path, monkeypatch):
    """The user's index. No other is asked, and only the running Python is installed."""
    if UV is None:
        pytest.skip("uv has no wheel for this Python")
    with DatedIndex() as server:
        monkeypatch.setenv("UV_DEFAULT_INDEX", server.url)
        monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "cache"))
        monkeypatch.setenv("UV_PYTHON_DOWNLOADS", "never")
        monkeypatch.setenv("UV_HTTP_RETRIES", "0")
        monkeypatch.setattr(pythons, "start_listing", lambda uv, children: None)
        running = pythons.InstalledPython(platform.python_version(), sys.executable)
        monkeypatch.setattr(pythons, "installed", lambda listing: {PYTHON: running})
        yield server


@pytest.fixture
def torches(index):
    for torch, vision, day in (
        ("1.11.0", "0.12.0", "2022-03-10"),
        ("1.13.1", "0.14.1", "2022-12-15"),
        ("2.3.1", "0.18.1", "2024-06-05"),
        ("2.7.1", "0.22.1", "2025-06-04"),
    ):
        index.wheel("torch", torch, day, f"nvidia-cublas-cu12=={torch}")
        index.wheel("nvidia-cublas-cu12", torch, day)
        index.wheel("torchvision", vision, day, f"torch=={torch}", "numpy")
    for version, day in (
        ("1.19.2", "2020-09-10"),
        ("1.21.0", "2021-06-22"),
        ("1.26.4", "2024-02-05"),
    ):
        index.wheel("numpy", version, day)
    index.wheel("numpy", "2.0.0", "2024-06-16")
    index.wheel("setuptools", "60.0", "2021-12-20")
    return index


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "my project"


@pytest.fixture
def setup(index, folder, capsys):
    def run(requirements, *words, day="2024-07-01", files=()):
        if requirements is not None:
            commit(folder, day, {"requirements.txt": requirements, **dict(files)})
        return Run(cli.main(["setup", str(folder), *words]), capsys.readouterr())

    return run


@pytest.fixture
def new_torch(index, monkeypatch):
    """The first releases for an RTX 5090, on the user's index alone."""
    if PYTHON not in load().releases["2.8.0"].python:
        pytest.skip("this release of torch has no wheel for this Python")
    vision = {"torchvision/__init__.py": "", "torchvision/transforms/__init__.py": ""}
    vision["torchvision/transforms/_functional_tensor.py"] = "def rgb_to_grayscale(): return 'grey'"
    vision["torchvision/transforms/functional.py"] = "def get_image_size(): return 7"
    vision["torchvision/models/__init__.py"] = ""
    vision["torchvision/models/vgg.py"] = (
        "class VGG11_BN_Weights:\n    class IMAGENET1K_V1: url = 'https://example.org/vgg'"
    )
    hub = "import socket\ndef load(): socket.getaddrinfo('localhost', 80)"
    for torch, torchvision in (("2.7.1", "0.22.1"), ("2.8.0", "0.23.0")):
        files = {"torch/__init__.py": "from typing import Any", "torch/hub.py": hub}
        index.wheel("torch", torch, "2025-06-04", files=files)
        index.wheel("torchvision", torchvision, "2025-06-04", files=vision)
    monkeypatch.setattr(NamedIndex, "of_variant", lambda *_: NamedIndex("own", index.url))
    return index
