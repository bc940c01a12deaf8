"""ID3: a branch for each category, or a cut of an ordered column, by plain gain."""

from rulegen.jit import kernel
from rulegen.training.kernels.choice import choice_at
from rulegen.training.kernels.cuts import propose_cut
from rulegen.training.kernels.groups import propose_branches
from rulegen.training.kernels.layout import (
    Columns,
    Histograms,
    Proposals,
    Rules,
    Scratch,
)


@kernel
def propose(
    histograms: Histograms, columns: Columns, rules: Rules, proposals: Proposals, scratch: Scratch
) -> None:
    for index in range(len(histograms.cells)):
        choice = choice_at(index, histograms, columns, proposals)
        if choice.ordered:
            propose_cut(choice, rules)
        else:
            propose_branches(choice, rules, scratch)
