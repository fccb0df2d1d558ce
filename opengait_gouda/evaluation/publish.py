"""What a finished run gets for those who will use it."""

from __future__ import annotations

from ..data.contact_sheet import contact_sheet
from ..data.sequences import Sequences
from ..data.survey import kind_of, read_left_out
from ..engine.encoder import Encoder
from ..engine.run_folder import BEST, LEFT_OUT, RunFolder
from ..engine.weights import checksum
from ..files import write_atomic
from .cohort import has_cohort, make_cohort, save_cohort
from .report import LEFT_OUT_SHEET, write_report

PICTURED = 8  # Tracks that were left out.


def publish(folder: RunFolder, sequences: Sequences, encoder: Encoder) -> None:
    """Store the cohort for `match`, and write the report. Every rank calls this, and ends with best.pt's weights."""
    group = encoder.group
    weights = folder.load(BEST)["model"]
    encoder.module.load_state_dict(weights)
    model = checksum(weights)
    if not group.on_first(lambda: has_cohort(folder, model)):
        cohort = make_cohort(folder, sequences, encoder)
        group.on_first(lambda: save_cohort(folder, model, cohort))
    group.on_first(lambda: _picture_left_out(folder, sequences))
    group.on_first(lambda: write_report(folder))


def _picture_left_out(folder: RunFolder, sequences: Sequences) -> None:
    """The first of each kind of fault come first."""
    causes = read_left_out(folder.path / LEFT_OUT) if folder.has(LEFT_OUT) else {}
    captions = {at: causes[name] for at, name in enumerate(sequences.names) if name in causes}
    firsts = {kind_of(cause): at for at, cause in reversed(captions.items())}
    if shown := list(dict.fromkeys([*firsts.values(), *captions]))[:PICTURED]:
        write_atomic(folder.path / LEFT_OUT_SHEET, contact_sheet(sequences, shown, captions))
