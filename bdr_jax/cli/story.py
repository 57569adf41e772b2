"""Prints what `narrate` tells of an episode."""

from typing import Any

from bdr_jax.cli.output import print_table, say


def print_cause(story: dict[str, Any]) -> None:
    names = story["component_names"]
    for chain in story["faults"]:
        say("Fault: " + ", then ".join(f"{f['kind']} at {names[f['site']]}" for f in chain))
    for source, dependant in story["undocumented_edges"]:
        say(f"Undocumented: {names[dependant]} depends on {names[source]}")


def print_steps(story: dict[str, Any]) -> None:
    rows = [
        [
            step["tick"],
            step["name"],
            "; ".join(step["told"]),
            "; ".join(step["truth"]),
            step["cost"],
            step["budget_left"],
            f"{step['reward']:+.3f}",
        ]
        for step in story["steps"]
    ]
    print_table("", ["tick", "action", "told", "truth", "cost", "left", "reward"], rows, left=4)


def print_ending(story: dict[str, Any]) -> None:
    from bdr_jax.trajectories.narration import describe

    for entry in story["unlanded"]:
        if entry["fate"] == "pending":
            say(f"Pending: {describe(entry, story['component_names'])}, due at {entry['due']}")
    verdict, report = story["verdict"], story["report"]
    checks = [[name, "holds" if holds else "FAILS"] for name, holds in verdict["checks"].items()]
    title = f"Verdict: {'won' if verdict['success'] else 'lost'}"
    print_table(title, ["check", "result"], checks, left=2)
    rounded = report | {"final_reward": f"{report['final_reward']:.3f}"}
    print_table("Report", ["field", "value"], [list(item) for item in rounded.items()], left=2)
