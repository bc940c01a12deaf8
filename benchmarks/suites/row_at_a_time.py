"""Ensembles in C, Java, Go and JavaScript, a row at a time, against m2cgen's and tl2cgen's.

Each program reads the rows, fills both sides' own kind of row, and then runs the two in turn. It
prints each side's best time for one pass, and the sum of its probabilities.
"""

import gzip
import math
import os
import sys
import tempfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import m2cgen
import tl2cgen
import treelite
from jinja2 import Template
from lightgbm import LGBMClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier

import rulegen
from benchmarks.harness import Result, mean_of, require, run_process
from benchmarks.tables import SPEED_TABLES, Table, as_numbers

TRAINING_ROWS, ROWS, PASSES = 30_000, 10_000, 12

C_RACE = """
#include <stdio.h>
#include <time.h>
#define DECIDE_HEADER_ONLY
#include "ours.c"
{% if peer == "m2cgen" %}
void score(double *input, double *output);
static double theirs(double *input) { double output[2]; score(input, output); return output[1]; }
{% else %}
#include "header.h"
static double theirs(double *input) {
    union Entry entries[{{ width }}];
    double output = 0;
    for (int at = 0; at < {{ width }}; at++) entries[at].fvalue = input[at];
    predict(entries, 0, &output);
    return output;
}
{% endif %}
static double inputs[{{ rows }}][{{ width }}];
static decide_row rows[{{ rows }}];

int main(int count, char **words) {
    double best[2] = {1e9, 1e9}, sums[2];
    FILE *file = fopen(words[1], "r");
    for (int n = 0; n < {{ rows }}; n++) {
        for (int at = 0; at < {{ width }}; at++) fscanf(file, "%lf", &inputs[n][at]);
        {% for at in used %}rows[n].x{{ at }} = inputs[n][{{ at }}];{% endfor %}
    }
    for (int pass = 0; pass < 2 * {{ passes }}; pass++) {
        double start = clock(), sum = 0;
        for (int n = 0; n < {{ rows }}; n++) sum += pass % 2 ? decide(&rows[n]) : theirs(inputs[n]);
        best[pass % 2] = fmin(best[pass % 2], (clock() - start) / CLOCKS_PER_SEC);
        sums[pass % 2] = sum;
    }
    printf("%f %f %f %f", best[0], best[1], sums[0], sums[1]);
}
"""
JAVA_RACE = """
import java.lang.management.*;
import java.nio.file.*;
import java.util.*;

public class Race {
    static double[][] inputs;
    static Rules.Row[] rows = new Rules.Row[{{ rows }}];

    static double theirs() {
        double sum = 0;
        for (double[] input : inputs) sum += Model.score(input)[1];
        return sum;
    }

    static double ours() {
        double sum = 0;
        for (Rules.Row row : rows) sum += Rules.decide(row);
        return sum;
    }

    public static void main(String[] words) throws Exception {
        inputs = Files.lines(Paths.get(words[0]))
            .map(line -> Arrays.stream(line.split(" ")).mapToDouble(Double::parseDouble).toArray())
            .toArray(double[][]::new);
        for (int n = 0; n < rows.length; n++) {
            rows[n] = new Rules.Row();
            {% for at in used %}rows[n].x{{ at }} = inputs[n][{{ at }}];{% endfor %}
        }
        ThreadMXBean clock = ManagementFactory.getThreadMXBean();
        double[] best = {1e9, 1e9}, sums = {0, 0};
        // Many more passes, so that the JIT compiler finishes with both.
        for (int pass = 0; pass < 10 * {{ passes }}; pass++) {
            long start = clock.getCurrentThreadCpuTime();
            sums[pass % 2] = pass % 2 == 0 ? theirs() : ours();
            double taken = (clock.getCurrentThreadCpuTime() - start) / 1e9;
            best[pass % 2] = Math.min(best[pass % 2], taken);
        }
        System.out.print(best[0] + " " + best[1] + " " + sums[0] + " " + sums[1]);
    }
}
"""
GO_RACE = """
package main

import ("bufio"; "fmt"; "math"; "os"; "syscall")

func clock() float64 {
	var usage syscall.Rusage
	syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return float64(usage.Utime.Nano()+usage.Stime.Nano()) / 1e9
}

var inputs [{{ rows }}][{{ width }}]float64
var rows [{{ rows }}]DecideRow

func main() {
	file, _ := os.Open(os.Args[1])
	reader := bufio.NewReader(file)
	for n := range rows {
		for at := range inputs[n] { fmt.Fscan(reader, &inputs[n][at]) }
		{% for at in used %}rows[n].X{{ at }} = &inputs[n][{{ at }}];{% endfor %}
	}
	best, sums := [2]float64{1e9, 1e9}, [2]float64{}
	for pass := 0; pass < 2*{{ passes }}; pass++ {
		start, sum := clock(), 0.0
		for n := range rows {
			if pass%2 == 0 { sum += score(inputs[n][:])[1] } else { sum += Decide(&rows[n]) }
		}
		best[pass%2], sums[pass%2] = math.Min(best[pass%2], clock()-start), sum
	}
	fmt.Print(best[0], best[1], sums[0], sums[1])
}
"""
NODE_RACE = """
import { readFileSync } from "node:fs";
import { decide } from "./ours.mjs";
import { score } from "./theirs.mjs";

const lines = readFileSync(process.argv[2], "utf8").trim().split("\\n");
const inputs = lines.map((line) => line.split(" ").map(Number));
const rows = inputs.map((x) => ({ {% for at in used %}x{{ at }}: x[{{ at }}], {% endfor %} }));
const sides = [
  () => inputs.reduce((sum, input) => sum + score(input)[1], 0),
  () => rows.reduce((sum, row) => sum + decide(row), 0),
];
const best = [1e9, 1e9], sums = [];
for (let pass = 0; pass < 2 * {{ passes }}; pass++) {
  const start = process.cpuUsage();
  sums[pass % 2] = sides[pass % 2]();
  const { user, system } = process.cpuUsage(start);
  best[pass % 2] = Math.min(best[pass % 2], (user + system) / 1e6);
}
console.log(...best, ...sums);
"""


@cache
def _table(name: str) -> Table:
    """Shuffled, with two classes, and with names that every language spells alike."""
    features, labels = SPEED_TABLES[name]()
    features = as_numbers(features).sample(TRAINING_ROWS + ROWS, random_state=0)
    labels = labels[features.index]
    features.columns = [f"x{at}" for at in range(features.shape[1])]
    return features, (labels == labels.mode()[0]).astype(int)


class Race:
    """One fitted model's files, in a folder."""

    def __init__(self, folder: str, table: str, kind: str, estimator) -> None:
        features, labels = _table(table)
        self.training = features[:TRAINING_ROWS]
        self.fitted = estimator.fit(self.training, labels[:TRAINING_ROWS])
        self.model, rows = rulegen.from_sklearn(self.fitted), features[TRAINING_ROWS:]
        self.folder, self.work = Path(tempfile.mkdtemp(dir=folder)), f"{kind}, {table}"
        self.rows = self.write("rows", rows.to_csv(sep=" ", header=False, index=False))
        self.right = self.fitted.predict_proba(rows)[:, 1].sum()
        used = [feature.name[1:] for feature in self.model.used_features]
        self.sizes = {"rows": ROWS, "width": rows.shape[1], "used": used, "passes": PASSES}

    def write(self, name: str, text: str) -> Path:
        (self.folder / name).write_text(text)
        return self.folder / name

    def ours(self, file: str, to: str, **options) -> Path:
        return self.write(file, rulegen.emit(self.model, to, output="probability", **options))

    def program(self, file: str, source: str, **more) -> Path:
        return self.write(file, Template(source).render(self.sizes | more))

    def timed(self, language: str, peer: str, *command: object) -> Result:
        theirs, ours, *sums = map(float, run_process(*command, self.rows).split())
        # The peer compares in float64 where scikit-learn rounds to float32.
        require(math.isclose(sums[0], self.right, rel_tol=1e-3), f"{peer} disagrees")
        require(math.isclose(sums[1], self.right, rel_tol=1e-9), "rulegen's code disagrees")
        times = (1e6 * theirs / ROWS, 1e6 * ours / ROWS)
        return Result(f"Emitted {language}, {self.work}", peer, *times, "µs")

    def compiled(self, source: Path) -> float:
        """The compiler's processor time."""
        before = os.times()
        run_process("gcc", "-O2", "-c", source, "-o", f"{source}.o")
        return sum(os.times()[2:4]) - sum(before[2:4])

    def c_against(self, peer: str, source: Path) -> Result:
        race, program = self.program("race.c", C_RACE, peer=peer), self.folder / "race"
        run_process("gcc", "-O2", race, self.folder / "ours.c.o", source, "-lm", "-o", program)
        return self.timed("C", peer, program)

    def c(self) -> Iterator[Result]:
        sources = self.write("theirs.c", m2cgen.export_to_c(self.fitted)), self.ours("ours.c", "c")
        times = [*map(self.compiled, sources)]
        objects = [Path(f"{source}.o") for source in sources]
        yield self.c_against("m2cgen", objects[0])
        yield Result(f"That C, {self.work}, compile time", "m2cgen", *times)
        for what, files in (("source", sources), ("object file", objects)):
            sizes = (file.stat().st_size / 1000 for file in files)
            yield Result(f"That C, {self.work}, {what}", "m2cgen", *sizes, "KB")

    def tl2cgen(self) -> Result:
        """With its likely branches marked, and thresholds as integers if that is faster."""
        model = treelite.frontend.from_lightgbm(self.fitted.booster_)
        counts = self.folder / "counts"
        tl2cgen.annotate_branch(model, tl2cgen.DMatrix(self.training.to_numpy()), counts, nthread=1)
        results = []
        for quantize in (0, 1):
            options, library = (
                {"quantize": quantize, "annotate_in": str(counts)},
                self.folder / "tl.so",
            )
            tl2cgen.generate_c_code(model, self.folder, options)
            tl2cgen.export_lib(model, "gcc", library, options, nthread=1)
            results.append(self.c_against("tl2cgen", library))
        return min(results, key=lambda result: result.theirs)

    def java(self) -> Result:
        theirs = self.write("Model.java", m2cgen.export_to_java(self.fitted))
        race = self.program("Race.java", JAVA_RACE)
        run_process("javac", theirs, self.ours("Rules.java", "java"), race)
        # Otherwise m2cgen's long methods would only ever be interpreted.
        java = ("java", "-XX:-DontCompileHugeMethods", "-cp", self.folder, "Race")
        return self.timed("Java", "m2cgen", *java)

    def go(self) -> Result:
        theirs = self.write("theirs.go", f"package main\n{m2cgen.export_to_go(self.fitted)}")
        ours, program = self.ours("ours.go", "go", name="main.decide"), self.folder / "go_race"
        run_process("go", "build", "-o", program, theirs, ours, self.program("race.go", GO_RACE))
        return self.timed("Go", "m2cgen", program)

    def javascript(self) -> Iterator[Result]:
        theirs = m2cgen.export_to_javascript(self.fitted)
        files = self.write("theirs.mjs", f"export {theirs}"), self.ours("ours.mjs", "javascript")
        yield self.timed("JavaScript", "m2cgen", "node", self.program("race.mjs", NODE_RACE))
        sizes = (len(gzip.compress(file.read_bytes())) / 1000 for file in files)
        yield Result(f"That JavaScript, {self.work}, gzipped", "m2cgen", *sizes, "KB")


def boosted(folder: str, table: str, trees: int) -> Race:
    estimator = LGBMClassifier(n_estimators=trees, num_leaves=31, n_jobs=1, verbose=-1)
    return Race(folder, table, f"{trees} boosted trees", estimator)


def forest(folder: str, leaves: int) -> Race:
    estimator = RandomForestClassifier(100, max_leaf_nodes=leaves, random_state=0)
    return Race(folder, "diamonds", f"a forest of 100 trees of {leaves} leaves", estimator)


def one_tree(folder: str, leaves: int) -> Race:
    estimator = DecisionTreeClassifier(max_leaf_nodes=leaves, random_state=0)
    return Race(folder, "diamonds", f"one tree of {leaves} leaves", estimator)


def run() -> Iterator[Result]:
    sys.setrecursionlimit(20_000)  # For the peers.
    with tempfile.TemporaryDirectory() as folder:
        by_table = []
        for table in SPEED_TABLES:
            race, large = boosted(folder, table, 200), boosted(folder, table, 500)
            by_table.append(
                [*race.c(), race.tl2cgen(), race.java(), race.go(), *large.javascript()]
            )
            yield from by_table[-1]
        for results in zip(*by_table):
            yield mean_of(results[0].work.replace(", diamonds", ""), results)
        for race in (forest(folder, 63), one_tree(folder, 500)):
            yield from (*race.c(), race.java(), race.go(), *race.javascript())
