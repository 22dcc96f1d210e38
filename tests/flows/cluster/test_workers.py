import tempfile

from flows.cluster import workers


def test_workers_on_one_host_divide_its_cores(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(workers, "cpu_count", lambda: 12)
    with workers.counted_as_worker():
        with workers.counted_as_worker(), workers.counted_as_worker():
            assert workers.share_of_cores() == 4
        assert workers.share_of_cores() == 12
