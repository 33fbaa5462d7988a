import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from leafbench.report.figures.model_comparison import find_pareto_front


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9)), min_size=1, max_size=9, unique=True))
def test_pareto_front_contains_exactly_the_undominated_points(points):
    expected_indices = {
        i for i, p in enumerate(points) if not any(q != p and q[0] <= p[0] and q[1] >= p[1] for q in points)
    }
    assert set(find_pareto_front(*np.array(points).T)) == expected_indices
