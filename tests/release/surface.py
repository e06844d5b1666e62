"""Prints what users' programs can rely on in the installed stream-nb, as a JSON list of short statements.

The release and the working tree both run this file, so it uses only what is public in both.
"""

import inspect
import json
import re
from importlib.metadata import entry_points

import click

import stream_nb


def command_line(command, path):
    yield path
    context = click.Context(command, **command.context_settings)
    for parameter in command.get_params(context):
        if isinstance(parameter, click.Argument):
            yield f"{path} takes {parameter.nargs} arguments"
            continue
        for flag in (*parameter.opts, *parameter.secondary_opts):
            yield f"{path} {flag} {'is a switch' if parameter.is_flag else 'takes a value'}"
            named = re.findall(r"\b[a-z]+\b", parameter.metavar or "")
            yield from (f"{path} {flag} {choice}" for choice in getattr(parameter.type, "choices", named))
            if not parameter.required:
                yield f"{path} {flag} is optional"
            if parameter.multiple:
                yield f"{path} {flag} can be repeated"
    if isinstance(command, click.Group):
        for name in command.list_commands(context):
            yield from command_line(command.get_command(context, name), f"{path} {name}")


def arguments(function, path):
    parameters = inspect.signature(function).parameters.values()
    yield f"{path} needs {[p.name for p in parameters if p.default is p.empty and 'VAR' not in p.kind.name]}"
    for position, parameter in enumerate(parameters):
        if parameter.kind is parameter.VAR_KEYWORD:
            continue  # `test_interface.py` tries each of those keywords
        if parameter.kind is not parameter.POSITIONAL_ONLY:
            yield f"{path} takes {parameter.name}"
        if parameter.kind is not parameter.KEYWORD_ONLY:
            yield f"{path} takes {parameter.name} at {position}"
        if parameter.default is not parameter.empty:
            yield f"{path} has {parameter.name}={parameter.default!r}"


def exported(name):
    kind = getattr(stream_nb, name)
    yield name
    bases = [
        base for base in kind.__mro__ if base.__module__ == "builtins" or base.__name__ in stream_nb.__all__
    ]
    yield from (f"{name} is a {base.__name__}" for base in bases)
    if inspect.isfunction(kind.__init__) or not issubclass(kind, Exception):
        yield from arguments(kind, f"{name}()")
    for attribute, value in inspect.getmembers(kind):
        if not attribute.startswith("_") or attribute in ("__enter__", "__exit__"):
            yield f"{name}.{attribute}"
            if inspect.isfunction(value):
                yield from arguments(value, f"{name}.{attribute}()")


def raised_error():
    try:
        with stream_nb.Classifier() as nb:
            nb.learn({"id": 7, "text": 5, "label": "a"})
    except stream_nb.InvalidRecord as error:
        yield from (f"a raised InvalidRecord has {name}" for name in dir(error) if not name.startswith("_"))
        yield f"a raised InvalidRecord says {error.reason}, {error.field} and {error.id!r}"


if __name__ == "__main__":
    main = entry_points(group="console_scripts")["stream-nb"].load()
    exports = [statement for name in stream_nb.__all__ for statement in exported(name)]
    print(json.dumps([*command_line(main, "stream-nb"), *exports, *raised_error()]))
