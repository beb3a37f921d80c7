"""The metadata of the packages in a new environment, as their files spell it."""

from __future__ import annotations

import itertools
from email.message import Message
from email.parser import HeaderParser
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement

from envdoctor.host.files import read_optional
from envdoctor.model.versions import normal_name


def read(environment: str) -> list[Message]:
    """Return the metadata of each installed package."""
    places = ("lib/python*/site-packages", "Lib/site-packages")
    files = (Path(environment).glob(f"{place}/*.dist-info/METADATA") for place in places)
    texts = (read_optional(str(file)) for file in itertools.chain.from_iterable(files))
    return [HeaderParser().parsestr(text) for text in texts]


def required_addresses(environment: str) -> dict[tuple[str, str], str]:
    """Return the URL of each requirement that has one, by its user's name and its own."""
    found = {}
    for metadata in read(environment):
        for line in (each for each in metadata.get_all("Requires-Dist", ()) if "@" in each):
            try:
                needed = Requirement(line)
            except InvalidRequirement:
                continue
            if needed.url:
                found[normal_name(metadata.get("Name", "")), normal_name(needed.name)] = needed.url
    return found
