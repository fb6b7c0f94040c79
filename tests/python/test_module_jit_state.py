"""A call of a jit function gives what the plain function would, whatever Python state it uses."""

import cProfile
import dataclasses
import logging
import pstats
import sys
import textwrap
import threading
import tracemalloc
import types
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import frit

PRELUDE = """
import abc, array, collections, contextlib, contextvars, copy, dataclasses, datetime, enum
import functools, itertools, math, operator, os, random, threading, time, uuid, weakref
from types import MappingProxyType, SimpleNamespace as Space
import numpy as np
import frit

class Thing:
    def __init__(self, **attributes):
        vars(self).update(attributes)

given = None
"""


@pytest.fixture(autouse=True)
def interpreter_by_default(monkeypatch):
    monkeypatch.setenv("FRIT_DEVICE", "reference")


class Program:
    """A function of `x` and `given` that returns `x * gain`, after the statements of `setup`."""

    def __init__(self, setup, gain, wrap=frit.jit):
        self.names = {"__name__": "program"}
        exec(PRELUDE + textwrap.dedent(setup), self.names)
        exec(f"def function(x, given):\n    print('traced')\n    return x * ({gain})", self.names)
        self.function = wrap(self.names["function"])

    def __call__(self):
        return self.function(frit.tensor(1.0, frit.f64), self.names["given"]).item()

    def run(self, statements):
        exec(statements, self.names)


LAYERS = """
class Layer:
    training = True
    def __call__(self, x):
        return x + self.shift if self.training else x
    @property
    def shift(self):
        return self.amount
def network(x):
    for layer in layers:
        x = layer(x)
    return x
layers = [Layer()]
layers[0].amount = 1
"""

INHERITED = """
class Base(abc.ABC):
    gain = 1
    def get(self): return self.gain
    @classmethod
    def of_class(cls): return cls.gain
    @staticmethod
    def fixed(): return Base.gain
class Child(Base):
    def get(self): return super().get()
o = Child()
"""

SWAPPED = """
o, other = Thing(part=Thing(gain=5)), Thing(gain=1)
@contextlib.contextmanager
def swapped():
    old, o.part = o.part, other
    yield
    o.part = old
def read():
    with swapped():
        return o.part.gain
"""

CLOSURE = """
def make():
    gain = 1
    def write(value):
        nonlocal gain
        gain = value
    return lambda: gain, write
read, write = make()
"""

DECORATED = """
def scaled(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs) * args[0].scale
    return wrapper
class Model:
    gain = scale = 1
    @scaled
    def get(self): return self.gain
o = Model()
"""

RECORD = "@dataclasses.dataclass\nclass Record:\n    gain: int = 1\n    scale = 1\n"
SLOTS = "class Slots:\n    __slots__ = ('gain',)\no = Slots()\no.gain = 1\n"
EQUAL = """
class Named(Thing):
    def __eq__(self, other): return True
    def __hash__(self): return 0
given = Named(gain=1)
"""

# The setup, an expression that is 1, and a change after which it is 2.
CHANGES = [
    ("gain = 1", "gain", "gain = 2"),
    ("gain = frit.tensor(1)", "gain", "gain = frit.tensor(2)"),
    ("", "abs(-1)", "abs = lambda _: 2"),
    (CLOSURE, "read()", "write(2)"),
    ("def f(gain=1): return gain", "f()", "f.__defaults__ = (2,)"),
    ("def f(*, gain=1): return gain", "f()", "f.__kwdefaults__['gain'] = 2"),
    ("d = [1]\ndef f(d=d): return d[0]", "f()", "d[0] = 2"),
    ("def f(): return 1", "f()", "f.__code__ = (lambda: 2).__code__"),
    ("def f(): return f.gain\nf.gain = 1", "f()", "f.gain = 2"),
    # Containers.
    ("options = {'gain': 1}", "options.get('gain')", "options['gain'] = 2"),
    ("options = {}", "options.get('gain', 1)", "options['gain'] = 2"),
    ("d, key = {'a': 1, 'b': 2}, 'a'", "d[key]", "key = 'b'"),
    ("d = {(0, 1): 1}", "d[0, 1]", "d[0, 1] = 2"),
    ("d = {'a': 1}", "sum(d.values())", "d['b'] = 1"),
    ("d = {'gain': 1}", "(lambda gain: gain)(**d)", "d['gain'] = 2"),
    ("d = {'a': 1}\nview = d.values()", "sum(view)", "d['a'] = 2"),
    ("d = {'a': 1}\nview = MappingProxyType(d)", "view['a']", "d['a'] = 2"),
    ("d = [1, 2]\ndef at(i): return d[i]", "at(0) * at(1) / 2", "d[1] = 4"),
    ("d = [1]", "d[-1]", "d.append(2)"),
    ("d = [0]", "len(d)", "d.append(0)"),
    ("d = ([[1]],)", "d[0][0][0]", "d[0][0][0] = 2"),
    ("d = [1, 0]", "sum(d[:2])", "d[1] = 1"),
    ("d = [0.0]", "1.5 - math.copysign(0.5, d[0])", "d[0] = -0.0"),
    ("d = [1]\nd.append(d)", "next(iter(d))", "d[0] = 2"),
    ("d = set()", "1 + (5 in d)", "d.add(5)"),
    ("d = collections.deque([1])", "d[0]", "d.appendleft(2)"),
    ("d = collections.OrderedDict(a=1, b=2)", "[*d.values()][0]", "d.move_to_end('a')"),
    ("d = collections.defaultdict(int, a=1)", "d['a']", "d['a'] = 2"),
    ("d = collections.UserDict(a=1)", "d.get('a')", "d['a'] = 2"),
    ("d = collections.ChainMap({}, {'a': 1})", "d['a']", "d['a'] = 2"),
    ("d = collections.namedtuple('P', 'o')(Thing(gain=1))", "d.o.gain", "d.o.gain = 2"),
    ("d = bytearray([1])", "d[0]", "d[0] = 2"),
    ("d = array.array('f', [1])", "sum(d)", "d.append(1)"),
    # Arrays.
    ("a = np.ones(1)", "a", "a[0] = 2"),
    ("a = np.ones(())", "frit.asarray(a)", "a[...] = 2"),
    ("a = np.ones(4)", "float(np.mean(a))", "a[3] = 5"),
    ("a = np.ones((3, 4))", "a[1, 2]", "a[1, 2] = 2"),
    ("a = np.ones((3, 4))", "a[1:, ::2].mean()", "a[2, 2] = 5"),
    ("a = np.ones(9)\ndef f(i): return a[i * 2 : i * 2 + 1]", "f(1) * f(2)", "a[4] = 2"),
    ("a = np.ones((3, 4))", "a[[1], [2]]", "a[1, 2] = 2"),
    ("b = np.ones((4, 6))\na = b.T[::-2, 1:3]", "a.max()", "b[2, 1] = 2"),
    ("b = np.ones(1)\na = np.broadcast_to(b, (9, 9))", "a.max()", "b[0] = 2"),
    ("a = np.ones((1, 2))", "a.shape[0]", "a.resize((2, 1), refcheck=False)"),
    ("a = np.array([Thing(gain=1)])", "a[0].gain", "a[0].gain = 2"),
    ("a = np.ones(1, [('gain', 'f4')])", "a['gain']", "a['gain'] = 2"),
    ("a = np.array([1], 'm8[s]')", "a.astype(int)", "a[0] = 2"),
    ("a = np.ma.array([1, 2], mask=[0, 1])", "int(a.max())", "a.mask[1] = False"),
    ("o = Thing(tables=[np.ones(1)])", "sum(o.tables)", "o.tables[0] += 1"),
    # Attributes.
    (LAYERS, "network(0)", "layers[0].amount = 2"),
    (LAYERS, "network(0)", "layers.append(layers[0])"),
    (LAYERS, "2 - network(0)", "layers[0].training = False"),
    (LAYERS, "2 - network(0)", "Layer.training = False"),
    (LAYERS, "network(0)", "Layer.__call__ = lambda self, x: 2"),
    (INHERITED, "o.get()", "Base.gain = 2"),
    (INHERITED, "o.get()", "Child.gain = 2"),
    (INHERITED, "o.get()", "o.gain = 2"),
    (INHERITED, "o.get()", "Base.get = lambda self: 2"),
    (INHERITED, "o.of_class()", "Child.gain = 2"),
    (INHERITED, "o.fixed()", "Base.gain = 2"),
    (INHERITED, "type(o).gain", "Base.gain = 2"),
    (INHERITED, "Child().get()", "Base.gain = 2"),
    (INHERITED, "o.gain", "o.__class__ = type('Other', (Base,), {'gain': 2})"),
    (INHERITED + "get = o.get", "get()", "o.gain = 2"),
    ("o = Thing(gain=1)", "o.gain", "o.__dict__ = {'gain': 2}"),
    ("exec('class C: gain = 1', names := {})\no = names['C']()", "o.gain", "type(o).gain = 2"),
    (SLOTS, "o.gain", "o.gain = 2"),
    (SLOTS, "[o][0].gain", "o.gain = 2"),
    (DECORATED, "o.get()", "o.gain = 2"),
    (DECORATED, "o.get()", "o.scale = 2"),
    (SWAPPED, "read()", "other.gain = 2"),
    ("o = Space(gain=1)\ndef f(p): return p.gain", "f(o)", "o.gain = 2"),
    ("o = Thing(gain=1)\ndef f():\n p = o\n return p.gain", "f()", "o.gain = 2"),
    ("o = Thing(gain=1)\ndef f(): return o", "f().gain", "o.gain = 2"),
    ("o = Thing(gain=1)\ndef f(): yield o.gain", "sum(f())", "o.gain = 2"),
    ("o, p = Thing(gain=1), Thing(gain=1)", "(o if given is None else p).gain", "o.gain = 2"),
    ("d = [Thing(gain=1)]", "sum([each.gain for each in d])", "d[0].gain = 2"),
    ("o = Thing()", "getattr(o, 'gain', 1)", "o.gain = 2"),
    ("o = Thing()", "1 + hasattr([o][0], 'gain')", "o.gain = 0"),
    ("o = Thing(gain0=1)", "sum(getattr(o, f'gain{i}') for i in [0])", "o.gain0 = 2"),
    ("o = Thing(a=1)", "sum(vars(o).values())", "o.b = 1"),
    ("o = Thing(a=1)", "sum([o][0].__dict__.values())", "o.a = 2"),
    ("o = Thing(gain=1)\nget = operator.attrgetter('gain')", "get(o)", "o.gain = 2"),
    ("o = Thing(gain=1)", "int('{0.gain}'.format(o))", "o.gain = 2"),
    ("o = Thing(gain=1)", "copy.deepcopy(o).gain", "o.gain = 2"),
    ("o = Space(gain=1)", "1 + (o == Space(gain=2))", "o.gain = 2"),
    ("o = Thing(gain=1)\ndef f():\n match o:\n  case Thing(gain=g): return g", "f()", "o.gain = 2"),
    (RECORD + "o = Record()", "dataclasses.asdict(o)['gain']", "o.gain = 2"),
    (
        "class Lazy(Thing):\n def __getattr__(self, name): return self.d[name]\n"
        "o = Lazy(d={'part': Thing(gain=1)})",
        "o.part.gain",
        "o.d['part'].gain = 2",
    ),
    (
        "class Proxy:\n def __getattribute__(self, name): return getattr(o, name)\n"
        "o, proxy = Thing(gain=1), Proxy()",
        "proxy.gain",
        "o.gain = 2",
    ),
    ("class Mode(enum.Enum):\n A = 1\n B = 2\nmode = Mode.A", "mode.value", "mode = Mode.B"),
    # Arguments.
    ("given = Thing(gain=1)", "given.gain", "given.gain = 2"),
    ("given = [{'o': Thing(d=[1])}]", "given[0]['o'].d[0]", "given[0]['o'].d[0] = 2"),
    (CLOSURE + "given = read", "given()", "write(2)"),
    (RECORD + "given = Record()", "given.scale", "Record.scale = 2"),
    (EQUAL, "given.gain", "given = Named(gain=2)"),
    # Libraries.
    ("d = [1]\nf = functools.partial(sum, d)", "f()", "d[0] = 2"),
    ("f = functools.cache(lambda: Thing(gain=1))", "f().gain", "f().gain = 2"),
    ("f = functools.lru_cache(4)(lambda: [1])", "f()[0]", "f()[0] = 2"),
    ("d = [1]\nf = functools.singledispatch(lambda _: d[0])", "f(0)", "d[0] = 2"),
    ("d = [1]\nf = frit.jit(lambda y: y * d[0])", "f(x)", "d[0] = 2"),
    ("o = Thing(gain=1)\nweak = weakref.ref(o)", "weak().gain", "o.gain = 2"),
    ("v = contextvars.ContextVar('v', default=1)", "v.get()", "v.set(2)"),
    ("o = threading.local()\no.gain = 1", "o.gain", "o.gain = 2"),
    ("os.environ['JIT_GAIN'] = '1'", "int(os.environ['JIT_GAIN'])", "os.environ['JIT_GAIN'] = '2'"),
    ("os.environ['JIT_GAIN'] = '1'", "int(os.getenv('JIT_GAIN'))", "os.environ['JIT_GAIN'] = '2'"),
    (
        "p = frit.nn.Parameters()\np.add('a', 0.0)",
        "len(p.trainable())",
        "frit.nn.Linear(p['b'], 1, 1, bias=False)",
    ),
]


@pytest.mark.parametrize(("setup", "gain", "change"), CHANGES, ids=[row[1] for row in CHANGES])
def test_a_change_between_calls_is_noticed(setup, gain, change, capsys, monkeypatch):
    monkeypatch.setenv("JIT_GAIN", "")
    program = Program(setup, gain)
    for expected in 1, 2:
        assert (program(), program()) == (expected, expected)
        capsys.readouterr()
        assert (program(), capsys.readouterr().out) == (expected, "")
        if expected == 1:
            program.run(change)


def test_a_change_in_another_module_is_noticed(monkeypatch):
    monkeypatch.setitem(sys.modules, "settings", settings := types.ModuleType("settings"))
    for source in [
        "import settings\ndef f(): return settings.gain",
        "def f():\n import settings\n return settings.gain",
        "def f():\n from settings import gain\n return gain",
    ]:
        program = Program(source, "f()")
        assert [program() for settings.gain in (1, 1, 2)] == [1, 1, 2]


TRAINER = """
class Trainer:
    def __init__(self):
        self.step, self.losses, self.weight = 0, [], frit.zeros((), frit.f64)
        self.optimizer = frit.nn.SGD(self.weight, 0)
    def train(self):
        self.optimizer.step(frit.ones((), frit.f64))
        self.weight += 0
        return 1
trainer = Trainer()
"""

# The setup, an expression that is 1, and a change that it does not depend on.
IRRELEVANT = [
    (TRAINER, "trainer.train()", "trainer.losses.append(0)"),
    (TRAINER.replace("self.weight += 0", ""), "trainer.train()", "trainer.step += 1"),
    ("d = {'gain': 1, 'epoch': 0}", "d['gain'] * d.get('gain')", "d['epoch'] += 1"),
    ("d = [1, 0]", "d[0]", "d[1] += 1"),
    ("d = [0]", "len(d)", "d[0] += 1"),
    ("a = np.ones((2, 1))", "a[0] * a.shape[1] * len(a) / 2", "a[1] += 1"),
    ("a, i = np.ones(4), 1", "a[i * 2 : (i + 1) * 2 - 1]", "a[3] += 1"),
    ("o = Thing(gain=1, epoch=0)\ndef f(p): return p.gain", "f(o)", "o.epoch += 1; o.new = 0"),
    ("given = Thing(gain=1, data=iter([]))", "getattr(given, 'gain')", "given.data = []"),
    (RECORD + "o = Record()", "min(1, len(repr(o)))", "o.other = 0"),
    ("gain = 1.0", "gain", "gain = float('1')"),
    ("gain = frit.tensor(1.0)", "gain", "gain *= 1"),
    (EQUAL, "given.gain", "given = Named(gain=1)"),
    ("rng = np.random.default_rng()", "rng.random() if given else 1", "rng.random()"),
    ("", "time.time() if given else 1", ""),
    ("", "1 + 0 * np.random.default_rng(0).random() * random.Random(0).random()", ""),
    ("def fill(d): d.append(1)\ndef f():\n d = []\n fill(d)\n return d[0]", "f()", ""),
    (
        "lock = threading.Lock()\ndef f():\n with lock, np.errstate(all='ignore'): return 1",
        "f()",
        "",
    ),
    ("", "float(np.linalg.norm(np.tril(np.ones((1, 1))))) * math.prod(np.arange(1, 2))", ""),
]


@pytest.mark.parametrize(("setup", "gain", "change"), IRRELEVANT, ids=[r[1] for r in IRRELEVANT])
def test_other_changes_trace_nothing_again(setup, gain, change, capsys):
    program = Program(setup, gain)
    assert (program(), program()) == (1, 1)
    capsys.readouterr()
    program.run(change)
    assert (program(), capsys.readouterr().out) == (1, "")


# The setup, an expression whose value differs from call to call, and the reason that jit gives.
STATEFUL = [
    ("state = Space(t=0)\ndef f():\n state.t += 1\n return state.t", "f()", "changes 't'"),
    ("t = 0\ndef f():\n global t\n t += 1\n return t", "f()", "changes 't'"),
    (CLOSURE, "write(read() + 1) or read()", "changes 'gain'"),
    ("def f():\n Thing.t += 1\n return Thing.t\nThing.t = 0", "f()", "changes 't'"),
    ("given = Thing(t=0)", "setattr(given, 't', given.t + 1) or given.t", "changes"),
    ("d = []", "d.append(0) or len(d)", "list"),
    ("def f(d=[]): return d.append(0) or len(d)", "f()", "list"),
    ("d = collections.Counter()", "d.update('a') or d['a']", "Counter"),
    ("a = np.zeros(1)", "np.add(a, 1, out=a)", "ndarray"),
    ("count = itertools.count()", "next(count)", "count"),
    ("numbers = (n for n in range(9))", "next(numbers)", "generator"),
    ("random.seed(0)", "random.random()", "random numbers"),
    ("random.seed(0)", "random.gauss(0, 1)", "random numbers"),
    ("np.random.seed(0)", "np.random.randn()", "random numbers"),
    ("np.random.seed(0)", "np.random.ranf()", "random numbers"),
    ("o = Thing(rng=np.random.default_rng(0))", "o.rng.normal(size=1)", "random numbers"),
    ("draw = np.random.default_rng(0).random", "draw()", "random numbers"),
    ("p = frit.nn.Parameters()", "p.next_seed() % 1000", "next_seed"),
]


@pytest.mark.parametrize(("setup", "gain", "reason"), STATEFUL, ids=[row[1] for row in STATEFUL])
def test_a_function_that_changes_state_runs_at_each_call(setup, gain, reason):
    plain = Program(setup, gain, wrap=lambda function: function)
    expected = [plain() for _ in range(5)]
    program = Program(setup, gain)
    with pytest.warns(RuntimeWarning, match=f"traces function at each call.*{reason}") as caught:
        assert [program() for _ in range(5)] == expected
    assert len(set(expected)) == 5 and len(caught) == 1 and caught[0].filename == __file__


@pytest.mark.parametrize(
    "gain",
    [
        "time.perf_counter_ns()",
        "functools.partial(time.perf_counter_ns)()",
        "next(map(operator.call, [time.perf_counter_ns]))",
        "datetime.datetime.now().timestamp()",
        "int.from_bytes(os.urandom(6))",
        "uuid.uuid4().int % 2**48",
        "random.Random().random()",
        "random.SystemRandom().random()",
        "np.random.default_rng().random()",
    ],
)
def test_clocks_and_entropy_are_read_at_each_call(gain):
    program = Program("", gain)
    with pytest.warns(RuntimeWarning, match="at each call"):
        assert len({program() for _ in range(4)}) == 4


@pytest.mark.parametrize("read", ["np.load(path)['a']", "frit.load_arrays(path)['a']"])
def test_a_file_is_read_at_each_call(read, tmp_path):
    program = Program(f"path = {str(tmp_path / 'a.npz')!r}", read)
    for gain in 1.0, 2.0:
        np.savez(tmp_path / "a.npz", a=gain)
        assert program() == gain


def test_a_write_that_nothing_reads_is_not_lost(capsys):
    log, state = [], types.SimpleNamespace(ran=False)
    append = frit.jit(lambda: log.append(0))
    append(), append()
    assert log == [0, 0]

    @frit.jit
    def mark():
        print("traced")
        state.ran = True

    mark(), mark(), mark()
    assert capsys.readouterr().out.count("traced") == 2
    state.ran = False
    mark()
    assert state.ran


def test_threads_each_run_a_function_that_changes_state():
    state, together = types.SimpleNamespace(t=0), threading.Barrier(4)

    @frit.jit
    def step(x):
        state.t += 1
        return x * state.t

    def work(_):
        together.wait()
        return [step(frit.tensor(1)).item() for _ in range(5)]

    with ThreadPoolExecutor(4) as pool, pytest.warns(RuntimeWarning):
        assert sorted(sum(pool.map(work, range(4)), [])) == list(range(1, 21))


@dataclasses.dataclass
class Totals:
    total: frit.Tensor
    weight: frit.Tensor


def test_changes_to_the_containers_among_the_arguments_reach_the_caller(capsys):
    @frit.jit
    def step(state, *, totals):
        print("traced")
        state["x"] = state["x"] + 1
        state["history"].append(state["history"].pop(0) * 2)
        totals.total = totals.total + state.pop("extra")
        return state

    history, weight = [frit.tensor(1), frit.tensor(5)], frit.tensor(0)
    state, totals = {"x": frit.tensor(0), "history": history}, Totals(frit.tensor(0), weight)
    for extra in 1, 2, 3:
        state["extra"] = np.int64(extra)
        assert step(state, totals=totals) is state
    assert list(state) == ["x", "history"] and state["history"] is history
    assert [each.item() for each in (state["x"], *history, totals.total)] == [3, 10, 4, 6]
    assert totals.weight is weight and capsys.readouterr().out == "traced\n"

    count = {"t": 0}
    advance = frit.jit(lambda count: count.update(t=count["t"] + 1))
    advance(count), frit.jit(lambda count: advance(count))(count)
    assert count == {"t": 2}
    with pytest.raises(frit.InputError, match="given to it twice"):
        frit.jit(lambda a, b: a.clear())(count, count)


def test_forgetting_many_arguments_leaves_no_trace_unguarded():
    gain = [1]
    function = frit.jit(lambda x, names: x if names else x * gain[0])
    assert function(frit.tensor(1), ()).item() == 1
    function(frit.tensor(1), [b"%d" % number for number in range(2000)])
    gain[0] = 2
    assert function(frit.tensor(1), ()).item() == 2


def test_another_library_s_array_is_watched():
    class Foreign:
        def __dlpack__(self, **options):
            return memory.__dlpack__(**options)

        def __dlpack_device__(self):
            return memory.__dlpack_device__()

    memory, foreign = np.ones(1), Foreign()
    function = frit.jit(lambda x: x * float(np.from_dlpack(foreign)[0]))
    assert [function(frit.tensor(1)).item() for memory[0] in (1, 1, 2)] == [1, 1, 2]


def test_each_call_gets_its_own_new_objects():
    function = frit.jit(lambda x: (x, np.zeros(1)))
    function(frit.tensor(1))[1][0] = 5
    assert function(frit.tensor(1))[1][0] == 0


def test_messages_do_not_keep_a_function_from_being_replayed(caplog):
    log = logging.getLogger("traced")

    @frit.jit
    def function(x):
        log.warning("logged")
        warnings.warn("warned", stacklevel=1)
        print("printed", file=sys.stderr)
        return x + 1

    with pytest.warns(UserWarning) as caught:
        assert [function(frit.tensor(n)).item() for n in range(4)] == [1, 2, 3, 4]
    assert len(caught) == len(caplog.records) == 1


def test_data_that_is_not_read_is_not_copied():
    data = types.SimpleNamespace(rows=np.ones((1000, 1000)), labels=[[0]] * 10**6, gain=2)
    scale = lambda source: source.gain * len(source.labels) / source.rows.size  # noqa: E731
    function = frit.jit(lambda x: x * scale(data) * data.rows[5, :1])
    tracemalloc.start()
    result = function(frit.tensor(1.0))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.item() == 2 and peak < data.rows.nbytes / 10


def test_a_profiler_outlasts_a_trace():
    def afterwards():
        return 0

    gain = [1]
    function = frit.jit(lambda x: x * gain[0])
    with cProfile.Profile() as profile:
        assert [function(frit.tensor(1)).item() for gain[0] in (1, 2)] == [1, 2]
        afterwards()
    assert "afterwards" in pstats.Stats(profile).get_stats_profile().func_profiles


def test_a_call_from_a_debugger_is_right():
    gain, results = [1], []
    function = frit.jit(lambda x: x * gain[0])

    def debugger(frame, event, argument):
        results.extend(function(frit.tensor(1)).item() for gain[0] in (1, 2))

    previous = sys.gettrace()
    sys.settrace(debugger)
    (lambda: None)()
    sys.settrace(previous)
    assert results == [1, 2]
