"""A timm network, up to its last map of features."""

import logging
from typing import Any

import torch
from torch import Tensor, nn

from slr import extras
from slr.errors import SlrError


class Backbone(nn.Module):
    """Takes (N, 3, H, W) RGB pictures with values from 0 to 1 to (N, size, h, w)."""

    def __init__(self, name: str) -> None:
        super().__init__()
        # timm would fetch a name such as hf-hub:..., and a saved model must not cause that.
        if ":" in name or not extras.load("timm").is_model(name):
            raise ValueError(f"unknown backbone {name!r}; give a timm name, as resnet18.a1_in1k")
        self.name = name
        try:
            self.body = self.create()
        except (RuntimeError, TypeError, AssertionError, IndexError) as error:
            raise ValueError(f"cannot use the backbone {name!r}: {error}") from None
        self.size: int = self.body.feature_info.channels()[-1]
        for key in ("mean", "std"):
            self.register_buffer(key, torch.tensor(self.body.pretrained_cfg[key]).view(-1, 1, 1))

    def create(self, **options: Any) -> Any:
        create = extras.load("timm").create_model
        return create(self.name, features_only=True, out_indices=(-1,), **options)

    def start(self, side: int, *, pretrained: bool, count: int = 1) -> None:
        """Check that it reads `count` pictures of this side, and download its weights if wanted."""
        try:
            with torch.no_grad():
                self.eval()(torch.zeros(count, 3, side, side))
        except (AssertionError, RuntimeError) as error:
            raise SlrError(f"{self.name} cannot read pictures of side {side}: {error}") from None
        if pretrained:
            # It warns of the classifier's weights, which are left out on purpose.
            logging.getLogger("timm.models._builder").setLevel(logging.ERROR)
            overlay = {"file": self._download()}
            published = self.create(pretrained=True, pretrained_cfg_overlay=overlay)
            self.body.load_state_dict(published.state_dict())

    def _download(self) -> str:
        """Only safetensors: left to itself, timm falls back on pickles."""
        if not (repository := self.body.pretrained_cfg.get("hf_hub_id")):
            raise SlrError(f"{self.name} has no weights on the Hugging Face hub")
        hub, file = extras.load("huggingface_hub"), "model.safetensors"
        if isinstance(cached := hub.try_to_load_from_cache(repository, file), str):
            return cached  # without asking the hub again for each fold or combination
        try:
            return str(hub.hf_hub_download(repository, file))
        except Exception as error:  # its HTTP library's errors share no other base
            cause = str(error).strip().partition("\n")[0]
            raise SlrError(
                f"cannot download {repository} ({cause}); choose another --backbone, "
                "or train from scratch with --set pretrained=false"
            ) from None

    def forward(self, pictures: Tensor) -> Tensor:
        x = (pictures - self.get_buffer("mean")) / self.get_buffer("std")
        maps: Tensor = self.body(x.contiguous(memory_format=torch.channels_last))[-1]
        return maps.movedim(-1, 1) if getattr(self.body, "output_fmt", "") == "NHWC" else maps
