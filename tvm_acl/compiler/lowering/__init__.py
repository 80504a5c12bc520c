"""From a scheduled function to plain functions of pointers.

This package reaches below `te` and `s_tir.Schedule`, so it is what a TVM upgrade will break.
"""
