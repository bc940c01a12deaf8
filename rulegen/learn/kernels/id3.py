"""ID3: a branch for each category, or a cut of an ordered column, by plain gain."""

from rulegen.jit import kernel
from rulegen.learn.kernels.layout import (
    Columns,
    Histograms,
    Proposals,
    Scratch,
    SplitParams,
    split_context,
)
from rulegen.learn.kernels.splitting import propose_branches, propose_cut


@kernel
def propose(
    histograms: Histograms,
    columns: Columns,
    split_params: SplitParams,
    proposals: Proposals,
    scratch: Scratch,
) -> None:
    for index in range(len(histograms.cells)):
        context = split_context(index, histograms, columns, proposals)
        if context.ordered:
            propose_cut(context, split_params)
        else:
            propose_branches(context, split_params, scratch)
