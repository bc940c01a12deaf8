import numpy as np
import pandas as pd
import pytest
from hypothesis import given

import rulegen
from rulegen import jit
from rulegen.ir.outputs import TREES_PER_GROUP
from tests.codegen.support import bushy_rows
from tests.scoring import additive_models, assert_agree, ensemble, outputs_of, rows_for


@pytest.fixture(params=["numpy", "compiled"], scope="module")
def kernels(request):
    with pytest.MonkeyPatch.context() as patch:
        choose = {"numpy": lambda module: module, "compiled": lambda m: jit._compiled(m.__name__)}
        patch.setattr(jit, "kernels", lambda module, steps: choose[request.param](module))
        yield


def check(model, rows, outputs):
    for output in outputs:
        found = rulegen.predict(model, pd.DataFrame(rows), output=output)
        assert_agree(model, output, rows, np.asarray(found).reshape(len(rows), -1).tolist())


@given(model=additive_models())
def test_every_output_is_the_evaluators(kernels, model):
    check(model, rows_for(model), outputs_of(model))


@pytest.mark.parametrize("width", [1, 3])
def test_many_trees_of_mixed_sizes_are_added_in_the_fixed_order(kernels, width):
    model = ensemble([8, 0, 8, 300, *[8] * 2 * TREES_PER_GROUP], width)
    check(model, bushy_rows(0, 20), ["score"])


def test_a_row_scores_the_same_in_any_block_or_thread(kernels):
    model, few = ensemble([5, 300, 5]), pd.DataFrame(bushy_rows(0, 37))
    many = rulegen.predict(model, pd.concat([few] * 1000), output="score", threads=2)
    assert many.tolist() == rulegen.predict(model, few, output="score").tolist() * 1000
