"""From a question to a runner: simplify, plan, prepare and keep."""
