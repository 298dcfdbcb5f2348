"""Working together with the other processes of a launcher."""

from __future__ import annotations

import atexit
import gc
import importlib
import os
from functools import cache


def is_launched() -> bool:
    """Tell whether a launcher such as torchrun started this process as one of several."""
    return int(os.environ.get("WORLD_SIZE", "1")) > 1 and "RANK" in os.environ


class Group:
    """The launcher's process group, joined until exit.

    Nothing may refer to torch's group by then, or its threads outlive it. One that frees a tensor while
    Python shuts down aborts the process, and the launcher reports a finished run as failed.
    """

    def __init__(self, cpu: bool) -> None:
        # This module keeps the current group in its default arguments, so it must load before there is one.
        # transformers would import it later, with the first model.
        importlib.import_module("torch.distributed.nn")
        from accelerate import PartialState

        self.state = PartialState(cpu=cpu)
        self.in_step = True
        """False while the others may be waiting for this process."""
        atexit.register(self.leave)

    def leave(self) -> None:
        """Leave the group, unless that would wait for ever."""
        # Under NCCL, leaving waits for the others. Only if a failed process exits can the launcher end them.
        if self.in_step or self.state.backend != "nccl":
            gc.collect()  # An error's traceback can keep DistributedDataParallel, and the group, in a cycle.
            self.state.destroy_process_group()


@cache
def join_group(cpu: bool) -> Group:
    """Join the launcher's group. A process does so once, however many runs it makes."""
    return Group(cpu)
