"""The `live` network as two graphs: run by torch, or exported to ONNX and checked against it."""

import logging
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from onnxscript import optimizer
from torch import Tensor, nn
from torch.export import Dim

from surehand.datasets.distractors import draw_ground
from surehand.errors import SurehandError
from surehand.inference.config import HEADS_FILE, TRUNK_FILE
from surehand.inference.live_engine import Graph
from surehand.inference.noise import dropout_noise
from surehand.inference.onnx_graph import OnnxGraph
from surehand.inference.proposals import propose
from surehand.network.live.kernels import any_size_kernels
from surehand.network.live.model import LiveNetwork, Maps, Trunk
from surehand.utils.arrays import Pixels

OPSET, IR_VERSION = 18, 9  # old enough for every ONNX Runtime that surehand accepts
TOLERANCE = 5e-3


class _ScoringTrunk(nn.Module):
    """The trunk with a score for each cell in place of its class logits, and the guards' maps."""

    def __init__(self, trunk: Trunk) -> None:
        super().__init__()
        self.trunk = trunk

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        dense, maps = self.trunk(image)
        guards = (
            dense.person.sigmoid(),
            dense.any_part.sigmoid(),
            self.trunk.cell_distances(maps.deep),
        )
        return dense.class_logits.amax(1).sigmoid(), *maps, *guards


def torch_graphs(network: LiveNetwork) -> tuple[Graph, Graph]:
    """The trunk and the heads as functions of arrays, like their ONNX exports."""
    device = next(network.parameters()).device

    def graph(module: nn.Module) -> Graph:
        @torch.no_grad()
        def run(*arrays: Any) -> list[Any]:
            with any_size_kernels(device):
                outputs = module(*(torch.tensor(array, device=device) for array in arrays))
            return [output.contiguous().cpu().numpy() for output in outputs]

        return run

    return graph(_ScoringTrunk(network.trunk)), graph(network.heads)


def export(network: LiveNetwork, folder: Path) -> float:
    """Writes both graphs of a CPU network, checks them, and gives their largest gap to torch."""
    trunk = _ScoringTrunk(network.trunk).eval()
    image = torch.zeros(1, 96, 128, 3, dtype=torch.uint8)
    with torch.no_grad():
        cell_boxes, *others = (output.contiguous() for output in trunk(image)[1:5])
    maps = cell_boxes[:, :4].clone(), *others
    boxes = torch.tensor([[8.0, 8, 40, 60]]).repeat(3, 2)
    noise = torch.from_numpy(dropout_noise(np.random.default_rng(0), 5, 0.5))
    free = Dim.DYNAMIC
    _write(
        trunk,
        {"image": (image, {1: free, 2: free})},
        ["scores", *Maps._fields, "person", "any_part", "distances"],
        folder / TRUNK_FILE,
    )
    named_maps = zip(Maps._fields, maps, strict=True)
    _write(
        network.heads,
        {name: (values, {2: free, 3: free}) for name, values in named_maps}
        | {"boxes": (boxes, {0: free}), "noise": (noise, {0: free})},
        ["windows", "class_probs", "masks", "distances"],
        folder / HEADS_FILE,
    )
    return check_export(network, folder, draw_ground((224, 320), np.random.default_rng(0)))


def _write(
    module: nn.Module, inputs: dict[str, tuple[Tensor, Any]], outputs: list[str], path: Path
) -> None:
    examples, free_axes = zip(*inputs.values(), strict=True)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        program = torch.onnx.export(
            module,
            examples,
            input_names=list(inputs),
            output_names=outputs,
            dynamic_shapes=free_axes,
            opset_version=OPSET,
            optimize=False,  # it would fold batch norm into the weights, which then need 32 bits
            verbose=False,
        )
    assert program is not None
    optimizer.fold_constants(program.model)
    optimizer.remove_unused_nodes(program.model)
    model = program.model_proto
    model.ir_version = IR_VERSION
    graph = model.graph
    for described in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        del described.metadata_props[:]  # stack traces, with paths of the exporting machine
    del graph.value_info[:]
    _halve_weights(graph)
    onnx.save(model, path)


def _halve_weights(graph: onnx.GraphProto) -> None:
    """Stores in 16 bits the weights that fit exactly. The runtime widens them again on loading."""
    for weights in graph.initializer:
        values, name = numpy_helper.to_array(weights), weights.name
        if values.dtype == np.float32 and values.ndim > 1 and (values.astype("f2") == values).all():
            weights.CopyFrom(numpy_helper.from_array(values.astype("f2"), f"{name}.half"))
            cast = helper.make_node("Cast", [weights.name], [name], to=onnx.TensorProto.FLOAT)
            graph.node.insert(0, cast)


def check_export(network: LiveNetwork, folder: Path, picture: Pixels) -> float:
    """Compares the engines on a picture and on a blank frame, at sizes the export never saw."""
    trunks, heads = zip(
        torch_graphs(network),
        (OnnxGraph(folder / TRUNK_FILE), OnnxGraph(folder / HEADS_FILE)),
        strict=True,
    )
    height, width = (side // 32 * 32 for side in picture.shape[:2])
    gaps = []
    for image, samples in ((np.zeros((160, 64, 3), np.uint8), 1), (picture[:height, :width], 8)):
        expected, actual = (trunk(image[None]) for trunk in trunks)
        scores, cell_boxes, *others = expected[:5]
        boxes, _ = propose(scores[0], cell_boxes[0], -1, limit=samples)
        maps = cell_boxes[:, :4].copy(), *others
        noise = dropout_noise(np.random.default_rng(0), samples, network.dropout_rate)
        answers = [run(*maps, boxes, noise) for run in heads]
        for wanted, got in zip([*expected, *answers[0]], [*actual, *answers[1]], strict=True):
            gaps.append(abs(wanted - got).max() / max(abs(wanted).max(), 1))
    if not np.max(gaps) <= TOLERANCE:
        raise SurehandError(
            f"The ONNX export differs from torch by {np.max(gaps):.2g}. Upgrade onnxruntime and "
            "onnxscript, then train again with `resume=True`."
        )
    _, class_probs, masks, _ = answers[1]
    if network.dropout_rate and not (np.ptp(class_probs, 1).any() and np.ptp(masks, 1).any()):
        raise SurehandError("The ONNX export gives the same answer for every dropout sample.")
    return float(np.max(gaps))
