"""The paper, as plain loops."""

import math

import numpy as np
import torch
from hypothesis import strategies as st


def at_angles(*degrees):
    """Unit vectors, so that D between two is 1 - cos of their difference."""
    return torch.tensor([[math.cos(math.radians(d)), math.sin(math.radians(d))] for d in degrees])


@st.composite
def problems(draw):
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    count, parts = draw(st.integers(7, 30)), draw(st.sampled_from([(), (1,), (3,)]))
    views = rng.choice([0, 5, 10, 20, 90, 180, 350, 355], count) if draw(st.booleans()) else rng.normal(0, 25, count)
    return torch.tensor(rng.normal(size=(count, 5, *parts)), dtype=torch.float32), views


def distance(x, y):
    x, y = (np.asarray(v, dtype=float).reshape(len(v), -1).T for v in (x, y))
    return 1 - np.mean([a @ b / math.sqrt(a @ a) / math.sqrt(b @ b) for a, b in zip(x, y)])


def matrix(embeddings):
    return [[distance(a, b) for b in embeddings.numpy()] for a in embeddings.numpy()]


def gap(a, b):
    return min((a - b) % 360, (b - a) % 360)


def naive_triplets(embeddings, views, margin=0.2, top=1.0):
    D, valid = matrix(embeddings), []
    for a in range(len(views)):
        similar = [j for j in range(len(views)) if gap(views[a], views[j]) < 10 and j != a]
        cross = [j for j in range(len(views)) if gap(views[a], views[j]) > 20]
        if not cross:
            continue
        p = min(cross, key=D[a].__getitem__)
        within = [j for j in similar if D[a][j] < D[a][p] + margin]
        if within:
            n = max(within, key=D[a].__getitem__)
            if any(D[a][j] < D[a][n] for j in similar):
                valid.append((a, p, n, 1 - D[a][p]))
    return sorted(valid, key=lambda row: -row[3])[: math.ceil(top * len(valid) - 1e-9)]


def naive_criterion(embeddings, views, k):
    D, total = matrix(embeddings), 0
    for a in range(len(views)):
        nearest = sorted((j for j in range(len(views)) if j != a), key=D[a].__getitem__)[:k]
        total += sum(gap(views[a], views[j]) < 10 for j in nearest)
    return total / len(views)
