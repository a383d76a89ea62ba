"""The source papers' own estimators, as baselines."""
