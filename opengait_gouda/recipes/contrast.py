"""The fast recipe's losses."""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor

from ..method.angles import view_gap
from ..method.similarity import unit_parts, unit_rows

SMOOTHING = 0.1  # About the share of the people's stretches that are somebody else's.
VIEW_WIDTH = 25  # Degrees over which two views stop looking alike.


def part_contrast(embeddings: Tensor, positive: Tensor, negative: Tensor, temperature: float) -> Tensor:
    """InfoNCE on each part: every positive pair against the anchor's negatives. The masks are [n, n]."""
    parts = unit_parts(embeddings).permute(2, 0, 1)
    logits = parts @ parts.mT / temperature
    rivals = logits.masked_fill(~negative, -1e4).logsumexp(-1, keepdim=True)
    per_pair = F.softplus(rivals - logits).mean(0)
    per_anchor = (per_pair * positive).sum(1) / positive.sum(1).clamp(min=1)
    return per_anchor.mean()


def centre_entropy(embeddings: Tensor, person: Tensor, centres: Tensor, temperature: float) -> Tensor:
    """Cross-entropy on each part against all people's centres [k, c, p], which a small batch cannot all show.

    A clip whose `person` has no centre takes no part.
    """
    if not len(centres):
        return embeddings.new_zeros(())
    logits = torch.einsum("ncp,kcp->nkp", unit_parts(embeddings), unit_parts(centres)) / temperature
    known = person < len(centres)
    wanted = (person * known)[:, None].expand(-1, logits.shape[2])
    entropy = F.cross_entropy(logits, wanted, reduction="none", label_smoothing=SMOOTHING)
    return (entropy.mean(1) * known).mean()


def view_bias(embeddings: Tensor, views: Tensor, strangers: Tensor) -> Tensor:
    """How much more alike strangers are for sharing a view: the slope of similarity on closeness of views.

    It needs no match at all, so it carries a target on which few are found. `strangers` is a mask [n, n].
    """
    rows = unit_rows(embeddings)
    close = torch.exp(-((view_gap(views[:, None], views) / VIEW_WIDTH) ** 2))
    mean_closeness = (close * strangers).sum() / strangers.sum().clamp(min=1)
    centred = (close - mean_closeness) * strangers
    return (rows @ rows.T * centred).sum() / centred.square().sum().clamp(min=1)
