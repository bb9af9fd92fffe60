"""Driving perf, strace, ftrace, Sysprof and LTTng."""
