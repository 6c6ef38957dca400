"""Starting a trunk from weights that were trained elsewhere."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
from torch import nn

from monai_siamgap.errors import UserError


@contextmanager
def imagenet_weights(source: str) -> Iterator[dict[str, torch.Tensor]]:
    """Give the ``model.safetensors`` of a folder or a Hugging Face model, for one channel, to be loaded in the block.

    Raises:
        UserError: if it cannot be had, or does not fit.
    """
    # Grading needs neither, and should not wait for them to load.
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    name = "model.safetensors"
    try:
        state = load_file(Path(source, name) if Path(source).is_dir() else hf_hub_download(source, name))
        for first in state.keys() & {"conv1.weight", "conv_stem.weight"}:
            state[first] = state[first].sum(1, keepdim=True)  # grey is equal in all three colours
        yield state
    except (OSError, ValueError, KeyError, RuntimeError) as error:
        raise UserError(
            f"pretrained must be a folder or a Hugging Face model whose {name} fits the trunk; "
            f"{source!r} gave: {str(error).splitlines()[0]}"
        ) from error


def load_first(stages: Iterable[nn.Module], tensors: Iterable[torch.Tensor]) -> None:
    """Fill stages with the first tensors of a network that starts with the same layers.

    Raises:
        RuntimeError: if it does not.
    """
    layers = nn.ModuleList(stages)
    layers.load_state_dict(dict(zip(layers.state_dict(), tensors, strict=False)))
