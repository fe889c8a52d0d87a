"""Runners that any backend can build on: of programs from table operations, and of loops."""
