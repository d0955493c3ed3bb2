"""Writes Parquet as the Hugging Face `datasets` library does, so that it loads beside the authors' files."""

import io
import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from monitord.errors import require

GROUP_BYTES = 32 << 20


def audio_cell(samples: np.ndarray, rate_hz: float, path: str) -> dict[str, Any]:
    """A WAV file that alters no sample: 16 bits where those are enough, or else floats."""
    whole, out = samples * 32768, io.BytesIO()
    narrow = whole.clip(-32768, 32767).astype(np.int16)
    exact = np.array_equal(narrow, whole)
    soundfile.write(
        out, narrow if exact else samples, round(rate_hz), "PCM_16" if exact else "FLOAT", format="WAV"
    )
    return {"bytes": out.getvalue(), "path": path}


def safe_name(text: str) -> str:
    """Other people's text as one file name, which cannot leave its folder."""
    return re.sub(r"^[.\W]+|[^\w.-]", "_", text)[-150:]


def _schema(columns: dict[str, str]) -> Any:
    """A column's type is `audio`, an Arrow type's name, or that in brackets for a list."""
    arrow = require("pyarrow", "openwhistle")
    fields, features = {}, dict[str, Any]()
    for name, kind in columns.items():
        if kind == "audio":
            fields[name] = arrow.struct({"bytes": arrow.binary(), "path": arrow.string()})
            features[name] = {"_type": "Audio"}
            continue
        fields[name] = arrow.type_for_alias(kind.strip("[]"))
        features[name] = {"dtype": kind.strip("[]"), "_type": "Value"}
        if kind.startswith("["):
            fields[name] = arrow.list_(fields[name])
            features[name] = {"feature": features[name], "_type": "Sequence"}
    return arrow.schema(fields, {"huggingface": json.dumps({"info": {"features": features}})})


def up_to(rows: Iterable[dict[str, Any]], most_bytes: int) -> Iterator[Iterator[dict[str, Any]]]:
    """Rows in lots of about so much audio. Each lot must be used up before the next."""
    rest = iter(rows)

    def lot(first: dict[str, Any]) -> Iterator[dict[str, Any]]:
        size = 0
        for row in chain([first], rest):
            yield row
            if (size := size + len(row["audio"]["bytes"])) >= most_bytes:
                return

    return map(lot, rest)


def write_rows(path: Path, columns: dict[str, str], rows: Iterable[dict[str, Any]]) -> None:
    """In bounded memory. The file appears whole or not at all."""
    arrow, parquet = require("pyarrow", "openwhistle"), require("pyarrow.parquet", "openwhistle")
    schema, draft = _schema(columns), path.with_name(f".{path.name}.new")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with parquet.ParquetWriter(draft, schema, use_dictionary=False) as writer:
            for group in up_to(rows, GROUP_BYTES):
                writer.write_table(arrow.Table.from_pylist(list(group), schema))
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
