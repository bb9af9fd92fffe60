"""Writing lines of ftrace text."""

SMALL_PIECES = {"piece_bytes": 3000, "chunk_bytes": 300}


def line(micros, rest, tid=7, cpu=0, comm="app"):
    return f"{comm:>16}-{tid:<7} [{cpu:03}] d..2. {micros // 10**6 + 5:5}.{micros % 10**6:06}: {rest}\n"


def text(*rests):
    return "".join(line(10 * number, rest) for number, rest in enumerate(rests)).encode()


def switch(leaving, state, arriving):
    return (
        f"sched_switch: prev_comm=t {leaving} prev_pid={leaving} prev_prio=120 prev_state={state}"
        f" ==> next_comm=t {arriving} next_pid={arriving} next_prio=120"
    )


def problems(trace):
    return {problem["kind"]: problem["count"] for problem in trace.info()["problems"]}
