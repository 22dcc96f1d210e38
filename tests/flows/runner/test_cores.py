import tempfile

from flows.runner import cores


def test_workers_on_one_host_divide_its_cores(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(cores, "cpu_count", lambda: 12)
    with cores.counted_as_worker():
        with cores.counted_as_worker(), cores.counted_as_worker():
            assert cores.share_of_cores() == 4
        assert cores.share_of_cores() == 12
