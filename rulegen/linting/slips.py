"""Find the tests that do not say what they seem to, though rows may reach their arm."""

from collections.abc import Iterator

from rulegen.errors import RulegenError
from rulegen.frontends.found import FoundRules, WideOr
from rulegen.frontends.source import excerpt
from rulegen.ir.conditions import ALWAYS
from rulegen.linting.findings import LintFinding, Severity, as_guess
from rulegen.solver.relations import Relations
from rulegen.solver.search import Solver


def slip_findings(rules: FoundRules) -> Iterator[LintFinding]:
    yield from _null_findings(rules)
    found = filter(None, (_always_true(each, rules) for each in rules.slips.wide_ors))
    yield from {finding.span: finding for finding in found}.values()


def _null_findings(rules: FoundRules) -> Iterator[LintFinding]:
    if (meant := rules.slips.with_nulls_meant) is None:
        return
    from rulegen.diffing.diff import compare

    try:
        matters = bool(compare(rules.model, meant.replace(origin=rules.model.origin)).changes)
    except RulegenError:
        matters = False
    for arm, text, negated in rules.slips.null_tests:
        severity: Severity = "error" if negated or matters else "note"
        fault = "is never true. Use IS NOT NULL" if negated else "passes no NULL. Use IS NULL"
        message = f"Nothing equals NULL or differs from it, so {excerpt(text)} {fault} for that."
        yield LintFinding("null-comparison", severity, message, ALWAYS, arm)


def _always_true(wide: WideOr, rules: FoundRules) -> LintFinding | None:
    """Tests that share no row, as in `x < 5 OR x >= 5`, are meant to take every value."""
    neither, both = wide.probe.tree.nodes[0].conditions
    for guess in (False, True):
        relations, solver = Relations(wide.probe, guess=guess), Solver()
        if solver.allows(relations.rewritten(neither)) is not False:
            continue
        if not solver.allows(relations.rewritten(both)):
            return None
        message = f"No value fails both sides of {excerpt(wide.text, 200)}. Was AND meant?"
        finding = LintFinding("always-true", "error", message, neither, wide.arm)
        return as_guess(finding, wide.probe, rules.labels) if guess else finding
    return None
