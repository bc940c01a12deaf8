"""Any table that a user can hand over, as a pandas frame."""

import os
from collections.abc import Sequence
from typing import Any, Unpack

import pandas as pd

from rulegen.ir.schema import Feature
from rulegen.tables.options import ReadOptions

Data = Any


def source_name(data: Data) -> str:
    return os.path.basename(data) if isinstance(data, str | os.PathLike) else ""


def to_frame(
    data: Data, features: Sequence[Feature] = (), **options: Unpack[ReadOptions]
) -> pd.DataFrame:
    frame = data if isinstance(data, pd.DataFrame) else pd.read_csv(data)
    return frame.rename(columns=str)
