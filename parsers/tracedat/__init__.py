"""trace-cmd's trace.dat: the pages of the kernel's ring buffers, and what describes them."""
