"""Builds the simulated driver, and describes machines to it."""

import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple


class Gpu(NamedTuple):
    name: str
    capability: str
    mib: int = 24564
    mig_instances: int = -1


GTX_1080_TI = Gpu("NVIDIA GeForce GTX 1080 Ti", "6.1", 11264)
T4 = Gpu("Tesla T4", "7.5", 15360)
A100 = Gpu("NVIDIA A100-SXM4-80GB", "8.0", 81920)
RTX_3090 = Gpu("NVIDIA GeForce RTX 3090", "8.6")
RTX_4090 = Gpu("NVIDIA GeForce RTX 4090", "8.9")
H100 = Gpu("NVIDIA H100 80GB HBM3", "9.0", 81559)
RTX_5090 = Gpu("NVIDIA GeForce RTX 5090", "12.0", 32607)
FUTURE_GPU = Gpu("NVIDIA GeForce RTX 7090", "14.0")

DRIVERS = {
    470: ("470.256.02", 11040),
    535: ("535.104.05", 12020),
    570: ("570.133.07", 12080),
    580: ("580.65.06", 13000),
    700: ("700.12.01", 15000),
}


def build(folder):
    nvml = Path(folder) / "libnvidia-ml.so.1"
    source = Path(__file__).with_name("simulated_driver.c")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", str(nvml), str(source)], check=True)
    shutil.copy(nvml, nvml.with_name("libcuda.so.1"))
    return Path(folder)


def variables(folder, gpus, driver, **faults):
    """The environment in which a process sees this machine."""
    version, cuda = DRIVERS[driver]
    rows = (f"{g.name},{g.capability.replace('.', ',')},{g.mib},{g.mig_instances};" for g in gpus)
    return {
        "LD_LIBRARY_PATH": str(folder),
        "SIM_DRIVER": version,
        "SIM_CUDA": str(cuda),
        "SIM_GPUS": "".join(rows),
        **{f"SIM_{function}": str(fault) for function, fault in faults.items()},
    }
