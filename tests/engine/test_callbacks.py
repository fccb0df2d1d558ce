"""The callbacks, with nothing else of ours around them."""

import torch
from torch import nn

from opengait_gouda.engine.callbacks import SCCheckpoint, ScoreCheckpoint

VIEWS = torch.arange(40) % 2 * 90.0
BY_VIEW, BY_PERSON = torch.eye(2)[torch.arange(40) % 2], torch.eye(20).repeat_interleave(2, 0)


def shown(callback, *checkpoints):
    model = nn.Linear(1, 1, bias=False)
    for iteration, (embeddings, scores) in enumerate(checkpoints):
        model.weight.data.fill_(iteration)
        callback(model, iteration, embeddings, VIEWS, **scores)
    return callback


def test_the_lowest_sc_wins_and_its_weights_are_kept():
    callback = shown(SCCheckpoint(k=1), (BY_VIEW, {}), (BY_PERSON, {}), (BY_PERSON, {}), (BY_VIEW, {}))
    assert [check.sc for check in callback.checks] == [1, 0, 0, 1]
    assert callback.best.iteration == 1 and callback.weights["weight"].item() == 1
    restored = SCCheckpoint(k=1)
    restored.load_state_dict(callback.state_dict())
    assert restored.best == callback.best and "SC went from 1.00 to 0.00" in restored.reason()


def test_only_a_collapsed_model_is_barred():
    source = BY_VIEW, {"half_retrieval": 0.9, "people": 0.9}
    collapsed, worse = ((BY_PERSON, {"half_retrieval": value, "people": 0.1}) for value in (0.6, 0.8))
    assert shown(SCCheckpoint(k=1), source, worse).best.iteration == 1
    callback = shown(SCCheckpoint(k=1), source, collapsed)
    assert callback.best.iteration == 0 and "had collapsed" in callback.reason()


def test_a_score_can_choose_instead():
    checkpoints = [(BY_VIEW, {"mine": value}) for value in (0.5, 0.9, 0.7)]
    assert shown(ScoreCheckpoint("mine"), *checkpoints).best.iteration == 1
    assert shown(ScoreCheckpoint("mine", tolerance=0.3), *checkpoints).best.iteration == 2
    assert shown(ScoreCheckpoint("mine", tolerance=0.3, preferred=1), *checkpoints).best.iteration == 1
    assert shown(ScoreCheckpoint("mine", preferred=2), *checkpoints).best.iteration == 1
    assert shown(ScoreCheckpoint("mine", tolerance=0.3), *checkpoints[1:]).best.iteration == 0
