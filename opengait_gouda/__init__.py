"""GOUDA: adapt a gait model to new cameras without labels (Habib et al., arXiv:2307.06751)."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .driver import adapt
    from .errors import GoudaError
    from .inference import embed, load_model
    from .method.criterion import stopping_criterion
    from .method.triplets import select_triplets
    from .plugin.activate import install
    from .views.sources import estimate_views

__version__ = "0.3.0"
__all__ = [
    "GoudaError",
    "adapt",
    "embed",
    "estimate_views",
    "install",
    "load_model",
    "select_triplets",
    "stopping_criterion",
]

# Imported on first use, so that "gouda --help" does not wait for torch.
_HOMES = {
    "GoudaError": ".errors",
    "adapt": ".driver",
    "embed": ".inference",
    "estimate_views": ".views.sources",
    "install": ".plugin.activate",
    "load_model": ".inference",
    "select_triplets": ".method.triplets",
    "stopping_criterion": ".method.criterion",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)
