"""Counts what one call of a compiled program asks of its device. Nothing is run."""

import math
import re
from dataclasses import astuple, dataclass
from typing import Any

from jax.stages import Compiled

Instruction = Any  # XLA's `HloInstruction`, which gives shapes and attributes only as text.

# These name or order buffers, and the device never hears of them.
_BOOKKEEPING = (
    "kAfterAll",
    "kAsyncDone",
    "kBitcast",
    "kConstant",
    "kGetTupleElement",
    "kOptimizationBarrier",
    "kParameter",
    "kTuple",
)
_READS_A_PART = ("kSlice", "kDynamicSlice", "kGather")
_WRITES_A_PART = {"kDynamicUpdateSlice": 1, "kScatter": -1}  # Which operand is the part.

_RESULT = re.compile(r" = (.*?) [a-z][\w-]*\(")
_ARRAY = re.compile(r"\b(?:pred|[a-z]+(\d+)\w*)\[([\d,]*)\]")
_PASSES = re.compile(r'"known_trip_count":\s*\{"n":\s*"(\d+)"')


@dataclass(frozen=True)
class Counts:
    kernels: int = 0
    host_waits: int = 0
    bytes_moved: int = 0

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(*(a + b for a, b in zip(astuple(self), astuple(other), strict=True)))

    def __mul__(self, times: int) -> "Counts":
        return Counts(*(times * each for each in astuple(self)))


class Program:
    """`docs/accelerators.md` has the rules of counting."""

    def __init__(self, compiled: Compiled) -> None:
        executable: Any = compiled.runtime_executable()
        (self._module,) = executable.hlo_modules()
        self._computations = {each.name: each for each in self._module.computations()}

    def one_call(self) -> Counts:
        (entry,) = re.findall(r"^ENTRY %?([\w.-]+)", self._module.to_string(), re.MULTILINE)
        return self._total(entry)

    def one_pass(self, passes: int) -> Counts:
        """Of the only loop that runs `passes` times."""
        loops = [
            each
            for computation in self._computations.values()
            for each in computation.instructions()
            if each.opcode.name == "kWhile" and _passes(each) == passes
        ]
        if len(loops) != 1:
            raise LookupError(f"expected one loop of {passes} passes, found {len(loops)}")
        return self._total(*_callees(loops[0], "body"))

    def _total(self, computation: str) -> Counts:
        return sum(map(self._cost, self._computations[computation].instructions()), Counts())

    def _cost(self, instruction: Instruction) -> Counts:
        wait = Counts(host_waits=1)
        match instruction.opcode.name:
            case "kWhile":
                body, passes = self._total(*_callees(instruction, "body")), _passes(instruction)
                return body + wait if passes is None else body * passes
            case "kConditional":
                names = _callees(instruction, "(?:true|false|branch)_computations?")
                return max(map(self._total, names), key=lambda counts: counts.kernels) + wait
            case "kCall":
                return self._total(*_callees(instruction, "to_apply"))
            case "kAsyncStart":  # JAX 0.12 splits some kernels into a start and an end.
                return self._cost(instruction.async_wrapped_root())
            case opcode if opcode in _BOOKKEEPING:
                return Counts()
        return Counts(kernels=1, bytes_moved=self._traffic(instruction))

    def _traffic(self, kernel: Instruction) -> int:
        if kernel.opcode.name != "kFusion":
            return sum(_read(each, [kernel]) for each in kernel.operands()) + _written(kernel)
        (name,) = _callees(kernel, "calls")
        fused = self._computations[name].instructions()
        inputs = [each for each in fused if each.opcode.name == "kParameter"]
        outputs = [each for each in fused if not each.users() and each.opcode.name != "kParameter"]
        return sum(_read(each, each.users()) for each in inputs) + sum(map(_written, outputs))


def _callees(instruction: Instruction, attribute: str) -> list[str]:
    values = re.findall(rf", {attribute}=(\{{.*?\}}|[^,\s]+)", instruction.to_string())
    return re.findall(r"[\w.-]+", " ".join(values))


def _passes(loop: Instruction) -> int | None:
    known = _PASSES.search(loop.to_string())
    return int(known[1]) if known else None


def _read(array: Instruction, readers: list[Instruction]) -> int:
    """A tick that takes one row of a rollout's buffer must not be charged for the buffer."""

    def by(reader: Instruction) -> int:
        opcode = reader.opcode.name
        if opcode == "kBitcast":
            return _read(reader, reader.users())
        if reader.operands()[0].name == array.name:
            if opcode in _READS_A_PART:
                return _size(reader)
            if opcode in _WRITES_A_PART:
                return 0
        return _size(array)

    return min(sum(map(by, readers)), _size(array))


def _written(result: Instruction) -> int:
    opcode = result.opcode.name
    if opcode in ("kTuple", "kBitcast"):
        return sum(map(_written, result.operands()))
    if opcode in _WRITES_A_PART:
        return _size(result.operands()[_WRITES_A_PART[opcode]])
    # A library's call also returns its scratch space, which nothing takes out of the tuple.
    taken = [each for each in result.users() if each.opcode.name == "kGetTupleElement"]
    return sum(map(_size, taken)) if opcode == "kCustomCall" and taken else _size(result)


def _size(instruction: Instruction) -> int:
    shape = _RESULT.findall(instruction.to_string())[0]
    return sum(
        math.prod(int(length) for length in lengths.split(",") if length) * int(bits or 8) // 8
        for bits, lengths in _ARRAY.findall(shape)
    )
