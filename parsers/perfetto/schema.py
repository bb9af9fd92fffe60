"""The numbers of the fields that several modules read. Those that one reads stand there, with their names."""

from typing import Final


class Packet:
    BUNDLE, PROCESS_TREE, SNAPSHOT, SYSTEM_STATS, TIMESTAMP, PROCESS_STATS, SEQUENCE, EVENT = 1, 2, 6, 7, 8, 9, 10, 11
    INTERNED, FLAGS, TRACE_STATS, CLEARED, DROPPED, PROCESS, THREAD, SYSTEM_INFO = 12, 13, 35, 41, 42, 43, 44, 45
    ZLIB, PROFILE, CLOCK, DEFAULTS, TRACK, SAMPLE, MACHINE, ZSTD = 50, 54, 58, 59, 60, 66, 98, 133


COMPRESSIONS = (Packet.ZLIB, Packet.ZSTD)


class Event:
    TIME_DELTA_US, CPU_DELTA_US, CATEGORY_IIDS, ANNOTATIONS, TASK, LEGACY, TYPE, NAME_IID = 1, 2, 3, 4, 5, 6, 9, 10
    TRACK, EXTRA_VALUES, TIME_US, CPU_US, LOG_MESSAGE, CATEGORIES, NAME, VALUE = 11, 12, 16, 17, 21, 22, 23, 30
    EXTRA_TRACKS, LOCATION, LOCATION_IID, OLD_FLOWS, OLD_LAST_FLOWS, DOUBLE_VALUE = 31, 33, 34, 36, 42, 44
    EXTRA_DOUBLE_TRACKS, EXTRA_DOUBLE_VALUES, FLOWS, LAST_FLOWS = 45, 46, 47, 48


class EventType:
    BEGIN, END, INSTANT, COUNTER, STATE, UNKNOWN = 1, 2, 3, 4, 5, 6


class Legacy:
    """An event as Chrome JSON would have it."""

    NAME_IID, PHASE, DURATION_US, CPU_US, ID, ID_SCOPE, BIND_ID, LOCAL_ID, GLOBAL_ID = 1, 2, 3, 4, 6, 7, 8, 10, 11
    TO_ENCLOSING, FLOW_DIRECTION, INSTANT_SCOPE, PID, TID = 12, 13, 14, 18, 19


class Annotation:
    NAME_IID, BOOL, UNSIGNED, SIGNED, DOUBLE, STRING, POINTER, NESTED, JSON, NAME, DICT, ARRAY = range(1, 13)
    STRING_IID = 17


class Entry:
    """The kinds of interned data."""

    CATEGORY, NAME, ANNOTATION_NAME, LOCATION, FUNCTION, FRAME, CALLSTACK = range(1, 8)
    BUILD_ID, PATH_PART, MAPPING, LOG_BODY, KERNEL_SYMBOL, STRING = 16, 17, 19, 20, 26, 29
    IID, TEXT = 1, 2
    """The fields of most."""


class Location:
    FILE, FUNCTION, LINE = 2, 3, 4


class Descriptor:
    """Of a track; `PID` and the rest are in its thread or its process."""

    UUID, NAME, PROCESS, THREAD, PARENT, CHROME_PROCESS, CHROME_THREAD, COUNTER = range(1, 9)
    STATIC_NAME, ATRACE_NAME, STATE = 10, 13, 18
    PID, TID, SORT_INDEX, THREAD_NAME, REFERENCE_US, REFERENCE_CPU_US = 1, 2, 3, 5, 6, 7
    COMMAND, PROCESS_NAME, LABELS = 2, 6, 8


class Bundle:
    CPU, EVENT, LOST, COMPACT, CLOCK, FTRACE_TIME, BOOT_TIME = range(1, 8)


class Compact:
    """A bundle's switches and wakes, as packed columns. A comm is a place among `STRINGS`."""

    SWITCH_TIME, STRINGS, WAKE_TIME = 1, 5, 7
    SWITCH_FIELDS: Final = {"prev_state": 2, "next_comm": 6, "next_pid": 3, "next_prio": 4}
    WAKE_FIELDS: Final = {"comm": 11, "pid": 8, "prio": 10, "target_cpu": 9, "common_flags": 12}
