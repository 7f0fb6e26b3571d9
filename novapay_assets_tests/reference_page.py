"""Writes docs/reference.md from the code: `make reference`. A test holds the page to it."""

from pathlib import Path

import click

from novapay_assets.cli.main import novapay
from novapay_assets.defs import describe, graph
from novapay_assets.marts.definitions import MARTS
from novapay_assets.pipeline.steps import TABLES
from novapay_assets.risk.policy.glossary import glossary
from novapay_assets.settings import template

PAGE = Path(__file__).parents[1] / "docs/reference.md"
ENVIRONMENT = {
    "NOVAPAY_HOME": "The home, where --home is not given. Default: ./novapay-home.",
    "NOVAPAY_ENGINE": "Overrides `engine`.",
    "NOVAPAY_CARD_KEY": "The secret that turns card numbers into tokens, for ids, features and lists.",
    "NOVAPAY_NOTIFY": "Apprise URLs that get the notifications.",
    "NOVAPAY_NOTIFY_FRAUD": "Takes its place for fraud alerts.",
    "NOVAPAY_NOTIFY_OPERATIONS": "Takes its place for all else.",
    "NOVAPAY_DEBUG": "Set to 1, a failure shows its traceback.",
}


def commands(group=novapay, prefix="novapay"):
    for name, command in sorted(group.commands.items()):
        if isinstance(command, click.Group):
            yield from commands(command, f"{prefix} {name}")
        else:
            yield f"{prefix} {name}", command


def _table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)


def _command(name, command):
    context = click.Context(command)
    usage = " ".join([name, *command.collect_usage_pieces(context)[1:]])
    records = filter(None, (option.get_help_record(context) for option in command.params))
    options = [
        [f"`{flag}`", " ".join(text.split())] for flag, text in records if not flag.startswith("--home")
    ]
    summary = " ".join(command.help.split("\n\n")[0].split())
    return "\n\n".join([f"### `{usage}`", summary, *([_table(["option", ""], options)] if options else [])])


def _stored(table):
    columns = [[f"`{each.name}`", f"`{each.type}`", each.description] for each in describe.columns_of(table)]
    return f"### `{table.name}`\n\n{table.description}\n\n{_table(['column', 'type', ''], columns)}"


def render():
    checks = [
        [f"`{each.name}`", f"`{each.asset_key.to_user_string()}`", each.description]
        for definition in graph.definitions()
        for each in definition.check_specs
    ]
    parts = [
        "# Reference",
        "[Commands](#commands) · [Settings](#settings) · [Checks](#checks) · "
        "[Features](#features) · [Tables](#tables) · [Marts](#marts)",
        "This page is made from the code by `make reference`.",
        "## Commands",
        "Each takes `--home DIR`. Results go to stdout, and all else to stderr. Exit 0: done; records in\n"
        "quarantine are normal. Exit 1: a file was refused, or a step, a blocking check or a proof failed.\n"
        "Exit 2: wrong usage or settings. `--format json` gives decimals as strings, and times in UTC.",
        *(_command(*each) for each in commands()),
        "## Settings",
        f"`novapay init` writes this `novapay.toml`.\n\n```toml\n{template('novapay.toml')}```",
        _table(["environment variable", ""], [[f"`{name}`", text] for name, text in ENVIRONMENT.items()]),
        "## Checks",
        _table(["check", "asset", "passes when"], checks),
        "## Features",
        "[A policy](risk.md) can use these.",
        _table(["feature", "meaning"], [[f"`{each['feature']}`", each["meaning"]] for each in glossary()]),
        "## Tables",
        *map(_stored, TABLES),
        "## Marts",
        *(_stored(each.mart) for each in MARTS),
    ]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render(), "utf-8")
