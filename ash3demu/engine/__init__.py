"""The one way from scenarios to checked results, for the grid solvers and for particles."""
