"""The manual's tables of options. `python -m tests.core.reference` writes them afresh."""

import re
from pathlib import Path

from stream_nb.core import services, settings
from stream_nb.core.options import Group, declared

PAGE = Path(__file__).parents[2] / "docs" / "commands.md"
STRUCTS = (
    *(settings.InputFields, settings.FileOptions, settings.Settings, settings.Limits),
    *(
        services.Routing,
        services.DriftOptions,
        services.TagSettings,
        services.WorkerSettings,
        services.ServerOptions,
    ),
)


def row(option):
    flags = ", ".join(f"`{flag} {option.metavar}".strip() + "`" for flag in option.flags)
    meaning = re.sub(r"(?<![\w`])(--[\w-]+|@key|http\[\S+(?=\.))", r"`\1`", option.help)
    meaning += " Repeatable." * option.repeatable + f" [More]({option.page})." * bool(option.page)
    cells = (cell.replace("|", "\\|") for cell in (flags, option.shown_default, meaning))
    return f"| {' | '.join(cells)} |\n"


def table(group):
    options = {name: option for struct in STRUCTS for name, option in declared(struct, group).items()}
    return "| Option | Default | Meaning |\n|---|---|---|\n" + "".join(map(row, options.values()))


def with_current_tables(page):
    return re.sub(
        r"(?s)(<!-- options: (\w+) -->\n).*?(?=<!-- end -->)",
        lambda found: f"{found[1]}\n{table(Group[found[2].upper()])}\n",
        page,
    )


if __name__ == "__main__":
    PAGE.write_text(with_current_tables(PAGE.read_text("utf-8")), "utf-8")
