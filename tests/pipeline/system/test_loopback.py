import os
from unittest import mock
from urllib.request import proxy_bypass_environment

import pytest

from pipeline.system.processes import bypass_proxy


@pytest.mark.parametrize(
    ("given", "direct"),
    [
        ({}, set()),
        ({"NO_PROXY": "pacs.invalid, lab.invalid"}, {"pacs.invalid"}),
        ({"no_proxy": "pacs.invalid"}, {"pacs.invalid"}),
        ({"no_proxy": "*"}, {"pacs.invalid", "data.invalid"}),
    ],
)
def test_loopback_joins_the_hosts_that_are_reached_without_the_proxy(given, direct):
    hosts = ["127.0.0.1:4200", "localhost", "pacs.invalid", "data.invalid"]
    with mock.patch.dict(os.environ, given | {"HTTP_PROXY": "http://proxy.invalid"}, clear=True):
        bypass_proxy()
        assert set(filter(proxy_bypass_environment, hosts)) == direct | set(hosts[:2])
