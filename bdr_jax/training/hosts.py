"""The devices of a run, on one host or on several."""

import os
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from bdr_jax.core.ops.devices import usable_cores
from bdr_jax.errors import InputError
from bdr_jax.limits import check_count

MOST_CPU_DEVICES = 8
_JOIN_SECONDS = 300


def join_hosts(coordinator: str | None, hosts: int | None, host_id: int | None) -> None:
    """With no arguments, JAX finds them out from Slurm, Open MPI or a TPU pod."""
    given = [value is not None for value in (coordinator, hosts, host_id)]
    if any(given) and not all(given):
        raise InputError("coordinator: give --coordinator, --hosts and --host-id together")
    options: dict[str, Any] = {}
    if coordinator is not None and hosts is not None:
        check_count("hosts", hosts)
        check_count("host-id", host_id, least=0, most=hosts - 1)
        address, _, port = coordinator.rpartition(":")
        if not address or not port.isdecimal() or not 0 < int(port) < 2**16:
            raise InputError(f"coordinator: expected ADDRESS:PORT, got {coordinator!r}")
        # By default the coordinator would listen on every interface, and ask cloud metadata.
        options = {
            "coordinator_bind_address": coordinator,
            "cluster_detection_method": "deactivate",
        }
    try:
        jax.distributed.initialize(
            coordinator, hosts, host_id, initialization_timeout=_JOIN_SECONDS, **options
        )
    except (ValueError, RuntimeError) as error:
        raise InputError(
            f"distributed: cannot join the other hosts: {error} Without a cluster that JAX "
            "knows, give --coordinator, --hosts and --host-id"
        ) from None


def split_cpu(devices: int | None) -> None:
    """Makes a device of each core, which is faster than one device on them all.

    Call it before JAX starts. It gives way to a count set through JAX's own variables.
    """
    flag_is_set = "xla_force_host_platform_device_count" in os.environ.get("XLA_FLAGS", "")
    if flag_is_set or "JAX_NUM_CPU_DEVICES" in os.environ:
        return
    if devices is not None:
        check_count("devices", devices, most=1024)
    power_of_two = 1 << (min(usable_cores(), MOST_CPU_DEVICES).bit_length() - 1)
    jax.config.update("jax_num_cpu_devices", devices or power_of_two)


def chosen_devices(per_host: int | None) -> tuple[Any, ...]:
    if per_host is None:
        return tuple(jax.devices())
    per_host = check_count("devices", per_host, most=jax.local_device_count())
    hosts = range(jax.process_count())
    return tuple(device for host in hosts for device in jax.local_devices(host)[:per_host])


def is_leader() -> bool:
    """The one host that evaluates and writes logs."""
    return jax.process_index() == 0


def on_any_host(flags: Sequence[bool]) -> list[bool]:
    """Every host has to call it, so it is also a barrier."""
    if jax.process_count() == 1:
        return list(flags)
    return multihost_utils.process_allgather(np.array(flags)).any(axis=0).tolist()


def from_leader(text: str) -> str:
    """The leader's text, on every host."""
    if jax.process_count() == 1:
        return text
    data = np.frombuffer(text.encode(), np.uint8).astype(np.int32)
    size = int(multihost_utils.broadcast_one_to_all(np.int32(data.size)))
    shared = multihost_utils.broadcast_one_to_all(np.pad(data, (0, size + 1))[: size + 1])
    return np.asarray(shared, np.uint8)[:size].tobytes().decode()


def leader_does(work: Any, *arguments: Any) -> None:
    """The others wait for it, and its refusal stops them all."""
    refusal = ""
    if is_leader():
        try:
            work(*arguments)
        except (InputError, OSError) as error:
            refusal = str(error)
    if refusal := from_leader(refusal):
        raise InputError(refusal)
