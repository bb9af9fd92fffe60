"""What Perfetto makes of a JSON trace, by the rules of its importer that an export can fall foul of."""

import gzip
import json
from collections import defaultdict
from decimal import Decimal


class Viewer:
    def __init__(self, path):
        data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        events = [event for event in json.loads(data, parse_float=Decimal)["traceEvents"] if event["ph"] != "M"]
        self.faults, self.samples, self.arrows = [], [], []
        """`samples` are (tid, microseconds, stack); `arrows` the slices at the ends of flows, as (tid, name)."""
        for event in events:
            if event["ts"] < 0 or round(float(event["ts"]) * 1000) != event["ts"] * 1000:
                self.faults.append(("time", event))
            if min(event["pid"], event.get("tid", 0)) < 0:
                self.faults.append(("id", event))
        self._read_profiles(event for event in events if event["ph"] == "P" and "id" in event)
        self._bind_flows(sorted(events, key=lambda event: (event["ts"], event["ph"] != "X", -event.get("dur", 0))))

    def _read_profiles(self, events):
        """In the order of the file. What is unknown or given twice is an error here."""
        times, stacks = {}, defaultdict(dict)
        for event in events:
            key, data = (event["pid"], int(event["id"], 16)), event["args"]["data"]
            if "startTime" in data:
                times[key] = data["startTime"]
                continue
            for node in data["cpuProfile"]["nodes"]:
                assert node["id"] not in stacks[key]
                callers = stacks[key][node["parent"]] if "parent" in node else ()
                stacks[key][node["id"]] = (*callers, node["callFrame"]["functionName"])
            for leaf, delta in zip(data["cpuProfile"]["samples"], data["timeDeltas"], strict=True):
                times[key] += delta
                assert type(times[key]) is int
                self.samples.append((event["tid"], times[key], stacks[key][leaf]))

    def _bind_flows(self, events):
        """A point goes to a slice of its thread that has begun. It is a fault if none of those holds its time.

        Only `s` starts a flow, and only once for an id: Perfetto keeps an id after its end.
        """
        slices, sources = defaultdict(list), {}
        for event in events:
            phase, own = event["ph"], slices[event["pid"], event.get("tid")]
            if phase in "XBR" or (phase == "i" and event["s"] == "t"):
                own.append(event)
            elif phase in "st" or event.get("bp"):
                while own and own[-1]["ph"] != "B" and own[-1]["ts"] + own[-1].get("dur", 0) < event["ts"]:
                    own.pop()
                if not own:
                    self.faults.append(("flow", event))
                    continue
                key, here = (event["cat"], event["name"], event["id"]), (event["tid"], own[-1]["name"])
                if phase == "s":
                    sources.setdefault(key, here)
                elif key in sources:
                    self.arrows.append((sources[key], here))
                    sources[key] = here if phase == "t" else sources[key]
                elif phase == "t":
                    self.faults.append(("step without a start", event))
            elif phase == "f" and (event["cat"], event["name"], event["id"]) not in sources:
                self.faults.append(("arrow from a bystander", event))
