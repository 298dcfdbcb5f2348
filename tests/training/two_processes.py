"""What `test_distributed.py` has a launcher start: the command line, watched from inside each process."""

import json
import os
import signal
import sys
from pathlib import Path

import pytest
import torch

import debiasqa
from debiasqa._cli import main
from debiasqa._model import network
from debiasqa._training.resume import ResumeState
from debiasqa._windows import logits
from tests.helpers import FORWARD, after_call

if __name__ == "__main__":
    folder, rank = Path(sys.argv[1]), int(os.environ["RANK"])
    seen = {"answered": 0, "saves": 0}
    infer, save = network.infer, ResumeState.save

    def watched_infer(backbone, stacks, batch):
        seen["answered"] += len(batch.mask)
        seen["state"] = {name: tensor.tolist() for name, tensor in stacks[0].saved_state().items()}
        return infer(backbone, stacks, batch)

    def watched_save(*args):
        seen["saves"] += 1
        save(*args)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(network, "infer", watched_infer)
        patch.setattr(ResumeState, "save", watched_save)
        patch.setitem(logits.TOKEN_BUDGET, "cpu", 150)
        main(
            ["run", "--config", str(folder / "run.toml"), "--out", str(folder / "two"), "--json"],
            standalone_mode=False,
        )
        (folder / f"{rank}.json").write_text(json.dumps(seen))

    # One process alone gets a signal: both must stop at the same step, and resume together.
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(logits.TOKEN_BUDGET, "cpu", 150)
        after_call(patch.setattr, FORWARD, 5, lambda: rank and signal.raise_signal(signal.SIGTERM))
        with pytest.raises(KeyboardInterrupt):
            debiasqa.run(config=folder / "run.toml", out=folder / "resumed")
        debiasqa.run(out=folder / "resumed", resume=True)
    torch.distributed.barrier()
