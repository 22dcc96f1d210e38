import pytest
import torch
import torchvision

from afa.core.dataset import Cases
from afa.core.errors import InputError
from afa.core.layouts import ImageLayout
from afa.core.method import Method
from afa.core.state import STOP
from afa.models.images import patch_transformer, tuning, vision_transformer
from afa.models.images.masked_images import ResNet
from afa.models.reuse import reusing_embeddings
from afa.models.settings import BackboneSettings
from afa.selectors.information_gain.patches import GainPolicy
from afa.storage.parts import load_part, save_part
from tests.pictures import NETWORKS, network, schema_of

SCHEMA = schema_of(ImageLayout(12, 16, 3, 4), budget=3, classes=3)
ORDER = torch.tensor([[5, 0, 11, 3, 7], [2, 9, STOP, STOP, STOP], [STOP] * 5])


@pytest.fixture(scope="module", params=NETWORKS)
def backbone(request):
    return network(request.param, SCHEMA).requires_grad_(False)


def pixels(seed, count=3):
    generator = torch.Generator().manual_seed(seed)
    return torch.randint(256, (count, SCHEMA.width), generator=generator).float()


def bought_values(order):
    return (torch.tensor(SCHEMA.owners)[None, :, None] == order[:, None]).any(dim=2)


@pytest.mark.parametrize("step", [0, 2, 4])
def test_no_unbought_or_later_pixel_reaches_an_embedding(backbone, step):
    values, seen = pixels(0), bought_values(ORDER[:, :step])
    expected = backbone.embed_prefixes(values, ORDER)
    changed = backbone.embed_prefixes(torch.where(seen, values, pixels(1)), ORDER)
    assert torch.equal(changed[:, : step + 1], expected[:, : step + 1])
    assert not torch.allclose(changed[0, step + 1], expected[0, step + 1])


def test_step_by_step_equals_one_pass_even_beyond_the_budget(backbone):
    values, cache = pixels(0), {}
    expected = backbone.embed_prefixes(values, ORDER)
    for step in range(ORDER.shape[1] + 1):
        known = torch.where(bought_values(ORDER[:, :step]), values, torch.nan)
        latest = backbone.embed_latest(known, ORDER[:, :step], cache)
        torch.testing.assert_close(latest, expected[:, step], atol=1e-4, rtol=1e-4)


def test_looking_ahead_equals_buying(backbone):
    values, order, candidates = pixels(0), ORDER[:1].expand(3, -1), torch.tensor([1, 4, 10])
    _, try_next = backbone.look_ahead(values, order, torch.tensor([[3, 0, 5]]).expand(3, -1))
    tried = try_next(candidates.expand(3, 2, -1))
    for place, step in enumerate((3, 0)):
        bought = (torch.cat([order[:, :step], one.expand(3, 1)], dim=1) for one in candidates)
        ends = [backbone.embed_prefixes(values, longer)[:, -1] for longer in bought]
        slow = backbone.head(torch.stack(ends, dim=1))
        fast = backbone.try_each(values, order[:, :step], candidates)[:, 1:]
        torch.testing.assert_close(tried[:, place], slow, atol=1e-4, rtol=1e-4)
        torch.testing.assert_close(fast, slow, atol=1e-4, rtol=1e-4)


def test_a_blend_of_one_patch_equals_buying_it_and_passes_gradients(backbone):
    values, order, steps = pixels(0), ORDER[:1].expand(3, -1), torch.tensor([[3, 0]]).expand(3, -1)
    candidates = torch.tensor([[1, 4]]).expand(3, -1)
    shares = torch.nn.functional.one_hot(candidates, 12).float().requires_grad_()
    blended = backbone.look_ahead_softly(values, order, steps)[1](shares)
    bought = backbone.look_ahead(values, order, steps)[1](candidates[..., None])[:, :, 0]
    torch.testing.assert_close(blended, bought, atol=1e-4, rtol=1e-4)
    assert torch.autograd.grad(blended.sum(), shares)[0].abs().sum() > 0


def test_kept_embeddings_serve_only_the_same_pixels_places_and_encoder():
    vit, other, passes = network("vit", SCHEMA), network("vit", SCHEMA), []
    other.encoder.start += 1 + torch.arange(16)
    other.freeze()
    torch.nn.init.normal_(vit.encoder.positions)
    vit.freeze().encoder.register_forward_hook(lambda *_: passes.append(1))
    flat = torch.full_like(pixels(0), 7)
    trials = [
        (vit, pixels(0), ORDER),
        (vit, pixels(1), ORDER),
        (other, pixels(0), ORDER),
        (vit, flat, ORDER),
    ]
    expected = [model.embed_prefixes(*inputs) for model, *inputs in trials]
    with reusing_embeddings():
        for (model, *inputs), embeddings in zip(trials, expected, strict=True):
            torch.testing.assert_close(model.embed_prefixes(*inputs), embeddings)
        passes.clear()
        torch.testing.assert_close(vit.embed_prefixes(pixels(0), ORDER), expected[0])
        assert not passes
    vit.embed_prefixes(pixels(0), ORDER)
    assert passes


def test_only_a_stage_rounds_a_wide_encoder_to_bfloat16(monkeypatch):
    vit = network("vit", SCHEMA)
    exact = vit.embed_prefixes(pixels(0), ORDER)
    monkeypatch.setattr(vision_transformer, "has_bfloat16", lambda _: True)
    monkeypatch.setattr(vision_transformer, "WIDE", 16)
    assert torch.equal(vit.embed_prefixes(pixels(0), ORDER), exact)
    with reusing_embeddings():
        rounded = vit.embed_prefixes(pixels(0), ORDER)
    assert 1e-4 < (rounded - exact).abs().max() < 0.1


def test_only_training_rounds_a_wide_transformer_to_bfloat16(monkeypatch):
    transformer = network("textured", SCHEMA)
    exact = transformer.embed_prefixes(pixels(0), ORDER)
    monkeypatch.setattr(patch_transformer, "has_bfloat16", lambda _: True)
    monkeypatch.setattr(patch_transformer, "WIDE", 16)
    assert torch.equal(transformer.embed_prefixes(pixels(0), ORDER), exact)
    assert 1e-4 < (transformer.train().embed_prefixes(pixels(0), ORDER) - exact).abs().max() < 0.2


def test_rotary_attention_depends_on_the_offset_alone():
    angles = network("textured", SCHEMA).angles.unflatten(0, SCHEMA.image.grid)
    torch.testing.assert_close(angles[1, 2] - angles[0, 0], angles[2, 3] - angles[1, 1])
    assert not torch.allclose(angles[1, 2] - angles[0, 0], angles[2, 1] - angles[0, 0])


def test_a_saved_policy_repeats_its_trace_whatever_it_does_not_buy(backbone, tmp_path):
    policy = GainPolicy(SCHEMA, backbone, [4, 2]).eval()
    torch.nn.init.normal_(policy.mlp[-1].weight)
    method = Method(SCHEMA, policy, backbone)
    values, ids = pixels(0, 8), torch.arange(8).numpy()
    trace = method.run(Cases(ids, values.byte().numpy(), ids % 3))
    save_part(method, tmp_path)
    others = torch.where(bought_values(torch.tensor(trace.order)), values, pixels(1, 8))
    again = load_part(tmp_path, SCHEMA, Method).run(Cases(ids, others.byte().numpy(), ids % 2))
    assert trace.order.shape == (8, 3)
    assert (again.order == trace.order).all()
    assert (again.probabilities == trace.probabilities).all()


def test_the_transformers_work_does_not_grow_with_the_image():
    def layer_inputs(side):
        schema = schema_of(ImageLayout(side, side, 3, 2), budget=5)
        transformer, shapes = network("patch_transformer", schema), []
        for layer in transformer.modules():
            layer.register_forward_pre_hook(
                lambda _, inputs: shapes.extend(x.shape for x in inputs[:1])
            )
        transformer.embed_prefixes(torch.zeros(3, schema.width), ORDER)
        return shapes

    assert layer_inputs(8) == layer_inputs(64) != []


def test_pretrained_weights_are_fetched_for_training_but_not_for_loading(tmp_path, monkeypatch):
    weights = torchvision.models.get_model_weights("resnet18")["DEFAULT"]
    published = torchvision.models.resnet18().state_dict()
    monkeypatch.setattr(type(weights), "get_state_dict", lambda *_, **__: published)
    monkeypatch.setattr(tuning, "fetch_weights", lambda *_: None)
    resnet = ResNet(SCHEMA, "resnet18", 1)
    tuning.load_resnet_weights(resnet)
    save_part(resnet, tmp_path)

    def offline(*_, **__):
        raise OSError("no network")

    monkeypatch.setattr(type(weights), "get_state_dict", offline)
    loaded = load_part(tmp_path, SCHEMA, ResNet)
    assert torch.equal(loaded.trunk.conv1.weight, published["conv1.weight"])
    with pytest.raises(InputError, match=r"https://.*checkpoints.resnet18-"):
        tuning.load_resnet_weights(loaded)


def test_resnet50_takes_greyscale():
    schema = schema_of(ImageLayout(6, 8, 1, 2), budget=3)
    probabilities = ResNet(schema, "resnet50", 1).eval().probabilities(pixels(0)[:, :48].numpy())
    assert probabilities.sum(axis=1) == pytest.approx([1, 1, 1], abs=1e-5)


def test_small_networks_have_no_pretrained_weights():
    with pytest.raises(ValueError, match=r"pretrained.*cnn"):
        BackboneSettings(name="cnn", pretrained=True)
