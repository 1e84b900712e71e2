from itertools import product

import numpy as np
import pytest

from fedsiege.personalized.propagation import counts, exact, greedy, mismatch

ONE = [[1]] * 4
TWO = [[1, 0], [1, 0], [0, 1], [0, 1]]
EQUAL = np.full(4, 100)


@pytest.mark.parametrize(
    ("goal", "caps", "mixtures", "expected", "left"),
    [
        (0.3, [0, 0, 0.995, 0.995], ONE, [0, 0, 0.70, 0.31], 0.0475),
        (0.5, [1, 1, 1, 1], ONE, [0.51] * 4, 0.01),
        (0.3, [0, 0.995, 0.995, 0.995], TWO, [0, 0.40, 0.30, 0.30], 0.05),
        (0.5, [0, 0, 0, 0.705], ONE, [0, 0, 0, 0.70], 0.325),
    ],
)
def test_the_greedy_search_on_known_vectors(goal, caps, mixtures, expected, left):
    pi = np.array(mixtures)
    shares = greedy(goal, np.array(caps), EQUAL, pi, range(4), tolerance=0.051, increment=0.01)
    assert shares == pytest.approx(expected)
    assert mismatch(shares, goal, EQUAL, pi) == pytest.approx(left)


@pytest.mark.parametrize(
    ("goal", "caps", "mixtures", "expected"),
    [
        (0.5, [1, 1, 1, 1], ONE, [0.5] * 4),
        (0.3, [0, 1, 1, 1], TWO, [0, 0.6, 0.3, 0.3]),  # only its component's other client helps
        (0.5, [0, 0, 0, 0.7], ONE, [0, 0, 0, 0.7]),
        (0.0, [0, 1, 1, 1], TWO, [0] * 4),
    ],
)
def test_the_exact_solution_by_hand(goal, caps, mixtures, expected):
    shares = exact(goal, np.array(caps, float), EQUAL, np.array(mixtures))
    assert shares == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("seed", range(12))
def test_no_grid_point_beats_the_exact_solution_and_no_share_passes_its_cap(seed):
    random = np.random.default_rng(seed)
    caps, sizes = random.choice([0, 0.1, 0.7, 1], 4), random.integers(10, 500, 4)
    pi, goal = random.dirichlet([0.5] * 3, 4), random.uniform(0.1, 0.6)

    def error(shares):
        return np.abs(((shares - goal) * sizes) @ pi).sum(axis=-1) / sizes.sum()

    best, found = exact(goal, caps, sizes, pi), greedy(goal, caps, sizes, pi, range(4), 0.05, 0.01)
    grid = np.array(list(product(*(np.linspace(0, cap, 12) for cap in caps))))
    assert error(best) <= min(error(grid).min(), error(found)) + 1e-6
    for shares in (best, found):
        assert ((shares >= 0) & (shares <= caps)).all()
        assert (counts(shares, caps, sizes) <= caps * sizes + 1e-6).all()


def test_counts_round_up_but_never_past_the_cap():
    shares, caps = np.array([0.5, 0.001, 0.7, 0.07]), np.array([1, 0.001, 0.7, 1])
    assert counts(shares, caps, np.array([5, 400, 15, 100])).tolist() == [3, 0, 10, 7]
