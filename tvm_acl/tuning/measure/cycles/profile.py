"""What a marked region of an aarch64 program costs."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tvm_acl.tuning.measure.cycles import llvm, replay
from tvm_acl.tuning.measure.cycles.cores import Core
from tvm_acl.tuning.measure.cycles.emulation import record
from tvm_acl.tuning.measure.cycles.trace import Trace


@dataclass(frozen=True)
class Profile:
    cycles: int | None
    """Modelled, not timed. None for a core without a sound model."""
    instructions: int
    mix: dict[str, int]
    """How often each mnemonic ran, the commonest first."""
    hottest: str
    """The function whose block ran the most instructions; in a stripped file, the file's name."""


def profile_program(
    command: Sequence[str | Path], core: Core, sysroot: Path | None = None
) -> Profile:
    """Run a command, whose paths are absolute, and measure what it marks with mark.h."""
    trace = record(command, core, sysroot)
    assembly = disassembly(trace)
    mix: Counter[str] = Counter()
    for block, runs in zip(trace.blocks, trace.runs.tolist(), strict=True):
        for word in block.words:
            mix[assembly[word].split()[0]] += runs
    cycles = replay.cycles(trace, assembly, core.model) if core.model else None
    return Profile(cycles, trace.instructions, dict(mix.most_common()), _hottest(trace))


def disassembly(trace: Trace) -> dict[int, str]:
    words = list({word for block in trace.blocks for word in block.words})
    return dict(zip(words, llvm.disassemble(words), strict=True))


def _hottest(trace: Trace) -> str:
    block = trace.blocks[int((trace.runs * trace.lengths).argmax())]
    if block.file is None:
        return f"{block.address:#x}"
    return llvm.symbol_at(block.file, block.address) or block.file.name
