"""Recording with lttng-ust, through a session daemon of our own."""

import os
import pwd
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

TOOLS = ("gcc", "lttng", "lttng-sessiond", "babeltrace2")


def can_record():
    header = ["gcc", "-E", "-include", "lttng/tracepoint.h", "-xc", os.devnull]
    return all(map(shutil.which, TOOLS)) and not subprocess.run(header, capture_output=True).returncode


def record(source, destination, events, arguments=(), flags=(), contexts=("vpid", "vtid", "procname"), buffer="64k"):
    """Build and run the C program `source`, and leave the trace of `events` in the folder `destination`.

    Returns a folder beside that one, which holds the program as a sysroot would.
    """
    # Root's daemon is the whole system's, whatever LTTNG_HOME says; any other user's lives in that folder.
    nobody = pwd.getpwnam("nobody")
    user = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []} if os.geteuid() == 0 else {}
    with tempfile.TemporaryDirectory(dir="/var/tmp") as home:
        program = Path(home, Path(source).stem)
        build = [
            "gcc",
            "-O1",
            *flags,
            "-I",
            Path(source).parent,
            "-o",
            program,
            source,
            "-llttng-ust",
            "-ldl",
            "-pthread",
        ]
        subprocess.run(build, check=True)
        if user:
            os.chown(home, nobody.pw_uid, nobody.pw_gid)
        env = {"PATH": os.environ["PATH"], "HOME": home, "LTTNG_HOME": home}
        env |= {"LTTNG_UST_ALLOW_BLOCKING": "1", "LTTNG_UST_REGISTER_TIMEOUT": "60000"}

        def run(*command):
            subprocess.run(command, env=env, cwd=home, check=True, stdout=subprocess.DEVNULL, timeout=600, **user)

        def lttng(*command):
            run("lttng", "--no-sessiond", *command)

        run("lttng-sessiond", "--daemonize", "--no-kernel")
        daemon = int(Path(home, ".lttng/lttng-sessiond.pid").read_text())
        try:
            lttng("create", "test", "--output", f"{home}/trace")
            # Even a blocking channel discards events if the ring comes round to a writer that was pre-empted.
            buffers = "--subbuf-size", buffer, "--num-subbuf", "64"
            lttng("enable-channel", "-u", *buffers, "--blocking-timeout", "inf", "all")
            for context in contexts:
                lttng("add-context", "-u", "-c", "all", "-t", context)
            lttng("enable-event", "-u", "-c", "all", events)
            lttng("start")
            run(program, *map(str, arguments))
            lttng("destroy")
            shutil.move(f"{home}/trace", destination)
        finally:
            os.kill(daemon, signal.SIGTERM)
        sysroot = Path(destination).with_name("sysroot")
        (copy := sysroot / program.relative_to("/")).parent.mkdir(parents=True)
        shutil.copy(program, copy)
    return sysroot
