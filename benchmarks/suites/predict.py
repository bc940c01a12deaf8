"""`predict` against scikit-learn on a million rows, as a whole process, and as its input grows."""

import pandas as pd

ROWS = 1_000_000
TRAINING_ROWS = 100_000


def _million(features: pd.DataFrame) -> pd.DataFrame:
    return features.sample(ROWS, replace=True, random_state=0).reset_index(drop=True)
