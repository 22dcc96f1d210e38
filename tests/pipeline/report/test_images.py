import numpy as np
import pyarrow.parquet as pq

from afa.core.method import Method
from afa.metrics.traces import trace_table
from afa.selectors.lists import FixedOrder
from afa.selectors.rankings import Rankings
from pipeline.report.images import image_figures
from tests.pictures import network, signposts


def test_the_figure_shows_class_means_and_the_patches_that_were_bought(tmp_path):
    dataset = signposts(100)
    schema, importance = dataset.schema, np.random.default_rng(0).random((100, 12), np.float32)
    method = Method(schema, FixedOrder([6, 1]), network("cnn", schema))
    trace = method.run(dataset.test)
    dataset.save(tmp_path / "dataset")
    pq.write_table(trace_table(method, "stage2", dataset.test, trace), tmp_path / "traces.parquet")
    names = [f"patch {number}" for number in range(importance.shape[1])]
    Rankings(np.arange(100), importance, importance.argsort(), names).save(
        tmp_path / "rankings.parquet"
    )

    ((_, figure),) = image_figures(tmp_path, "stage2")
    mean, attribution, bought = (axes.images[0].get_array() for axes in figure.axes[:3])
    own = dataset.test[dataset.test.labels == 0]
    assert np.allclose(mean[..., 0].ravel(), own.values.mean(axis=0) / 255)
    assert np.allclose(attribution.ravel(), importance[own.ids].mean(axis=0))
    assert bought.tolist() == [[0, 1, 0, 0], [0, 0, 1, 0], [0] * 4]
