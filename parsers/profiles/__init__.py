"""Profiles that hold little but samples: pprof, V8's .cpuprofile and speedscope."""
