"""From a question to a runner.

`solvers` decides what to run on, and `reduction` makes smaller graphs for the evidence. The modules
here plan, prepare and keep the runners of one graph, and `runners` holds those that backends share.
"""
