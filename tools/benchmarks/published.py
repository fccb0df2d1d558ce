"""Rank-1 as published by Habib et al., arXiv:2307.06751v3. Three figures are CASIA-B's NM, BG and CL."""

from __future__ import annotations

from typing import Any, NamedTuple


class Row(NamedTuple):
    name: str
    settings: dict[str, Any]
    rank1: tuple[float, ...]
    method: str = "paper"


MODELS = ("gaitset", "gaitpart", "gaitgl")
# Table 1: (source, target) to direct testing and GOUDA, each for the three models.
TABLE_1 = {
    ("CASIA-B", "OUMVLP"): ([(9.6,), (10.8,), (16.2,)], [(27.9,), (27.5,), (34.0,)]),
    ("CASIA-B", "GREW"): ([(9.4,), (9.3,), (11.6,)], [(9.4,), (15.3,), (14.6,)]),
    ("CASIA-B", "Gait3D"): ([(7.7,), (6.6,), (7.6,)], [(9.3,), (11.5,), (10.9,)]),
    ("OUMVLP", "CASIA-B"): (
        [(74.0, 55.5, 16.4), (73.9, 56.9, 20.7), (81.7, 71.5, 28.8)],
        [(87.0, 68.0, 27.2), (91.5, 78.4, 38.7), (92.8, 80.9, 44.6)],
    ),
    ("OUMVLP", "GREW"): ([(12.3,), (14.8,), (21.4,)], [(11.7,), (21.0,), (25.7,)]),
    ("OUMVLP", "Gait3D"): ([(13.0,), (11.2,), (16.0,)], [(13.3,), (18.8,), (21.6,)]),
    ("GREW", "CASIA-B"): (
        [(65.6, 44.9, 20.8), (69.2, 52.1, 25.4), (69.8, 61.1, 31.9)],
        [(76.9, 56.8, 26.0), (81.4, 68.3, 33.9), (82.7, 73.2, 44.6)],
    ),
    ("GREW", "OUMVLP"): ([(21.8,), (23.9,), (25.7,)], [(38.8,), (43.6,), (44.2,)]),
    ("GREW", "Gait3D"): ([(19.0,), (19.3,), (15.6,)], [(16.3,), (19.5,), (18.4,)]),
    ("Gait3D", "CASIA-B"): (
        [(62.8, 45.8, 11.9), (61.8, 47.0, 13.7), (63.5, 51.2, 16.3)],
        [(73.4, 51.9, 20.4), (76.7, 61.1, 24.5), (79.0, 65.4, 24.9)],
    ),
    ("Gait3D", "OUMVLP"): ([(20.8,), (19.1,), (23.7,)], [(41.9,), (32.2,), (37.0,)]),
    ("Gait3D", "GREW"): ([(19.2,), (14.2,), (14.3,)], [(14.9,), (14.9,), (10.7,)]),
}
# Tables 3 and 5: GaitGL, from OU-MVLP to CASIA-B.
ABLATIONS = [
    Row("GOUDA", {}, (92.8, 80.9, 44.6)),
    Row("Without m in selection", {"mining_margin": 0}, (68.2, 43.6, 20.3)),
    Row("Without curriculum", {"curriculum": [100] * 4}, (88.2, 72.0, 36.8)),
    Row("Without the SSL loss", {"ssl_weight": 0}, (90.8, 76.7, 39.0)),
    Row("Without the GOUDA loss", {"gouda_weight": 0}, (87.5, 72.9, 41.3)),
    Row("SC with K = 1", {"neighbours": 1}, (92.1, 79.6, 45.9)),
    Row("Tc = 10", {"cross_view": 10}, (87.8, 70.2, 39.8)),
    Row("Ts = 20", {"similar_view": 20}, (92.1, 80.2, 46.8)),
    Row("Oracle (reads labels)", {}, (96.3, 90.3, 55.6), "oracle"),
    Row("Supervised (reads labels)", {}, (98.3, 94.7, 86.7), "identities"),
]
CURRICULA = [
    Row("q = 5, 25, 70, 100", {"curriculum": [5, 25, 70, 100]}, (91.3, 76.7, 39.7)),
    Row("q = 10, 20, 40, 100", {"curriculum": [10, 20, 40, 100]}, (92.4, 80.3, 47.2)),
    Row("q = 15, 30, 60, 100", {"curriculum": [15, 30, 60, 100]}, (90.1, 74.1, 40.6)),
    Row("q = 20, 50, 75, 100", {"curriculum": [20, 50, 75, 100]}, (91.5, 76.1, 38.1)),
]
