import re

import numpy as np
import pytest
import torch

from opengait_gouda import adapt
from opengait_gouda.compute.ranks import ProcessGroup
from opengait_gouda.data.sequences import Sequences
from opengait_gouda.engine.encoder import Encoder
from opengait_gouda.engine.run_folder import RunFolder
from opengait_gouda.evaluation import figures
from opengait_gouda.evaluation.labelled_set import AdaptedOn, Origin, labelled_set
from opengait_gouda.evaluation.report import write_report
from opengait_gouda.evaluation.scoring import Scoring, score_run
from opengait_gouda.evaluation.verdict import verdict

from ..fixtures import INSTANT, QUICK, Tiny, walks


def odd_names(**changed):
    chosen = {**walks(), **changed}
    return Sequences(list(chosen.values()), [f"<script>$_{name}" for name in chosen])


def test_the_report_stands_alone_and_keeps_names_as_text(tmp_path):
    sequences, model, folder = odd_names(), Tiny(), RunFolder(tmp_path)
    adapt(model, sequences, "folders", output=tmp_path, **QUICK)
    assert "Mistakes" not in (tmp_path / "report.html").read_text()
    test = labelled_set(sequences, ProcessGroup(), Origin(), AdaptedOn())
    score_run(folder, test, Encoder(model, ProcessGroup()), Tiny().state_dict(), Scoring())
    page = (tmp_path / "report.html").read_text()
    assert "Mistakes" in page and "What was mined" in page and "&lt;script&gt;" in page and "<script" not in page
    assert {url[:5] for url in re.findall(r'(?:src|href)="([^"]*)', page)} == {"data:"}
    assert re.findall("<h2>(.*)</h2>", page)[-1] == "How to use this model"
    (tmp_path / "report.html").unlink()
    assert write_report(folder).read_text() == page


def test_it_shows_the_people_found_and_the_tracks_left_out(tmp_path):
    frozen = np.repeat(walks()["001/nm-01/054"][:1], 20, axis=0)
    found = adapt(Tiny(), odd_names(**{"001/nm-02/054": frozen}), "folders", output=tmp_path, **INSTANT)["people_found"]
    page = (tmp_path / "report.html").read_text()
    assert f"People found: {found}<" in page and " walks</h3>" in page
    assert "Tracks left out: 1<" in page and "Frames of tracks" in page and "001/nm-02/054</th><td>frozen" in page


def test_a_standard_protocol_keeps_a_poor_sequence_and_names_an_unreadable_one():
    frozen = np.repeat(walks()["001/nm-01/054"][:1], 20, axis=0)
    sequences = odd_names(**{"001/nm-02/054": frozen, "002/nm-02/054": np.zeros((0, 64, 44))})
    test = labelled_set(sequences, ProcessGroup(), Origin(), AdaptedOn())
    assert test.protocol.name == "casia-b" and len(test.kept) == len(sequences) - 1
    assert list(test.record["left_out"]) == ["<script>$_002/nm-02/054"]


def test_heat_maps_carry_numbers_on_even_axes():
    views = torch.tensor([0.0, 1, 28, 95, 181])
    mined = {"anchor": torch.tensor([0, 1, 2]), "positive": torch.tensor([3, 4, 4])}
    (axes,) = figures.views({"views": views, "mined": [mined]})[1].axes
    assert [label.get_text() for label in axes.get_xticklabels()] == ["0", "30", "60", "90", "120", "150", "180"]
    assert [text.get_text() for text in axes.texts if text.get_text() != "0"] == ["50", "50", "100"]


def scored(rank1, mean_ap, people=50, coat=0):
    """Each figure is its gain and the ends of its interval."""
    return {
        "selected_iteration": 5,
        "reason": "It was best.",
        "rank1": {"direct": 50, "adapted": 50 + rank1[0]},
        "map": {"direct": 50, "adapted": 50 + mean_ap[0]},
        "gain_interval": rank1[1:],
        "map_gain_interval": mean_ap[1:],
        "conditions": {"CL": {"direct": {"rank1": 30}, "adapted": {"rank1": 30 + coat}}},
        "test_set": {"people": people},
    }


@pytest.mark.parametrize(
    ("summary", "claim"),
    [
        (scored((3, 1, 5), (2, -1, 4)), "Adaptation helped."),
        (scored((0, 0, 0), (4, 2, 6)), "Adaptation helped."),
        (scored((3, -1, 5), (2, -1, 4)), "no clear"),
        (scored((-3, -5, -1), (-1, -3, 1)), "did harm"),
        (scored((3, 1, 5), (-2, -4, -1)), "disagree"),
        (scored((3, 1, 5), (3, 1, 5), people=4), "4 people are too few"),
        (scored((3, 1, 5), (3, 1, 5), coat=-9), "lost on CL (-9.0)"),
    ],
)
def test_the_verdict_weighs_both_figures_and_the_people(summary, claim):
    assert claim in verdict(summary)[0].claim


def test_what_validation_found_lost_comes_first_and_once():
    summary = {**scored((3, 1, 5), (3, 1, 5)), "losses_found": ["Coats fell."], "reason": "Coats fell. It was best."}
    first, second = verdict(summary)
    assert "lost something" in first.claim and first.reason == "Coats fell." and "Coats" not in second.reason
