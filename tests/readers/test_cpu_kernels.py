import pytest
import torch
from torch.nn import functional

from debiasqa._model import cpu_kernels
from debiasqa._model.cpu_kernels import CpuKernels


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def with_gradients(function, *inputs):
    output = function(*inputs)
    return output, torch.autograd.grad(output.square().sum(), inputs)


@pytest.mark.parametrize("p", [0.1, 0.5])
def test_dropout_drops_its_share_independently_and_keeps_the_mean(p):
    x = torch.ones(1_000_001, requires_grad=True)
    with CpuKernels():
        y = functional.dropout(x, p)
        assert functional.dropout(x, p, training=False) is x
    dropped = (y == 0)[:-1].view(-1, 4).float()  # Each row comes from one random number.
    torch.testing.assert_close(dropped.mean(0), torch.full((4,), p), atol=0.004, rtol=0)
    torch.testing.assert_close(dropped.T.corrcoef(), torch.eye(4), atol=0.01, rtol=0)
    assert 1 / (1 - p) <= y.max().item() < 1 / (1 - p) + 1e-4
    assert torch.equal(torch.autograd.grad(y.sum(), x)[0], y)


@pytest.mark.parametrize("additive", [False, True])
def test_attention_is_torchs_but_for_the_dropout(additive):
    inputs = [torch.randn(2, 3, 5, 4, requires_grad=True) for _ in range(3)]
    mask = (torch.arange(5) < torch.tensor([[5], [3]]))[:, None, None]
    mask = mask.float().log() if additive else mask

    def ours(query, key, value):
        torch.manual_seed(1)
        with CpuKernels():
            return functional.scaled_dot_product_attention(query, key, value, mask, 0.25)

    # With the identity as values, the output is the matrix itself, and shows what was dropped.
    identity = torch.eye(5).expand(2, 3, 5, 5)
    kept = ours(*inputs[:2], identity) != 0
    assert 0.6 < kept[0].float().mean() < 0.9
    assert not kept[0, ..., :3].equal(kept[1, ..., :3])

    def plain(query, key, value):
        return (functional.scaled_dot_product_attention(query, key, identity, mask) * kept / 0.75) @ value

    torch.testing.assert_close(with_gradients(ours, *inputs), with_gradients(plain, *inputs))


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="this torch has no oneDNN")
@pytest.mark.parametrize("biased", [False, True])
def test_linear_is_torchs(monkeypatch, biased):
    monkeypatch.setattr(cpu_kernels, "_prefer_onednn", lambda: True)
    monkeypatch.setattr(cpu_kernels, "_SMALLEST_PRODUCT", 0)
    inputs = [torch.randn(7, 3, 8).transpose(0, 1), torch.randn(5, 8), torch.randn(5)][: 2 + biased]
    inputs = [tensor.requires_grad_() for tensor in inputs]
    with CpuKernels():
        got = with_gradients(functional.linear, *inputs)
    assert "OneDnn" in got[0].grad_fn.name()
    torch.testing.assert_close(got, with_gradients(functional.linear, *inputs), atol=1e-4, rtol=1e-5)


def test_mixed_precision_keeps_its_types_and_its_mask(monkeypatch):
    monkeypatch.setattr(cpu_kernels, "_prefer_onednn", lambda: True)
    monkeypatch.setattr(cpu_kernels, "_SMALLEST_PRODUCT", 0)
    mask = (torch.arange(5) < 3)[None, None, None]
    with torch.autocast("cpu", torch.bfloat16), CpuKernels():
        x = functional.linear(torch.randn(2, 3, 5, 4), torch.randn(4, 4))
        weights = functional.scaled_dot_product_attention(x, x, torch.eye(5).expand(2, 3, 5, 5), mask, 0.25)
        dropped = functional.dropout(x, 0.25)
    assert x.dtype == weights.dtype == dropped.dtype == torch.bfloat16
    assert weights[..., :3].any()
    assert not weights[..., 3:].any()
