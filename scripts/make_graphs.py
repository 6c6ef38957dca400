"""Store the ONNX graphs of the shipped architectures in the package: python -m scripts.make_graphs

Run it when their layers change. New weights need no new graphs.
"""

from collections.abc import Iterator
from pathlib import Path

import torch
from torch import nn

from monai_siamgap import Bundle
from monai_siamgap.anatomy.locator_nets import EXAMINER_WINDOW, SCOUT_WINDOW, LocatorNets
from monai_siamgap.anatomy.margin_net import MarginNet, joint_windows
from monai_siamgap.anatomy.rim_net import COLUMNS, ROWS, RimNet
from monai_siamgap.compute.graphs import STORED, export, stored_path
from monai_siamgap.compute.winograd_layers import with_winograd
from monai_siamgap.networks.weights import fold_batch_norm
from monai_siamgap.transforms.polarity import PolarityNet, sketch


def shipped_layers() -> Iterator[tuple[nn.Module, torch.Tensor]]:
    """Each stack of layers that grading runs in ONNX Runtime, with an input."""
    locator, grader = fold_batch_norm(LocatorNets()), fold_batch_norm(Bundle().network())
    crop = torch.rand(1, 1, 299, 299)
    yield locator.scout.layers, torch.zeros(1, 1, *SCOUT_WINDOW)
    yield locator.examiner.trunk, torch.zeros(1, 1, *EXAMINER_WINDOW)
    yield MarginNet().unet.eval(), joint_windows(crop)
    yield RimNet().unet.eval(), torch.zeros(2, 2, ROWS, COLUMNS)
    yield nn.Sequential(*PolarityNet()), sketch(crop)
    patch = torch.zeros(1, 1, grader.resolution, grader.resolution)
    maps = grader.forward_intermediates(torch.zeros(1, 1, 128, 128))
    yield from zip(grader.stages, [patch, *maps[:-1]], strict=True)


@torch.no_grad()
def shipped_graphs() -> dict[Path, bytes]:
    """A new export of each, by the path that it belongs at."""
    stacks = [(with_winograd(layers, example)[0], example) for layers, example in shipped_layers()]
    return {stored_path(layers): export(layers, example) for layers, example in stacks}


if __name__ == "__main__":
    graphs = shipped_graphs()
    for path in STORED.iterdir():
        path.unlink()
    for path, graph in graphs.items():
        path.write_bytes(graph)
