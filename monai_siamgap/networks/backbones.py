"""Any 2-D network of MONAI's or timm's as a trunk."""

import math
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from monai.networks import nets
from torch import nn

from monai_siamgap.errors import UserError

_MAX_STAGES = 4
_MONAI: dict[str, Callable[..., nn.Module]] = {
    **{f"efficientnet-b{size}": partial(nets.EfficientNetBN, f"efficientnet-b{size}") for size in range(9)},
    **{
        f"densenet{depth}": partial(getattr(nets, f"DenseNet{depth}"), out_channels=1) for depth in (121, 169, 201, 264)
    },
    **{name.lower(): getattr(nets, name) for name in ("SEResNet50", "SEResNet101", "SEResNet152", "SENet154")},
    **{name.lower(): getattr(nets, name) for name in ("SEResNext50", "SEResNext101")},
}


def named_backbone(name: str, pretrained: str | bool | None, resolution: int) -> nn.Module:
    """One of MONAI's classifiers, or else a model of timm's, whose name may start with ``timm/``.

    Raises:
        UserError: if there is none of this name, or its weights cannot be had.
    """
    try:
        if name in _MONAI and isinstance(pretrained, str):
            raise ValueError("MONAI's networks take only true or false for pretrained")
        if name in _MONAI:
            return _MONAI[name](spatial_dims=2, in_channels=3 if pretrained else 1, pretrained=bool(pretrained))
        return _from_timm(name.removeprefix("timm/"), pretrained, resolution)
    except (ImportError, OSError, RuntimeError, ValueError) as error:
        raise UserError(
            f"trunk must be paper, efficientnetv2_s, a ResNet, one of MONAI's ({', '.join(_MONAI)}) or, with timm "
            f"installed, one of timm's; {name!r} gave: {str(error).splitlines()[0]}"
        ) from error


def _from_timm(name: str, pretrained: str | bool | None, resolution: int) -> nn.Module:
    import timm

    options: dict[str, Any] = {"pretrained": bool(pretrained), "in_chans": 1, "features_only": True}
    if getattr(timm.get_pretrained_cfg(name), "fixed_input_size", False):
        options["img_size"] = resolution
    if isinstance(pretrained, str):
        options["pretrained_cfg_overlay"] = {"hf_hub_id": pretrained}
    return timm.create_model(name, **options)


class Backbone(nn.Module):
    """Makes a network give the maps of its last four stages, for ``[N, 1, H, W]`` images.

    A network that returns a list of maps names its stages itself. In any other, a stage ends with the last map of
    each size. A trial run finds them.

    Args:
        network: takes one channel, or several, which then all get the image.
        resolution: the side of the trial's images.

    Raises:
        UserError: if the trial fails.
    """

    def __init__(self, network: nn.Module, resolution: int) -> None:
        super().__init__()
        self.network = network
        self.colours = next((it.in_channels for it in network.modules() if isinstance(it, nn.Conv2d)), 1)
        self.ends = [name for name, layer in network.named_modules() if "Pad" not in type(layer).__name__]
        resolution = max(resolution, 64)  # so that a stride of 32 still leaves a map
        trial = torch.zeros(2, 1, resolution, resolution)
        try:
            self.eval()
            seen = [(call, maps.shape[2]) for call, maps in self._run(trial)[1].items() if min(maps.shape[2:]) > 1]
            last = {round(math.log2(resolution / side)): call for call, side in seen}
            self.calls = [last[halvings] for halvings in sorted(last)][-_MAX_STAGES:]
            self.ends = sorted({name for name, _ in self.calls})
            with torch.enable_grad():
                stages = self(trial)
                self.layers_before = [self._layers_before(maps) for maps in stages]
        except (RuntimeError, ValueError, AssertionError, TypeError) as error:
            raise UserError(f"the trunk must take {resolution}-px images in 2-D, and give maps: {error}") from error
        used = {name for names in self.layers_before for name in names}
        for name, layer in self.named_modules():  # a classifier's head learns nothing, and would stall several devices
            for parameter in layer.parameters(recurse=False):
                parameter.requires_grad_(name in used)
        self.channels = [maps.shape[1] for maps in stages]
        self.strides = [round(resolution / maps.shape[2]) for maps in stages]
        self.train()

    def forward(self, images: torch.Tensor) -> list[torch.Tensor]:
        output, seen = self._run(images)
        if not isinstance(output, list | tuple) or not all(map(_is_map, output)):
            return [seen[call] for call in self.calls]
        is_last = getattr(self.network, "output_fmt", "") == "NHWC"
        return [maps.movedim(3, 1) if is_last else maps for maps in output[-_MAX_STAGES:]]

    def _layers_before(self, maps: torch.Tensor) -> list[str]:
        """The names of the layers on whose own weights some maps depend."""
        self.zero_grad()
        maps.sum().backward(retain_graph=True)
        names = [name.rpartition(".")[0] for name, it in self.named_parameters() if it.grad is not None]
        self.zero_grad()
        return list(dict.fromkeys(names))

    def _run(self, images: torch.Tensor) -> tuple[Any, dict[tuple[str, int], torch.Tensor]]:
        """The network's output, and the maps that the layers in ``ends`` gave, by name and number of the call."""
        seen, calls = {}, Counter[str]()

        def keep(name: str, _: nn.Module, __: Any, maps: Any) -> None:
            calls[name] += 1
            if _is_map(maps):
                seen[name, calls[name]] = maps

        with ExitStack() as hooks:
            for name in self.ends:
                hooks.enter_context(self.network.get_submodule(name).register_forward_hook(partial(keep, name)))
            return self.network(images.expand(-1, self.colours, -1, -1)), seen


def _is_map(output: Any) -> bool:
    return isinstance(output, torch.Tensor) and output.ndim == 4
