"""Solving the last layer: linear discriminant analysis of its input, with the source's layer as a prior.

For each part, the new weights span the directions in which people differ most, for how much one person varies in them.
With no match at all, the solution is the source's layer less the directions in which views differ.
"""

from __future__ import annotations

from functools import cached_property

import torch
from torch import Tensor

from ...engine.features import Features
from ...method.angles import view_bins
from .statistics import chunks, class_means, covariance, mean_variance, renumbered, scatter, shrunk, without_loners

SHRINKAGE = 0.005  # Only to keep directions of mere rounding out. The prior does the regularising.
OCCLUSION_WEIGHT = 0.04  # More gains on coats, but costs where people wear none.
# People found cannot fill all of the layer's outputs, so the source's directions count too: with this weight, and as
# this many more sequences of each person, since two or three say little about somebody.
SOURCE_WEIGHT, SOURCE_SEQUENCES = 0.1, 6
NOISE_RATIO = 0.35  # A direction in which people differ by this share of one person's variance counts half.
PRIOR_SHRINKAGE = 1.0  # A target with fewer sequences than inputs would leave directions that seem free of noise.
PRIOR_WITHIN = 0.15  # The share of a trained layer's output variance that lies within one person.


class Discriminant:
    """The statistics of the first `count` stretches, which serve for any guess at who is who."""

    def __init__(self, features: Features, views: Tensor, count: int, source: Tensor) -> None:
        assert features.layer is not None
        self.inputs, self.bins = features.inputs[:count], renumbered(view_bins(views[:count]))
        self.source, self.offset, self.sharing = source, features.offset(), features.layer.sharing()
        self.view_means, view_sizes = class_means(self.inputs, self.bins)
        view_shares = view_sizes / count
        self.mean = torch.einsum("v,vpi->pi", view_shares, self.view_means)

        # Parts that share their weights are solved as one, and the gaps between their means are one more nuisance.
        part_gaps = self.mean - self._pooled(self.mean)
        view_gaps = (self.view_means - self.mean) * view_shares.sqrt()[:, None, None]
        self.between_views = self._pooled(scatter([view_gaps, part_gaps[None]]))
        self.scatter = self._pooled(scatter(self._centred(some) for some in chunks(count)))
        self.total = self.scatter / max(1, count - len(view_sizes))
        painted = features.occluded.float() - features.inputs[features.occluded_index].float()
        self.by_painting = self._pooled(covariance(painted))
        self.prior_within, self.prior_between = _implied_by(source, self.total)

    def solve(self, person: Tensor, trained: Tensor | None = None) -> Tensor:
        """Weights [p, width, c]. `person` is negative for a stretch that is nobody's.

        Training leaves a person's sequences closer than a stranger's would be, which misleads the solution. So with
        `trained` weights, the result is halfway between the two.
        """
        within, between, sizes = self._within_and_between(without_loners(person[: len(self.inputs)]))
        # A covariance needs about as many pairs as it has dimensions before it is worth as much as the prior.
        pairs, width = float((sizes - 1).sum()), self.inputs.shape[2]
        within = torch.lerp(within, self.prior_within, width / (width + pairs))
        source_weight = SOURCE_WEIGHT + SOURCE_SEQUENCES * len(sizes) / max(1.0, float(sizes.sum()))

        noise = within + self.between_views + OCCLUSION_WEIGHT * self.by_painting
        outputs = self.source.shape[2]
        rank = len(sizes) * int(self.sharing.bincount().max()) + outputs
        ratios, directions = _discriminants(between + source_weight * self.prior_between, noise, rank)
        ratios = ratios[:, None, -outputs:].clamp(min=0)
        reliability = ratios / (ratios + NOISE_RATIO)
        weight = directions[..., -outputs:] * reliability.sqrt()

        if trained is None:
            weight = self._turned_to(self.source, weight)
            weight = weight * _ratio(self.source.norm(dim=(1, 2)), weight.norm(dim=(1, 2)))
        else:
            weight = self._turned_to(trained, weight)
            weight = (trained + weight * _ratio(self._spread(trained), self._spread(weight))) / 2
        return self._without_mean(weight)[self.sharing]

    def _within_and_between(self, person: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The covariances within and between people, and each person's number of stretches."""
        known = person >= 0
        sizes = person[known].bincount().float()
        means = torch.zeros(len(sizes), *self.inputs.shape[1:])
        for some in chunks(len(person)):
            means.index_add_(0, person[some][known[some]], self._centred(some)[known[some]])
        means /= sizes[:, None, None]

        between = self._pooled(scatter([means * sizes.sqrt()[:, None, None]]))
        of_nobody = self._pooled(scatter(self._centred(some)[~known[some]] for some in chunks(len(person))))
        within = (self.scatter - between - of_nobody) / max(1.0, float((sizes - 1).sum()))
        return within, between / len(person), sizes

    def _turned_to(self, reference: Tensor, weight: Tensor) -> Tensor:
        """The rotation of the weights whose outputs are nearest the reference's. It changes no cosine."""
        left, _, right = torch.linalg.svd(weight.mT @ self.total @ reference, full_matrices=False)
        return weight @ left @ right

    def _spread(self, weight: Tensor) -> Tensor:
        """The standard deviation of each part's output."""
        return (self.total @ weight * weight).sum((1, 2)).clamp(min=0).sqrt()

    def _without_mean(self, weight: Tensor) -> Tensor:
        """Centre the output."""
        mean, offset = self._pooled(self.mean)[:, None], self._pooled(self.offset)[:, None]
        return weight - self._constant @ (mean @ weight + offset)

    @cached_property
    def _constant(self) -> Tensor:
        """OpenGait's layers have no bias, so the input's steadiest direction stands in for one."""
        mean = self._pooled(self.mean)[..., None]
        steady = torch.cholesky_solve(mean, torch.linalg.cholesky(shrunk(self.total + self.between_views, SHRINKAGE)))
        return steady / (1 + mean.mT @ steady)  # By least squares, the input times this is 1.

    def _centred(self, some: slice) -> Tensor:
        return self.inputs[some].float() - self.view_means[self.bins[some]]

    def _pooled(self, of_parts: Tensor) -> Tensor:
        if len(self.sharing.unique()) == len(self.sharing):
            return of_parts
        return class_means(of_parts, self.sharing)[0][self.sharing]


def _discriminants(signal: Tensor, noise: Tensor, rank: int) -> tuple[Tensor, Tensor]:
    """Ratios of signal to noise, rising, and their directions, each with a noise of one.

    A few people span few directions. Searching only that span, of at most `rank`, is exact and many times faster.
    """
    width = signal.shape[-1]
    root = torch.linalg.cholesky(shrunk(noise, SHRINKAGE))
    span = torch.eye(width)
    if rank < width:
        mixtures = signal @ torch.randn(width, rank, generator=torch.Generator().manual_seed(0))
        span = torch.linalg.qr(torch.linalg.solve_triangular(root, mixtures, upper=False)).Q
    whitening = torch.linalg.solve_triangular(root.mT, span, upper=True)
    ratios, directions = torch.linalg.eigh(whitening.mT @ signal @ whitening)
    return ratios, whitening @ directions


def _implied_by(source: Tensor, total: Tensor) -> tuple[Tensor, Tensor]:
    """Covariances within and between people for which the source's layer would be the solution.

    People differ only in what that layer passes on, and one person varies equally in all of its outputs.
    """
    total = shrunk(total, PRIOR_SHRINKAGE).div_(1 + PRIOR_SHRINKAGE)
    passed = total @ source
    outputs = source.mT @ passed
    explaining = passed @ torch.linalg.pinv(outputs, hermitian=True)  # The input that an output stands for.
    between = explaining @ passed.mT
    within_outputs = PRIOR_WITHIN * mean_variance(outputs)[:, None, None]
    return total - between + (within_outputs * explaining) @ explaining.mT, between


def _ratio(wanted: Tensor, present: Tensor) -> Tensor:
    """For each part, as [p, 1, 1]. A part that gives nothing stays so."""
    return (wanted / present).nan_to_num(0, 0, 0)[:, None, None]
