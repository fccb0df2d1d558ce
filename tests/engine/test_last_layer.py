import pytest
import torch
import torch.nn.functional as F
from torch import nn

from opengait_gouda.compute.ranks import ProcessGroup
from opengait_gouda.engine.encoder import Encoder
from opengait_gouda.engine.features import through
from opengait_gouda.engine.last_layer import find_last_layer
from opengait_gouda.method.similarity import unit_parts

from ..fixtures import walks


class Ending(nn.Module):
    """Features [n, 4 parts, 10], through any head."""

    def __init__(self, head):
        super().__init__()
        torch.manual_seed(0)
        self.head, self.first = head, nn.Linear(16 * 44, 10)
        self.shared, self.flat, self.conv = nn.Linear(10, 8), nn.Linear(40, 32), nn.Conv1d(10, 8, 1)
        self.each, self.stack = nn.ModuleList(nn.Linear(10, 8) for _ in range(4)), nn.Parameter(torch.randn(4, 10, 8))
        self.norm = nn.BatchNorm1d(32)
        for value in (self.norm.weight, self.norm.bias, self.norm.running_mean):
            value.data.normal_()

    def forward(self, clips):
        return self.head(self, self.first(clips.mean(1).view(len(clips), 4, -1)).tanh())


def separate(m, x):
    return (x.transpose(0, 1) @ m.stack).permute(1, 2, 0)


LINEAR = {
    "flat": lambda m, x: m.flat(x.flatten(1)),
    "flat, cut into parts": lambda m, x: m.flat(x.flatten(1)).view(-1, 8, 4),
    "flat, normalised by hand": lambda m, x: (y := m.flat(x.flatten(1))) / y.norm(dim=1, keepdim=True),
    "transposed": lambda m, x: x.flatten(1) @ m.flat.weight.t(),
    "shared": lambda m, x: m.shared(x).mT,
    "shared, rows merged": lambda m, x: m.shared(x.flatten(0, 1)).view(-1, 4, 8).mT,
    "one for each part": lambda m, x: torch.stack([layer(x[:, at]) for at, layer in enumerate(m.each)], dim=2),
    "convolution": lambda m, x: m.conv(x.mT),
    "separate": separate,
    "einsum": lambda m, x: torch.einsum("npi,pio->nop", x, m.stack),
    "BNNeck": lambda m, x: F.normalize(m.norm(separate(m, x).flatten(1)).view(-1, 8, 4), dim=1),
    "with a classifier": lambda m, x: (y := separate(m, x), m.shared(x))[0],  # noqa: F841
}
OTHERS = {
    "ReLU": lambda m, x: separate(m, x).relu(),
    "tanh": lambda m, x: separate(m, x).tanh(),
    "residual": lambda m, x: m.shared(x).mT + x[..., :8].mT,
    "pooled": lambda m, x: m.shared(x).amax(1),
    "none": lambda m, x: x.mT,
}


def found_in(head):
    encoder, sequences = Encoder(Ending(head).eval(), ProcessGroup()), list(walks().values())[:7]
    return encoder, encoder.collate([frames[:8] for frames in sequences]), find_last_layer(encoder, sequences[0])


@pytest.mark.parametrize("name", LINEAR)
def test_any_linear_ending_is_found_and_can_be_written(name):
    encoder, inputs, layer = found_in(LINEAR[name])
    wanted = torch.randn(layer.weight().shape)[layer.sharing()]
    layer.write(wanted)
    with encoder.evaluating():
        expected = through(layer.read(encoder, inputs, 7), wanted) + layer.offset
        torch.testing.assert_close(unit_parts(encoder(inputs)), unit_parts(expected.mT), atol=1e-4, rtol=0)
    assert len(layer.sharing().unique()) == (1 if name.startswith(("shared", "conv")) else len(wanted))


def test_a_layer_of_unit_columns_gets_the_wanted_cosines():
    encoder, inputs, layer = found_in(lambda m, x: (x.transpose(0, 1) @ F.normalize(m.stack, dim=1)).permute(1, 2, 0))
    wanted = torch.randn(4, 10, 8)
    layer.write(wanted)
    with encoder.evaluating():
        got, expected = unit_parts(encoder(inputs)), unit_parts(through(layer.read(encoder, inputs, 7), wanted).mT)
    cosines = [torch.einsum("acp,bcp->abp", parts, parts) for parts in (got, expected)]
    torch.testing.assert_close(*cosines, atol=0.1, rtol=0)


@pytest.mark.parametrize("name", OTHERS)
def test_other_endings_have_none(name):
    assert found_in(OTHERS[name])[2] is None
