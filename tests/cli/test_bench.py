"""The benchmarks' judge and page writer, on which the figures in the docs rest."""

import numpy as np
import pytest

from bench import pages
from bench.cases import Failure, worst_error


def test_error_is_that_of_the_worst_output_against_its_own_size():
    expected = {"large": np.array([1000.0, 0.0]), "small": np.array([0.0, -2.0])}
    found = {"large": np.array([1000.0, 10.0]), "small": np.array([0.5, -2.0])}
    assert worst_error(expected, found) == 0.25


@pytest.mark.parametrize("found", [{}, {"y": np.ones((1, 2))}, {"y": np.array([1.0, np.nan])}])
def test_a_missing_misshapen_or_undefined_output_fails(found):
    with pytest.raises(Failure, match="output y"):
        worst_error({"y": np.ones(2)}, found)


def test_detections_may_be_reordered_but_not_relabelled():
    random = np.random.default_rng(0)
    expected = {"boxes": random.random((20, 4)), "labels": np.arange(20), "scores": random.random(20)}
    assert worst_error(expected, {name: values[::-1] for name, values in expected.items()}) == 0
    assert worst_error(expected, expected | {"labels": expected["labels"] + 20}) >= 1


def test_filling_a_page_replaces_only_what_is_between_the_markers(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("before\n<!-- a -->\n<!-- /a -->\nbetween\n<!-- b -->\nkept\n<!-- /b -->\n")
    pages.fill(page, {"a": "old"})
    pages.fill(page, {"a": r"new \1"})
    assert page.read_text() == "before\n<!-- a -->\n\nnew \\1\n\n<!-- /a -->\nbetween\n<!-- b -->\nkept\n<!-- /b -->\n"
