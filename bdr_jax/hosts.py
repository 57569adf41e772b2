"""The devices of a run or a sweep, on one host or on several."""

import json
import os
import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from bdr_jax.core.ops.devices import usable_cores
from bdr_jax.errors import Disagreement, HostLost, InputError
from bdr_jax.limits import check_count
from bdr_jax.printing import redirected

MOST_CPU_DEVICES = 8
_JOIN_SECONDS = 300
_RELAYED = {b"D": Disagreement, b"E": InputError, b"I": KeyboardInterrupt}


def join_hosts(
    coordinator: str | None, hosts: int | None, host_id: int | None, bind: str | None = None
) -> None:
    """Without the first three, JAX finds them out from Slurm, Open MPI or a TPU pod.

    `bind` is where the coordinator listens, if the others reach it by another address.
    """
    given = [value is not None for value in (coordinator, hosts, host_id)]
    if any(given) and not all(given):
        raise InputError("coordinator: give --coordinator, --hosts and --host-id together")
    options: dict[str, Any] = {}
    if coordinator is not None and hosts is not None:
        check_count("hosts", hosts)
        check_count("host-id", host_id, least=0, most=hosts - 1)
        # By default the coordinator would listen on every interface, and ask cloud metadata.
        options = {
            "coordinator_bind_address": _checked_address("coordinator", coordinator),
            "cluster_detection_method": "deactivate",
        }
    if bind is not None:
        options["coordinator_bind_address"] = _checked_address("coordinator-bind", bind)
    if host_id == 0:
        _check_can_listen(options["coordinator_bind_address"])
    try:
        jax.distributed.initialize(
            coordinator, hosts, host_id, initialization_timeout=_JOIN_SECONDS, **options
        )
    except (ValueError, RuntimeError) as error:
        raise InputError(
            f"distributed: cannot join the other hosts: {error} Without a cluster that JAX "
            "knows, give --coordinator, --hosts and --host-id"
        ) from None


def _checked_address(place: str, text: str) -> str:
    address, _, port = text.rpartition(":")
    if not address or not port.isdecimal() or not 0 < int(port) < 2**16:
        raise InputError(f"{place}: expected ADDRESS:PORT, got {text!r}")
    return text


def _check_can_listen(text: str) -> None:
    """JAX would end the process with a signal, and no cause."""
    address, _, port = text.rpartition(":")
    causes = []
    try:
        places = socket.getaddrinfo(address.strip("[]"), port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        places, causes = [], [str(error)]
    for family, *_, place in places:
        try:
            return socket.create_server(place, family=family).close()
        except OSError as error:
            causes.append(os.strerror(error.errno or 0))
    raise InputError(
        f"coordinator: host 0 cannot listen on {text}: {causes[0]}. If the others reach it by an "
        "address that is not its own, give its own with --coordinator-bind"
    )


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


class Team:
    """The hosts of one sweep. They call each method together, so each call is also a barrier."""

    def __init__(self, distributed: bool) -> None:
        if distributed and not jax.distributed.is_initialized():
            raise InputError("distributed: call jax.distributed.initialize first")
        self.size = jax.process_count() if distributed else 1
        self.number = jax.process_index() if distributed else 0
        self.leads = self.number == 0
        self._is_in_step = True

    @contextmanager
    def failing_together(self) -> Iterator[None]:
        """An error of one host takes the place of its next message, and so stops all of them.

        The block must end with a call of this team, so that the others still listen.
        """
        if self.size > 1:
            with redirected(1, 2):  # CPUs have 30 seconds to make contact, and print when they do.
                self.bytes_of_all(b"")
        try:
            yield
        except BaseException as error:
            if self.size > 1 and self._is_in_step:
                kind = next((k for k, v in _RELAYED.items() if isinstance(error, v)), b"E")
                self._gathered(kind + json.dumps(str(error) or type(error).__name__).encode())
            raise

    def bytes_of_all(self, data: bytes) -> list[bytes]:
        """Each host's `data`, in their order."""
        if self.size == 1:
            return [data]
        messages = self._gathered(b" " + data)
        for host, message in enumerate(messages):
            if kind := _RELAYED.get(message[:1]):
                self._is_in_step = False
                raise kind(f"host {host}: {json.loads(message[1:])}")
        return [message[1:] for message in messages]

    def values_of_all(self, value: Any) -> list[Any]:
        """The same for plain data."""
        if self.size == 1:
            return [value]
        return [json.loads(data) for data in self.bytes_of_all(json.dumps(value).encode())]

    def _gathered(self, data: bytes) -> list[bytes]:
        self._is_in_step = False
        try:
            sizes = multihost_utils.process_allgather(np.int32(len(data))).tolist()
            room = 1 << max(sizes).bit_length()  # Few sizes, because each is a compile.
            rows = multihost_utils.process_allgather(np.frombuffer(data.ljust(room), np.uint8))
        except (RuntimeError, ValueError) as error:
            raise HostLost(f"another host has stopped or cannot be reached: {error}") from None
        except KeyboardInterrupt:
            raise HostLost("this host was stopped while the others were waiting for it") from None
        self._is_in_step = True
        return [row[:size].tobytes() for row, size in zip(rows, sizes, strict=True)]
