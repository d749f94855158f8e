"""Which of two offers should each customer get, within a budget? The campaign is simulated."""

import numpy as np
import pandas as pd

import welmax as wm

rng, n = np.random.default_rng(7), 8_000
campaign = pd.DataFrame(
    {
        "months_idle": rng.integers(0, 13, n),
        "past_spend": rng.lognormal(4, 0.8, n).round(),
        "channel": rng.choice(["web", "store", "phone"], n),
        "opted_in": rng.random(n) < 0.9,
        "offer": rng.choice(["none", "email", "voucher"], n),
    }
)
email = (campaign["offer"] == "email") * np.where(campaign["channel"] == "web", 3, -1)
voucher = (campaign["offer"] == "voucher") * np.where(campaign["months_idle"] > 8, 12, 2)
campaign["margin"] = 0.1 * campaign["past_spend"] + email + voucher + rng.normal(0, 10, n)

study = wm.Study(
    campaign,
    outcome="margin",
    treatment="offer",
    features=["months_idle", "past_spend", "channel"],
    baseline="none",
    propensity={"none": 1 / 3, "email": 1 / 3, "voucher": 1 / 3},
    cost={"email": 0.1, "voucher": 5.0},
)
result = wm.learn(study, constraints=[wm.Budget(spend=1.5), wm.Eligible("opted_in")])
print(result)
print(f"\nSELECT *, {result.policy.to_sql('postgresql')} AS offer FROM customers")
