"""What CUDA needs, as far as a CPU can show it, and what a call may not change in the host process."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest
import torch

import debiasqa
from debiasqa import Answerer, DebiasQAError
from debiasqa._model import cpu_kernels
from debiasqa._model.processes import Group
from debiasqa._model.products import float32_products
from debiasqa._model.runtime import Runtime
from debiasqa._windows.batching import collate
from tests import tiny
from tests.helpers import stop

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)]


def host():
    cuda = torch.backends.cuda
    flags = cuda.matmul.fp32_precision, torch.get_float32_matmul_precision(), cuda.cudnn_sdp_enabled()
    return flags, random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()


@pytest.mark.parametrize("device", DEVICES)
def test_a_call_leaves_the_hosts_settings_and_generators_alone(recipe, tmp_path, device):
    before = host()
    debiasqa.run(plugins="rp,lm,cfeqa", out=tmp_path, **recipe | {"device": device})
    debiasqa.evaluate(tmp_path, eval=recipe["eval"], device=device)
    Answerer(tmp_path, device=device).answer("what?", "oak elm")
    assert host() == before


def test_cuda_is_the_gpu_that_was_current_at_the_start(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 1)
    assert (
        Runtime.start("cuda", "fp32").device == Runtime.start("auto", "fp32").device == torch.device("cuda:1")
    )


@pytest.mark.parametrize(("precision", "products"), [("bf16", "high"), ("tf32", "high"), ("fp32", "highest")])
def test_cuda_work_has_its_device_and_precision_and_no_cudnn_attention(monkeypatch, precision, products):
    made_current = Mock(return_value=nullcontext())
    monkeypatch.setattr(torch.cuda, "device", made_current)
    before = host()
    with Runtime(torch.device("cuda:1"), precision).computing():
        assert host()[0][1:] == (products, False)
    made_current.assert_called_once_with(torch.device("cuda:1"))
    assert host() == before


def test_an_exact_call_prevails_and_the_last_call_to_end_restores_the_settings():
    before, first, second = host(), float32_products("cuda tf32"), float32_products("cuda")
    with float32_products("cuda tf32"):
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert torch.get_float32_matmul_precision() == "highest"
        second.__exit__(None, None, None)
        assert torch.get_float32_matmul_precision() == "high"
    assert host() == before


PRODUCTS = {
    "cpu": [torch.backends.mkldnn.matmul, torch.backends.mkldnn.conv],
    "cuda": [torch.backends.cuda.matmul, torch.backends.cudnn.conv],
}


def precisions(device):
    return [flag.fp32_precision for flag in PRODUCTS[device]]


@pytest.fixture(params=["high", "medium", "every backend"])
def lowered_by_the_host(request):
    if request.param == "every backend":
        torch.backends.fp32_precision = "tf32"
    else:
        torch.set_float32_matmul_precision(request.param)
    yield request.param
    torch.backends.fp32_precision = "none"
    torch.set_float32_matmul_precision("highest")
    torch.backends.cudnn.allow_tf32 = True
    for flags in PRODUCTS.values():
        flags[0].fp32_precision = "none"


@pytest.mark.parametrize("device", PRODUCTS)
def test_fp32_is_exact_whatever_the_host_has_set(lowered_by_the_host, monkeypatch, device):
    monkeypatch.setattr(torch.cuda, "device", lambda _: nullcontext())
    before = precisions("cpu"), precisions("cuda")
    assert precisions(device)[0] in ("tf32", "bf16")
    with Runtime(torch.device(device), "fp32").computing():
        assert set(precisions(device)) <= {"ieee", "none"}
        if device == "cuda":
            assert not torch.backends.cuda.matmul.allow_tf32
            assert not torch.backends.cudnn.allow_tf32
    assert (precisions("cpu"), precisions("cuda")) == before
    if lowered_by_the_host == "every backend":
        torch.backends.fp32_precision = "ieee"
        assert precisions(device)[0] == "ieee"
    else:
        assert torch.get_float32_matmul_precision() == lowered_by_the_host


def test_fp32_does_not_take_the_hosts_mixed_precision():
    system = tiny.System()
    batch = collate(system.windows(tiny.examples(3)), np.arange(3))
    exact = system.network.logits([], batch)
    with torch.autocast("cpu", torch.bfloat16):
        assert np.array_equal(system.network.logits([], batch), exact)


def test_a_device_without_foreach_kernels_trains(recipe, tmp_path, monkeypatch):
    """Apple's GPUs have none."""
    for check in ("_device_has_foreach_support", "_has_foreach_support"):
        monkeypatch.setattr(f"torch.nn.utils.clip_grad.{check}", lambda *_, **__: False)
    assert debiasqa.run(out=tmp_path, **recipe)["training"]["steps"] == 10


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("architecture", [*tiny.ARCHITECTURES, "albert"])
def test_the_span_head_works_in_float32_under_bf16(architecture, device):
    system = tiny.System(architecture=architecture, runtime=Runtime(torch.device(device), "bf16"))
    batch = tiny.batch(system, tiny.examples(3))
    logits = system.infer(batch)[0].mT[batch.mask]
    assert (logits != logits.bfloat16().float()).float().mean() > 0.9


def test_threads_can_share_an_answerer(recipe, tmp_path):
    debiasqa.run(plugins="cfeqa", options={"cfeqa.space": "embeddings"}, out=tmp_path, **recipe)
    answerer, examples = Answerer(tmp_path, device="cpu"), tiny.examples(16, seed=7)
    alone = [answerer.answer(e.question, e.context) for e in examples]
    # Every thread is inside the model before any goes on.
    barrier = threading.Barrier(8, timeout=60)

    def wait(*_):
        barrier.wait()

    answerer._model.reader.network.backbone.model.register_forward_pre_hook(wait)
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda e: answerer.answer(e.question, e.context), examples)) == alone


@pytest.mark.parametrize(
    "error",
    [
        torch.OutOfMemoryError("CUDA out of memory"),
        torch.AcceleratorError("CUDA error: out of memory"),
        RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
    ],
    ids=["allocator", "driver", "cublas"],
)
@pytest.mark.parametrize(
    "where",
    [
        "debiasqa._model.backbone.Backbone.to",
        "debiasqa._model.backbone.Backbone.forward",
        "debiasqa._plugins.context.Context.answer_prior",
        "torch.optim.AdamW.__init__",
        "torch.Tensor.backward",
    ],
)
@pytest.mark.slow
def test_running_out_of_memory_says_what_to_change(recipe, tmp_path, monkeypatch, error, where):
    monkeypatch.setattr(where, Mock(side_effect=error))
    with pytest.raises(DebiasQAError, match=r"out of memory.*`micro_batch_size`"):
        debiasqa.run(plugins="lm", out=tmp_path, **recipe)


@pytest.mark.cuda
def test_a_full_gpu_says_what_to_change(recipe, tmp_path):
    model = tiny.save_model(tmp_path / "start", intermediate_size=400_000)
    torch.cuda.empty_cache()
    room = torch.cuda.memory_reserved() + (16 << 20)
    torch.cuda.set_per_process_memory_fraction(room / torch.cuda.get_device_properties(0).total_memory)
    try:
        with pytest.raises(DebiasQAError, match=r"cuda device ran out of memory"):
            debiasqa.run(out=tmp_path / "run", **recipe | {"model": model, "device": "cuda"})
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


@pytest.mark.parametrize(("then", "now"), [("bf16", None), ("fp16", None), ("bf16", "fp16")])
@pytest.mark.slow
def test_a_run_resumes_in_another_precision_with_its_own_settings(recipe, tmp_path, monkeypatch, then, now):
    with monkeypatch.context() as patch:
        patch.setenv("ACCELERATE_MIXED_PRECISION", then)  # What `auto` would choose on a GPU.
        stop(monkeypatch, plugins="lm", out=tmp_path, **recipe)
    result = debiasqa.run(out=tmp_path, resume=True, precision=now)
    assert (result["precision"], result["config"]["plugins"]) == (now or "fp32", ["lm"])


@pytest.mark.cuda
@pytest.mark.parametrize(("then", "now"), [("cuda", "cuda"), ("cuda", "cpu"), ("cpu", "cuda")])
def test_a_run_resumes_across_devices(recipe, tmp_path, monkeypatch, then, now):
    recipe = recipe | {"model": tiny.save_model(tmp_path / "start", dropout=False), "plugins": "lm,cfeqa"}
    whole = debiasqa.run(out=tmp_path / "whole", **recipe)
    stop(monkeypatch, out=tmp_path / "parts", **recipe | {"device": then})
    resumed = debiasqa.run(out=tmp_path / "parts", resume=True, device=now)
    assert resumed["training"]["loss"][-1] == pytest.approx(whole["training"]["loss"][-1], rel=0.05)


@pytest.mark.parametrize(
    ("backend", "fails", "leaves"), [("nccl", False, 1), ("nccl", True, 0), ("gloo", True, 1)]
)
def test_a_failed_process_does_not_wait_for_the_others_under_nccl(monkeypatch, backend, fails, leaves):
    monkeypatch.setattr("accelerate.PartialState", lambda cpu: Mock(backend=backend))
    monkeypatch.setattr("atexit.register", Mock())
    group = Group(cpu=True)
    with (
        pytest.raises(ValueError, match="mine") if fails else nullcontext(),
        Runtime(torch.device("cpu"), "fp32", group=group).computing(),
    ):
        if fails:
            raise ValueError("mine")
    group.leave()
    assert group.state.destroy_process_group.call_count == leaves


def test_a_step_seeds_only_the_generators_in_use(recipe, tmp_path, monkeypatch):
    monkeypatch.setattr(torch, "manual_seed", None)
    assert debiasqa.run(out=tmp_path, **recipe)["training"]["steps"] == 10


def test_the_private_kernel_has_a_switch_and_a_fallback(monkeypatch):
    choose = cpu_kernels._prefer_onednn.__wrapped__
    monkeypatch.setenv("DEBIASQA_ONEDNN", "0")
    assert not choose()
    monkeypatch.setenv("DEBIASQA_ONEDNN", "1")
    assert choose() == torch.backends.mkldnn.is_available()
    monkeypatch.setattr(cpu_kernels, "_product", Mock(side_effect=AttributeError))
    assert not choose()


@pytest.mark.parametrize(
    ("name", "vectors", "used"),
    [("AMD EPYC", "AVX512", True), ("AMD EPYC", "AVX2", False), ("Intel Xeon", "AVX512", False)],
)
def test_the_private_kernel_is_used_only_where_it_gains(monkeypatch, name, vectors, used):
    monkeypatch.delenv("DEBIASQA_ONEDNN", raising=False)
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"cpu_name": name})
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: vectors)
    assert cpu_kernels._prefer_onednn.__wrapped__() == (used and torch.backends.mkldnn.is_available())


def test_batches_read_ahead_in_threads_give_the_same_logits_and_stop_with_the_caller(monkeypatch):
    monkeypatch.setattr("debiasqa._windows.logits.QUESTIONS_AT_ONCE", 5)
    system = tiny.System("reread")
    network, windows = replace(system.network, batch_limit=2), system.windows(tiny.examples(23))
    plain, ahead = (list(replace(network, threads=n).read(windows, [system.stack])) for n in (0, 2))
    assert [reading.number for reading in ahead] == list(range(23))
    assert all(np.array_equal(a.logits, b.logits) for a, b in zip(plain, ahead, strict=True))
    before = threading.active_count()
    readings = replace(network, threads=2).read(windows, [system.stack])
    next(readings)
    assert threading.active_count() > before
    readings.close()
    assert threading.active_count() == before


@pytest.mark.parametrize("architecture", tiny.ARCHITECTURES)
def test_weights_cast_once_give_the_logits_of_mixed_precision_and_leave_the_model(architecture):
    system = tiny.System(architecture=architecture, runtime=Runtime(torch.device("cpu"), "bf16"))
    batch, once = collate(system.windows(tiny.examples(3)), np.arange(3)), system.network.for_answering()
    assert np.array_equal(once.logits([], batch), system.network.logits([], batch))
    assert torch.bfloat16 in {parameter.dtype for parameter in once.backbone.parameters()}
    assert {parameter.dtype for parameter in once.pretrained.model.parameters()} == {torch.float32}


@pytest.mark.parametrize(
    ("has", "precision", "told"), [(True, "auto", 1), (True, "fp32", 0), (False, "auto", 0)]
)
def test_a_run_mentions_bf16_where_it_would_pay(recipe, tmp_path, monkeypatch, caplog, has, precision, told):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": has})
    monkeypatch.setattr("debiasqa._runner.train._WIDE", 16)
    caplog.set_level("INFO", "debiasqa")
    debiasqa.run(out=tmp_path, precision=precision, **recipe)
    assert caplog.text.count("`precision='bf16'`") == told
