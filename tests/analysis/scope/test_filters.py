"""A filter means what it plainly says, or its mistake is pointed at."""

import json
import re
import signal
import subprocess
import sys
import threading
from random import Random

import pytest

from tracedive.analysis import TraceError
from tracedive.analysis.scope import patterns
from tracedive.analysis.scope.filter_syntax import FilterError, Term, quote, search_filter
from tracedive.core.progress import watching

ODD_NAMES = [
    "&str",
    "str",
    "operator()",
    "a*",
    "ab",
    "Foo (bar)",
    "Foo bar",
    "(anonymous ns)::f",
    "-O2",
    "x|y",
    "x",
    "T&&u",
    "~Foo",
]
SWITCHES = "".join(
    f" {old}-{old_id} [000] d..2 {time}.000000: sched_switch: prev_comm={old} prev_pid={old_id} prev_prio=120"
    f" prev_state=S ==> next_comm={new} next_pid={new_id} next_prio=120\n"
    for time, old, old_id, new, new_id in [(1, "a", 1, "b", 2), (3, "b", 2, "a", 1), (6, "a", 1, "b", 2)]
).encode()


def spans(names):
    """The first lasts 1 µs on thread 1, the second 2 µs on thread 2, and so on."""
    return [
        {"ph": "X", "name": name, "pid": 1, "tid": n, "ts": 100 * n, "dur": n, "args": {"url": f"{name}.js", "n": n}}
        for n, name in enumerate(names, 1)
    ]


def found(trace, where):
    return [event.name for event in trace.events(where=where, args=False)]


@pytest.mark.parametrize(
    ("names", "spellings"),
    [
        ("Paint Relayout", ["dur > 1us", "dur> 1us", "dur >1us", "dur > 1 us", "dur>=2 us", "args.n > 1", "(dur>1us)"]),
        ("Layout", ["name==Layout", "name == Layout", "name = 'Layout'", "name: Lay", "name=~^Lay", "name ~ ^L"]),
        ("Layout", ["Lay*", "lay*", "name=L*t", "L?yout", "^Lay", "Lay.*t", "args.url:L*.js", "inside:Lay*", "(Lay)"]),
        (
            "Layout Relayout",
            [
                "*out",
                "inside=*out",
                "inside:name~^.*out",
                "out$",
                "not Paint",
                "NOT Paint",
                "! Paint",
                "-Paint",
                "!(Paint)",
            ],
        ),
        ("Layout Relayout", ["-name:Paint", "name != Paint", "name<>Paint", "name!~^P", "name!:aint", "-'Paint'"]),
        ("Layout Paint", ["Lay OR Paint", "Lay || Paint", "Lay||Paint", "Lay | Paint", "Lay|Paint", "(Lay or Paint)"]),
        ("Layout Paint", ["( Lay Or Paint )", "(Lay)or(Paint)", "tid=1,2", "name=Layout|Paint", "L*|P*", "Lay|tid=2"]),
        ("Relayout", ["lay and Re", "lay AND Re", "lay && Re", "lay&&Re", "lay & Re", "dur>1us&&dur>2us", "!Lay&&out"]),
        ("Relayout", ["not (Lay or Paint)", "not(Lay or Paint)", "-(Lay or Paint)", "name!=Layout|Paint", "!!Re"]),
        ("Relayout", ["lay and not Lay", "Paint or lay dur>2us", "(Paint or lay) and dur>2us", "'lay'&&tid=3"]),
        ("Paint Relayout", ["Paint or lay and dur>2us", "(lay dur>2us) or Paint", "not (lay and dur<2us)"]),
    ],
)
def test_plain_meanings(load, names, spellings):
    trace = load(spans(["Layout", "Paint", "Relayout"]))
    assert {where: " ".join(found(trace, where)) for where in spellings} == dict.fromkeys(spellings, names)


@pytest.mark.parametrize(
    ("where", "column", "hint"),
    [
        ("Lay and", 5, "between two terms"),
        ("Lay or || Paint", 8, "between two terms"),
        ("Lay not", 5, "before a term"),
        ("x (Lay or Paint", 3, "never closed"),
        ("(dur>1us", 1, "never closed"),
        ("Lay or Paint)", 8, "closes no bracket"),
        ("Lay ( )", 5, "nothing in these"),
        ("duraton > 1us", 1, "no such key"),
        ("Name=Layout", 1, "did you mean name"),
        ("-thred:main", 1, "no such key"),
        ("(x or thred:main)", 7, "did you mean thread"),
        ("arg.n=1", 1, "no such key"),
        ("p99>1us", 1, "no such key"),
        ("Lay >1us", 5, "dur>1ms"),
        ("dur => 1us", 6, "not a time"),
        ("args.n=>1", 8, "comparison"),
        ("name===Layout", 7, "comparison"),
        ("name~=Layout", 6, "comparison"),
        ("name= dur>1us", 1, "value must follow"),
        ("dur > 1", 7, "unit"),
        ("name contains Lay", 6, "no operator"),
        ("Layout, Paint", 1, "not a term"),
        ("“Layout”", 1, "plain quotes"),
        ("name~(a{999}){999}", 6, "200,000 parts"),
        ("(" * 40 + "dur>0" + ")" * 40, 34, "nested over 32"),
        (" or ".join(["(dur>0 tid=1)"] * 20), 1, "10,000 terms"),
    ],
)
def test_mistakes_are_pointed_at(load, where, column, hint):
    with pytest.raises(FilterError, match=f"column {column},.*{re.escape(hint)}"):
        load(spans(["Layout", "Paint"])).stats(where=where)


def test_names_that_look_like_syntax_are_found_as_they_are_written(load):
    trace = load(spans(ODD_NAMES))
    for name in ODD_NAMES:
        assert found(trace, name) == [each for each in ODD_NAMES if all(word in each for word in name.split())]
        assert found(trace, f"name={name}" if " " not in name else f"name='{name}'") == [name]
    assert found(trace, "(operator() or a*)") == ["operator()", "a*"]
    assert found(trace, "(anonymous dur>1us") == ["(anonymous ns)::f"]
    assert found(trace, "'o*'") == []


def test_any_text_can_be_quoted(load):
    random = Random(1)
    pieces = [*"()*|&!-'\"\\ =<~,a", "or", "AND", "not"]
    names = list({"".join(random.choices(pieces, k=random.randint(1, 4))) for _ in range(150)})
    trace = load(spans(names))
    for name in names:
        assert found(trace, f"(name={quote(name)} {quote(name)})") == [name]


def test_random_expressions_agree_with_python(load):
    names = [f"_{'a' * (n & 1)}{'b' * (n >> 1 & 1)}{'c' * (n >> 2)}" for n in range(8)]
    trace, random = load(spans(names)), Random(2)

    def expression(depth):
        if not depth:
            return random.choice("abc")
        forms = ["{} and {}", "{} or {}", "({} or {})", "not ({} and {})", "not {}"]
        return random.choice(forms).format(expression(depth - 1), expression(random.randrange(depth)))

    for text in (expression(3) for _ in range(150)):
        assert found(trace, text) == [name for name in names if eval(text, {key: key in name for key in "abc"})], text


def test_random_text_is_a_filter_or_a_pointed_mistake(load):
    trace, random = load(spans(["Layout", "a*"])), Random(3)
    pieces = [*"()*|&!-'\"\\  =<>~:,.a1", "or ", "not ", "name", "dur", "args.n", "inside", "1us"]
    for text in ("".join(random.choices(pieces, k=random.randint(1, 8))) for _ in range(1500)):
        try:
            assert set(found(trace, text)) <= {"Layout", "a*"}
        except FilterError as error:
            assert 0 <= error.position < len(error.text), text


def test_a_search_is_a_phrase_unless_it_has_a_key():
    assert [search_filter(text) == text for text in ("dur > 1ms", "(tid=1 or b)", "a or b")] == [True, True, False]


def test_states_and_devices_are_listed_when_asked_for(load):
    trace = load(SWITCHES)
    states = [(event.name, event.duration_ns) for event in trace.events(where="kind:state tid=1 dur>0")]
    assert states == [("sleeping", 2 * 10**9), ("running", 3 * 10**9)]
    on_cpu = [(event.tid, event.duration_ns) for event in trace.events(where="kind:device dur>0")]
    assert on_cpu == [(2, 2 * 10**9), (1, 3 * 10**9)]
    assert "activity" not in {event.kind for event in trace.events(where="!kind:device")}


@pytest.mark.parametrize("pattern", ["a{e}", "{d}", "a{2}", "(?<!a)b", r"(a)\1", "[{]e", r"\N{DIGIT ONE}", "a{,1}b"])
def test_patterns_are_pythons(pattern):
    texts = ["a{e}", "{d}", "aa", "ab", "b", "1", "x"]
    assert list(filter(Term("name", "~", pattern).text_test(), texts)) == [t for t in texts if re.search(pattern, t)]


def test_nested_repeats_answer_or_are_refused(load, monkeypatch):
    monkeypatch.setattr(patterns, "_LIMIT_S", 0.1)
    trace = load(spans(["WebCore::RenderLayerCompositor::updateCompositingLayers(int)", "A::b", "a" * 80 + "!"]))
    assert found(trace, r"name~^(\w+:*)+$") == ["A::b"]
    with pytest.raises(TraceError, match="takes too long"):
        found(trace, "name~(a|aa)+$")


def test_a_slow_pattern_can_be_cancelled_on_a_thread():
    test, calls = Term("name", "~", "(a|aa)+$").text_test(), []

    def cancel_once_started(_):
        calls.append("checkpoint")
        if len(calls) > 1:
            raise InterruptedError

    def work():
        with watching(cancel_once_started), pytest.raises(InterruptedError):
            test("a" * 80 + "!")
        calls.append("cancelled")

    (thread := threading.Thread(target=work, daemon=True)).start()
    thread.join(60)
    assert calls == ["checkpoint", "checkpoint", "cancelled"]


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
def test_a_signal_ends_a_match(tmp_path, ending):
    (tmp_path / "t.json").write_text(json.dumps(spans(["a" * 80 + "!"])))
    code = f"""
import signal
from tracedive.analysis.scope import patterns
from tracedive.cli.main import run
signal.signal({ending}, signal.default_int_handler if {ending} == signal.SIGINT else signal.SIG_DFL)
patterns._LIMIT_S, patterns.checkpoint = 1000, lambda: print(flush=True)
run()"""
    command = [sys.executable, "-P", "-c", code, "stats", tmp_path / "t.json", "--where", "name~(a|aa)+$"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.read(2) == b"\n\n"
            process.send_signal(ending)
            assert process.wait(60) == 128 + ending
        finally:
            process.kill()


@pytest.mark.parametrize("text", ["100us...2ms", "100us-200us", "1us..2us..3us", "1..2us"])
def test_a_doubtful_range_is_refused(load, text):
    with pytest.raises(TraceError, match=r"not a (range|time)"):
        load(spans("abc")).info(range=text)


@pytest.mark.parametrize("content", [[span | {"args": {"list": [1]}} for span in spans("ab")], SWITCHES])
@pytest.mark.parametrize("args", [False, True])
def test_changing_a_result_changes_nothing_else(load, content, args):
    trace = load(content)
    where = "kind:span or kind:state"
    events, before = (list(trace.events(where=where, args=args)) for _ in range(2))
    texts = list(map(repr, before))
    events[0].args["x"] = 1
    events[0].args.get("list", []).append(2)
    trace.info()["notes"]["x"] = "y"
    assert list(map(repr, events[1:])) == texts[1:] != []
    assert list(map(repr, trace.events(where=where, args=args))) == texts
    assert "x" not in trace.info()["notes"]
