"""Equations 2 to 4, and the two losses of the fast recipe."""

from __future__ import annotations

import torch
from torch import Tensor

from .angles import view_gap
from .similarity import unit_parts, unit_rows


def triplet_hinge(anchor: Tensor, positive: Tensor, negative: Tensor, margin: float) -> Tensor:
    """Sum over triplets of [D(a, p) - D(a, n) + m]+. Equation 2; with a~ in place of p, Equation 3."""
    a, p, n = unit_rows(anchor), unit_rows(positive), unit_rows(negative)
    d_ap, d_an = 1 - (a * p).sum(1), 1 - (a * n).sum(1)
    return (d_ap - d_an + margin).relu().sum()


def gouda_losses(embeddings: Tensor, margin: float) -> dict[str, Tensor]:
    """The two terms of Equation 4, for embeddings in groups of four: a, a~, p, n."""
    anchor, other_clip, positive, negative = embeddings.unflatten(0, (-1, 4)).unbind(1)
    return {
        "gouda": triplet_hinge(anchor, positive, negative, margin),
        "ssl": triplet_hinge(anchor, other_clip, negative, margin),
    }


def part_contrast(embeddings: Tensor, positive: Tensor, negative: Tensor, temperature: float) -> Tensor:
    """InfoNCE on each part: every positive pair against the anchor's negatives. The masks are [n, n]."""
    parts = unit_parts(embeddings).permute(2, 0, 1)
    logits = parts @ parts.mT / temperature
    rivals = logits.masked_fill(~negative, -1e4).logsumexp(-1, keepdim=True)
    per_anchor = (torch.nn.functional.softplus(rivals - logits).mean(0) * positive).sum(1)
    return (per_anchor / positive.sum(1).clamp(min=1)).mean()


def view_bias(embeddings: Tensor, views: Tensor, strangers: Tensor) -> Tensor:
    """How much more alike strangers are for sharing a view: the slope of similarity on closeness of views.

    It needs no match at all, so it carries a target on which few are found. `strangers` is a mask [n, n].
    """
    rows = unit_rows(embeddings)
    close = torch.exp(-((view_gap(views[:, None], views) / 25) ** 2))
    centred = (close - (close * strangers).sum() / strangers.sum().clamp(min=1)) * strangers
    return (rows @ rows.T * centred).sum() / centred.square().sum().clamp(min=1)
