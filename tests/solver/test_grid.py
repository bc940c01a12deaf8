from random import Random

import pytest
from hypothesis import given

from rulegen.ir.reference import scores
from rulegen.solver.examples import example_row
from rulegen.solver.grid import Grid
from tests.scoring import additive_models


@given(additive_models())
def test_the_sums_along_a_column_are_those_of_each_row(model):
    grid, random = Grid([model], {}), Random(0)
    point = {name: random.choice(own) for name, own in grid.allowed.items()}
    for free, own in grid.allowed.items():
        sums = grid.sums_along(model, point, free)
        for at in own:
            box = {name: grid.cells[name][place] for name, place in (point | {free: at}).items()}
            row = example_row(box, model.features)
            assert sums[at] == pytest.approx(scores(model, row), abs=1e-9)
