"""Change the terms as little as can be after uv has found no solution."""

from __future__ import annotations

from envdoctor.commands.setup import imported, wheels
from envdoctor.commands.setup.refusals import Dependence, Named, Refusal
from envdoctor.commands.setup.resolver import NO_DATE, Question, index_options
from envdoctor.commands.setup.terms import NoSolution, OtherPythonNeeded, Terms
from envdoctor.knowledge.names import PYTHON
from envdoctor.model.needs import Origin
from envdoctor.model.versions import is_satisfiable, joined, lower_bound, numbers
from envdoctor.model.wants import Want

_PIP_REFUSES_CONFLICTS_SINCE = "2020-11-30"


def repair(terms: Terms, refusal: Refusal) -> None:
    """Make the mildest change that bears on a refusal. Raises NoSolution if there is none."""
    before = terms.question()
    if refusal.lacks_sources:
        wheels.stop_expecting(terms)
    remedies = (
        *(_give_up_dates, _drop_what_no_index_has, _provide_wheels, _reveal_later_releases),
        *(_replace_lost_releases, _pass_over_invalid_metadata, _drop_an_added_package),
        *(_settle_a_conflict, _lift_dates, _drop_afterthoughts),
    )
    for remedy in remedies:
        remedy(terms, refusal)
        if terms.question() != before:
            return
    for dependence in refusal.dependences:
        if dependence.needed.name == PYTHON:
            raise OtherPythonNeeded(f"{dependence}.", dependence.needed.specifier)
    raise NoSolution(refusal.reason)


def _give_up_dates(terms: Terms, refusal: Refusal) -> None:
    """Resolve with no date, if the index does not say when any of its files was published."""
    if refusal.lacks_dates:
        releases = terms.project.resolver.newest(terms.wanted, Question((), terms.python))
        if not any(release.uploaded for release in releases.values()):
            terms.date = None


def _drop_what_no_index_has(terms: Terms, refusal: Refusal) -> None:
    """Leave out each unknown package, leave it to another index, or take one with its module."""
    for name in refusal.not_found:
        need, stack = terms.needs.get(name), terms.project.matrix.stack
        successor = next((e for e in stack.packages_of(stack.module_of(name))[:1] if e != name), "")
        if imported.is_no_package(name):
            terms.left_out[name] = "it is no package that has to be installed"
        elif need and (need.want.index_urls or need.want.find_links):
            terms.apart.add(name)
        elif need and _is_on_pips_other_indexes(name, terms):
            extra, links = terms.project.pips_other_indexes
            want = need.want._replace(index_urls=extra, find_links=links)
            terms.needs[name] = need._replace(want=want)
            terms.apart.add(name)
        elif need and successor:
            terms.replaced[name] = successor
            terms.add(Want(successor, where=f"it stands in for {name}, which no index has"))
        elif need and terms.is_binding(name):
            raise NoSolution(f"{need.want.where} asks for {name}, which no package index has.")
        else:
            terms.left_out[name] = "no package index has it"


def _is_on_pips_other_indexes(name: str, terms: Terms) -> bool:
    """Whether the extra-index-url or the find-links of the user's pip has a package."""
    options = index_options(*terms.project.pips_other_indexes)
    question = Question((), terms.python, options=options)
    return bool(options and terms.project.resolver.newest({name: ""}, question))


def _provide_wheels(terms: Terms, refusal: Refusal) -> None:
    """Build, move or leave out each package of which the needed versions have no wheel."""
    for name in (each.name for each in refusal.without_wheel if each.name not in terms.absent):
        if terms.project.is_of_torch(name):
            continue
        specifier = _needed(name, terms, refusal)
        release = terms.newest_release(name, specifier)
        if release is None or name in terms.sources:
            _take_a_later_release(terms, Named(name, specifier))
        else:
            wheels.provide(terms, [release])
            wheels.expect_common_sources(terms)


def _reveal_later_releases(terms: Terms, refusal: Refusal) -> None:
    """Move the date of each package that is needed in a release after it."""
    for name in refusal.hidden_by_date:
        terms.reveal(name, _needed(name, terms, refusal))


def _replace_lost_releases(terms: Terms, refusal: Refusal) -> None:
    """Take the next release where the index has none that is asked for."""
    for name in (each.name for each in refusal.without_release):
        specifier = _needed(name, terms, refusal)
        if not (terms.project.is_of_torch(name) or terms.first_release(name, specifier)):
            _take_a_later_release(terms, Named(name, specifier), must_exist=True)


def _pass_over_invalid_metadata(terms: Terms, refusal: Refusal) -> None:
    """Take the next release where neither uv nor today's pip can read the one that is asked for."""
    for name, specifier in refusal.with_invalid_metadata:
        later = terms.first_release(name, f">{lower_bound(specifier) or 0}")
        if later:
            terms.pin(name, later.version, "the releases before it have invalid metadata")


def _take_a_later_release(terms: Terms, lacking: Named, must_exist: bool = False) -> None:
    """Take a package's next release that can be installed here; without one, leave it out."""
    name, specifier = lacking
    floor = lower_bound(specifier)
    later = terms.first_release(name, specifier) or terms.first_release(name, f">={floor or 0}")
    need = terms.needs.get(name)
    if later and later.has_wheel:
        terms.sources.pop(name, None)
        wheels.move_to(terms, later, name + specifier)
    elif later and not terms.allows(name, later.version):
        terms.pin(name, later.version, f"the index has no {name}{specifier} for this machine")
    elif must_exist and need and terms.is_binding(name):
        raise NoSolution(f"{need.want.where} asks for {need.want}, and there is no such release.")
    elif later is None:
        terms.left_out[name] = f"it has no release for Python {terms.python} on this system"
        terms.without_release.add(name)


def _drop_an_added_package(terms: Terms, refusal: Refusal) -> None:
    """Let the packages that setup has added give way: first their versions, and then a package.

    Where a bound of setup's own is in its way, that is settled as for any other package.
    """
    in_the_way = (each.needed.name for each in refusal.dependences if _is_in_the_way(each, terms))
    if any(name in terms.bounds for name in in_the_way):
        return
    needs = (terms.needs[name] for name in refusal.required if name in terms.needs)
    added = [each.want for each in needs if not each.origin]
    added = [want for want in added if not terms.project.is_of_torch(want.name)]
    for want in added:
        if want.specifier and want.name not in terms.bounds:
            limit = terms.limits.get(want.name, "")
            terms.bound(want.name, limit, "that version conflicts with another package")
            return
    for name in (want.name for want in added):
        if all(each.needed.name != name for each in refusal.dependences):
            terms.left_out[name] = "it conflicts with what the project declares"
            return


def _settle_a_conflict(terms: Terms, refusal: Refusal) -> None:
    """Give way to a package's requirement or, where setup's own bound is in its way, override it.

    Raises NoSolution where the project contradicts itself, so that pip would refuse it too.
    """
    conflicts = [each for each in refusal.dependences if _is_in_the_way(each, terms)]
    for conflict in conflicts[-1:]:
        name, specifier = conflict.needed
        if _is_the_projects_own(conflict, terms):
            user, pinned = (terms.needs[side.name].want for side in conflict)
            raise NoSolution(
                f"{user} requires {name}{specifier}, but {pinned.where} asks for {pinned}."
            )
        if _is_an_afterthought(conflict.user.name, terms) and _is_filed(name, terms):
            terms.left_out[conflict.user.name] = f"it would need {name}{specifier}"
        elif name in terms.bounds:
            terms.overridden.add(name)
        else:
            terms.require(name, specifier, str(conflict))
    if not conflicts:
        _settle_between_packages(terms, refusal)


def _settle_between_packages(terms: Terms, refusal: Refusal) -> None:
    """Of two packages' requirements that contradict each other, keep the one for newer releases."""
    for name in dict.fromkeys(each.needed.name for each in refusal.dependences):
        users = {each.user.name: each for each in refusal.dependences if each.needed.name == name}
        specifiers = [each.needed.specifier for each in users.values()]
        if name not in terms.overridden and not is_satisfiable(joined(*specifiers)):
            kept = max(
                users.values(), key=lambda each: numbers(lower_bound(each.needed.specifier) or "")
            )
            terms.require(name, kept.needed.specifier, str(kept))
            terms.overridden.add(name)
            return


def _lift_dates(terms: Terms, refusal: Refusal) -> None:
    """Let every release count of the packages that the date may be hiding a solution of."""
    terms.dates.update(dict.fromkeys(refusal.hidden_by_date, NO_DATE))


def _drop_afterthoughts(terms: Terms, refusal: Refusal) -> None:
    """Leave out the packages in a conflict that the project can most likely do without."""
    for name in refusal.required:
        if _is_an_afterthought(name, terms):
            terms.left_out[name] = "it conflicts with what the project declares"


def _is_in_the_way(dependence: Dependence, terms: Terms) -> bool:
    """Whether what is asked for rules out a package's requirement."""
    name, specifier = dependence.needed
    both = joined(terms.specifier(name), specifier)
    return name not in terms.overridden and not is_satisfiable(both)


def _is_an_afterthought(name: str, terms: Terms) -> bool:
    """Whether only an install line or setup itself asks for a package, and in no one version."""
    need = terms.needs.get(name)
    if need is None or terms.project.is_of_torch(name):
        return False
    return need.origin in (None, Origin.INSTRUCTIONS) and not need.want.pin


def _is_filed(name: str, terms: Terms) -> bool:
    """Whether a package is asked for just as the project's dependency file has it."""
    need = terms.needs.get(name)
    return need is not None and need.origin == Origin.DEPENDENCY_FILE and name not in terms.bounds


def _is_the_projects_own(conflict: Dependence, terms: Terms) -> bool:
    """Whether both sides have bounds of the project's that setup has left as they were."""
    return (
        terms.project.date.day >= _PIP_REFUSES_CONFLICTS_SINCE
        and all(terms.is_binding(name) and terms.needs[name].want.specifier for name, _ in conflict)
        and not any(side.name in terms.bounds for side in conflict)
    )


def _needed(name: str, terms: Terms, refusal: Refusal) -> str:
    """Return the versions of a package that are asked for, and that its users accept."""
    specifier = terms.specifier(name)
    for needed in (each.needed for each in reversed(refusal.dependences)):
        if needed.name == name and is_satisfiable(joined(specifier, needed.specifier)):
            specifier = joined(specifier, needed.specifier)
    return specifier
