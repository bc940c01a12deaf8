"""The check on rules that every public function makes first."""

from rulegen.errors import RulegenError
from rulegen.ir.model import Model


def require_model(*given: object) -> None:
    for each in given:
        if not isinstance(each, Model):
            raise RulegenError(
                f"This takes a rulegen.Tree, not a {type(each).__name__}. Read a file with "
                "rulegen.load, take the .tree_ of a fitted RuleTree estimator, or convert a "
                "scikit-learn tree with rulegen.from_sklearn."
            )
