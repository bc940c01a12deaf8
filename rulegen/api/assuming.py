"""What the user assumes of the rows on which two sets of rules are compared."""

import logging
from collections.abc import Mapping, Sequence

from rulegen.errors import RulegenError
from rulegen.ir.model import Model
from rulegen.options import as_list


class Assumed:
    """Each assumption is recorded in the models that read its columns."""

    def __init__(
        self, assume: str | Sequence[str] | None, decimals: Mapping[str, int] | None
    ) -> None:
        self._each: list[str | tuple[str, int]] = [*as_list(assume), *(decimals or {}).items()]
        self._faults: dict[str | tuple[str, int], RulegenError | None] = {}
        for text in as_list(assume):
            from rulegen.frontends.sql.where import parse_open_condition

            parse_open_condition(text, {})

    def by_both(self, first: Model, second: Model) -> tuple[Model, Model]:
        """One that suits neither model is refused."""
        models = self.where_known(first, second)
        for fault in filter(None, self._faults.values()):
            raise fault
        return models

    def where_known(self, first: Model, second: Model) -> tuple[Model, Model]:
        """To leave an assumption out only widens the comparison."""
        models = [first, second]
        for each in self._each:
            for side, model in enumerate(models):
                try:
                    models[side] = _assuming(model, each)
                    self._faults[each] = None
                except RulegenError as error:
                    self._faults.setdefault(each, error)
        return models[0], models[1]

    def warn_of_unused(self) -> None:
        for fault in filter(None, self._faults.values()):
            logging.getLogger("rulegen").warning(f"An assumption suits no edited CASE. {fault}")


def _assuming(model: Model, assumption: str | tuple[str, int]) -> Model:
    from rulegen.api.transform import with_assumptions

    if isinstance(assumption, str):
        return with_assumptions(model, assumption, None, {}, False, {})
    name, places = assumption
    # An engine may have folded the name.
    spellings = (own for own in model.schema if own.lower() == name.lower())
    name = name if name in model.schema else next(spellings, name)
    return with_assumptions(model, None, None, {name: places}, False, {})
