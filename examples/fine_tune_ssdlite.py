"""Fine-tunes torchvision's SSDLite on your own objects, as the forecasting paper did on its sign.

    python examples/fine_tune_ssdlite.py DATA/_annotations.coco.json sign.pt
    surehand forecast collect DATA --detector ssdlite --weights sign.pt --out table.csv

Every box in the COCO file counts as one class, which the detector names "1".
"""

from argparse import ArgumentParser
from pathlib import Path

import torch
from torchvision.datasets import CocoDetection, wrap_dataset_for_transforms_v2
from torchvision.models.detection import ssdlite320_mobilenet_v3_large
from torchvision.transforms import v2


def fine_tune(labels: Path, epochs: int, pretrained: bool) -> torch.nn.Module:
    network = ssdlite320_mobilenet_v3_large(weights_backbone=None, num_classes=2)
    if pretrained:  # all of the COCO detector but its class layers
        stock = ssdlite320_mobilenet_v3_large(weights="DEFAULT").state_dict()
        shared = {name: each for name, each in stock.items() if "classification" not in name}
        network.load_state_dict(shared, strict=False)
    prepare = v2.Compose([v2.ToImage(), v2.RandomHorizontalFlip(), v2.ToDtype(torch.float32, True)])
    photos = CocoDetection(labels.parent, labels, transforms=prepare)
    photos.ids = [each for each in photos.ids if photos.coco.getAnnIds(each)]
    batches = torch.utils.data.DataLoader(
        wrap_dataset_for_transforms_v2(photos),
        batch_size=min(8, len(photos)),
        shuffle=True,
        drop_last=True,  # batch norm cannot learn from a lone photo
        collate_fn=list,
    )
    optimiser = torch.optim.AdamW(network.parameters(), 1e-3)
    for epoch in range(epochs):
        for batch in batches:
            images, targets = zip(*batch, strict=True)
            targets = [each | {"labels": torch.ones_like(each["labels"])} for each in targets]
            loss = sum(network(list(images), targets).values())
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
        print(f"Epoch {epoch + 1}: loss {loss.item():.3f}")
    return network


if __name__ == "__main__":
    parser = ArgumentParser(description="Fine-tunes SSDLite on the boxes of a COCO file.")
    parser.add_argument("labels", type=Path, help="a COCO file, beside its photos")
    parser.add_argument("out", type=Path, help="the weights file to write")
    parser.add_argument("--epochs", type=int, default=30)
    parser.add_argument("--from-scratch", action="store_true", help="do not download COCO weights")
    arguments = parser.parse_args()
    if arguments.out.exists():
        parser.error(f"{arguments.out} exists")
    trained = fine_tune(arguments.labels, arguments.epochs, not arguments.from_scratch)
    torch.save(trained.state_dict(), arguments.out)
