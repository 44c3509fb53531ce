"""A table of 50 features, of which a tenth of the rows are positive.

It has 40 correlated numbers of six significant digits, ten of them with 5% gaps, and 10 categories of 2 to 11 levels.
"""

import numpy as np
import pandas as pd

NUMBERS = [f"x{place}" for place in range(40)]
CATEGORIES = [f"c{place}" for place in range(10)]


def synthetic(rows: int) -> pd.DataFrame:
    random = np.random.default_rng(0)
    positive = random.random(rows) < 0.1
    numbers = (random.normal(size=(rows, 40)) + 0.3 * positive[:, None]) @ random.normal(size=(40, 40))
    table = pd.DataFrame((numbers / 7 + 5).round(5), columns=NUMBERS)
    table[NUMBERS[:10]] = table[NUMBERS[:10]].mask(random.random((rows, 10)) < 0.05)
    for levels, name in enumerate(CATEGORIES, start=2):
        table[name] = np.array([f"level {level}" for level in range(levels)])[random.integers(levels, size=rows)]
    return table.assign(y=np.where(positive, "yes", "no"))
