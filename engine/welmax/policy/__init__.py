"""A fitted rule with the user's names: predicting, saving, exporting."""
