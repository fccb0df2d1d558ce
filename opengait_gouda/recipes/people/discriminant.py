"""Solving the last layer: linear discriminant analysis of its input, with the source's layer as a prior.

For each part, the new weights span the directions in which people differ most, for what one person varies in them.
"""

from __future__ import annotations

import torch
from torch import Tensor

from ...engine.features import Features
from ...method.angles import view_bins
from .statistics import chunks, class_means, covariance, isotropic, renumbered, scatter, whitener

SHRINKAGE = 0.01
PRIOR_PAIRS = 1.0
SOURCE_SEQUENCES = 6
PRIOR_SHRINKAGE = 1.0
PRIOR_WITHIN = 0.15
OCCLUSION_WEIGHT = 0.07
SOURCE_WEIGHT = 0.3  # The people found cannot fill all of the layer's outputs, so its old directions count too.
NOISE_RATIO = 0.5


class Discriminant:
    """The statistics of the first `count` stretches, which serve for any guess at who is who."""

    def __init__(self, features: Features, views: Tensor, count: int, source: Tensor) -> None:
        assert features.layer is not None
        self.inputs, self.bins = features.inputs[:count], renumbered(view_bins(views[:count]))
        self.source, self.offset, self.sharing = source, features.offset(), features.layer.sharing()
        self.view_means, view_sizes = class_means(self.inputs, self.bins)
        self.mean = torch.einsum("v,vpi->pi", view_sizes / count, self.view_means)

        # Parts that share their weights are solved as one, and the gaps between their means are one more nuisance.
        part_gaps = self.mean - self._pooled(self.mean)
        view_gaps = (self.view_means - self.mean) * (view_sizes / count).sqrt()[:, None, None]
        self.between_views = self._pooled(scatter([view_gaps, part_gaps[None]]))
        total = scatter(self._centred(some) for some in chunks(count))
        self.total = self._pooled(total) / max(1, count - len(view_sizes))
        self.by_painting = self._pooled(
            covariance(features.occluded.float() - features.inputs[features.occluded_index].float())
        )

        self.prior_within, self.prior_between = _implied_by(self.source, self.total)

    def solve(self, person: Tensor) -> Tensor:
        """Weights [p, width, c]. `person` is negative for a stretch that is nobody's."""
        within, between, sizes = self._within_and_between(person[: len(self.inputs)])
        pairs, prior_pairs = float((sizes - 1).sum()), PRIOR_PAIRS * self.inputs.shape[2]
        source_weight = SOURCE_WEIGHT + SOURCE_SEQUENCES * len(sizes) / max(1.0, float(sizes.sum()))
        within = torch.lerp(within, self.prior_within, prior_pairs / (prior_pairs + pairs))
        nuisance = within + self.between_views + OCCLUSION_WEIGHT * self.by_painting
        whitening = whitener(nuisance, SHRINKAGE)
        signal = whitening.mT @ (between + source_weight * self.prior_between) @ whitening
        ratios, directions = torch.linalg.eigh(signal)

        outputs = self.source.shape[2]
        ratios = ratios[:, None, -outputs:].clamp(min=0)
        reliability = ratios / (ratios + NOISE_RATIO)
        weight = self._like_source(whitening @ directions[..., -outputs:] * reliability.sqrt())
        return self._without_mean(weight)[self.sharing]

    def _within_and_between(self, person: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The covariances within and between people, and how many independent pairs the first rests on."""
        sizes = person[person >= 0].bincount(minlength=1)
        known = (person >= 0) & (sizes[person] > 1)
        person = torch.where(known, renumbered(torch.where(known, person, person.max() + 1)), -1)
        sizes = person[known].bincount().float()
        means = torch.zeros(len(sizes), *self.inputs.shape[1:])
        for some in chunks(len(person)):
            means.index_add_(0, person[some][known[some]], self._centred(some)[known[some]])
        means /= sizes[:, None, None]

        residuals = (
            self._centred(some)[known[some]] - means[person[some][known[some]]] for some in chunks(len(person))
        )
        pairs = float(sizes.sum()) - len(sizes)
        within = self._pooled(scatter(residuals)) / max(pairs, 1)
        between = self._pooled(scatter([means * sizes.sqrt()[:, None, None]])) / len(person)
        return within, between, sizes

    def _like_source(self, weight: Tensor) -> Tensor:
        """Turned towards the old weights and scaled to their size, which changes no cosine."""
        left, _, right = torch.linalg.svd(weight.mT @ self.total @ self.source, full_matrices=False)
        turned = weight @ left @ right
        return turned * (_size(self.source) / _size(turned).clamp(min=1e-30))

    def _without_mean(self, weight: Tensor) -> Tensor:
        """Centre the output. OpenGait's layers have no bias, so the input's steadiest direction stands in for one."""
        mean, offset = self._pooled(self.mean)[..., None], self._pooled(self.offset)[:, None]
        spread = self.total + self.between_views
        steady = torch.linalg.solve(spread + 0.01 * isotropic(spread), mean)
        constant = steady / (1 + mean.mT @ steady)  # By least squares, input @ constant is 1.
        return weight - constant @ (mean.mT @ weight + offset)

    def _centred(self, some: slice) -> Tensor:
        return self.inputs[some].float() - self.view_means[self.bins[some]]

    def _pooled(self, of_parts: Tensor) -> Tensor:
        return class_means(of_parts, self.sharing)[0][self.sharing]


def _implied_by(source: Tensor, total: Tensor) -> tuple[Tensor, Tensor]:
    """Covariances within and between people for which the source's layer would be the solution.

    People differ only in what that layer passes on, and one person varies equally in all of its outputs.
    """
    total = (total + PRIOR_SHRINKAGE * isotropic(total)) / (1 + PRIOR_SHRINKAGE)
    passed = total @ source
    outputs = source.mT @ passed
    explaining = passed @ torch.linalg.pinv(outputs, hermitian=True)  # The input that an output stands for.
    between = explaining @ passed.mT
    return total - between + PRIOR_WITHIN * explaining @ isotropic(outputs) @ explaining.mT, between


def _size(weight: Tensor) -> Tensor:
    return weight.norm(dim=(1, 2), keepdim=True)
