"""Weka's J48, as Debian packages it, and its example tables."""

import csv
import re
import subprocess
from pathlib import Path

import pandas as pd

JAR = Path("/usr/share/java/weka.jar")
EXAMPLES = Path("/usr/share/doc/weka/examples")


def read_arff(path):
    head, body = re.split(r"(?im)^@data\s*$", path.read_text(encoding="latin-1"))
    columns = re.findall(r"(?im)^@attribute\s+('[^']*'|\S+)\s*(\S)", head)
    lines = [line.strip() for line in body.splitlines() if line.strip() and line[0] != "%"]
    cells = [map(str.strip, row) for row in csv.reader(lines, quotechar="'", skipinitialspace=True)]
    frame = pd.DataFrame(map(list, cells), columns=[name.strip("'") for name, _ in columns])
    frame = frame.mask(frame == "?")
    return frame.astype({name.strip("'"): float for name, kind in columns if kind != "{"})


def write_arff(frame, path, like=None):
    """Text becomes c0, c1, ... in sorted order, so that Weka breaks ties as rulegen does."""
    lines, columns = ["@relation table"], {}
    for at, name in enumerate(frame):
        columns[name] = frame[name]
        if frame[name].dtype.kind in "iuf":
            lines.append(f"@attribute a{at} numeric")
            continue
        values = sorted((frame if like is None else like)[name].unique())
        columns[name] = frame[name].map({value: f"c{code}" for code, value in enumerate(values)})
        lines.append(f"@attribute a{at} {{{','.join(f'c{code}' for code in range(len(values)))}}}")
    data = pd.DataFrame(columns).to_csv(index=False, header=False)
    path.write_text("\n".join([*lines, "@data", data]))
    return path


def j48(*arguments):
    command = ["java", "-Xmx8g", "-Xss64m", "-cp", JAR, "weka.classifiers.trees.J48", *arguments]
    return subprocess.run(
        list(map(str, command)), capture_output=True, text=True, check=True
    ).stdout
