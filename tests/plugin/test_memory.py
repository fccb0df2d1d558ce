"""Batches and sequences that do not fit."""

import subprocess
import sys
from shutil import rmtree

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.utils.checkpoint import checkpoint

from opengait_gouda.compute.ranks import ProcessGroup
from opengait_gouda.data.clips import Clips
from opengait_gouda.data.sequences import Sequences
from opengait_gouda.engine import weights
from opengait_gouda.engine.embedding import embed_stretches
from opengait_gouda.engine.encoder import Encoder
from opengait_gouda.engine.memory import count_pieces
from opengait_gouda.engine.target import whole
from opengait_gouda.method.losses import GoudaLoss
from opengait_gouda.recipes.contrast import part_contrast

from ..fixtures import QUICK_FAST, Tiny, last_weights, same_weights, walks

CLIPS = [frames[:4] for frames in list(walks(2).values())[:12]]
SAME_PERSON = torch.arange(12)[:, None] // 3 == torch.arange(12) // 3
LOSSES = {
    "paper": lambda embeddings: GoudaLoss()(embeddings)[0],
    "contrastive": lambda embeddings: part_contrast(
        embeddings, SAME_PERSON.clone().fill_diagonal_(False), ~SAME_PERSON, 0.1
    ),
}


def with_room_for(clips, freeze_batch_norm=True):
    """An encoder, its inputs, and the size of every batch that its model is then given."""
    encoder, sizes = Encoder(Tiny(), ProcessGroup()), []
    encoder.train(freeze_batch_norm)
    inputs = encoder.collate(CLIPS)
    encoder.budget = clips * encoder.bytes_to_learn(inputs)
    encoder.module.register_forward_pre_hook(lambda model, given: sizes.append(len(given[0])))
    return encoder, inputs, sizes


def gradient(encoder):
    return torch.cat([weight.grad.flatten() for weight in encoder.module.parameters()])


@pytest.mark.parametrize("loss", LOSSES)
@given(room=st.integers(1, 11))
def test_a_split_batch_has_the_whole_batchs_gradient(loss, room):
    gradients = []
    for clips in (12, room):
        encoder, inputs, sizes = with_room_for(clips)
        encoder.module.layers[3].eval()  # Dropout draws other numbers for pieces.
        LOSSES[loss](encoder(inputs)).backward()
        assert max(sizes) <= clips
        gradients.append(gradient(encoder))
    assert gradients[0].norm() > 0
    torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-4 * float(gradients[0].abs().max()))


def test_the_second_pass_repeats_dropout_and_leaves_batch_norm_alone():
    encoder, inputs, _ = with_room_for(4, freeze_batch_norm=False)
    torch.manual_seed(1)
    LOSSES["contrastive"](encoder(inputs)).backward()

    plain = Tiny()
    torch.manual_seed(1)
    LOSSES["contrastive"](torch.cat([plain(piece / 255) for piece in inputs[0].split(4)])).backward()
    torch.testing.assert_close(gradient(encoder), torch.cat([weight.grad.flatten() for weight in plain.parameters()]))
    torch.testing.assert_close(encoder.module.state_dict(), plain.state_dict())


@given(st.integers(1, 500), st.integers(1, 10**6), st.integers(1, 10**7))
def test_pieces_are_the_fewest_that_fit(count, size, budget):
    def fits(pieces):
        return -(-count // pieces) * size <= budget

    pieces = count_pieces(count, size, budget)
    assert (fits(pieces) or pieces == count) and (pieces == 1 or not fits(pieces - 1))


def test_embedding_batches_and_long_sequences_fit_the_budget():
    stride = CLIPS[0]
    sequences = Sequences([np.tile(stride, (50, 1, 1)), *[stride] * 9])
    stretches = whole(sequences, np.array([200, *[4] * 9]))
    encoder, frames = Encoder(Tiny(), ProcessGroup()), []
    encoder.budget = 20.5 * encoder.bytes_to_embed(stride)
    encoder.module.register_forward_pre_hook(lambda model, given: frames.append(given[0].shape[:2].numel()))
    embeddings = embed_stretches(encoder, stretches, Clips(10_000))
    assert max(frames) == 20 and sum(frames) == 236
    torch.testing.assert_close(embeddings[0], embeddings[1])  # Every part of the long one shows the same stride.


class FailsBackward(torch.autograd.Function):
    @staticmethod
    def forward(context, maps):
        context.is_plain = maps.is_contiguous()
        return maps.clone()

    @staticmethod
    def backward(context, gradient):
        if not context.is_plain:
            raise RuntimeError("no kernel for this layout")
        return gradient


class Picky(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Conv2d(1, 4, 8, stride=8), nn.Conv2d(4, 4, 3))

    def forward(self, clips):
        return FailsBackward.apply(self.layers(clips.mean(1, keepdim=True))).flatten(2)


def test_a_layout_whose_backward_pass_fails_is_left_off():
    encoder = Encoder(Picky(), ProcessGroup())
    encoder.probe(CLIPS[0])
    assert encoder.channels_last
    encoder(encoder.collate(CLIPS)).sum().backward()
    assert not encoder.channels_last and gradient(encoder).norm() > 0


def test_a_narrow_strided_convolution_learns_on_avx2():
    script = """
import os; os.environ["ONEDNN_MAX_CPU_ISA"] = "AVX2"
import numpy as np
from torch import nn
from opengait_gouda.compute.ranks import ProcessGroup
from opengait_gouda.engine.encoder import Encoder

layers = nn.Sequential(nn.Conv2d(1, 4, 3, padding=1), nn.Conv2d(4, 8, 1, stride=2))
encoder = Encoder(layers, ProcessGroup(), lambda clips: layers(clips.mean(1, keepdim=True)).flatten(2))
clip = np.ones((8, 64, 44), np.uint8)
encoder.probe(clip)
encoder(encoder.collate([clip] * 32)).sum().backward()
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_a_model_that_checkpoints_itself_is_split_like_any_other():
    class Checkpointing(Tiny):
        def forward(self, clips):
            return checkpoint(super().forward, clips, use_reentrant=False)

    encoders = [Encoder(model, ProcessGroup()) for model in (Tiny(), Checkpointing())]
    plain, own = (encoder.bytes_to_learn(encoder.collate(CLIPS)) for encoder in encoders)
    assert own >= plain > 4 * CLIPS[0].size


def every_weight_is_large():
    weights.LARGE = 1
    wrap = nn.parallel.DistributedDataParallel.__init__

    def telling(self, *arguments, **options):
        wrap(self, *arguments, **options)
        print("Not sent:", sorted(self.parameters_to_ignore))

    nn.parallel.DistributedDataParallel.__init__ = telling


def test_a_large_classifier_is_not_sent_between_ranks(bench, no_report):
    bench.config("GaitBase", {**QUICK_FAST, "curriculum": [100], "repeats": 0.1, "embed_frames": 3})
    bench.main(ranks=2)
    expected = last_weights(bench.run)
    rmtree(bench.run)
    output = bench.main(ranks=2, before=every_weight_is_large)
    assert "Not sent: ['BNNecks.bn1d.bias', 'BNNecks.bn1d.weight', 'BNNecks.fc_bin']" in output
    assert same_weights(last_weights(bench.run), expected)
