"""Any graph gets a place for each box and a path for each arrow."""

from itertools import combinations

from hypothesis import given, settings
from hypothesis import strategies as st

from headwater.web.layout import BOX_HEIGHT, BOX_WIDTH, lay_out

COUNT = 14
node = st.integers(0, COUNT - 1)
edges = st.lists(st.tuples(node, node).filter(lambda edge: edge[0] != edge[1]), unique=True)


def assert_apart(layout):
    for (x, y), (other_x, other_y) in combinations(layout.corners, 2):
        assert abs(x - other_x) >= BOX_WIDTH or abs(y - other_y) >= BOX_HEIGHT
    for x, y in layout.corners:
        assert 0 <= x <= layout.width - BOX_WIDTH and 0 <= y <= layout.height - BOX_HEIGHT


@settings(max_examples=60)
@given(edges)
def test_boxes_never_overlap_even_with_cycles(edges):
    layout = lay_out(COUNT, tuple(edges))
    assert_apart(layout)
    assert list(layout.paths) == edges


@settings(max_examples=60)
@given(edges)
def test_arrows_point_right(edges):
    forward = tuple({tuple(sorted(edge)) for edge in edges})
    corners = lay_out(COUNT, forward).corners
    assert all(corners[source][0] < corners[target][0] for source, target in forward)


def test_a_long_chain_with_many_shortcuts_is_laid_out():
    edges = [(n, n + 1) for n in range(199)] + [(n, 199 - k) for n in range(150) for k in range(4)]
    assert_apart(lay_out(200, tuple(edges)))
