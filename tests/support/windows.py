"""A Python for Windows laid out on this system, so that a check reads its files as it would there.

The interpreter's answer, the name of the system and the driver are stood in for. No DLL is run.
"""

import os
import shutil
from pathlib import Path

import envdoctor
from envdoctor.model.fact import known
from envdoctor.model.snapshot import Python
from envdoctor.probes import LOCATED_PACKAGES, collect
from envdoctor.probes.machine import driver, system
from envdoctor.probes.python import interpreter
from envdoctor.probes.stages import trials
from tests.support import dlls, snapshots, standins

EMPTY = "?empty@at@@YA?AVTensor@1@XZ"
GUARD = "?guard@cuda@c10@@YAXXZ"


class Portable(standins.Environment):
    """ComfyUI's python_embeded, beside the folder of a Windows."""

    def __init__(self, root, monkeypatch, version="3.11.9", copy_of=None):
        """`copy_of` is the folder of a real Python for Windows, whose files are then linked."""
        self.prefix = Path(root, "python_embeded")
        self.python = self.prefix / "python.exe"
        self.site = self.prefix / "Lib/site-packages"
        self.system32 = Path(root, "Windows/System32")
        self.version = version
        self.capability = "8.9"
        if copy_of:
            left_out = shutil.ignore_patterns(
                "conda-meta", "site", "site-packages", "include", "test", "*.pdb", "Tools", "lib"
            )
            shutil.copytree(copy_of, self.prefix, copy_function=os.link, ignore=left_out)
        else:
            dlls.write(self.python)
            dlls.write(self.prefix / f"python{self.tag}.dll", ["Py_Main"])
        self.record("pip", "24.0")
        dlls.write(self.system32 / "kernel32.dll", ["Sleep"])
        monkeypatch.setenv("SYSTEMROOT", str(self.system32.parent))
        monkeypatch.setenv("PATH", str(self.system32))
        monkeypatch.setenv("CUDA_HOME", str(self.system32))
        monkeypatch.setattr(collect, "start_driver", lambda *_: None)
        monkeypatch.setattr(driver, "read", lambda *_: self._driver())
        platform = system.platform
        monkeypatch.setattr(collect, "start_python", lambda *_: None)
        monkeypatch.setattr(interpreter, "read", lambda *_: known(self._answer(), "--python"))
        monkeypatch.setattr(trials, "only_import_can_tell", lambda *_: False)
        monkeypatch.setattr(
            system,
            "platform",
            lambda machine: known(platform(machine).value._replace(system="windows"), "the test"),
        )

    @property
    def tag(self):
        return "".join(self.version.split(".")[:2])

    def _driver(self):
        machine = snapshots.snapshot(gpus=[self.capability], driver="581.57")
        return driver.Reading(machine.driver, machine.gpus, machine.visible)

    def _answer(self):
        files = {name: self.site / name / "__init__.py" for name in LOCATED_PACKAGES}
        return interpreter.Interpreter(
            Python(str(self.python), self.version, str(self.prefix), environment="system"),
            path=[str(self.site)],
            origins={name: str(file) if file.exists() else None for name, file in files.items()},
            machine="x86_64",
            stdlib=str(self.prefix / "Lib"),
            header=str(self.prefix / "include/Python.h"),
            suffixes=[f".cp{self.tag}-win_amd64.pyd", ".pyd"],
            editables={},
            program=None,
            library_path="",
            preload="",
            base=str(self.prefix),
        )

    def check(self, **options):
        return envdoctor.check(self.python, **options)

    def link(self, site, only=""):
        """Add the packages of a folder through hard links. Delete a file before you change it."""
        for source in Path(site).glob(f"{only}*"):
            target = self.site / source.name
            if source.is_file():
                os.link(source, target)
            elif not target.exists():
                headers = shutil.ignore_patterns("include")
                shutil.copytree(source, target, copy_function=os.link, ignore=headers)

    def uninstall(self, name):
        for folder in (self.site / name, *self.site.glob(f"{name}-*.dist-info")):
            shutil.rmtree(folder)

    def torch(self, version="2.6.0+cu124", cuda="12.4"):
        """Install a torch whose DLLs are linked as those of the real one are."""
        lib = self.site / "torch/lib"
        runtime = {"KERNEL32.dll": ["Sleep"], "MSVCP140.dll": ["_Mtx_lock"]}
        dlls.write(self.system32 / "msvcp140.dll", ["_Mtx_lock"])
        dlls.write(lib / "c10.dll", uses={**runtime, "api-ms-win-crt-heap-l1-1-0.dll": ["free"]})
        dlls.write(lib / "torch_cpu.dll", [EMPTY, "aoti_torch_empty"], {"c10.dll": []})
        dlls.write(lib / "torch_python.dll", text="\0sm_70 sm_80 sm_86 sm_90" if cuda else "")
        if cuda:
            cudart = f"cudart64_{cuda.partition('.')[0]}.dll"
            dlls.write(lib / cudart, ["cudaMalloc"])
            dlls.write(lib / "c10_cuda.dll", [GUARD], {cudart: ["cudaMalloc"]})
        core = self.site / f"torch/_C.cp{self.tag}-win_amd64.pyd"
        dlls.write(core, uses={"torch_python.dll": [], f"python{self.tag}.dll": []})
        self.package("torch", version, recorded=version, files=["torch/__init__.py"])
        self.write("torch/version.py", f"__version__ = '{version}'\ncuda = {cuda!r}\n")

    def extension(self, uses=None, file="ops/_C.pyd", others=(), **options):
        """Install the package `ops`, with one library that links to torch."""
        self.write("ops/__init__.py", standins.NEVER_IMPORT)
        self.record("ops", "0.6", ["ops/__init__.py", file, *others])
        return dlls.write(
            self.site / file, uses={"torch_cpu.dll": [EMPTY], **(uses or {})}, **options
        )
