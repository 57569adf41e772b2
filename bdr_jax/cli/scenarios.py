"""`bdr scenarios`: list, show, check, export and import scenario files."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from bdr_jax.cli.importing import import_files
from bdr_jax.cli.output import JsonFlag, OverwriteFlag, command_line, print_json, print_table, say
from bdr_jax.errors import InputError
from bdr_jax.files import is_yaml, yaml_text
from bdr_jax.outputs import check_apart, check_writable, write_text

MOST_ROWS = 200  # Laying out a table takes about a millisecond a row.
LAST_SEED = 2**32 - 1

RevealFlag = Annotated[bool, Option("--reveal", help="Include what an agent may not see.")]

app = typer.Typer(help="List, show, check, export and import scenarios.", no_args_is_help=True)


@app.command("list")
def list_scenarios(
    file: Annotated[
        Path | None, Argument(help="A scenario file; by default, the public scenarios.")
    ] = None,
    reveal: RevealFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """List the public scenarios, or those of a file."""
    from bdr_jax.scenarios.files import public_paths
    from bdr_jax.scenarios.files.reading import read_scenarios

    rows = [
        {
            "scenario_id": entry.scenario_id,
            "title": entry.title or "",
            "tier": entry.tier,
            **({"scenario_family": entry.scenario_family} if reveal else {}),
            "components": len(entry.components) if entry.components else None,
        }
        for path in ([file] if file else public_paths().values())
        for _, entry, _ in read_scenarios(path).values()
    ]
    if as_json:
        print_json({"scenarios": rows})
        return
    _print_records("", rows[:MOST_ROWS], left=len(rows[0]) - 1)
    if len(rows) > MOST_ROWS:
        say(f"and {len(rows) - MOST_ROWS} more; --json lists them all")


@app.command()
def show(
    scenario: Annotated[str, Argument(help="A public scenario's id, FILE or FILE#ID.")],
    reveal: RevealFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Show the public half of a scenario, with components in the game's order."""
    from bdr_jax.scenarios.files.export import public_and_hidden
    from bdr_jax.scenarios.lookup import ScenarioEnv, single_environment

    env = single_environment(scenario)
    if not isinstance(env, ScenarioEnv):
        raise InputError(
            f"scenario: {scenario} stands for many scenarios; "
            "write one to a file with: "
            + command_line("bdr", "scenarios", "export", scenario, "--seed", "0", "--out", "FILE")
        )
    public, hidden = public_and_hidden(env)
    if as_json:
        print_json({**public, "hidden": hidden} if reveal else public)
        return
    _print_public(public)
    if reveal:
        _print_hidden(hidden)


@app.command()
def check(
    file: Annotated[str, Argument(help="A scenario file, FILE#ID or a config file.")],
    as_json: JsonFlag = False,
) -> None:
    """Check that a file loads, and that the Oracle can win all that it describes."""
    from bdr_jax.scenarios.lookup import ScenarioEnv, environments

    rows = []
    for name, env in environments(file).items():
        is_scenario = isinstance(env, ScenarioEnv)
        terms = env.template.given.public.terms if isinstance(env, ScenarioEnv) else env.config
        rows.append(
            {
                "name": name,
                "type": "scenario" if is_scenario else "config",
                "components": env.config.num_components,
                "budget": int(terms.budget),
                "deadline": int(terms.deadline),
            }
        )
    if as_json:
        print_json({"ok": True, "environments": rows})
        return
    _print_records("", rows[:MOST_ROWS], left=2)
    say(f"{file}: valid and solvable ({len(rows)} checked)")


@app.command()
def export(
    source: Annotated[
        str | None,
        Argument(help="A public scenario's id, FILE, FILE#ID, a tier or a config file."),
    ] = None,
    seed: Annotated[
        int | None,
        Option(min=0, max=LAST_SEED, help="Which scenario of a tier or config; 0 if unset."),
    ] = None,
    schema: Annotated[bool, Option("--schema", help="Export the JSON Schema.")] = False,
    out: Annotated[
        Path | None, Option(help="Write to this JSON or YAML file, not to stdout.")
    ] = None,
    overwrite: OverwriteFlag = False,
) -> None:
    """Write a scenario in the full, editable form, hidden half included; or the schema."""
    if schema and (source is not None or seed is not None):
        raise InputError("--schema: it takes neither a scenario nor a seed")
    if not schema and source is None:
        raise InputError("source: name a public scenario, a file or a tier, or pass --schema")
    if out is not None:
        check_writable(out, overwrite)

    from bdr_jax.scenarios.files import models
    from bdr_jax.scenarios.files.export import to_text

    data = models.schema() if source is None else _exported(source, seed, out)
    if out is None:
        print(to_text(data), end="")
        return
    write_text(out, yaml_text(data) if is_yaml(out) else to_text(data), overwrite)
    say(f"wrote {out}", stderr=True)


app.command("import")(import_files)


def _exported(source: str, seed: int | None, out: Path | None) -> dict[str, Any]:
    from bdr_jax.scenarios.files.export import document, full_entry, generated_entry
    from bdr_jax.scenarios.lookup import ScenarioEnv, environments, file_behind

    entries, envs = [], list(environments(source).values())
    # A scenario file may give way to its own full form, but not to a part of it.
    is_whole_file = file_behind(source) == source and not Path(source).is_dir()
    if not is_whole_file or not isinstance(envs[0], ScenarioEnv):
        check_apart({"the export": out}, {"the file that is exported from": file_behind(source)})
    for env in envs:
        if not isinstance(env, ScenarioEnv):
            entries.append(generated_entry(env, seed or 0, f"generated_{seed or 0}"))
        elif seed is None:
            entries.append(full_entry(env))
        else:
            raise InputError(f"--seed: it is for a tier or a config file; {source} has its own")
    return document(entries)


def _print_public(public: dict[str, Any]) -> None:
    say(": ".join(filter(None, (public["scenario_id"], public["title"]))))
    for line in public["description"].splitlines():
        say(line)
    say(f"budget {public['budget']}, deadline {public['deadline']}")
    say()
    components = [{"number": i, **component} for i, component in enumerate(public["components"])]
    _print_records("Components", components, left=len(components[0]) - 1)
    _print_records("Sensors", public["sensors"], left=1)
    branches = [b | {"delay": "{} to {}".format(*b["delay"])} for b in public["branches"]]
    _print_records("Branches", branches, left=4)
    _print_records("Strategies", public["strategies"], left=2)
    if "mechanisms" in public:
        mechanisms = [
            {"name": name, "terms": [_term(*each) for each in terms.items()]}
            for name, terms in public["mechanisms"].items()
        ]
        _print_records("Mechanisms", mechanisms, left=2)


def _term(field: str, value: int | list[int]) -> str:
    shown = "{} to {}".format(*value) if isinstance(value, list) else value
    return f"{field.replace('_', ' ')} {shown}"


def _print_hidden(hidden: dict[str, Any]) -> None:
    faults = [
        {
            "site": fault["site"],
            "kind": fault["kind"],
            "wakes": "when the one above is cured" if stage else "at the start",
            "chain": number,
        }
        for number, chain in enumerate(hidden["faults"])
        for stage, fault in enumerate([chain, *chain["follow_ups"]])
    ]
    _print_records(f"Hidden: faults ({hidden['scenario_family']} family)", faults, left=3)
    components = [
        {
            "name": name,
            "undocumented_depends_on": hidden["undocumented_depends_on"].get(name),
            "tolerance": tolerance,
        }
        for name, tolerance in hidden["tolerance"].items()
    ]
    _print_records("Hidden: components", components, left=2)
    if "traits" in hidden:
        traits = [{"class": name, **each} for name, each in hidden["traits"].items()]
        _print_records("Hidden: traits", traits, left=3)


def _print_records(title: str, records: list[dict[str, Any]], left: int) -> None:
    def cell(value: Any) -> object:
        if isinstance(value, bool):
            return "yes" if value else "no"
        if value in (None, "", []):
            return "-"
        return ", ".join(value) if isinstance(value, list) else value

    columns = [field.replace("_", " ") for field in records[0]]
    print_table(title, columns, [[cell(v) for v in record.values()] for record in records], left)
