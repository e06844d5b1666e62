"""Reading one target's answer from feedback that may answer several."""

from collections.abc import Mapping
from copy import copy
from typing import Any

from msgspec.structs import asdict, replace

from stream_nb.core.batch import Batch
from stream_nb.core.errors import InvalidRecord
from stream_nb.core.records import Item, Record, Withdrawal
from stream_nb.core.settings import Limits
from stream_nb.engine.lots import Lot
from stream_nb.engine.route import Route, Target, by_any_spelling
from stream_nb.formats.labels import CHANGES, DOCCANO
from stream_nb.formats.parsing import RecordParser


def answers_to(
    target: Target, route: Route, lot: Lot, places: list[int], limits: Limits
) -> tuple[list[int], Batch]:
    """Those that answer the target, with its label. A retraction answers all."""
    separator = lot.fields.label_separator or (DOCCANO if lot.are_cells else None)
    fields = replace(lot.fields, label_field=target.field, multi_label=target.is_multi)
    fields = replace(fields, label_separator=separator if target.is_multi else None)
    parser, found = RecordParser(fields, limits), dict[int, Item]()
    for at in places:
        record, row = copy(lot.items[at]), lot.row(at)
        assert isinstance(record, Record)
        try:
            parser.label(record, _answer_in(row, target, route))
        except ValueError as error:
            found[at] = (
                error if isinstance(error, InvalidRecord) else InvalidRecord("invalid_field", str(error))
            )
            found[at].id = record.id
            continue
        if record.retract or record.label is not None:
            found[at] = Withdrawal(**asdict(record)) if record.retract else record
    items = Batch.of(list(found.values()))
    items.shared = lot.items.shared
    return list(found), items


def _answer_in(row: Mapping[str, Any], target: Target, route: Route) -> dict[str, Any]:
    """With several multi-targets, a change names its own: {"add_labels": {"tags": [...]}}."""
    answer = {**row, target.field: by_any_spelling(row, target.field)} if target.field.isidentifier() else {}
    answer |= row
    for name in CHANGES:
        if isinstance(change := answer.pop(name, None), Mapping):
            answer[name] = change.get(target.field)
        elif change and target.is_multi:
            if sum(one.is_multi for one in route.targets) > 1:
                raise InvalidRecord(
                    "invalid_field", f"{name} must hold a list under each target's name.", name
                )
            answer[name] = change
    return answer
