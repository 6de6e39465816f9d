import sympy as sp

from ufosym.numerics.sampling import on_edges, scattered

x, n = sp.Symbol("x"), sp.Symbol("n", odd=True, positive=True)


def test_points_keep_to_ranges_and_assumptions():
    box = {x: (-2.0, 1e6)}
    points = [*scattered([x, n], box, 120, landmarks=[5.0, 1e9]), *on_edges([x, n], box, 40, [5.0, 1e9])]
    assert len(points) == 160
    assert all(-2 <= point[x] <= 1e6 and point[n] > 0 and point[n] % 2 == 1 for point in points)


def test_three_laps_give_each_scale_both_signs():
    values = [point[x] for point in scattered([x], {}, 6, scales=(1, 1e6))]
    assert {(abs(value) > 1, value > 0) for value in values} == {(a, b) for a in (True, False) for b in (True, False)}
