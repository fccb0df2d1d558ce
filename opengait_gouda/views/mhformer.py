"""The paper's route (section 3.1): lift 2D keypoints with MHFormer (Li et al., CVPR 2022), then take the yaw.

The network is evaluated straight from the authors' checkpoint, whose tensors give its sizes.
"""

from __future__ import annotations

import hashlib
import itertools
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..data.pickles import read_checkpoint
from ..errors import GoudaError
from .estimate import Estimate
from .keypoints import HIPS, SHOULDERS, reliable
from .pose3d import H36M, from_limbs

_MIRROR = [0, 4, 5, 6, 1, 2, 3, 7, 8, 9, 10, 14, 15, 16, 11, 12, 13]
_TRUNK = 0.24  # About a Human3.6M actor's, in a picture two units wide.
_THREE = (1, 2, 3)


class MHFormer:
    """Joints [n, window, 17, 2] to [n, window, 17, 3], for a window of 27, 81 or 351 frames."""

    def __init__(self, checkpoint: str | Path, device: torch.device | str = "cpu") -> None:
        stored = read_checkpoint(_local(str(checkpoint)))
        if not isinstance(stored, dict) or "Transformer_hypothesis.pos_embed_1" not in stored:
            raise GoudaError(f"{checkpoint} is not one of MHFormer's checkpoints.")
        self.weights = {name: value.to(device) for name, value in stored.items()}
        self.window, self.device = len(stored["norm_1.weight"]), device

    @torch.no_grad()
    def __call__(self, joints: Tensor) -> Tensor:
        x, hypotheses = joints.flatten(2).mT, []
        for i in _THREE:  # Multi-hypothesis generation attends over coordinates.
            encoder = f"Transformer_encoder_{i}"
            y = self._norm(f"norm_{i}", x, 1e-5) + self.weights[f"{encoder}.pos_embed"]
            for block in self._blocks(f"{encoder}.blocks"):
                y = y + self._self_attention(f"{block}.attn", self._norm(f"{block}.norm1", y), heads=9)
                y = self._mlp(block, y)
            x = x + self._norm(f"{encoder}.norm", y)
            hypotheses.append(
                self._embed(f"embedding_{i}", x.mT) + self.weights[f"Transformer_hypothesis.pos_embed_{i}"]
            )

        x = torch.cat(hypotheses, -1)
        for block in self._blocks("Transformer_hypothesis.SHR_blocks"):  # Each refines itself over time.
            parts = zip(_THREE, x.chunk(3, -1))
            refined = [
                h + self._self_attention(f"{block}.attn_{i}", self._norm(f"{block}.norm1_{i}", h), 8) for i, h in parts
            ]
            x = self._mlp(block, torch.cat(refined, -1))

        block, hypotheses = "Transformer_hypothesis.CHI_blocks.0", list(x.chunk(3, -1))
        for i in _THREE:  # Then each in turn takes query and key from the other two.
            sources = [hypotheses[j - 1] for j in (*(j for j in _THREE if j != i), i)]
            qkv = [
                self._linear(f"{block}.attn_{i}.linear_{role}", self._norm(f"{block}.norm3_{i}{j}", source))
                for j, role, source in zip(_THREE, "qkv", sources)
            ]
            hypotheses[i - 1] = hypotheses[i - 1] + self._attend(f"{block}.attn_{i}", qkv, 8)
        x = self._norm("Transformer_hypothesis.norm", self._mlp(block, torch.cat(hypotheses, -1)))
        return self._linear("regression.1", self._batch_norm("regression.0", x)).unflatten(-1, (17, 3))

    def lift(self, joints: np.ndarray) -> np.ndarray:
        """[t, 17, 2] to [t, 17, 3], averaged with a mirrored pass.

        Training supervises every frame of a window, so windows are laid end to end, not one on each frame.
        """
        spare = -len(joints) % self.window
        padded = np.pad(joints, [(spare // 2, spare - spare // 2), (0, 0), (0, 0)], mode="edge")
        windows = torch.tensor(padded, dtype=torch.float32, device=self.device).unflatten(0, (-1, self.window))
        lifted = []
        for some_windows in windows.split(8):
            plain, mirror = self(torch.cat([some_windows, _mirrored(some_windows)])).chunk(2)
            lifted.append((plain + _mirrored(mirror)) / 2)
        return torch.cat(lifted).flatten(0, 1)[spare // 2 :][: len(joints)].cpu().numpy()

    def estimate(self, coco: np.ndarray) -> Estimate:
        """Image sizes are seldom stored, so the walker is put mid-picture at a typical size."""
        joints = reliable(coco)
        usable = np.isfinite(joints[:, SHOULDERS + HIPS]).all((1, 2))
        joints = coco[usable, :, :2]
        pelvis = joints[:, HIPS].mean(1, keepdims=True)
        trunk = np.linalg.norm(joints[:, SHOULDERS].mean(1, keepdims=True) - pelvis, axis=-1, keepdims=True)
        if not len(joints) or not trunk.all():
            return Estimate()
        found = from_limbs(self.lift(_as_h36m(np.nan_to_num((joints - pelvis) / trunk * _TRUNK)))[:, H36M])
        return Estimate(found.view, round(found.confidence * float(usable.mean()), 3), found.stretches)

    def _blocks(self, name: str) -> list[str]:
        numbered = (f"{name}.{at}" for at in itertools.count())
        return list(itertools.takewhile(lambda block: f"{block}.norm2.weight" in self.weights, numbered))

    def _linear(self, name: str, x: Tensor) -> Tensor:
        return F.linear(x, self.weights[f"{name}.weight"].flatten(1), self.weights[f"{name}.bias"])

    def _norm(self, name: str, x: Tensor, eps: float = 1e-6) -> Tensor:
        return F.layer_norm(x, x.shape[-1:], self.weights[f"{name}.weight"], self.weights[f"{name}.bias"], eps)

    def _batch_norm(self, name: str, x: Tensor) -> Tensor:
        mean, variance, weight, bias = (
            self.weights[f"{name}.{k}"] for k in ("running_mean", "running_var", "weight", "bias")
        )
        return F.batch_norm(x.mT, mean, variance, weight, bias).mT

    def _embed(self, name: str, x: Tensor) -> Tensor:
        if f"{name}.weight" in self.weights:
            return self._linear(name, x)
        return self._batch_norm(f"{name}.1", self._linear(f"{name}.0", x)).relu()

    def _mlp(self, block: str, x: Tensor) -> Tensor:
        hidden = F.gelu(self._linear(f"{block}.mlp.fc1", self._norm(f"{block}.norm2", x)))
        return x + self._linear(f"{block}.mlp.fc2", hidden)

    def _self_attention(self, name: str, x: Tensor, heads: int) -> Tensor:
        return self._attend(name, list(self._linear(f"{name}.qkv", x).chunk(3, -1)), heads)

    def _attend(self, name: str, qkv: list[Tensor], heads: int) -> Tensor:
        q, k, v = (x.unflatten(-1, (heads, -1)).transpose(1, 2) for x in qkv)
        return self._linear(f"{name}.proj", F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2))


def _mirrored(joints: Tensor) -> Tensor:
    swapped = joints[:, :, _MIRROR]
    swapped[..., 0] *= -1
    return swapped


def _as_h36m(coco: np.ndarray) -> np.ndarray:
    """COCO has no pelvis, spine, thorax or crown; they are placed between the joints that it has."""
    nose, eyes = coco[:, 0], coco[:, 1:3].mean(1)
    collar, pelvis = coco[:, SHOULDERS].mean(1), coco[:, HIPS].mean(1)
    axis = [(collar + pelvis) / 2, collar + (nose - collar) / 3, nose - (nose - collar) / 4, 2 * eyes - nose]
    return np.concatenate(
        [pelvis[:, None], coco[:, [12, 14, 16, 11, 13, 15]], np.stack(axis, 1), coco[:, [5, 7, 9, 6, 8, 10]]],
        1,
    )


def _local(checkpoint: str) -> Path:
    """A URL is downloaded once, into torch.hub's cache."""
    if "://" not in checkpoint:
        return Path(checkpoint).expanduser()
    path = Path(
        torch.hub.get_dir(),
        "checkpoints",
        f"mhformer-{hashlib.sha256(checkpoint.encode()).hexdigest()[:16]}.pth",
    )
    if not path.exists():
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            torch.hub.download_url_to_file(checkpoint, str(path))
        except (OSError, ValueError) as error:
            raise GoudaError(f"Cannot download {checkpoint}: {error}.") from error
    return path
