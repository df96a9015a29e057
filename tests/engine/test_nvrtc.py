"""Every kernel variant compiles for real GPUs, without spills, into tight inner loops."""

import re
import subprocess
from functools import cache
from importlib.metadata import files
from itertools import product

import pytest

from gpucyto.engine.cuda.source import OPTIONS, TILES, WORDS, kernel_source, signatures

nvrtc = pytest.importorskip("cuda.bindings.nvrtc")
ARITHMETIC = ("FADD", "FMUL", "VABSDIFF4")


@cache
def compiled(metric, tile, architecture):
    options = [option.encode() for option in (*OPTIONS, f"-arch=sm_{architecture}", "--ptxas-options=-v")]
    _, program = nvrtc.nvrtcCreateProgram(kernel_source(metric, tile).encode(), b"kernels.cu", 0, [], [])
    (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
    log = bytearray(nvrtc.nvrtcGetProgramLogSize(program)[1])
    nvrtc.nvrtcGetProgramLog(program, log)
    assert status == nvrtc.nvrtcResult.NVRTC_SUCCESS, log.decode()
    binary = bytearray(nvrtc.nvrtcGetCUBINSize(program)[1])
    nvrtc.nvrtcGetCUBIN(program, binary)
    return log.decode(), bytes(binary)


@pytest.fixture(autouse=True)
def no_cached_logs(monkeypatch):
    monkeypatch.setenv("CUDA_CACHE_DISABLE", "1")


def inner_loops(binary, folder):
    """The opcodes of each kernel's loop over markers: the stretch without a label that has the most arithmetic."""
    program = next(file for file in files("nvidia-cuda-nvdisasm") if file.name == "nvdisasm").locate()
    (folder / "kernels.cubin").write_bytes(binary)
    listing = subprocess.run([program, "-c", folder / "kernels.cubin"], capture_output=True, text=True, check=True)
    _, *parts = re.split(r"^\.text\.(\w+):", listing.stdout, flags=re.MULTILINE)
    loops = {}
    for name, code in zip(parts[::2], parts[1::2], strict=True):
        bodies = re.findall(r"^(\.L_x_\d+):((?:(?!^\.L_x_).)*?BRA[^;]*`\(\1\))", code, re.MULTILINE | re.DOTALL)
        opcodes = [re.findall(r"\*/\s+(?:@!?\w+ )?([A-Z][\w.]*)", body) for _, body in bodies]
        loops[name] = max(opcodes, key=lambda loop: sum(op.startswith(ARITHMETIC) for op in loop), default=[])
    return loops


@pytest.mark.parametrize("architecture", [75, 80, 90])
@pytest.mark.parametrize(("metric", "tile"), [*product(WORDS, TILES), ("Sample", TILES[0])], ids=str)
def test_no_spills_and_no_warnings(metric, tile, architecture):
    log, _ = compiled(metric, tile, architecture)
    assert set(re.findall(r"entry function '(\w+)'", log)) == set(signatures(metric))
    assert set(re.findall(r"(\d+) bytes (?:spill|stack frame)", log)) == {"0"}
    assert "warning" not in log


@pytest.mark.parametrize("architecture", [75, 80, 90])
@pytest.mark.parametrize("metric", WORDS)
def test_inner_loops_are_the_contracts_arithmetic(metric, architecture, tmp_path):
    loops = inner_loops(compiled(metric, TILES[0], architecture)[1], tmp_path)
    loops.pop("check_candidates", None)  # not the tiled loop
    assert loops
    for name, opcodes in loops.items():
        share = sum(opcode.startswith(ARITHMETIC) for opcode in opcodes) / len(opcodes)
        print(f"sm_{architecture} {metric} {name}: {share:.0%} of {len(opcodes)} instructions")
        assert share >= 0.8
        assert not [opcode for opcode in opcodes if opcode.startswith("FFMA") or ".FTZ" in opcode]
