import doctest
import importlib
import inspect

import pytest

from kion_scorer import metrics


@pytest.mark.parametrize(
    "name", ["metrics", "beyond_accuracy", "evaluation", "intervals", "reading.tokens"]
)
def test_the_examples_in_docstrings_hold(name):
    failed, attempted = doctest.testmod(importlib.import_module(f"kion_scorer.{name}"))
    assert attempted and not failed


def test_every_metric_has_a_formula_and_an_example():
    documentation = [each.__doc__ for _, each in inspect.getmembers(metrics, inspect.isfunction)]
    assert documentation and all("@k = " in text and ">>>" in text for text in documentation)
