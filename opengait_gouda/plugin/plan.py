"""What `gouda check` found, in words."""

from __future__ import annotations

from typing import Any

from ..engine.target import describe_target

NAMED = 20  # Tracks that are left out. --json gives all of them.


def describe(plan: dict[str, Any]) -> str:
    faults = [f"FAULT: {fault}" for fault in plan["faults"]]
    return "\n".join([*_data(plan), *_cost(plan), *(faults or ["No faults."])])


def _data(plan: dict[str, Any]) -> list[str]:
    lines = [plan[key] for key in ("layout", "input") if key in plan]
    if "contact_sheet" in plan:
        lines.append(f"What the model will see: {plan['contact_sheet']}")
    lines += plan.get("notes", [])
    left_out = list(plan.get("left_out", {}).items())
    lines += [f"- {name}: {cause}" for name, cause in left_out[:NAMED]]
    if len(left_out) > NAMED:
        lines.append(f"- and {len(left_out) - NAMED:,} more, which --json lists")
    lines += [f"Test set: {note}" for note in plan.get("test_notes", [])]
    if "target" in plan:
        sampled = " (a sample, scaled up)" if plan.get("views_sampled") else ""
        lines += [describe_target(plan["target"]), f"Views, from {plan['views']}{sampled}:", plan["histogram"]]
    return lines


def _cost(plan: dict[str, Any]) -> list[str]:
    if "iterations" not in plan:
        return []
    machine = f"this {plan['device']}" if plan["ranks"] == 1 else f"these {plan['ranks']} GPUs"
    times = ", ".join(f"{name} {_duration(seconds)}" for name, seconds in plan["recipe_seconds"].items())
    lines = [
        f"The {plan['recipe']} recipe takes at most {plan['iterations']:,} iterations.",
        f"On {machine}, each recipe takes about: {times}.",
    ]
    for command, need in plan["memory"].items():
        where = "on each GPU" if plan["device"] == "GPU" else "of it for the model's passes"
        lines.append(f"Memory to {command}: {need['host_gb']:.1f} GB on the host, {need['device_gb']:.1f} GB {where}.")
    return [*lines, f"Run folder: {plan['output']}"]


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} seconds"
    return f"{seconds / 60:.0f} minutes" if seconds < 2 * 3600 else f"{seconds / 3600:,.1f} hours"
