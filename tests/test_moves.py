"""Plans heed every installed package, and change as little as they can."""

import shlex

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from envdoctor.model.distributions import Installed
from envdoctor.model.imports import FailedImport, Imports
from envdoctor.model.imports import Pair as ImportPair
from envdoctor.plan.moves import solve
from envdoctor.plan.package_set import Member, PackageSet, Pair
from envdoctor.queries.markers import markers
from tests.support.snapshots import MATRIX, examine, fact, loud, snapshot


def packages(**members):
    members = {name.replace("_", "-"): member for name, member in members.items()}
    members["python"] = Member("3.11.7")
    return PackageSet(members, markers(snapshot()), MATRIX.names, MATRIX.extensions.numpy)


def moved(installed, user, provider):
    solution = solve(installed, {Pair(user, provider)}, {"torch"})
    return [move.name + move.specifier for move in solution.moves]


def environment(*lines, failures=(), torch="2.14.1+cu130", **options):
    """Each line is a name, a version, and what the package requires."""
    installed = [
        Installed(name, version, tuple(rest)) for name, version, *rest in map(str.split, lines)
    ]
    more = {"distributions": fact(tuple(installed)), "imports": fact(Imports(tuple(failures)))}
    return examine(torch, more=more, **options)


def installs(diagnosis):
    return [shlex.split(command)[4:] for command in diagnosis.plan.commands]


OLD = Member("1.0", {"numpy": "<2"})


def test_numpy_goes_back_if_that_breaks_nothing():
    assert moved(packages(old=OLD, numpy=Member("2.2.6")), "old", "numpy") == ["numpy==1.26.4"]


def test_a_package_without_a_history_follows_its_provider_back():
    installed = packages(old=OLD, numpy=Member("2.2.6"), frames=Member("3.1", {"numpy": ">=2.0"}))
    assert moved(installed, "old", "numpy") == ["numpy==1.26.4", "frames<3.1"]


def test_a_provider_without_a_history_goes_into_the_range_that_all_allow():
    users = {"a": Member("1", {"tool": ">=2"}), "b": Member("1", {"tool": "<3"})}
    assert moved(packages(tool=Member("1.0"), **users), "a", "tool") == ["tool<3,>=2"]


def test_nothing_is_offered_where_no_release_is_known_to_lift_a_cap():
    users = {"a": Member("1", {"torch": "<2"})}
    assert moved(packages(torch=Member("2.14.1"), **users), "a", "torch") == []


def test_of_two_packages_the_one_that_moves_least_is_chosen():
    found = environment("diffusers 0.25.1 huggingface-hub>=0.20.2", "huggingface-hub 0.26.0")
    assert loud(found) == ["error package-version-clash"]
    assert installs(found) == [["huggingface-hub==0.25.2", "torch==2.14.1+cu130"]]
    assert found.plan.changes == ("huggingface-hub 0.26.0 -> 0.25.2",)
    assert found.plan.remaining == ()


def test_an_old_provider_is_raised_before_its_user_goes_back_by_years():
    hub = Member("0.10.0", {"packaging": ">=20.9"})
    installed = packages(huggingface_hub=hub, packaging=Member("20.0"))
    (move,) = moved(installed, "huggingface-hub", "packaging")
    assert move.startswith("packaging")


def test_a_package_that_needs_the_new_provider_turns_the_choice():
    found = environment(
        "diffusers 0.25.1", "huggingface-hub 0.26.0", "app 1 huggingface-hub==0.26.0"
    )
    ((diffusers, _),) = installs(found)
    assert diffusers == "diffusers==0.31.0"  # Of the same week.


def test_a_module_that_was_made_private_is_imported_by_its_new_name_and_torch_stays():
    pair = ImportPair("restorer", "1.4", "torchvision", "0.29.1")
    module = "torchvision.transforms.functional_tensor"
    failure = FailedImport(pair, module, None, "restorer", "restorer/data.py", 8)
    found = environment("restorer 1.4", failures=[failure], packages=["torchvision 0.29.1+cu130"])
    (step,) = found.plan.steps
    assert step.program.words[3:] == (
        "restorer",
        "restorer/data.py",
        module,
        "torchvision.transforms._functional_tensor",
    )
    assert (found.plan.changes, found.plan.remaining) == ((), ())


def test_a_private_module_that_was_always_there_is_no_new_name():
    pair = ImportPair("models", "1", "torchvision", "0.29.1")
    failure = FailedImport(pair, "torchvision.models.utils", None, "models", "models.py", 8)
    found = environment("models 1", failures=[failure], packages=["torchvision 0.29.1+cu130"])
    assert installs(found) == [["--upgrade", "models", "torch==2.14.1+cu130"]]


def test_a_module_that_python_dropped_is_brought_back():
    failure = FailedImport(
        ImportPair("sound", "1", "python", "3.13.1"), "audioop", None, "sound", "sound.py", 2
    )
    found = environment("sound 1", failures=[failure], python="3.13.1")
    assert installs(found) == [["audioop-lts", "torch==2.14.1+cu130"]]


def test_an_importer_without_a_history_is_upgraded_unless_another_holds_it_back():
    pair = ImportPair("jinja2", "2.11.3", "markupsafe", "3.0.2")
    failure = FailedImport(pair, "markupsafe", "soft_unicode", "jinja2", "jinja2/filters.py", 13)
    labels = ("jinja2 2.11.3", "markupsafe 3.0.2")
    (step,) = environment(*labels, failures=[failure]).plan.steps
    assert step.command.endswith("--upgrade jinja2 torch==2.14.1+cu130")
    held = environment(*labels, "flask 1.1.4 jinja2<3", failures=[failure])
    assert (held.plan.steps, held.plan.remaining) == ((), ("package-version-clash",))


def test_a_package_that_the_plans_numpy_would_break_is_taken_back_with_it():
    found = environment(
        "numpy 2.2.6", "scipy 1.15.3 numpy>=2.0", torch="2.1.2+cu121", packages=["numpy 2.2.6"]
    )
    numpy, others = installs(found)
    assert numpy == ["numpy<2"]
    assert others[0].startswith("scipy==")
    assert others[1:] == ["torch==2.1.2+cu121", "numpy<2"]


LIBRARIES = ("transformers", "huggingface-hub", "tokenizers", "peft", "accelerate")


@pytest.mark.filterwarnings("error")
@settings(max_examples=8)
@given(st.data())
def test_no_move_breaks_a_pair_that_fitted(data):
    installed = packages()
    for name in LIBRARIES:
        release = data.draw(st.sampled_from(MATRIX.names.releases(name)[-60:]))
        installed = installed.with_member(name, installed.member_for(release))
    before = installed.misfits()
    solution = solve(installed, before, ())
    after = solution.packages.misfits()
    assert after < before if solution.moves else after == before
