"""Small packages in a real virtual environment, whose imports can be predicted and then run."""

import subprocess

from envdoctor.host.processes import Children
from envdoctor.probes.python import interpreter, inventory
from envdoctor.probes.python.distributions import InstalledDistributions
from envdoctor.probes.python.imports import environment
from envdoctor.probes.python.target import choose_python, start_python
from tests.support.snapshots import MATRIX


def install(env, label, files, requires=None):
    """Write a distribution such as "flask 2.0.3", with these texts by their paths."""
    name, version = label.split()
    for path, text in files.items():
        env.write(path, text)
    env.record(name, version, requires=requires)
    rows = [f"{path},sha256=0,{(env.site / path).stat().st_size}\n" for path in files]
    env.write(f"{name}-{version}.dist-info/RECORD", "".join(rows))


def follow(env, code=None, deep=False):
    """Return what the probe of imports finds, without the rest of a check."""
    target = choose_python(str(env.python))
    with Children(120) as children:
        examined = interpreter.read(start_python(children, target), target).value
        installed = InstalledDistributions(examined)
        distributions = inventory.read(installed)
        return environment.read(
            installed, distributions, MATRIX, children, code and str(code), deep
        )


def places(found):
    return [f"{failure.place}: {failure.wanted}" for failure in found.failures]


def really_failing(python, *modules):
    """Return the modules that do not import, each tried in a process of its own."""
    script = (
        "import os, sys\n"
        "for module in sys.argv[1:]:\n"
        "    if os.fork() == 0:\n"
        "        try:\n"
        "            __import__(module)\n"
        "        except Exception:\n"
        "            print('\\nfails', module, flush=True)\n"
        "        os._exit(0)\n"
        "    os.wait()\n"
    )
    command = [str(python), "-B", "-I", "-W", "ignore", "-c", script, *modules]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return {line.split()[1] for line in output.splitlines() if line.startswith("fails ")}
