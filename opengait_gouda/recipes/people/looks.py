"""Linking groups into people, across changes of look.

One sequence in a coat seldom finds its wearer. A group's mean has seen the person from all sides, and usually does.
The danger is a stranger in the same coat, so parts count for less the more a painted coat or bag changes them.
"""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor

from ...engine.features import through
from .neighbours import average_linkage, significant_level, similar_pairs
from .statistics import chunks, class_means, covariance, renumbered, sampled, whitener

SEEN_ENOUGH = 4  # Sequences in a group whose mean is worth more than a single sequence.
FEWEST_GROUPS = 8  # Fewer cannot show how people differ.
PART_SHRINKAGE = 0.1  # A few hundred groups estimate a part's covariance only roughly.
JOINT_SHRINKAGE = 0.5  # The parts together have more dimensions than there are groups.
OCCLUSION_WEIGHT = 3.0  # Real coats differ more than painted ones.
TOLERATED_CHANGE = 0.1  # A part counts half when painting changes it by this share of what people differ by.
FALSE_LINKS = 0.65  # Average linkage asks many pairs to agree, so each may be less surprising than a lone one.
FALSE_ATTACHMENTS = 0.3  # Most of them then lose to the right person.


def link_groups(parts: Tensor, group: Tensor, changes: Tensor) -> Tensor:
    """A person for each row of view-centred parts [n, p, c]. `changes` is what painting did to some of them."""
    means, sizes = class_means(parts, group)
    large = sizes >= SEEN_ENOUGH
    if large.sum() < FEWEST_GROUPS:
        return group
    rows = _describe(means, large, changes)
    large_rows = rows[large]
    level = significant_level(large_rows, large_rows, FALSE_LINKS, torch.arange(len(large_rows)))
    linked = average_linkage(similar_pairs(large_rows, level), level, large_rows)

    person = torch.arange(len(rows)) + len(large_rows)  # At first, each small group is somebody else.
    person[large] = linked
    people = F.normalize(class_means(large_rows, linked)[0], dim=1)
    small = (~large).nonzero()[:, 0]
    if len(small):
        level = significant_level(sampled(rows[small]), people, FALSE_ATTACHMENTS)
        for some in chunks(len(small)):
            similarity, nearest = (rows[small[some]] @ people.T).max(1)
            person[small[some]] = torch.where(similarity > level, nearest, person[small[some]])
    return renumbered(person)[group]


def _describe(means: Tensor, large: Tensor, changes: Tensor) -> Tensor:
    """Unit rows, whitened within each part and then over all parts. It overwrites `means`."""
    means -= means[large].mean(0)
    between, by_painting = covariance(means[large]), covariance(changes)
    matrices = whitener(between + OCCLUSION_WEIGHT * by_painting, PART_SHRINKAGE)
    change = _variance(by_painting, matrices) / _variance(between, matrices).clamp(min=1e-12)
    weight = 1 / (1 + change / TOLERATED_CHANGE)
    for some in chunks(len(means)):
        means[some] = F.normalize(through(means[some], matrices), dim=2) * weight[:, None]

    rows = means.flatten(1)
    # Shrinkage is relative to the dimensions in use: parts of little weight, and few groups, fill only some.
    in_use = min(int(large.sum()), float(weight.square().sum() ** 2 / weight.pow(4).sum()) * means.shape[2])
    joint = whitener(covariance(rows[large][:, None]), JOINT_SHRINKAGE * rows.shape[1] / in_use)[0]
    for some in chunks(len(rows)):
        rows[some] = F.normalize(rows[some] @ joint, dim=1)
    return rows


def _variance(covariances: Tensor, matrices: Tensor) -> Tensor:
    """Of each part, after it has gone through its matrix."""
    return (covariances @ matrices * matrices).sum((1, 2))
