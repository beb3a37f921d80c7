"""Changes real environments at random, and shows each real import beside what a check says.

    python -m benchmarks.breakages FOLDER FIRST_SEED LAST_SEED

A seed stands for a library, a way and its days. The environments whose import fails, or that get an
error or a warning, stay in FOLDER. A reader decides whether a finding names the traceback's cause.
It needs uv, the package index and 35 GB for 150 seeds. docs/packages.md has the figures.
"""

import json
import os
import random
import shutil
import subprocess
import sys
from datetime import date, timedelta
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

LIBRARIES = Path(__file__).with_name("libraries.txt")
FIRST_DAY, LAST_DAY = date(2022, 11, 1), date(2026, 6, 30)
# Three releases stand for all, to spare the disk. Each is used from its day on.
TORCHES = {
    date(2024, 1, 1): ("torch==2.1.2", "torchvision==0.16.2", "torchaudio==2.1.2"),
    date(2024, 11, 1): ("torch==2.5.1", "torchvision==0.20.1", "torchaudio==2.5.1"),
    date(2025, 11, 15): ("torch==2.9.1", "torchvision==0.24.1", "torchaudio==2.9.1"),
}
TIED_TO_TORCH = ("torch", "torchvision", "torchaudio", "triton")
# Without pkg_resources, most old libraries would fail for that one reason.
SETUPTOOLS = "setuptools<80"
BASE = ("pip", "setuptools", "torch", "numpy")
LIST_REQUIREMENTS = (
    "import sys, importlib.metadata as m; print(*m.requires(sys.argv[1]) or (), sep=chr(10))"
)


def run(*command, **options):
    """Run a command, and return its result with the output as text."""
    return subprocess.run(command, capture_output=True, text=True, timeout=600, **options)


def a_day(draw, first=FIRST_DAY):
    """Return a random day."""
    return first + timedelta(draw.randrange((LAST_DAY - first).days))


class Environment:
    """A virtual environment whose torch is that of one day."""

    def __init__(self, folder, day):
        self.python = str(folder / "bin/python")
        run("uv", "venv", "--python", sys.executable, folder, check=True)
        torch = TORCHES[max(each for each in TORCHES if each <= day)]
        self._constraints = folder / "constraints.txt"
        self._constraints.write_text("\n".join([*torch, SETUPTOOLS]))

    def install(self, *arguments, day=None):
        """Install as `pip install` would have on a day; by default today."""
        options = ["--python", self.python, "--constraint", self._constraints]
        options += ["--only-binary", "numpy,scipy,pandas,scikit-learn,tokenizers,pyarrow,numba"]
        options += ["--exclude-newer", str(day)] if day else []
        run("uv", "pip", "install", *options, *arguments, check=True)

    def requirements(self, name):
        """Return the names that a package requires, other than torch's."""
        lines = run(self.python, "-c", LIST_REQUIREMENTS, name, check=True).stdout.splitlines()
        stated = map(Requirement, filter(None, lines))
        needed = (each for each in stated if not each.marker or each.marker.evaluate({"extra": ""}))
        return sorted({canonicalize_name(each.name) for each in needed}.difference(TIED_TO_TORCH))


def old_release(folder, name, draw):
    """Install a library's release of some day, with today's releases of what it requires."""
    day, environment = a_day(draw), Environment(folder, LAST_DAY)
    environment.install("--no-deps", name, day=day)
    environment.install(*BASE, name)
    return environment, f"its release of {day}, installed today"


def upgrade(folder, name, draw):
    """Install a library as of some day, and then upgrade two of its requirements."""
    day = a_day(draw, min(TORCHES))
    environment = Environment(folder, day)
    environment.install(*BASE, name, day=day)
    needed = environment.requirements(name)
    changed = draw.sample(needed, min(2, len(needed)))
    environment.install("--upgrade", *changed)
    return environment, f"as of {day}, then {' and '.join(changed)} upgraded"


def downgrade(folder, name, draw):
    """Install a library today, and then the release of some day of two of its requirements."""
    day, environment = a_day(draw), Environment(folder, LAST_DAY)
    environment.install(*BASE, name)
    needed = environment.requirements(name)
    changed = draw.sample(needed, min(2, len(needed)))
    environment.install("--no-deps", "--reinstall", *changed, day=day)
    environment.install(*changed)
    return environment, f"today's, then {' and '.join(changed)} of {day}"


def newcomer(folder, name, draw):
    """Install a library as of some day, and then today's release of it, as pip upgrades."""
    day = a_day(draw, min(TORCHES))
    environment = Environment(folder, day)
    environment.install(*BASE, name, day=day)
    environment.install("--upgrade-package", name, name)
    return environment, f"as of {day}, then upgraded itself"


def trial(parent, seed):
    """Return the lines that tell of one seed's environment, and whether that is worth keeping."""
    draw = random.Random(seed)
    name, statement = draw.choice(LIBRARIES.read_text().splitlines()).split(maxsplit=1)
    way = draw.choice([old_release, upgrade, downgrade, newcomer])
    try:
        environment, change = way(parent / str(seed), name, draw)
    except subprocess.SubprocessError:
        return [f"{seed} NOT INSTALLED {way.__name__} {name}"], False
    offline = {**os.environ, "HF_HUB_OFFLINE": "1", "PYTHONDONTWRITEBYTECODE": "1"}
    real = run("unshare", "-rn", environment.python, "-c", statement, env=offline, cwd=parent)
    check = run(sys.executable, "-m", "envdoctor", "--json", "--python", environment.python)
    findings = [each for each in json.loads(check.stdout)["findings"] if each["severity"] != "note"]
    lines = [f"{seed} {'FAILS' if real.returncode else 'WORKS'} {way.__name__} {name}: {change}"]
    if real.returncode:
        lines += [f"  | {line}" for line in real.stderr.splitlines()[-5:]]
    lines += [f"  {each['severity']} {each['id']}: {each['title']}" for each in findings]
    return lines, bool(real.returncode or findings)


def main(parent, first, last):
    """Print each seed's trial."""
    parent.mkdir(parents=True, exist_ok=True)
    for seed in range(first, last + 1):
        lines, is_kept = trial(parent, seed)
        print("\n".join(lines), flush=True)
        if not is_kept:
            shutil.rmtree(parent / str(seed), ignore_errors=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), int(sys.argv[2]), int(sys.argv[3]))
