import numpy as np
import pyarrow.parquet as pq

from afa.core.method import Method
from afa.evaluation.traces import trace_table
from afa.methods.orders import FixedOrder
from afa.methods.ranking.rankings import Rankings
from pipeline.report.images import image_figures
from tests.pictures import network, signposts


def test_the_figures_show_the_patches_that_were_bought(tmp_path):
    dataset = signposts(40)
    schema, importance = dataset.schema, np.random.default_rng(0).random((40, 12), np.float32)
    method = Method(schema, FixedOrder([6, 1]), network("cnn", schema))
    trace = method.run(dataset.test)
    dataset.save(tmp_path / "dataset")
    pq.write_table(trace_table(method, "stage2", dataset.test, trace), tmp_path / "traces.parquet")
    Rankings(np.arange(40), importance, importance.argsort()).save(tmp_path / "rankings.parquet")

    steps, attributions, gaze = (figure for _, figure in image_figures(tmp_path, "stage2"))
    first = dataset.test[dataset.test.labels == 0][:1]
    for axes, bought in zip(steps.axes, ([6], [1, 6]), strict=False):
        shown = axes.images[0].get_array()[..., 0].ravel()
        assert np.flatnonzero(shown == first.values[0] / 255).tolist() == bought
    assert (attributions.axes[2].images[0].get_array().ravel() == importance[first.ids[0]]).all()
    assert gaze.axes[0].images[0].get_array().tolist() == [[0, 1, 0, 0], [0, 0, 1, 0], [0] * 4]
