"""Running a command in a process of its own, to learn its time and peak memory."""

import os
import subprocess
import sys
import tempfile
import time

GPUCYTO = [sys.executable, "-m", "gpucyto"]


def measure(command, **options):
    """Seconds, peak resident megabytes, and what it printed."""
    with tempfile.TemporaryFile("w+") as output:
        started = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=output, **options)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - started, status
        output.seek(0)
        if status:
            raise RuntimeError(output.read())
        return seconds, usage.ru_maxrss / 1024, output.read()


def write_batch(folder, files, events, markers=32):
    """In another process, since a child's peak memory starts from its parent's.

    Simulating is slow, so large files come in tens that differ only by a small gain.
    """
    code = f"""if True:
        import dataclasses, gpucyto as gc
        for at in range({files}):
            if at % {10 if files > 10 and events >= 1_000_000 else 1} == 0:
                sample = gc.datasets.simulate_sample({events}, {markers}, seed=at, stimulated=at % 2)[0]
            else:
                sample = dataclasses.replace(sample, events=sample.events * 1.01)
            gc.write_fcs(f"{folder}/{{at:03}}.fcs", sample)
    """
    measure([sys.executable, "-c", code])
    return sorted(folder.glob("*.fcs"))
