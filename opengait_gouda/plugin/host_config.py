"""Between OpenGait's sections and our block: what each takes from the other."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ..config import given
from ..errors import GoudaError
from .config_file import merged

if TYPE_CHECKING:
    from .run_config import RunConfig

PREFIX = "gouda"
GOUDA_LOSS = {"type": "GoudaLoss", "log_prefix": PREFIX}
# The options of our parts in OpenGait's sections, and the setting that each is.
_LOSS_OPTIONS = {"margin": "margin", "gouda_weight": "gouda_weight", "ssl_weight": "ssl_weight"}
_SAMPLER_OPTIONS = {"batch_size": "batch_triplets", "repeats": "repeats", "seed": "seed"}
_NEVER = 10**12  # Iterations. The batches end the run.


def whole_block(written: dict[str, Any]) -> dict[str, Any]:
    """The `gouda` block, and the settings that the config gives as options of GoudaLoss and GoudaSampler."""
    block = given(written["gouda"], "gouda")
    sampler_cfg = (written.get("trainer_cfg") or {}).get("sampler")
    parts = (("GoudaLoss", written.get("loss_cfg"), _LOSS_OPTIONS), ("GoudaSampler", sampler_cfg, _SAMPLER_OPTIONS))
    for part, section, options in parts:
        for option, value in _options_of(part, section).items():
            # A list is what is left of a supervised sampler's batch_size.
            if option in options and not isinstance(value, list) and block.setdefault(options[option], value) != value:
                raise GoudaError(
                    f"gouda.{options[option]} is {block[options[option]]}, but {part}'s {option} is {value}. Keep one."
                )
    return block


def _options_of(part: str, section: Any) -> dict[str, Any]:
    entries = section if isinstance(section, list) else [section]
    return next((given(entry, part) for entry in entries if isinstance(entry, dict) and entry.get("type") == part), {})


def loss_cfg(run_config: RunConfig, processes: int) -> dict[str, Any]:
    """GoudaLoss, with the recipe's values."""
    weight = _options_of("GoudaLoss", run_config.written.get("loss_cfg")).get("loss_term_weight", 1)
    if not isinstance(weight, (int, float)) or weight <= 0:
        raise GoudaError(f"loss_cfg.loss_term_weight must be a number above 0, but is {weight!r}.")
    options = {option: getattr(run_config.settings, key, None) for option, key in _LOSS_OPTIONS.items()}
    # Each rank backpropagates through its own clips only, and DDP then averages where it should add.
    return {**GOUDA_LOSS, **given(options, "loss_cfg"), "loss_term_weight": weight * processes}


def host_config(run_config: RunConfig, defaults: dict[str, Any], processes: int, float16: bool) -> dict[str, Any]:
    """The config that OpenGait gets. Whatever the source's config says about training is replaced."""
    cfgs = merged(defaults, {key: value for key, value in run_config.written.items() if value is not None})
    settings, source = run_config.settings, str(run_config.source_path)
    # OpenGait joins save_name onto its output tree, so an absolute one puts its logs in the run folder.
    save_name = str(run_config.folder.path)
    trainer: dict[str, Any] = {
        "save_name": save_name,
        "restore_hint": max(run_config.folder.iterations(), default=0) or source,
        "sampler": {"type": "GoudaSampler"},
        "transform": [],
        "with_test": False,
        "find_unused_parameters": True,
        "fix_BN": settings.freeze_batch_norm,
        "sync_BN": not settings.freeze_batch_norm,
        "enable_float16": float16 and settings.precision == "auto" and cfgs["trainer_cfg"]["enable_float16"],
        "save_iter": 1,  # The run decides after each step what is due.
        "total_iter": _NEVER,
    }
    evaluator = {"save_name": save_name, "restore_hint": source, "metric": "cos", "sampler": {"batch_size": processes}}
    return {
        **cfgs,
        "data_cfg": {
            **cfgs["data_cfg"],
            "test_dataset_name": run_config.data.get("test_dataset_name", run_config.dataset),
        },
        "model_cfg": run_config.model_cfg,
        "loss_cfg": loss_cfg(run_config, processes),
        "trainer_cfg": {**cfgs["trainer_cfg"], **trainer},
        "evaluator_cfg": merged(cfgs["evaluator_cfg"], evaluator),
    }
