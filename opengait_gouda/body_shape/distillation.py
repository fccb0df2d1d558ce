"""The losses of Table 5, between a batch of inferred shapes and their priors, both [n, d]."""

from __future__ import annotations

import torch.nn.functional as F
from torch import Tensor, nn


def l2(student: Tensor, teacher: Tensor) -> Tensor:
    """Ba and Caruana, 2014: half the squared distance. A hint (Romero et al., 2015) is this after a learnt map."""
    return (student - teacher).square().sum(1).mean() / 2


def crd(student: Tensor, teacher: Tensor, labels: Tensor, temperature: float = 0.1) -> Tensor:
    """Tian et al., 2020: a critic tells a sample's own prior from N others, here those of other people in the batch."""
    logits = F.normalize(student) @ F.normalize(teacher).T / temperature
    others = labels[:, None] != labels
    # The critic is r / (r + N), where r is exp(logit) over its mean in the batch.
    odds = logits - logits.detach().exp().mean().log() - others.sum(1, keepdim=True).clamp(min=1).log()
    return (F.softplus(-odds.diagonal()) + (F.softplus(odds) * others).sum(1)).mean()


def rkd(student: Tensor, teacher: Tensor) -> Tensor:
    """Park et al., 2019: Huber loss on the batch's distances over their mean, and twice that on its angles."""

    def relations(points: Tensor) -> tuple[Tensor, Tensor]:
        offsets = points[None] - points[:, None]
        distances = (offsets.square().sum(2) + 1e-12).sqrt()
        directions = offsets / distances[..., None].clamp(min=1e-3)
        mean = distances.sum() / max(len(points) * (len(points) - 1), 1)
        return distances / mean.clamp(min=1e-3), directions @ directions.mT

    distance, angle = (F.huber_loss(ours, theirs) for ours, theirs in zip(relations(student), relations(teacher)))
    return distance + 2 * angle


def nst(student: Tensor, teacher: Tensor) -> Tensor:
    """Huang and Wang, 2017: squared MMD between neurons' patterns over the batch, with kernel (x.y)^2."""
    ours, theirs = F.normalize(student, dim=0), F.normalize(teacher, dim=0)
    return (ours.T @ ours).square().mean() + (theirs.T @ theirs).square().mean() - 2 * (ours.T @ theirs).square().mean()


class Distillation(nn.Module):
    """It has every loss's layers, so that a checkpoint loads whichever one trained it."""

    def __init__(self, kind: str, betas: int) -> None:
        super().__init__()
        self.kind = kind
        self.student, self.teacher, self.hint = (
            nn.Linear(betas, 128),
            nn.Linear(betas, 128),
            nn.Linear(betas, betas),
        )

    def forward(self, shape: Tensor, prior: Tensor, labels: Tensor) -> Tensor:
        if self.kind == "crd":
            return crd(self.student(shape), self.teacher(prior), labels)
        if self.kind == "hint":
            return l2(self.hint(shape), prior)
        return {"l2": l2, "rkd": rkd, "nst": nst}[self.kind](shape, prior)
