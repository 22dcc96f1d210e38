from dataclasses import dataclass

import numpy as np
import polars as pl
import pytest
from PIL import Image
from scipy.special import expit

from afa.batch import predict
from afa.core.errors import InputError
from afa.core.layouts import ImageLayout
from afa.core.method import Method
from afa.core.parts import Part
from afa.core.prices import Feature
from afa.core.schema import Schema
from afa.policy import Policy
from afa.selectors.lists import FixedOrder
from afa.storage.kinds import KINDS
from pipeline.cli import main
from tests.pipeline.serving.helpers import bought, client, work_through


@dataclass(frozen=True)
class Weighted(Part, kind="weighted_pixels"):
    """Each pixel has its own weight, so that a misplaced one shows."""

    def predict(self, state):
        weights = np.linspace(-1, 1, state.known.shape[1]) / 255
        second = expit(np.nan_to_num(state.known) @ weights)
        return np.stack([1 - second, second], axis=1)


KINDS[Weighted.kind] = f"{__name__}:Weighted"


def image_policy(channels):
    names = [f"r{row}c{column}" for row in range(2) for column in range(3)]
    features = tuple(Feature(name, (name,)) for name in names)
    schema = Schema("class", (0, 1), features, 3, image=ImageLayout(4, 6, channels, 2))
    return Policy(Method(schema, FixedOrder([5, 0, 1]), Weighted()), "fixed_list")


@pytest.mark.parametrize("shape", [(4, 6), (4, 6, 3)])
def test_patches_by_position_give_what_the_whole_image_gives(shape, tmp_path, monkeypatch, capsys):
    policy = image_policy(3 if len(shape) == 3 else 1)
    image = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    patches = {
        f["name"]: image[f["top"] :, f["left"] :][: f["size"], : f["size"]]
        for f in client(policy).get("/policy").json()["features"]
    }
    case = work_through(policy.start(), patches)
    assert bought(case) == ["r1c2", "r0c0", "r0c1"]
    expected = pytest.approx(case.probabilities[1], abs=1e-6)

    folder, file, out = (str(tmp_path / name) for name in ("policy", "one.png", "out.csv"))
    policy.save(folder)
    Image.fromarray(image).save(file)
    assert main(["predict", folder, file, "--out", out]) == 0
    assert pl.read_csv(out).select("image", "probability_1").row(0) == ("one.png", expected)
    assert predict(policy, image[None])["probability_1"][0] == expected

    known = {name: patches[name].tolist() for name in bought(case)}
    assert (
        client(policy).post("/next", json={"known": known}).json()["probabilities"]["1"] == expected
    )

    server = client(policy)
    batch = server.post("/batch", json={"cases": [image.tolist()]}).json()
    assert batch["results"][0]["probabilities"]["1"] == expected
    for cases in ([image[1:].tolist()], [image.tolist(), [1]], [known]):
        assert server.post("/batch", json={"cases": cases}).status_code == 422

    monkeypatch.setattr("builtins.input", lambda q: " ".join(map(str, patches[q.split()[0]].flat)))
    assert main(["ask", folder]) == 0
    said = capsys.readouterr().out
    assert "2 from the top, 4 from the left" in said and f"1 {case.probabilities[1]:.1%}" in said


@pytest.mark.parametrize("patch", [[[0.5, 0], [0, 0]], [[256, 0], [0, 0]], [1, 2], "dark", {}])
def test_a_bad_patch_is_refused(patch):
    with pytest.raises(InputError, match="4 whole numbers from 0 to 255"):
        image_policy(1).start().observe({"r0c0": patch})
