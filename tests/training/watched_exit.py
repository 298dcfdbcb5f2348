"""A run that ends well and one that fails, with a note of Gloo's threads before and after the exit."""

import atexit
import gc
import io
import json
import os
import sys
import time
from contextlib import redirect_stderr, suppress
from pathlib import Path

from debiasqa._cli import main


def gloo_threads():
    names = []
    for task in Path("/proc/self/task").iterdir():
        with suppress(OSError):  # The thread has ended meanwhile.
            names.append((task / "comm").read_text().strip())
    return [name for name in names if "gloo" in name]


def write_note(path, seen):
    # A joined thread stays listed for a moment. One that was left behind stays for good.
    deadline = time.monotonic() + 20
    while gloo_threads() and time.monotonic() < deadline:
        time.sleep(0.05)
    path.write_text(json.dumps(seen | {"after": gloo_threads()}))


if __name__ == "__main__":
    config, out, seen = sys.argv[1], Path(sys.argv[2]), {}
    atexit.register(write_note, out / f"{os.environ['RANK']}.json", seen)  # Registered first, it runs last.
    main(["run", "--config", config, "--out", str(out / "good")], standalone_mode=False)
    gc.disable()  # So that no chance collection clears what the error leaves.
    with suppress(SystemExit), redirect_stderr(io.StringIO()) as stderr:
        main(["run", "--config", config, "--out", str(out / "bad"), "--lr", "1e30"])
    seen.update(stderr=stderr.getvalue(), before=gloo_threads())
