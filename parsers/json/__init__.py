"""Reading large or damaged JSON. msgspec decodes; these find what to give it.

`brackets` scans for structure, `layout` finds where values lie, `values` decodes them, and `repair` mends what msgspec
refuses.
"""
