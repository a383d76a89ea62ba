"""The means of regressions: what the response would be without effects or noise."""
