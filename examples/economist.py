"""Who gains from taking part in a 401(k) plan, when only the offer is as good as random?"""

import welmax as wm

households = wm.datasets.load("401k")
study = wm.Study(
    households,
    outcome="nettfa",  # net financial assets, in $1,000
    treatment="p401k",
    instrument="e401k",
    features=["inc", "age", "fsize", "marr"],
    controls=["male", "pira"],
    cost=8.0,  # an illustrative $8,000 per participant
)
print("Effect on compliers:", wm.score(study).late, end="\n\n")

result = wm.learn(study, constraints=[wm.Budget(share=0.3)])
print(result)
print(result.to_latex())
