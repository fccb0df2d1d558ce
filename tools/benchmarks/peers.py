"""Recipes to compare with: a peer from person re-identification, which needs scikit-learn, and the paper's oracle."""

from __future__ import annotations

import numpy as np
import torch
import torch.nn.functional as F
from scipy import sparse
from torch import Tensor

from opengait_gouda.engine.recipe import BatchPlan, Mined
from opengait_gouda.method.similarity import unit_rows
from opengait_gouda.recipes.fast import FastRecipe
from opengait_gouda.recipes.paper import PaperRecipe
from opengait_gouda.recipes.people.statistics import class_means

# The usual values of that field.
RECIPROCAL, EXPANDED, EPS, LEAST, TEMPERATURE, MOMENTUM = 30, 6, 0.6, 4, 0.05, 0.1
CLUSTERINGS = 4


def jaccard_distances(rows: Tensor) -> np.ndarray:
    """Between the sets of k-reciprocal neighbours, weighted by closeness and averaged over the nearest few."""
    count = len(rows)
    similarity, nearest = (rows @ rows.T).topk(RECIPROCAL)

    def graph(values: Tensor) -> sparse.csr_matrix:
        width = values.shape[1]
        ends = np.arange(count).repeat(width), nearest[:, :width].flatten().numpy()
        return sparse.csr_matrix((values.flatten().numpy(), ends), shape=(count, count))

    closeness = graph((2 * similarity - 2).exp())
    reciprocal = closeness.minimum(closeness.T)
    sets = sparse.diags(1 / np.asarray(reciprocal.sum(1)).ravel()) @ reciprocal
    by_member = (graph(torch.full((count, EXPANDED), 1 / EXPANDED)) @ sets).tocsc()
    shared = np.zeros((count, count), np.float32)
    for start, stop in zip(by_member.indptr, by_member.indptr[1:]):
        owners, weights = by_member.indices[start:stop], by_member.data[start:stop]
        shared[np.ix_(owners, owners)] += np.minimum.outer(weights, weights)
    return np.maximum(1 - shared / (2 - shared), 0)


class ClusterContrast(FastRecipe):
    """After Dai et al.: Jaccard distance, DBSCAN and a cluster memory, on the fast recipe's batches and schedule."""

    def __init__(self, settings, *arguments) -> None:
        repeats = settings.repeats * len(settings.curriculum) / CLUSTERINGS
        super().__init__(
            settings.model_copy(update={"curriculum": (100,) * CLUSTERINGS, "repeats": repeats}), *arguments
        )
        self.stages = CLUSTERINGS

    def mine(self, stage: int) -> Mined:
        from sklearn.cluster import DBSCAN

        rows = unit_rows(self.embedder.features().embed(np.arange(len(self.train))))
        found = DBSCAN(EPS, min_samples=LEAST, metric="precomputed").fit_predict(jaccard_distances(rows))
        person = torch.from_numpy(found)
        self.memory = F.normalize(class_means(rows, person)[0])
        return {"person": person, "group": torch.zeros_like(person), "centres": self.memory}

    def solve(self, stage: int, mined: Mined) -> bool:
        mined["rates"] = self._rates(stage, mined)
        return False

    def loss(self, embeddings: Tensor, plan: BatchPlan) -> tuple[Tensor, dict[str, Tensor]]:
        clustered = plan.labels["person"] < len(self.memory)
        rows, person = unit_rows(embeddings).cpu()[clustered], plan.labels["person"][clustered]
        loss = F.cross_entropy(rows @ self.memory.clone().T / TEMPERATURE, person, reduction="sum") / len(embeddings)
        for row, cluster in zip(rows.detach(), person):
            self.memory[cluster] = F.normalize(torch.lerp(row, self.memory[cluster], MOMENTUM), dim=0)
        return loss, {"cluster": loss.detach()}


class Oracle(PaperRecipe):
    """Reads labels: Table 3's oracle, which keeps only the selected triplets that are correct."""

    def mine(self, stage: int) -> Mined:
        mined, people = super().mine(stage), np.array(self.train.sequences.subjects)[self.train.origin]
        anchor, positive, negative = (people[mined[role].numpy()] for role in ("anchor", "positive", "negative"))
        return {role: column[(anchor == positive) & (anchor != negative)] for role, column in mined.items()}
