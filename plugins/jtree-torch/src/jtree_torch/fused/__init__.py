"""The engine for CUDA: one Triton kernel runs many steps at once, for all rows.

`scheduling` sorts the steps into levels and gives each table its memory. `records` describes each
step to the `kernels`, and `engine` launches them. Only the last two need Triton.
"""
