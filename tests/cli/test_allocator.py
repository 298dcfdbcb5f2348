import os

from debiasqa._cli.allocator import tune_memory


def test_a_command_bounds_the_kernel_caches_unless_the_user_has(monkeypatch):
    monkeypatch.setattr(os, "environ", {"LRU_CACHE_CAPACITY": "500", "MALLOC_ARENA_MAX": "2"})
    tune_memory()
    assert (os.environ["ONEDNN_PRIMITIVE_CACHE_CAPACITY"], os.environ["LRU_CACHE_CAPACITY"]) == ("32", "500")
