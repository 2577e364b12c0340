"""DET curves, for the verification report and for `spkmi.plot_det`."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy.special import ndtri

from spkmi.evaluation.detection import ErrorCurve

_TICKS = (0.01, 0.1, 0.5, 1, 2, 5, 10, 20, 40, 60, 80)


def add_det_curve(axes: Axes, curve: ErrorCurve, **style: Any) -> None:
    """Plot `curve` on `axes` in normal deviates. `style` goes to `Axes.plot`."""
    axes.plot(*ndtri(np.clip([curve.false_alarm, curve.miss], 1e-6, 1 - 1e-6)), **style)


def set_det_scales(axes: Axes, eer: float) -> None:
    """Label `axes` in percent, with a range that suits `eer` (percent)."""
    ticks = [tick for tick in _TICKS if (0.1 if eer > 2 else 0.01) <= tick <= (60 if eer < 25 else 80)]
    positions = ndtri(np.array(ticks) / 100)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_ticks(positions, [f"{tick:g}" for tick in ticks])
    limits = positions[0], positions[-1]
    axes.set(xlim=limits, ylim=limits, aspect=1, xlabel="False alarm probability (%)", ylabel="Miss probability (%)")
