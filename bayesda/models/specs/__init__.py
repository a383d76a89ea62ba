"""The regressions that users name. Each only says which parts it is made of."""
