import numpy as np
import pytest
from matplotlib.figure import Figure

from spkmi.reports import identification_plots
from spkmi.reports.identification_results import SYSTEMS, IdentificationResults


@pytest.mark.parametrize(("error_counts", "expected"), [([0, 1], (0, 68.53)), ([10, 9], (31.47, 100))])
def test_repeat_interval_is_clipped_to_percentage_range(error_counts, expected):
    results = IdentificationResults(
        dict.fromkeys(SYSTEMS, np.array(error_counts)[:, None]), np.array([10]), np.ones((20, 1))
    )
    assert results.compute_repeat_interval("B+B") == pytest.approx(expected, abs=0.01)
    assert results.compute_repeat_margin("B+B") is None
    identification_plots.plot_error_rates(figure := Figure(), results)
    (bar,) = figure.axes[0].collections[0].get_segments()
    assert bar[:, 1] == pytest.approx(expected, abs=0.01)
