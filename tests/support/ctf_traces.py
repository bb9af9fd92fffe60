"""Small CTF traces, written by hand."""

import pytest

TYPES = "".join(f"typealias integer {{ size = {n}; }} := u{n};\n" for n in (8, 16, 32, 64))
LTTNG = f"""{TYPES}
trace {{ byte_order = le; uuid = "00010203-0405-0607-0809-0a0b0c0d0e0f";
    packet.header := struct {{ u32 magic; u8 uuid[16]; u8 stream_instance_id; }}; }};
stream {{
    packet.context := struct {{ u64 timestamp_begin; u32 content_size; u32 packet_size; u8 packet_seq_num;
        u8 events_discarded; u8 cpu_id; }};
    event.header := struct {{ u8 id; u16 timestamp; }};
}};
event {{ name = "app:tick"; id = 1; fields := struct {{ u8 n; }}; }};
event {{ name = "app:say"; id = 2; fields := struct {{ string text; }}; }};
"""


@pytest.fixture
def ctf(load, tmp_path):
    """Opens a folder of these files. In their names, `__` stands for `/`."""

    def ctf(metadata=LTTNG, sizes=None, **files):
        folder = tmp_path / f"ctf-{len(list(tmp_path.iterdir()))}"
        for name, content in ({"metadata": metadata} | files).items():
            path = folder / name.replace("__", "/")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return load(folder, **sizes or {})

    return ctf


def problems(trace):
    return [(problem["kind"], problem["count"], problem.get("times_ns", [])) for problem in trace.info()["problems"]]
