"""The published schema of the report, which is made from the model's types.

python -m tests.support.report_schema > docs/report.schema.json
"""

import json
from collections import abc
from functools import lru_cache
from pathlib import Path
from typing import Union, get_type_hints

import jsonschema

from envdoctor.model.codec import SCHEMA_VERSION, saved_fields
from envdoctor.model.diagnosis import SEVERITIES, Diagnosis
from envdoctor.model.fact import Fact

PUBLISHED = Path(__file__).resolve().parents[2] / "docs" / "report.schema.json"
SIDES = ["environment", "code", "resources"]
ENUMS = {"verdict": [*SIDES, "healthy", "unknown"], "side": SIDES, "severity": list(SEVERITIES)}
# Fields that the earliest reports lack.
ADDED = {
    "Snapshot": "linkage extensions unsearched build build_tools trials told needs replaced "
    "requirements other_pythons damage strays jit features amd_access "
    "distributions ml_stack imports "
    "file_faults unrecorded unread",
    "Diagnosis": "others comparison resolved",
    "Damage": "faults",
    "Driver": "libcuda_entry nvml_fault hidden_fault",
    "Gpu": "slice_memory",
    "Finding": "nodes",
    "Torch": "cxx11_abi gfx hides",
    "Card": "target integrated",
    "Python": "uv_project uv_off_the_path",
    "Source": "is_locked",
    "Step": "snippet blocks",
    "Resources": "cpus",
}
PUBLISHED_NAMES = {"TextFacts": "Told"}
SCALARS = {str: "string", int: "integer", bool: "boolean"}


def generate():
    definitions = {
        "Fact": {
            "type": "object",
            "required": ["state"],
            "properties": {
                "state": {"enum": ["known", "absent", "unknown", "failed"]},
                "source": {"type": "string"},
                "reason": {"type": "string"},
            },
            "if": {"properties": {"state": {"const": "known"}}},
            "then": {"required": ["value", "source"]},
            "else": {"required": ["reason"]},
        }
    }

    def record(kind):
        properties = {
            name: {"enum": ENUMS[name]} if name in ENUMS else describe(hint)
            for name, hint in get_type_hints(kind).items()
            if name in saved_fields(kind)
        }
        required = [name for name in properties if name not in ADDED.get(kind.__name__, "").split()]
        return {"type": "object", "required": required, "properties": properties}

    def describe(kind):
        origin = getattr(kind, "__origin__", None)
        inner = describe(kind.__args__[0]) if origin else None
        if origin is Fact:
            return {"allOf": [{"$ref": "#/definitions/Fact"}], "properties": {"value": inner}}
        if origin is tuple:
            return {"type": "array", "items": inner}
        if origin is abc.Mapping:
            return {"type": "object", "additionalProperties": describe(kind.__args__[1])}
        if origin is Union:
            return {"anyOf": [inner, {"type": "null"}]}
        if issubclass(kind, str):
            return {"type": "string"}
        if kind in SCALARS:
            return {"type": SCALARS[kind]}
        name = PUBLISHED_NAMES.get(kind.__name__, kind.__name__)
        definitions[name] = record(kind)
        return {"$ref": f"#/definitions/{name}"}

    top = record(Diagnosis)
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "envdoctor report",
        "type": "object",
        "required": ["schema_version", *top["required"]],
        "properties": {"schema_version": {"const": SCHEMA_VERSION}, **top["properties"]},
        "definitions": definitions,
    }


@lru_cache(maxsize=None)
def _validator():
    return jsonschema.Draft7Validator(json.loads(PUBLISHED.read_text()))


def validate(report):
    _validator().validate(report)


if __name__ == "__main__":
    print(json.dumps(generate(), indent=1))
