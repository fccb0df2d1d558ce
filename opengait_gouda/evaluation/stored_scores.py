"""A run's scores on disk. Every scoring is filed, and the summary shows one that is of `best.pt`."""

from __future__ import annotations

from typing import Any

from ..engine.run_folder import BEST, SCORES, SUMMARY, RunFolder
from ..engine.weights import checksum
from .scores import Scores

# What scoring adds to summary.json.
_KEYS = (
    "protocol",
    "direct_metric",
    "rank1",
    "map",
    "gain_interval",
    "map_gain_interval",
    "conditions",
    "test_set",
    "scored_iteration",
    "scored_model",
)


def file_scores(folder: RunFolder, scores: Scores, pictures: dict[str, Any], replace: bool = False) -> bool:
    """File the scores, and say whether the summary shows them: it keeps those of another test unless asked."""
    _file(folder, scores, pictures)
    summary = folder.read_json(SUMMARY)
    if not summary["finished"] or scores["scored_iteration"] != summary["selected_iteration"]:
        return False
    shown = _shown(folder)
    if shown and file_name(shown) != file_name(scores):
        if not replace:
            return False
        withdraw_scores(folder)
    _show(folder, scores, pictures)
    return True


def withdraw_scores(folder: RunFolder) -> Scores:
    """Take the scores out of the summary, and leave them filed. Returns them."""
    summary = folder.read_json(SUMMARY)
    if shown := _shown(folder):
        _file(folder, shown, folder.load(SCORES))
        folder.write_json(SUMMARY, {key: value for key, value in summary.items() if key not in _KEYS})
    return shown


def restore_scores(folder: RunFolder, like: Scores) -> None:
    """Show filed scores of the selected checkpoint, if there are any; by preference, of the same test as `like`."""
    best = _of_best(folder)
    pattern = f"{file_name({**best, 'protocol': '*', 'test_set': {'checksum': '*'}})}.json"
    filed = sorted(f"scores/{path.stem}" for path in folder.path.glob(pattern))
    same_test = file_name({**like, **best}) if like else None
    if filed:
        name = next((name for name in filed if name == same_test), filed[0])
        _show(folder, folder.read_json(f"{name}.json"), folder.load(f"{name}.pt"))


def file_name(scores: Scores) -> str:
    """The weights are in it too, since a run that goes back to an earlier state uses its iterations again."""
    test = scores.get("test_set", {}).get("checksum", "earlier")
    return f"scores/{scores['scored_iteration']}-{scores['protocol']}-{test}-{scores['scored_model'][:8]}"


def _of_best(folder: RunFolder) -> Scores:
    best = folder.load(BEST)
    return {"scored_iteration": best["iteration"], "scored_model": checksum(best["model"])}


def _shown(folder: RunFolder) -> Scores:
    summary = folder.read_json(SUMMARY)
    scores = {key: summary[key] for key in _KEYS if key in summary}
    return {**_of_best(folder), **scores} if "rank1" in scores else {}


def _file(folder: RunFolder, scores: Scores, pictures: dict[str, Any]) -> None:
    folder.save(f"{file_name(scores)}.pt", pictures)
    folder.write_json(f"{file_name(scores)}.json", scores)


def _show(folder: RunFolder, scores: Scores, pictures: dict[str, Any]) -> None:
    folder.save(SCORES, pictures)
    folder.write_json(SUMMARY, {**folder.read_json(SUMMARY), **{key: scores[key] for key in _KEYS if key in scores}})
