"""Accuracy for size of the default options: 70% to learn from, 30% to test on, three seeds."""

import statistics
from collections.abc import Iterator

import numpy as np

import rulegen
from benchmarks.tables import SMALL_TABLES, seeded_splits

OTHER_TABLES = """ISLR.OJ.Purchase ISLR.College.Private ISLR.Default.default ISLR.Carseats.ShelveLoc
ISLR.Wage.jobclass AER.SwissLabor.participation AER.HealthInsurance.insurance AER.CPS1985.gender
AER.SmokeBan.smoker AER.ResumeNames.quality AER.HousePrices.aircon AER.NMES1988.insurance
AER.CollegeDistance.ethnicity carData.Mroz.lfp carData.BEPS.vote carData.TitanicSurvival.survived
carData.Wells.switch carData.WVS.poverty modeldata.two_class_dat.Class modeldata.ad_data.Class
modeldata.stackoverflow.Remote modeldata.cells.class modeldata.penguins.species modeldata.taxi.tip
Ecdat.Computers.cd Ecdat.Benefits.ui openintro.email.spam ggplot2.mpg.drv"""

# The default was not designed on these. They decided which of its steps to keep.
FRESH_TABLES = """AER.CreditCard.owner AER.Affairs.children AER.HealthInsurance.health
AER.PSID1982.union AER.DoctorVisits.private
carData.Arrests.released carData.Cowles.volunteer carData.SLID.sex
MASS.biopsy.class modeldata.scat.Species ISLR.Credit.Student ISLR.Auto.origin ISLR.Hitters.NewLeague
openintro.ncbirths.habit openintro.smoking.smoke AER.Medicaid1986.program AER.RecreationDemand.ski
AER.TeachingRatings.tenure"""

SETTINGS: dict[str, dict[str, object]] = {
    "Default": {},
    "`--select 1se`": {"select": "1se"},
    "`--select best`": {"select": "best"},
    "`--max-leaves 5`": {"max_leaves": 5},
    "The same, `--prune none`": {"max_leaves": 5, "prune": "none"},
}


def run() -> Iterator[str]:
    yield f"| Table | {' | '.join(SETTINGS)} |"
    yield "|---" * (len(SETTINGS) + 1) + "|"
    results = {source[1]: _measure(*source) for source in SMALL_TABLES}
    for name, cells in results.items():
        yield _row(name, [cells], 3)
    yield _row("**mean / geometric mean**", list(results.values()), 4)
    for kind, names in (("other", OTHER_TABLES), ("fresh", FRESH_TABLES)):
        others = [_measure(*name.split(".")) for name in names.split()]
        yield _row(f"{len(others)} {kind} tables", others, 4)


def _measure(package: str, name: str, label: str) -> np.ndarray:
    """For each setting, the mean accuracy and the mean of tests + 1 after optimising."""
    found = []
    for learn, test in seeded_splits(package, name, label):
        for options in SETTINGS.values():
            tree = rulegen.optimize(rulegen.train(learn, label, **options))
            found.append(((rulegen.predict(tree, test) == test[label]).mean(), tree.n_tests + 1))
    return np.reshape(found, (3, len(SETTINGS), 2)).mean(0)


def _row(name: str, tables: list[np.ndarray], digits: int) -> str:
    cells = (
        f"{setting[:, 0].mean():.{digits}f} / {statistics.geometric_mean(setting[:, 1]):.1f}"
        for setting in np.swapaxes(tables, 0, 1)
    )
    return f"| {name} | {' | '.join(cells)} |"
