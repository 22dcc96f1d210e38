"""pyproject.toml may not read requirements from outside its folder, so they are read here."""

from pathlib import Path

from setuptools import setup

setup(
    install_requires=Path("../pipeline/requirements/light.txt").read_text(encoding="utf-8"),
    # Apart from the full install's, which may be building at the same time.
    options={"egg_info": {"egg_base": "."}},
)
