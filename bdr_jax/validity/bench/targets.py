"""Compiles for a GPU that is not there, from a description of it."""

import shlex
from collections.abc import Callable
from importlib import metadata
from typing import Any

import jax
from jax.experimental import topologies
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jax.stages import Compiled

from bdr_jax.errors import InputError
from bdr_jax.limits import OneOf
from bdr_jax.printing import captured_stderr

# XLA's `GpuTargetConfigProto`, of which its wheels hold no example.
TARGETS: dict[str, dict[str, Any]] = {
    "h100": {
        "device_description_str": '"NVIDIA H100 80GB HBM3"',
        "platform_name": '"CUDA"',
        "runtime_version": {"major": 12, "minor": 9},
        "dnn_version_info": {"major": 9, "minor": 7},
        "gpu_device_info": {
            "cuda_compute_capability": {"major": 9},
            "clock_rate_ghz": 1.98,
            "core_count": 132,
            "fpus_per_core": 128,
            "device_memory_size": 84_929_347_584,
            "memory_bandwidth": 3_352_320_000_000,
            "l2_cache_size": 50 * 2**20,
            "shared_memory_per_core": 228 * 2**10,
            "shared_memory_per_block": 48 * 2**10,
            "shared_memory_per_block_optin": 227 * 2**10,
            "registers_per_block_limit": 2**16,
            "registers_per_core_limit": 2**16,
            "threads_per_warp": 32,
            "threads_per_block_limit": 1024,
            "threads_per_core_limit": 2048,
            "block_dim_limit_x": 2**31 - 1,
            "block_dim_limit_y": 2**16 - 1,
            "block_dim_limit_z": 2**16 - 1,
        },
    },
}

_FOLDING_ALARM = "Constant folding an instruction is taking"


def missing_wheels() -> list[str]:
    return [wheel for wheel in _compiler_wheels() if not _is_installed(wheel)]


def target_device(name: str) -> jax.Device:
    """Needs `JAX_PLATFORMS=cpu`, or the plugin looks for a real GPU and gives up."""
    OneOf(tuple(TARGETS), "target").check("target", name)
    if missing := missing_wheels():
        raise InputError(_install_advice(name, missing))
    with captured_stderr():
        jax.devices()  # Registers the plugin.
        description = _text_proto(TARGETS[name])
        return topologies.get_topology_desc(
            platform="cuda", topology="1x1x1", target_config=description
        ).devices[0]


def compile_for(
    device: jax.Device, function: Callable[..., Any], *arguments: Any, donate: tuple[int, ...] = ()
) -> tuple[Compiled, int]:
    """Also counts XLA's alarms of slow constant folding. Only the arguments' shapes count."""
    sharding = NamedSharding(Mesh([device], ("device",)), PartitionSpec())

    def placed(leaf: Any) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct(leaf.shape, leaf.dtype, sharding=sharding)

    with captured_stderr() as lines:
        lowered = jax.jit(function, donate_argnums=donate).lower(*jax.tree.map(placed, arguments))
        compiled = lowered.compile()
    return compiled, sum(_FOLDING_ALARM in line for line in lines)


def _text_proto(fields: dict[str, Any]) -> str:
    return " ".join(
        f"{name} {{ {_text_proto(value)} }}" if isinstance(value, dict) else f"{name}: {value}"
        for name, value in fields.items()
    )


def _compiler_wheels() -> list[str]:
    plugin = [f"jax-cuda12-{part}=={metadata.version('jaxlib')}" for part in ("pjrt", "plugin")]
    return [*plugin, "nvidia-cuda-nvcc-cu12"]


def _is_installed(wheel: str) -> bool:
    name, _, wanted = wheel.partition("==")
    try:
        return wanted in ("", metadata.version(name))
    except metadata.PackageNotFoundError:
        return False


def _install_advice(target: str, missing: list[str]) -> str:
    # Not an extra: beside JAX on a machine with no GPU, the plugin makes every program complain.
    folder = "build/cuda"
    install = ["pip", "install", "--no-deps", "--upgrade", "--target", folder, *_compiler_wheels()]
    return (
        f"target: {target} needs JAX's CUDA compiler (Linux, about 600 MB, no GPU), and lacks "
        f"{', '.join(missing)}. Run `{shlex.join(install)}`, and then this command again with "
        f"`PYTHONPATH={folder}` before it"
    )
