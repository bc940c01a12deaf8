"""rpart and Weka's J48, from Debian's r-cran-rpart, weka and default-jdk-headless."""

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
time <- Inf
for (run in 1:3) {
  took <- system.time(fit <- rpart::rpart(label ~ ., table, method = "class", control = rules))
  time <- min(time, took[["elapsed"]])
}
cat(time, 1 - min(fit$cptable[, "xerror"]) * fit$frame$dev[1] / nrow(table))
"""
RPART_STOPPING = {"min_samples_split": 20, "min_samples_leaf": 7, "max_depth": 30}


def rpart(table: pd.DataFrame, folds: np.ndarray) -> tuple[float, float]:
    """Seconds to grow and cross-validate, best of three, and the best accuracy on its path."""
    with tempfile.TemporaryDirectory() as name:
        script, data, numbers = (Path(name, file) for file in ("fit.R", "table.csv", "folds.txt"))
        script.write_text(_RPART)
        table.to_csv(data, index=False)
        np.savetxt(numbers, folds + 1, "%d")
        seconds, accuracy = run_process("Rscript", script, data, numbers).split()
    return float(seconds), float(accuracy)


_J48 = """
public class Timer {
    public static void main(String[] arguments) throws Exception {
        var table = new weka.core.Instances(new java.io.FileReader(arguments[0]));
        table.setClassIndex(table.numAttributes() - 1);
        var tree = new weka.classifiers.trees.J48();
        long best = Long.MAX_VALUE;
        for (int run = 0; run < 4; run++) {
            long start = System.nanoTime();
            tree.buildClassifier(table);
            best = Math.min(best, System.nanoTime() - start);
        }
        var scores = new weka.classifiers.Evaluation(table);
        scores.evaluateModel(tree, table);
        System.out.print(best / 1e9 + " " + scores.pctCorrect() / 100);
    }
}
"""


def j48(table: pd.DataFrame) -> tuple[float, float]:
    """Seconds to build, best of four in one JVM, and its accuracy on the training rows."""
    with tempfile.TemporaryDirectory() as name:
        program, data = Path(name, "Timer.java"), weka.write_arff(table, Path(name, "table.arff"))
        program.write_text(_J48)
        printed = run_process("java", "-Xmx8g", "-Xss64m", "-cp", weka.JAR, program, data)
    seconds, accuracy = printed.split()
    return float(seconds), float(accuracy)
