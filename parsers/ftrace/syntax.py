"""Patterns for the parts of lines that repeat, and for the lines that are not events."""

import re

FLAGS = rb"[A-Za-z.][\w.]{3,7}"
"""Four or five, and up to eight with PREEMPT_RT."""

_COMM_AND_TID = rb"(?:\S+: )? *(?! |:-1 )(?P<comm>.{1,128}?)-(?P<tid>\d{1,10}) +(?:\( *(?:(?P<tgid>\d{1,10})|-+)\) +)?"
# trace-cmd leaves no space before a count of 12 digits or more.
_SPACED_FLAGS = FLAGS + rb"(?: +|(?<=\.))"
_CPU = rb"(?:\[(?P<cpu>\d{1,4})\](?: +(?:%b)?)?|(?P<joined_cpu>\d{1,4})%b)" % (_SPACED_FLAGS, _SPACED_FLAGS)
_CALL = rb"(?:[\w.]+(?: \[\w+\])?\(.*\)(?:;| \{)|\})"

TASK = re.compile(_COMM_AND_TID + rb"(?:\[|%b)" % _CPU)
"""All before the time, or only up to the CPU's bracket. `:-1` is how `perf script` starts a line of no thread."""
GRAPH_TASK = re.compile(
    rb" *(?:(?P<cpu>\d{1,4})\) *)?(?:(?P<comm>\S.{0,63}?)-(?P<tid>\d{1,10}) *\| *)?(?:%b *\| *)?"
    rb"(?:[+!#*@$] *)?" % FLAGS
)
"""In function_graph, all between the time and the duration."""
NO_NAME = re.compile(rb"<(?:\.\.\.|idle|\d+)>")

FIRST_EVENT = re.compile(
    rb'^(?![^\n"]{0,40}")%b%b(?:\d+\.\d+|\d+us.|\d+): |^[^\n"]{0,40}\d\) [^\n"]{0,60}(?: us +| {12})\| +%b'
    % (_COMM_AND_TID, _CPU, _CALL),
    re.MULTILINE,
)
"""For detection. A quote near the start means that some other trace is quoting this one."""

IGNORED = re.compile(
    rb"\s*(?:$|#|=>|-{10,}\s*$|TRACE:|cpus=\d|version = \d|(?:\S+: +)?CPU \d+ is empty|.*(?:={10}>|<={10}))"
)
CUT_EVENT = re.compile(
    rb"\d\.\d+: (?:[\w.$-]*|sys_\w+(?:\((?!.*\)\s*\Z).*| (?:->? ?(?:0x?)?)?)|sched_wak\w+: (?!.*(?: prio=|\] )).*)\Z"
)
"""The end of a line that lacks part of its name, its arguments, its result, or the thread that it wakes."""
LOST = re.compile(
    rb" *(?:\S+: +)?CPU: ?\d+ \[(?:LOST (\d{1,18}) EVENTS|(\d{1,18}) EVENTS DROPPED|LOST EVENTS|EVENTS DROPPED)\]"
)
WRITTEN = re.compile(
    rb" *# entries-in-buffer/entries-written: (\d{1,18})/(\d{1,18})|# latency: \d+ us, #(\d{1,18})/(\d{1,18})"
)
BANNER = re.compile(rb" *(\d{1,4})\) +(\S.{0,63}?)-(\d{1,10}) +=> +(\S.{0,63}?)-(\d{1,10}) *$")
"""function_graph's note that a CPU has gone from one task to another."""
