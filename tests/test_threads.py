"""Training in memory starts no threads that would spin beside another job."""

import os

import numpy as np
import polars as pl
import pytest
import torch
from threadpoolctl import threadpool_info, threadpool_limits

import afa
from tests import toy


def thread_counts():
    return {torch.get_num_threads(), *(pool["num_threads"] for pool in threadpool_info())}


@pytest.mark.parametrize(("waiting", "threads"), [(None, 1), ("PASSIVE", 2)])
def test_a_fit_limits_threads_and_restores_them_even_if_it_fails(monkeypatch, waiting, threads):
    import lightgbm

    def interrupt(*_, **__):
        seen.update(thread_counts())
        raise KeyboardInterrupt

    monkeypatch.setattr(lightgbm, "train", interrupt)
    monkeypatch.delenv("OMP_WAIT_POLICY", raising=False)
    if waiting:
        monkeypatch.setenv("OMP_WAIT_POLICY", waiting)
    values = np.random.default_rng(0).normal(size=(100, 3))
    table = pl.DataFrame(values).with_columns(ill=pl.Series(values.sum(axis=1) > 0))
    seen, before = set(), torch.get_num_threads()
    with threadpool_limits(2):
        torch.set_num_threads(2)
        with pytest.raises(KeyboardInterrupt):
            afa.fit(table, "ill", budget=2, params=toy.TINY, verbose=False)
        after = thread_counts()
    torch.set_num_threads(before)
    assert (seen, after, os.environ.get("OMP_WAIT_POLICY")) == ({threads}, {2}, waiting)
