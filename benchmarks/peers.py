"""rpart and Weka's J48, from Debian's r-cran-rpart and weka."""

import re
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import run_process
from tests import weka

_RPART = """
arguments <- commandArgs(TRUE)
table <- read.csv(arguments[1], stringsAsFactors = TRUE)
table$label <- factor(table$label)
folds <- scan(arguments[2], quiet = TRUE)
rules <- rpart::rpart.control(cp = 0, minsplit = 20, minbucket = 7, maxdepth = 30, xval = folds,
                              maxcompete = 0, maxsurrogate = 0)
time <- system.time(fit <- rpart::rpart(label ~ ., table, method = "class", control = rules))
cat(time[["elapsed"]], 1 - min(fit$cptable[, "xerror"]) * fit$frame$dev[1] / nrow(table))
"""
RPART_STOPPING = {"min_samples_split": 20, "min_samples_leaf": 7, "max_depth": 30}


def rpart(table: pd.DataFrame, folds: np.ndarray) -> tuple[float, float]:
    """Seconds to grow and cross-validate, reading aside, and the best accuracy on its path."""
    with tempfile.TemporaryDirectory() as name:
        script, data, numbers = (Path(name, file) for file in ("fit.R", "table.csv", "folds.txt"))
        script.write_text(_RPART)
        table.to_csv(data, index=False)
        np.savetxt(numbers, folds + 1, "%d")
        seconds, accuracy = run_process("Rscript", script, data, numbers).split()
    return float(seconds), float(accuracy)


def j48(table: pd.DataFrame) -> tuple[float, float]:
    """Its reported seconds to build, and its accuracy on the training rows."""
    with tempfile.TemporaryDirectory() as name:
        printed = weka.j48("-t", weka.write_arff(table, Path(name, "table.arff")), "-no-cv")
    seconds = re.findall(r"build model: ([\d.]+)", printed)[0]
    right = re.findall(r"Correctly Classified Instances\s+(\d+)", printed)[0]
    return float(seconds), int(right) / len(table)
