"""What Linux kernel events mean, for every format that holds them.

A reader decodes events, and this package turns them into spans, thread states, CPU tracks, wake-ups and counters:

    def decode(task, out):                                  # in workers, on any part of any stream
        recorder = Recorder(out, declared)
        thread = recorder.threads.of(tids, cpus)            # or `threads.on_cpu(stand_ins)` where no tid was recorded
        recorder.add("sched_switch", Events(time, locator, cpu, thread), fields)    # once for each name in a batch
        recorder.add_plain(names, events, fields)           # or at once, for all the names that have no rule
        return recorder.finish()

    replay(work, work.map(decode, tasks))

`recorder` asks `fields` for the few columns that it needs, and emits what stands alone. The rest depends on earlier
events, so it is put aside as `rows`, which `replay` goes through in time order, a window at a time. Before
that, `lives` tells apart the threads and programs that had one tid. For a growing trace, keep a `Replay` instead.
"""
