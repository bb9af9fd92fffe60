"""The kernel's binary trace records, and the text that describes them. trace.dat and perf.data both hold these."""
