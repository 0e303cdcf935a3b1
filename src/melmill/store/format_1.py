"""Reading the index of a format 1 store as if it were of today's format. Its shards need no change."""

from typing import Any

import msgspec
import pyarrow as pa

from melmill.store.arrays import to_arrow
from melmill.store.cells import TypeFinder, to_column
from melmill.store.head import Head
from melmill.store.records import key_of
from melmill.store.tables import OWN_PREFIX, schema_of, value_columns


def is_format_1(table: pa.Table) -> bool:
    return "extra" in table.column_names


def upgraded(head: dict[str, Any], table: pa.Table) -> tuple[Head, pa.Table]:
    """A snapshot or a commit. Raises `KeyError`, or an error of msgspec's or Arrow's, if it is not one."""
    extras = msgspec.json.decode(f"[{','.join(e or '{}' for e in table['extra'].to_pylist())}]", type=list[dict])
    finder = TypeFinder()
    finder.add(extras)
    renamed = {"build": head["job"], "pending": head["owed"], "columns": finder.types()}
    halved = {name: _as_encoded(i) for name, i in head["features"].items() if i["layout"]["dtype"] == "float16"}
    new = msgspec.convert(head | renamed | {"features": head["features"] | halved}, Head)

    added = {"key": to_arrow([key_of(id or "") for id in table["id"].to_pylist()], int)}
    added["listed"], added["serial"] = to_arrow([0] * len(table), int), added["key"]
    added |= {name: pa.nulls(len(table), pa.large_string()) for name in ("former_ids", "decoder", "repairs", "heard")}
    added |= {OWN_PREFIX + name: to_column([e.get(name) for e in extras], kind) for name, kind in new.columns.items()}
    for name in value_columns(table.column_names):
        values = table[name].combine_chunks()
        fields = {field.name: values.field(field.name) for field in values.type}
        fields["encoding"] = to_arrow(["float16" if name.partition(":")[2] in halved else None] * len(table), str)
        fields["any_speaker"] = pa.nulls(len(table), pa.bool_())
        added[name] = pa.StructArray.from_arrays(list(fields.values()), list(fields), mask=values.is_null())
    return new, pa.table({name: added[name] if name in added else table[name] for name in schema_of(new).names})


def _as_encoded(info: dict[str, Any]) -> dict[str, Any]:
    """Half precision was a setting of the feature, and so a part of its identity."""
    layout = info["layout"] | {"dtype": "float32"}
    return info | {"layout": layout, "encoding": "float16", "first_batching": {"dtype": "float16"}}
