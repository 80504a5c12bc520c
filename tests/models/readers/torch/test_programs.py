import io
import json
import pickle
import zipfile

import numpy as np
import onnx
import pytest
import torch
from torch import nn
from torch.export import Dim, export

import tvm_acl as acl
from tests.models.networks import residual_block
from tests.models.readers.torch.cases import Together


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


class Counter(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.ones(3))
        self.register_buffer("history", torch.zeros(2, 3))
        self.register_buffer("gain", torch.full([3], 2.0))

    def forward(self, x):
        before = self.history.sum(0)
        self.total += x * self.gain
        self.history[1] = self.total
        return before + self.total


def saved(program):
    torch.export.save(program, file := io.BytesIO())
    return file.getvalue()


def with_entry(content, ending, change):
    """The archive, with `change(bytes)` in place of the entry whose name has this ending."""
    source, file = zipfile.ZipFile(io.BytesIO(content)), io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name in source.namelist():
            data = source.read(name)
            archive.writestr(name, change(data) if name.endswith(ending) else data)
    return file.getvalue()


def assert_agrees(model, net, *inputs):
    module = acl.build(model)
    for x in inputs:
        with torch.no_grad():
            np.testing.assert_allclose(module(x.numpy()), net(x), rtol=1e-4, atol=1e-5)


@pytest.fixture(scope="module")
def linear():
    return saved(export(nn.Linear(3, 2), (torch.ones(1, 3),)))


def test_a_network_lands_on_our_operators(save):
    torch.manual_seed(0)
    norm, x = nn.BatchNorm2d(8), torch.randn(1, 3, 9, 9)
    features = nn.Conv2d(3, 8, 3), norm, nn.ReLU6(inplace=True), nn.MaxPool2d(2)
    net = nn.Sequential(*features, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 5))
    net(x)
    net.eval().to(memory_format=torch.channels_last)
    model = acl.load_model(save(saved(export(net, (x,))), "pt2"))
    assert (list(model.inputs), model.fallbacks, len(model.layers)) == (["input"], {}, 5)
    assert_agrees(model, net, x)


@pytest.mark.sweep
@pytest.mark.parametrize("decomposed", [False, True])
@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.TransformerEncoderLayer(8, 2, 16, batch_first=True),
        lambda: nn.Sequential(nn.LSTM(8, 4, 2, bidirectional=True), Function(lambda x: x[0])),
        lambda: nn.Sequential(nn.GRU(8, 4), Function(lambda x: x[0])),
    ],
)
def test_layers_that_pytorch_defines_by_others(make, decomposed):
    torch.manual_seed(0)
    net, x = make().eval(), torch.randn(2, 3, 8)
    program = export(net, (x,))
    assert_agrees(acl.load_model(program.run_decompositions() if decomposed else program), net, x)


@pytest.mark.parametrize("functional", [False, pytest.param(True, marks=pytest.mark.sweep)])
def test_buffers_that_are_written_are_state(save, functional):
    program = export(Counter(), (torch.ones(3),))
    program = program.run_decompositions({}) if functional else program
    for given in (program, save(saved(program), "pt2")):
        model = acl.load_model(given)
        assert (list(model.inputs), list(model.graph().state)) == (["x"], ["b_total", "b_history"])
        assert_agrees(model, Counter(), *torch.arange(9.0).reshape(3, 3))


def test_open_dimensions(save):
    net = Function(lambda x: x.reshape(x.shape[0] * 2, -1) + torch.arange(x.shape[0] * 2)[:, None])
    program = export(net, (torch.ones(4, 6),), dynamic_shapes=[{0: Dim("batch", min=3, max=9)}])
    for given in (program, save(saved(program), "pt2")):
        assert_agrees(acl.load_model(given, {"x": (5, 6)}), net, torch.rand(5, 6))
        with pytest.raises(acl.ValidationError, match="open dimension"):
            acl.load_model(given)
        for size in (2, 10):
            with pytest.raises(acl.ValidationError, match=f"from 3 to 9, not {size}"):
                acl.load_model(given, {"x": (size, 6)})


def test_every_unsupported_node_is_listed():
    def function(x):
        pooled, places = nn.functional.max_pool2d(x.sort()[0], 2, return_indices=True)
        return nn.functional.dropout(pooled).round(decimals=1), places + 1, x.nonzero().lgamma()

    with pytest.raises(acl.ValidationError) as caught:
        acl.load_model(export(Function(function), (torch.ones(1, 4, 4),)))
    lines = [line.strip() for line in str(caught.value).splitlines()]
    assert lines[0] == "ExportedProgram: 6 nodes are unsupported:"
    assert lines[1] == "'sort' (aten.sort.default): the operator sort is not supported"
    for line, words in zip(
        lines[2:], ["dropout", "decimals", "indices", "nonzero", "lgamma"], strict=True
    ):
        assert words in line


def test_nothing_in_a_file_is_run(save, linear, tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    def trapped(content, ending):
        return with_entry(content, ending, lambda _: pickle.dumps(Trap()))

    assert acl.load_model(save(trapped(linear, "model.pt"), "pt2")).outputs["linear"].shape == (
        1,
        2,
    )
    pickled = with_entry(
        linear, "weights_config.json", lambda x: x.replace(b'e": false', b'e": true')
    )
    with pytest.raises(acl.ValidationError, match="pickles are never run"):
        acl.load_model(save(trapped(pickled, "weight_0"), "pt2"))
    writing = with_entry(linear, "model.json", lambda x: x.replace(b"aten.linear", b"aten.save"))
    with pytest.raises(acl.ValidationError, match=r"aten.save.default\): this operator is not"):
        acl.load_model(save(writing, "pt2"))
    assert not (tmp_path / "ran").exists()


def test_damaged_files(save, linear):
    damaged = [
        linear[: len(linear) // 2],
        b"not a zip",
        with_entry(linear, "weight_0", lambda x: x[:8]),
        with_entry(linear, "model.json", lambda x: json.dumps(list(json.loads(x)))),
    ]
    for content in damaged:
        with pytest.raises(acl.ValidationError, match="cut short, damaged or not"):
            acl.load_model(save(content, "pt2"))


def test_a_model_in_memory_is_known_by_its_class():
    assert "logits" in acl.load_model(onnx.load_from_string(residual_block())).outputs
    with pytest.raises(acl.ValidationError, match="ExportedProgram, not Together"):
        acl.load_model(Together([]))
