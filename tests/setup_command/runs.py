"""The options and the results of the tests' runs of `setup`."""

import io
import json
import os
import shutil
import subprocess
import sys

from tests.support import report_schema

UV = shutil.which(
    "uv", path=os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()])
)
PYTHON = "{}.{}".format(*sys.version_info)


class Run:
    def __init__(self, code, output):
        self.code, self.out, self.err = code, output.out, output.err

    @property
    def report(self):
        assert self.out, self.err
        report = json.loads(self.out)
        report_schema.validate(report)
        return report

    @property
    def packages(self):
        return self.report["resolved"]["packages"]

    def finding(self, id):
        return next(each for each in self.report["findings"] if each["id"] == id)


DRY = ("--dry-run", "--json", "--no-redact", "--python-version", "3.10")
YES = ("--yes", "--json", "--python-version", PYTHON)


def untracked(folder):
    status = ("git", "-C", str(folder), "status", "--porcelain", "--ignored")
    return subprocess.check_output(status, text=True).split()[1::2]


class Terminal(io.StringIO):
    def isatty(self):
        return True
