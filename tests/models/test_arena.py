import itertools

from hypothesis import given, settings
from hypothesis import strategies as st

from tvm_acl.compiler.arena import Lifetime, lay_out
from tvm_acl.core.tensor_info import ALIGNMENT

LIVES = st.builds(
    lambda size, first, steps: Lifetime(size, first, first + steps),
    st.integers(1, 1000),
    st.integers(0, 9),
    st.integers(0, 4),
)


def assert_apart(lives):
    offsets = lay_out(dict(enumerate(lives)))
    assert all(offsets[key] % ALIGNMENT == 0 for key in range(len(lives)))
    for (one, x), (other, y) in itertools.combinations(enumerate(lives), 2):
        if x.first <= y.last and y.first <= x.last:
            assert (
                offsets[one] + x.size <= offsets[other] or offsets[other] + y.size <= offsets[one]
            )


@settings(max_examples=100)
@given(st.lists(LIVES, max_size=15))
def test_buffers_that_live_together_never_overlap(lives):
    assert_apart(lives)


def test_a_chain_takes_no_more_than_its_largest_neighbours():
    """Placing the largest first would take 13."""
    lives = [Lifetime(size * ALIGNMENT, time, time + 1) for time, size in enumerate([6, 3, 4, 6])]
    offsets = lay_out(dict(enumerate(lives)))
    assert max(offsets[key] + life.size for key, life in enumerate(lives)) == 10 * ALIGNMENT


def test_crowds_do_not_overlap_the_rest():
    assert_apart([Lifetime(1 + t % 200, t, t + (2 if t % 3 else 900)) for t in range(900)])
