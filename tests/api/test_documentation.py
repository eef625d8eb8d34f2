"""Run the examples in docs/python.md. test_subscription.py runs those that need a broker."""

import doctest

from testing.paths import REPOSITORY_ROOT


def test_examples_print_what_the_page_shows():
    results = doctest.testfile(str(REPOSITORY_ROOT / "docs" / "python.md"), module_relative=False)
    assert results.failed == 0
    assert results.attempted > 10
