"""Work out what importing a module would do, from its source and without running any of it.

The replay goes through a module's statements in order, as Python does. It computes only with plain
values such as texts, numbers and versions; every other value is unknown. A block under an unknown
condition is passed over, so whatever fails on the replay's way is certain to fail.
"""
