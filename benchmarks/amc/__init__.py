"""The AMC estimators against the published ones and their usual rivals."""
