"""LOWTIDE_TEST_PERCENT, which scales the slow suites here as it does the C tests."""

import math
import os

PERCENT = int(os.environ.get("LOWTIDE_TEST_PERCENT") or 100)


def case_count(count):
    return math.ceil(count * PERCENT / 100)


def first_cases(cases):
    """List the quickest cases first."""
    return list(cases)[: case_count(len(cases))]
