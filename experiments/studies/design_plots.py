"""How the inputs move each response, and what the goals cost each other."""

from collections.abc import Callable, Sequence

import numpy as np

from labctl import Axis, Line, Plot, Points
from labctl.core.arrays import Floats
from labctl.surrogates import Space
from labctl.surrogates.warps import for_decades

from .variables import Variable

_STEPS, _MOST_LINES, _MOST_PLOTS = 41, 8, 9


def axis_of(variable: Variable) -> Axis:
    """The unit is in the label, because a view would put a prefix before it."""
    known = variable.values[np.isfinite(variable.values)]
    return Axis(variable.heading, log=for_decades(known).kind == "log" and known[0] > 0)


def effect_plots(
    predict: Callable[[Floats], Floats],
    inputs: Sequence[Variable],
    responses: Sequence[Variable],
) -> list[Plot]:
    """Each input runs across its range in the table, with the others in the middle of theirs."""
    low, high = np.array([(each.values.min(), each.values.max()) for each in inputs]).T
    space = Space(low, high, np.array([bool(each.levels) for each in inputs]))
    across = np.linspace(0, 1, _STEPS)
    moved = np.eye(len(inputs), dtype=bool)[:, None]
    curves = np.array([predict(space.at(unit)) for unit in np.where(moved, across[:, None], 0.5)])
    # The same lines in every plot, so that each input keeps its colour.
    sizes = np.ptp(curves, axis=1)
    strength = (sizes / sizes.max(axis=0).clip(1e-300)).max(axis=1)
    drawn = np.sort(np.argsort(-strength)[:_MOST_LINES])
    return [
        Plot(
            "Effects",
            [Line(100 * across, curves[i, :, n], inputs[i].name) for i in drawn],
            Axis("Across the input's range", "%"),
            axis_of(response),
        )
        for n, response in enumerate(responses[:_MOST_PLOTS])
    ]


def front_plot(
    responses: Sequence[Variable], aimed: Sequence[int], merits: Floats, front: Floats, best: Floats
) -> list[Plot]:
    """Of the two goals that conflict most. `merits` and `front` have a row for each design."""
    if len(aimed) < 2 or not len(front):
        return []
    centred = merits - merits.mean(axis=0)
    unit = centred / np.linalg.norm(centred, axis=0).clip(1e-300)
    agreement = unit.T @ unit + 3 * np.eye(len(aimed))
    a, b = (aimed[n] for n in divmod(int(agreement.argmin()), len(aimed)))
    series = [
        Points(responses[a].values, responses[b].values, "table"),
        Points(front[:, a], front[:, b], "front"),
        Points([best[a]], [best[b]], "best"),
    ]
    return [Plot("Pareto front", series, axis_of(responses[a]), axis_of(responses[b]))]
