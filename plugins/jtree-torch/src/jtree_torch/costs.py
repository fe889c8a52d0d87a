"""The sizes at which another method is quicker. They change no answer."""

CPU_BLOCK_BYTES, CUDA_BLOCK_BYTES = 2**26, 2**34
"""Larger blocks of rows fall out of a processor's cache, and gain nothing on a GPU."""

FEW_TERMS = 4
"""So short a sum costs less term by term than the copies that a matrix product needs."""

COPIED_ENTRIES = 2**19
"""A CPU copies shared factors into each row up to so many entries, which spares preparing them."""
