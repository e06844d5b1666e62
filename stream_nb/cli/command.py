"""The class of every command: shared options, settings from outside, and help in sections."""

import inspect
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import click
import msgspec
from click.core import ParameterSource

from stream_nb.cli.console import notice
from stream_nb.cli.options import Flag, supplied
from stream_nb.core.errors import UnknownModel, flag
from stream_nb.core.options import RawOptions
from stream_nb.core.services import Routing
from stream_nb.core.settings import InputFields, ModelOptions

if TYPE_CHECKING:
    from stream_nb.cli.reading import InputFiles
    from stream_nb.engine.engine import Engine
    from stream_nb.engine.route import Route
    from stream_nb.engine.router import Router
    from stream_nb.store.protocol import Store

DEFAULT_STORE = "sqlite:///stream-nb.db"
_SECRET_FLAGS = ("--api-token", "--tag-token", "--kafka-option", "--schema-registry", "--store")
_shared = partial(Flag, heading="Model and settings")


class Command(click.Command):
    """Takes --store, --model and --config. Most options may come from the environment or that file.

    Its function gets every option by its Python name. With `default_store=None` the user must name a store.
    A command that `writes` refuses NAME@candidate and the like.
    """

    def __init__(
        self, examples: str, default_store: str | None = DEFAULT_STORE, writes: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self._examples, self._writes = examples, writes
        store: dict[str, Any] = {"default": default_store} if default_store else {"required": True}
        self.params += [
            _shared(
                ["--store"],
                metavar="URL",
                show_default=True,
                help="Where models are kept: sqlite:///FILE, redis://, rediss://, unix://, "
                "redis+sentinel://HOSTS/SERVICE or redis+cluster://HOST:PORT.",
                **store,
            ),
            _shared(
                ["--model"],
                metavar="NAME",
                default="default",
                show_default=True,
                help="The model's name." + ("" if writes else " Add @candidate or @previous for those."),
            ),
            _shared(
                ["--config"],
                metavar="FILE",
                envvar="STREAM_NB_CONFIG",
                is_eager=True,
                expose_value=False,
                callback=_supply,
                help="Read options from this TOML file. STREAM_NB_<NAME> beats it, and a flag beats both.",
            ),
        ]

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        holds_secrets = any(arg.startswith(_SECRET_FLAGS) for arg in args)
        ctx.allow_extra_args = True
        try:
            self._warn_of_repeats(ctx, args)
            extra = super().parse_args(ctx, args)
        except click.BadParameter as error:
            name = error.param.name if error.param else ""
            if ctx.get_parameter_source(name) is ParameterSource.DEFAULT_MAP:
                error.param_hint = ctx.meta[__name__][name].origin
            raise
        if extra and not ctx.resilient_parsing:
            # A stray word may be the rest of a password with a space in it.
            shown = "" if holds_secrets else f" ({' '.join(extra)})"
            ctx.fail(f"Got an unexpected extra argument{shown}. Put quotes around a value that has spaces.")
        return extra

    def invoke(self, ctx: click.Context) -> Any:
        if self._writes and "@" in ctx.params["model"]:  # before any file is read or question is asked
            from stream_nb.store import open_store

            with open_store(ctx.params["store"], ctx.params["model"]) as store:
                store.check_writable()
        return super().invoke(ctx)

    def _warn_of_repeats(self, ctx: click.Context, args: list[str]) -> None:
        _, _, in_order = self.make_parser(ctx).parse_args(list(args))
        for param, times in Counter(in_order).items():
            takes_one = isinstance(param, click.Option) and not param.multiple
            if times > 1 and takes_one and (param.secondary_opts or not getattr(param, "is_flag", False)):
                notice(
                    f"Warning: {max(param.opts, key=len)} is given {times} times. Only the last one counts."
                )

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        ctx.default_map = None  # Or a supplied secret would be shown as the default.
        sections: dict[str, list[tuple[str, str]]] = {"Options": []}
        for param in self.get_params(ctx):
            if isinstance(param, click.Option) and (record := param.get_help_record(ctx)):
                sections.setdefault(getattr(param, "heading", "Options"), []).append(record)
        for heading, records in sections.items():
            with formatter.section(heading):
                formatter.write_dl(records)

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Examples"):
            for line in inspect.cleandoc(self._examples).splitlines():
                formatter.write(f"  {line}\n")


class CommandGroup(click.Group):
    command_class = Command


def _supply(ctx: click.Context, param: click.Parameter, path: str | None) -> None:
    if not ctx.resilient_parsing:
        ctx.meta[__name__] = values = supplied(ctx, path)
        ctx.default_map = {name: found.value for name, found in values.items()}


def command(name: str | None = None, **attributes: Any) -> Callable[[Callable[..., None]], Command]:
    return click.command(name, cls=Command, **attributes)


def typed(name: str) -> bool:
    """Whether the running command got this option as a flag, and not from a shared setting."""
    return click.get_current_context().get_parameter_source(name) is ParameterSource.COMMANDLINE


def opened(options: RawOptions, stored: Iterable[str] = (), own: Iterable[str] = ()) -> "Engine":
    """The model that --store and --model name, until the command ends. See `ModelOptions.of`."""
    from stream_nb.engine.engine import Engine

    if any(mark in options["model"] for mark in "{*?"):
        raise click.UsageError(
            f"This command takes one model, and {options['model']!r} stands for many. "
            "`stream-nb models` lists their names."
        )
    return Engine(_store(options, options["model"]), ModelOptions.of(options, stored=stored, own=own))


def matching(options: RawOptions) -> "list[Engine] | None":
    """The models that --model matches. None if it is no pattern."""
    from stream_nb.engine.engine import Engine
    from stream_nb.lifecycle.tenants import is_pattern, models_in

    if not is_pattern(pattern := options["model"]):
        return None
    store = whole_store(options)
    if not (names := models_in(store, pattern)):
        raise UnknownModel(f"No model in {store.url} matches {pattern!r}. `stream-nb models` lists them.")
    return [Engine(store.sibling(name)) for name in names]


def route_of(options: RawOptions) -> "Route | None":
    from stream_nb.engine.route import Route

    return Route.of(options["model"], Routing.of(options))


def routed(options: RawOptions, stored: Iterable[str] = (), own: Iterable[str] = ()) -> "Router | None":
    """Like `opened`, where --model has fields in braces or there are targets. Otherwise None."""
    from stream_nb.engine.router import Router

    if not (route := route_of(options)):
        return None
    return Router.of(whole_store(options), route, ModelOptions.of(options, stored=stored, own=own), flag)


def whole_store(options: RawOptions) -> "Store":
    """For a command that works on many of its models."""
    from stream_nb.store.protocol import REGISTER

    return _store(options, REGISTER)


def _store(options: RawOptions, model: str) -> "Store":
    from stream_nb.store import open_store

    return click.get_current_context().with_resource(open_store(options["store"], model))


def input_files(
    paths: Sequence[str], options: RawOptions, fields: InputFields, labelled: bool | None, meta: bool = False
) -> "InputFiles":
    """Without `meta`, for a command that keeps no record, a shared --meta-field needs no column."""
    from stream_nb.cli.reading import InputFiles

    fields = fields if meta else msgspec.structs.replace(fields, meta_field=())
    return click.get_current_context().with_resource(InputFiles(paths, options, fields, labelled))
