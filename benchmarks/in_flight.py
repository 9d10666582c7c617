"""256 requests in flight, whose replies take from 1 to 20 seconds."""

import subprocess
import tempfile
import time
from pathlib import Path

import psutil
from loopback import Loopback, trivial_problem

SLOTS, LEAST, MOST, SETTLING, WINDOW = 256, 1, 20, 20, 45

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as place:
        model, peak = Loopback(LEAST, MOST), 0
        command = model.command(trivial_problem(Path(place, "problem")), Path(place, "run"))
        with psutil.Popen(
            [*command, "--concurrency", str(SLOTS), "--samples", "100000"], stderr=subprocess.DEVNULL
        ) as run:
            while not model.arrivals or time.monotonic() < model.arrivals[0] + SETTLING + WINDOW:
                assert run.poll() is None
                time.sleep(1)
                peak = max(
                    peak, sum(one.memory_info().rss for one in (run, *run.children(recursive=True)) if one.is_running())
                )
            run.kill()
    start = model.arrivals[0] + SETTLING
    rate, ideal = (
        sum(start <= arrival < start + WINDOW for arrival in model.arrivals) / WINDOW,
        2 * SLOTS / (LEAST + MOST),
    )
    print(f"{rate:.1f} requests a second, {rate / ideal:.0%} of the ideal {ideal:.1f}, {peak / 1e6:.0f} MB in all")
