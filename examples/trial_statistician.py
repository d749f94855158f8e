"""A prespecified subgroup search in a randomised trial, confirmed on rows that it never saw."""

import welmax as wm

trial = wm.datasets.load("nsw")
study = wm.Study(
    trial,
    outcome="re78",
    treatment="treat",
    features=["age", "educ", "re75"],
    controls=["black", "hisp", "marr", "nodegree", "re74"],
    propensity=trial["treat"].mean(),  # assignment was random
)
print("Average effect:", wm.score(study).effect(1), end="\n\n")

subgroups = [wm.Constant(), wm.Tree(depth=1, min_leaf=40), wm.Tree(depth=2, min_leaf=40)]
result = wm.learn(study, subgroups, selection=wm.CrossValidation(caution=1), test_size=0.4)
print(result)
result.report("subgroups.html")
