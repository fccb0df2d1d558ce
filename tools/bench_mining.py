"""Exact triplet selection against a dense matrix and FAISS, and both recipes' mining at scale.

python -m tools.bench_mining compare
python -m tools.bench_mining scale paper 130000
"""

from __future__ import annotations

import torch
import torch.nn.functional as F
import typer
from torch import Tensor

from opengait_gouda import select_triplets
from opengait_gouda.compute.ranks import ProcessGroup
from opengait_gouda.method.angles import view_gap
from opengait_gouda.method.matches import match_sequences

from .timing import peak_megabytes, seconds

app = typer.Typer()


def problem(count: int, *shape: int) -> tuple[Tensor, Tensor]:
    """OU-MVLP's 14 views and 28 sequences a person: identity, plus view, plus noise."""
    torch.manual_seed(0)
    view, person = torch.arange(count) % 14, torch.arange(count) // 28
    embeddings = torch.randn(count, *shape)
    for rows in torch.arange(count).split(28 * 64):
        embeddings[rows] += 0.7 * torch.randn(64, *shape)[person[rows] % 64]
    for number in range(14):
        embeddings[number::14] += 0.8 * torch.randn(shape)
    return embeddings, (view % 7 * 15 + view // 7 * 180).double()


def from_similar(d_ap: Tensor, d: Tensor) -> Tensor:
    """Which anchors are valid, from their distances to similar views (infinite elsewhere)."""
    return d.amin(1) < torch.where(d < d_ap[:, None] + 0.2, d, -1).amax(1)


def dense(embeddings: Tensor, views: Tensor) -> Tensor:
    rows, (angles, at) = F.normalize(embeddings), views.unique(return_inverse=True)
    gaps = view_gap(angles[:, None], angles)
    d = (rows @ rows.T).neg_().add_(1).fill_diagonal_(torch.inf)
    d_ap = d.masked_fill((gaps <= 20)[at][:, at], torch.inf).amin(1)
    return from_similar(d_ap, d.masked_fill_((gaps >= 10)[at][:, at], torch.inf))


def with_faiss(embeddings: Tensor, views: Tensor) -> Tensor:
    """A flat search of each view's cross views for positives, and a matrix within each view for negatives."""
    import faiss

    faiss.omp_set_num_threads(torch.get_num_threads())
    rows, valid = F.normalize(embeddings), torch.zeros(len(views), dtype=torch.bool)
    for view in views.unique():
        own = rows[views == view]
        similarity, _ = faiss.knn(own.numpy(), rows[view_gap(views, view) > 20].numpy(), 1, faiss.METRIC_INNER_PRODUCT)
        valid[views == view] = from_similar(
            1 - torch.from_numpy(similarity[:, 0]), (1 - own @ own.T).fill_diagonal_(torch.inf)
        )
    return valid


@app.command()
def compare(count: int = 16_000, dimensions: list[int] = (2048, 15_872)) -> None:  # type: ignore[assignment]
    for size in dimensions:
        embeddings, views = problem(count, size)
        found: list[int] = []
        ours, matrix, flat = (
            seconds(lambda way: found.append(int(way(embeddings, views))), way, repeats=1)  # noqa: B023
            for way in (
                lambda *a: len(select_triplets(*a)),
                lambda *a: dense(*a).sum(),
                lambda *a: with_faiss(*a).sum(),
            )
        )
        print(
            f"{count:,} x {size:,}: ours {ours:.1f} s, dense {matrix:.1f} s, FAISS {flat:.1f} s, "
            f"{min(matrix, flat) / ours:.2f}x; valid triplets {found}"
        )


@app.command()
def scale(recipe: str, count: int, channels: int = 128, parts: int = 16) -> None:
    """Run one size to a process, since the peak is the process's."""
    before = peak_megabytes()
    embeddings, views = problem(count, channels, parts)
    mine = select_triplets if recipe == "paper" else lambda *given: match_sequences(*given, 20, ProcessGroup())
    found: list[int] = []
    took = seconds(lambda: found.append(len(mine(embeddings, views).anchor)), repeats=1)
    print(
        f"{recipe}, {count:,} x {channels * parts:,}: {took:.1f} s, {found[0]:,} mined, "
        f"peak {peak_megabytes() - before:,.0f} MB, of which the embeddings are {embeddings.numel() / 2**18:,.0f}"
    )


if __name__ == "__main__":
    app()
