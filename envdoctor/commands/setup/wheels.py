"""What to do about a release that has no wheel: build it, or take the next one that has."""

from __future__ import annotations

from typing import Iterable

from packaging.version import Version

from envdoctor.commands.setup import dates, source_archives
from envdoctor.commands.setup.refusals import Refusal
from envdoctor.commands.setup.resolver import Release, Releases, at_once
from envdoctor.commands.setup.source_archives import SourceArchive
from envdoctor.commands.setup.terms import Terms
from envdoctor.model.versions import numbers, numeric_part, satisfies
from envdoctor.model.wants import Want

_DAYS_THAT_ARE_FAR_BEHIND = 365
_UNREAD = SourceArchive(version="0")


def provide(terms: Terms, releases: Iterable[Release]) -> bool:
    """Make each of these releases that has no wheel installable. Returns whether any had none.

    Compiled code of another time seldom builds, so it moves to its first release with a wheel.
    """
    lacking = [each for each in releases if not each.has_wheel and each.name not in terms.sources]
    extensions = [each for each in lacking if _needs_nvcc(each, terms)]
    for release in extensions:
        terms.add(Want(release.name, where="another package requires it"))
        terms.apart.add(release.name)
    others = [each for each in lacking if each not in extensions]
    for release, way in zip(others, at_once(lambda each: _way_to(each, terms), others)):
        if isinstance(way, SourceArchive):
            terms.sources[release.name] = way
        else:
            move_to(terms, way, f"{release.name} {release.version}")
    return bool(lacking)


def expect_common_sources(terms: Terms) -> None:
    """Offer the sources of the packages that often lack a wheel, before any of them is needed.

    uv names one such package in a round. Of those that it then takes, `read_chosen_sources` reads
    all at once, and returns to the wheel where there is one.
    """
    for name in terms.project.matrix.stack.often_source_only():
        if name not in terms.expected:
            terms.expected.add(name)
            terms.sources.setdefault(name, _UNREAD)


def stop_expecting(terms: Terms) -> None:
    """Take back each source that was offered and has not been read."""
    terms.sources = {name: each for name, each in terms.sources.items() if each is not _UNREAD}


def move_to(terms: Terms, release: Release, instead_of: str) -> None:
    """Take a release in place of one that has no wheel: by its date or, failing that, by a pin."""
    is_free = release.name not in terms.without_wheel and not terms.specifier(release.name)
    terms.without_wheel.add(release.name)
    if is_free and terms.reveal(release.name, f"=={release.version}"):
        return
    terms.pin(release.name, release.version, f"{instead_of} has no wheel for Python {terms.python}")


def undo_silent_downgrades(terms: Terms, releases: Releases) -> bool:
    """Take the newest release of each pure package of which uv took an old one without need.

    uv does so where the newest has no wheel, or to keep a newer release of something that it
    requires. Returns whether the terms have changed.
    """
    wanted = {
        name: terms.specifier(name)
        for name, release in releases.items()
        if not (release.is_compiled or name in terms.sources or name in terms.newest_tried)
    }
    newest = terms.project.resolver.newest(wanted, terms.question())
    passed_over = [each for each in newest.values() if not each.has_wheel]
    terms.newest_tried.update(each.name for each in passed_over)
    return provide(terms, passed_over) or any(
        _catch_up(terms, releases, each) for each in newest.values() if each.name in terms.needs
    )


def reveal_final_releases(terms: Terms, releases: Releases) -> bool:
    """Move the date of each pre-release on to its final release. Returns whether one has moved.

    uv takes a pre-release where no other release of the date has a wheel.
    """
    finals = {
        name: numeric_part(release.version)
        for name, release in releases.items()
        if release.version and Version(release.version).is_prerelease
    }
    moved = [
        terms.reveal(name, f"=={final}")
        for name, final in finals.items()
        if terms.allows(name, final)
    ]
    return any(moved)


def _catch_up(terms: Terms, releases: Releases, newest: Release) -> bool:
    """Ask for a package's newest release if the chosen one is far older, and no need suffers."""
    chosen = releases[newest.name]
    if not (chosen.uploaded and newest.uploaded):
        return False
    if newest.uploaded <= dates.later(chosen.uploaded, _DAYS_THAT_ARE_FAR_BEHIND):
        return False
    terms.newest_tried.add(newest.name)
    question = terms.question()
    constraints = [*question.constraints, newest.pin]
    other = terms.project.resolver.resolve(question._replace(constraints=constraints))
    if isinstance(other, Refusal) or any(
        numbers(other[name].version) < numbers(releases[name].version)
        for name in terms.needs.keys() & other.keys() & releases.keys()
    ):
        return False
    terms.pin(newest.name, newest.version, f"uv would go back to {chosen.version} without need")
    return True


def read_chosen_sources(terms: Terms, releases: Releases) -> bool:
    """Read the archive that uv chose wherever another was read. Returns whether any was."""
    resolver, question = terms.project.resolver, terms.question()
    unread = {
        name: f"=={releases[name].version}"
        for name, archive in terms.sources.items()
        if name in releases and not satisfies(releases[name].version, f"=={archive.version}")
    }
    offered = {name: terms.specifier(name) for name in unread if terms.sources[name] is _UNREAD}
    for name in unread:
        del terms.sources[name]
    # Where the newest release has only a wheel, the offer alone has made uv take an older one.
    only_wheels = {
        each.name for each in resolver.newest(offered, question).values() if not each.source
    }
    wanted = {name: version for name, version in unread.items() if name not in only_wheels}
    chosen = resolver.newest(wanted, question).values()
    lacking = [release for release in chosen if not release.has_wheel]
    archives = at_once(lambda release: _read(release, terms), lacking)
    terms.sources.update(zip((release.name for release in lacking), archives))
    return bool(unread)


def _needs_nvcc(release: Release, terms: Terms) -> bool:
    """Whether a release is a known extension that is compiled against torch as it is installed."""
    extensions = terms.project.matrix.extensions
    is_known = extensions.covers(Want(release.name, f"=={release.version}"))
    return is_known and not extensions[release.name].compiles_at_run_time


def _way_to(release: Release, terms: Terms) -> Release | SourceArchive:
    """Return the first later release with a compiled wheel, or else the release's own source."""
    if (release.name, f"=={release.version}") in terms.tried:  # A later one lacks a needed name.
        return _read(release, terms)
    resolver = terms.project.resolver
    later = resolver.oldest(release.name, f">={release.version}", terms.python, as_wheel=True)
    if later and (later.is_compiled or later.version == release.version):
        return later
    return _read(release, terms)


def _read(release: Release, terms: Terms) -> SourceArchive:
    """Return what a release's source archive says of itself."""
    return source_archives.read(release.version, release.source, terms.project.resolver.variables)
