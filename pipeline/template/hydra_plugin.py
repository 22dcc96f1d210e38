"""Lets `dvc exp run -S` set a key that params.yaml leaves out. afa keeps this file up to date.

DVC applies -S with Hydra, which refuses an absent key unless its section is marked as open.
DVC then writes params.yaml anew, without comments; the stage `prepare` puts them back from
`as_written`.
"""

from pathlib import Path
from urllib.parse import quote

from hydra.core.config_store import ConfigStore
from omegaconf import OmegaConf
from ruamel.yaml import YAML

text = (Path(__file__).parents[2] / "params.yaml").read_text(encoding="utf-8")
given = YAML(typ="safe").load(text)
given |= {key: {} for key, value in given.items() if value is None}
params = OmegaConf.create({"as_written": quote(text), **given})
for section in filter(OmegaConf.is_dict, params.values()):
    OmegaConf.set_struct(section, False)
ConfigStore.instance().store("afa", params)
