"""The survey of operators leaves none out, and its rows run."""

import inspect
from argparse import Namespace

import pytest

import frit
import harness

pytestmark = pytest.mark.full


def test_every_operator_and_function_has_a_row():
    import function_cases
    import operator_cases

    def names(cases, without_work):
        return {case.name.split()[0] for case in cases} | set(without_work)

    operators = names(operator_cases.operator_cases(), operator_cases.WITHOUT_WORK)
    assert operators == set(harness.frit("operators").stdout.split())
    functions = names(function_cases.function_cases(), function_cases.WITHOUT_WORK)
    assert functions == {name for name in frit.__all__ if inspect.isfunction(getattr(frit, name))}


def test_every_row_gives_its_peers_result():
    import function_cases
    import operator_cases
    import operators

    options = Namespace(device="cpu", threads=1, peer=None, seconds=0)
    for case in (*operator_cases.operator_cases(), *function_cases.function_cases()):
        try:
            assert operators.measure(case, 1, options).own > 0
        except Exception as error:
            raise AssertionError(case.name) from error
