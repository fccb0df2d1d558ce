"""Equations 2 to 4."""

from __future__ import annotations

from torch import Tensor, nn

from .similarity import unit_rows


def triplet_hinge(anchor: Tensor, positive: Tensor, negative: Tensor, margin: float) -> Tensor:
    """Sum over triplets of [D(a, p) - D(a, n) + m]+. Equation 2; with a~ in place of p, Equation 3."""
    a, p, n = unit_rows(anchor), unit_rows(positive), unit_rows(negative)
    d_ap = 1 - (a * p).sum(1)
    d_an = 1 - (a * n).sum(1)
    return (d_ap - d_an + margin).relu().sum()


class GoudaLoss(nn.Module):
    """Equation 4, in the form of an OpenGait loss: it returns its value and its statistics."""

    def __init__(
        self, margin: float = 0.2, gouda_weight: float = 1.0, ssl_weight: float = 1.0, loss_term_weight: float = 1.0
    ) -> None:
        super().__init__()
        self.margin, self.gouda_weight, self.ssl_weight = margin, gouda_weight, ssl_weight
        self.loss_term_weight = loss_term_weight  # OpenGait's LossAggregator applies it.

    def forward(self, embeddings: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        """`embeddings` is [n, c] or [n, c, p], in groups of four: a, a~, p, n."""
        if len(embeddings) % 4:
            raise ValueError(f"GoudaLoss takes groups of four embeddings (a, a~, p, n), but got {len(embeddings)}.")
        anchor, other_clip, positive, negative = embeddings.unflatten(0, (-1, 4)).unbind(1)
        gouda = self.gouda_weight * triplet_hinge(anchor, positive, negative, self.margin)
        ssl = self.ssl_weight * triplet_hinge(anchor, other_clip, negative, self.margin)
        return gouda + ssl, {"gouda": gouda.detach(), "ssl": ssl.detach()}
