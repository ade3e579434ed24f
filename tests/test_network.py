import pytest
import torch
from torchvision.ops import roi_align

from surehand.network.live import model
from surehand.network.live.crops import crop
from surehand.network.live.kernels import any_size_kernels
from surehand.network.live.model import LiveNetwork, cosine_distance
from surehand.network.training.guard_fitting import refit


@pytest.mark.parametrize("seed", range(3))
def test_training_crops_and_their_gradients_are_those_of_roi_align(seed):
    torch.manual_seed(seed)
    maps, owners = torch.randn(3, 5, 9, 12, requires_grad=True), torch.tensor([2, 0, 2, 2, 0])
    corners = torch.rand(5, 2) * 110 - 30  # some windows reach past the map
    windows = torch.cat([corners, corners + 4 + 70 * torch.rand(5, 2)], 1)
    regions = torch.cat([owners[:, None], windows], 1)
    results = crop(maps, owners, windows, 7, 8), roi_align(maps, regions, 7, 1 / 8, 1, aligned=True)
    torch.testing.assert_close(*results, atol=1e-4, rtol=0)
    weights = torch.randn(5, 5, 7, 7)
    gradients = (torch.autograd.grad(each, maps, weights)[0] for each in results)
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=0)


@torch.no_grad()
def test_dropping_channels_that_nothing_reads_changes_no_answer():
    torch.manual_seed(0)
    trunk = LiveNetwork("mobilenetv3_large_100", 2, 0.5, pretrained=False).trunk
    images = torch.randint(256, (4, 64, 96, 3), dtype=torch.uint8)
    for _ in range(30):  # the statistics of batch norm settle, or the deep map would be blank
        trunk(images)
    expansions = trunk.eval().expansions()
    for each in expansions:
        each.reader.weight[:, ::2] = 0
        if each.gate:
            each.gate.conv_reduce.weight[:, ::2] = 0
    before, size = trunk(images)[1].deep, sum(each.numel() for each in trunk.backbone.parameters())
    for each in expansions:
        each.keep(torch.arange(1, each.reader.in_channels, 2))
    torch.testing.assert_close(trunk(images)[1].deep, before, atol=1e-2 * before.std(), rtol=0)
    assert before.std(0).mean() > 0.01
    assert sum(each.numel() for each in trunk.backbone.parameters()) < 0.55 * size


@pytest.mark.parametrize("keep", [False, True])
def test_prototypes_take_in_a_new_look_and_keep_the_old_ones_if_asked(keep):
    torch.manual_seed(0)
    old, new = (
        looks.repeat(40, 1) + 0.02 * torch.randn(160, 32) for looks in torch.eye(32)[:8].split(4)
    )
    prototypes = torch.zeros(16, 32)
    refit(prototypes, old, keep)
    refit(prototypes, new, keep)
    assert cosine_distance(new, prototypes[None]).max() < 0.05
    assert (cosine_distance(old, prototypes[None]).max() < 0.05) == keep


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_cudnn_is_off_only_during_a_pass_on_a_gpu(device):
    with pytest.raises(KeyError), any_size_kernels(torch.device(device)):
        assert torch.backends.cudnn.enabled == (device == "cpu")
        raise KeyError
    assert torch.backends.cudnn.enabled


def test_fine_tuning_on_a_few_images_at_a_time_gives_the_whole_batch_its_gradient(monkeypatch):
    torch.manual_seed(0)
    trunk = LiveNetwork("mobilenetv3_small_050", 2, 0.5, pretrained=False).trunk.double()
    images = torch.randint(256, (5, 64, 96, 3), dtype=torch.uint8)
    trunk.backbone.eval()
    sizes, gradients = [], []
    trunk.backbone.register_forward_pre_hook(lambda _, inputs: sizes.append(len(inputs[0])))
    for group in (2, 5):
        monkeypatch.setattr(model, "GROUP_PIXELS", group * 64 * 96)
        loss = trunk(images)[1].fine.square().mean()
        gradients.append(torch.autograd.grad(loss, trunk.backbone.conv_stem.weight)[0])
    assert sizes == [2, 2, 1, 5]
    assert gradients[0].any()
    torch.testing.assert_close(*gradients)
