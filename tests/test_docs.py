import re
from pathlib import Path

import pytest
import torch
from torchvision.models import detection

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLES = {
    f"{page.stem}-{number}": code
    for page in PAGES
    for number, code in enumerate(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))
}


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_example_runs(name, tmp_path, monkeypatch):
    stock = detection.maskrcnn_resnet50_fpn

    def small_and_sure(weights):
        """The stock network without its download: random weights that lean to class 1."""
        torch.manual_seed(0)
        sizes = {"min_size": 96, "rpn_post_nms_top_n_test": 3, "num_classes": 2}
        network = stock(weights=None, weights_backbone=None, **sizes)
        network.roi_heads.box_predictor.cls_score.bias.data[1] = 20
        network.roi_heads.mask_predictor.mask_fcn_logits.bias.data[1] = 5
        return network

    monkeypatch.setattr(detection, "maskrcnn_resnet50_fpn", small_and_sure)
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    exec(EXAMPLES[name], names)
    results = [names[name] for name in ("seen", "grasps", "forecast") if name in names]
    results += [names["report"].grasps] if "report" in names else []
    assert all(results) if results else any(tmp_path.iterdir())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
