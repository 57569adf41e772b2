"""The options by which a command joins other hosts."""

from typing import Annotated, Any

from typer import Option

from bdr_jax.errors import InputError


def _option(text: str, *names: str) -> Any:
    return Option(*names, help=text, rich_help_panel="Several hosts")


Distributed = Annotated[
    bool, _option("Join the hosts of a Slurm job or a TPU pod.", "--distributed")
]
Coordinator = Annotated[str | None, _option("Or join by hand: ADDRESS:PORT of host 0.")]
Hosts = Annotated[int | None, _option("How many there are.")]
HostId = Annotated[int | None, _option("This one's number, from 0.")]
CoordinatorBind = Annotated[
    str | None, _option("The ADDRESS:PORT on which host 0 listens, if it is reached by another.")
]


def joined(
    distributed: bool,
    coordinator: str | None,
    hosts: int | None,
    host_id: int | None,
    bind: str | None,
) -> bool:
    """Joins them if the options ask for it, and gives whether they did."""
    from bdr_jax.hosts import join_hosts

    is_asked = distributed or (coordinator, hosts, host_id) != (None, None, None)
    if is_asked:
        join_hosts(coordinator, hosts, host_id, bind)
    elif bind is not None:
        raise InputError("coordinator-bind: it needs --distributed or --coordinator")
    return is_asked
