"""The distance D: one minus the mean over parts of the per-part cosine, which is OpenGait's `cos` metric."""

from __future__ import annotations

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor


def with_parts(embeddings: Tensor) -> Tensor:
    """[n, c, p]. A flat embedding [n, c] is one part."""
    return embeddings.reshape(*embeddings.shape[:2], embeddings.shape[2:].numel())


def unit_parts(embeddings: Tensor) -> Tensor:
    """[n, c] or [n, c, p] to float32 [n, c, p] with every part of length one."""
    return F.normalize(with_parts(embeddings.float()), dim=1)


def unit_rows(embeddings: Tensor) -> Tensor:
    """Rows whose dot product is 1 - D."""
    parts = unit_parts(embeddings)
    return parts.flatten(1) * parts.shape[2] ** -0.5


def checked(embeddings: Any, views: Any) -> tuple[Tensor, Tensor]:
    """Embeddings and views as tensors; views in [0, 360), and NaN where unknown."""
    embeddings = torch.as_tensor(embeddings).detach()
    views = torch.as_tensor(views, dtype=torch.float64).cpu()
    if embeddings.ndim not in (2, 3) or views.shape != embeddings.shape[:1]:
        raise ValueError(
            "Expected embeddings [n, c] or [n, c, p] and views [n], "
            f"but got {list(embeddings.shape)} and {list(views.shape)}."
        )
    broken = ~embeddings.flatten(1).sum(1, dtype=torch.float32).isfinite()
    if broken.any():
        raise ValueError(f"Embeddings are not finite in rows {broken.nonzero()[:10, 0].tolist()}.")
    return embeddings, views % 360
