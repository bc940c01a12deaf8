from hypothesis import given
from hypothesis import strategies as st

from rulegen.ir.values import only_missing
from rulegen.solver.clauses import FeatureIndex
from tests.passes.support import as_if_long
from tests.strategies import FEATURES, value_sets


@given(st.sampled_from([FEATURES[0], FEATURES[2]]), st.data())
def test_the_index_agrees_with_set_algebra_as_tests_come_and_go(feature, data):
    index, tests, sets = FeatureIndex(feature.ordered), [], value_sets(feature)
    for added, asked in data.draw(st.lists(st.tuples(st.none() | sets | sets, sets), min_size=8)):
        with as_if_long():
            if added is not None:
                index.toggle(added, 1 << len(tests))
                tests.append(added)
            elif tests:
                index.toggle(tests.pop(), 1 << len(tests))
            asked = only_missing(feature.ordered) if asked.empty else asked
            always, never = index.outcomes(asked)
        assert always == sum((asked - test).empty << bit for bit, test in enumerate(tests))
        assert never == sum((asked & test).empty << bit for bit, test in enumerate(tests))
