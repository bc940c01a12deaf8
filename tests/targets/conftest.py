import pytest

import rulegen
from rulegen.ir.reference import answer
from tests.targets.support import node_answers, python_function


@pytest.fixture(scope="session")
def check(database):
    """`check(target, tree, rows)` runs the emitted code, and compares it with the evaluator.

    A target is "python", "javascript" or a dialect. Rows that an engine cannot store are left out.
    """

    def run(target, tree, rows, expect=answer, **options):
        if target == "python":
            found = list(map(python_function(rulegen.emit(tree, target, **options)), rows))
        elif target == "javascript":
            found = node_answers(rulegen.emit(tree, target, **options), rows)
        else:
            engine = database(target)
            rows = [row for row in rows if all(map(engine.holds, row.values()))]
            sql = rulegen.emit(tree, "sql", dialect=target, **options)
            records = engine.evaluate(sql, {f.name: f.kind for f in tree.features}, rows)
            found = [record[0] if len(record) == 1 else tuple(record) for record in records]
        assert rows
        wrong = [
            (row, got, wanted)
            for row, got in zip(rows, found, strict=True)
            if got != (wanted := expect(tree, row))
        ]
        assert not wrong[:3]
        return found

    return run
