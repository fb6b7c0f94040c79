"""A call of a jit function gives what the plain function would, whatever Python state it uses."""

import cProfile
import dataclasses
import logging
import pstats
import sys
import textwrap
import threading
import time
import tracemalloc
import types
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import frit

PRELUDE = """
import abc, array, collections, contextlib, contextvars, copy, dataclasses, datetime, enum
import functools, itertools, logging, math, operator, os, random, threading, time, types, uuid
import weakref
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
LOGGERS = """
top = logging.getLogger(uuid.uuid4().hex)
top.setLevel(20)
log = top.getChild('part')
"""


def hooked(member, base="dict", made="g=1"):
    """An object `c` whose class has one member, and a dict `d` and an object `o` for it to use."""
    return f"d, o = dict(g=1), Thing(g=1)\nclass C({base}):\n {member}\nc = C({made})"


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
    # Hooks that run no Python code.
    (hooked("__getattr__ = dict.__getitem__"), "c.g", "c['g'] = 2"),
    (hooked("__getattr__ = dict.get"), "c.g", "c['g'] = 2"),
    (hooked("__getattr__ = dict.get"), "c.h or 1", "c['h'] = 2"),
    (hooked("__getattr__ = dict.get"), "getattr(c, 'g')", "c['g'] = 2"),
    (hooked("__getattr__ = dict.get"), "[c][0].g", "c['g'] = 2"),
    (hooked("__getattr__ = dict.get", made="p=o"), "c.p.g", "o.g = 2"),
    (hooked("__getattr__ = dict.get"), "c.g", "C.__getattr__ = dict(g=2).get"),
    (hooked("__getattribute__ = dict.get"), "c.g", "c['g'] = 2"),
    (hooked("__getattr__ = d.get"), "c.g", "d['g'] = 2"),
    (hooked("__getattr__ = staticmethod(d.get)"), "[c][0].g", "d['g'] = 2"),
    (hooked("__getattr__ = o.__getattribute__"), "c.g", "o.g = 2"),
    (hooked("__getattr__ = staticmethod(functools.partial(getattr, o))"), "c.g", "o.g = 2"),
    (hooked("pass"), "getattr(c, 'g', 1)", "C.__getattr__ = dict(g=2).get"),
    (hooked("pass", "Thing"), "c.g", "C.__getattribute__ = dict(g=2).get"),
    (hooked("h = property(operator.itemgetter('g'))"), "c.h", "c['g'] = 2"),
    (hooked("h = property(len)"), "c.h", "c['h'] = 0"),
    (hooked("h = property(vars)", "Thing"), "c.h['g']", "c.g = 2"),
    (hooked("h = property(vars)", "Thing"), "[c][0].h['g']", "c.g = 2"),
    (hooked("h = property(operator.attrgetter('g'))", "Thing"), "c.h", "c.g = 2"),
    (hooked("__get__ = dict.get") + "\nThing.h = c\nc[o] = 1", "o.h", "c[o] = 2"),
    (hooked("__missing__ = d.get", made=""), "c['g']", "d['g'] = 2"),
    (hooked("__getitem__ = d.get", "Thing"), "c['g']", "d['g'] = 2"),
    (hooked("__getitem__ = object.__getattribute__", "Thing"), "c['g']", "c.g = 2"),
    (hooked("__len__ = d.__len__", "Thing"), "len(c)", "d['h'] = 0"),
    (hooked("__call__ = d.get", "Thing"), "c('g')", "d['g'] = 2"),
    (hooked("g = property(d.get)", "type", "'K', (), {}"), "[c][0].g or 1", "d[c] = 2"),
    (hooked("__getattr__ = d.get", "type", "'K', (), {}"), "c.g", "d['g'] = 2"),
    (hooked("g = property(lambda _: d['g'])", "type", "'K', (), {'g': 0}"), "c.g", "d['g'] = 2"),
    ("d, m = {'g': 1}, types.ModuleType('m')\nm.__getattr__ = d.get", "m.g", "d['g'] = 2"),
    ("d, m = {'g': 1}, types.ModuleType('m')\nm.__getattr__ = d.get", "[m][0].g", "d['g'] = 2"),
    ("o, read = Thing(gain=1), getattr", "read(o, 'gain')", "o.gain = 2"),
    # Objects that stand for others.
    (INHERITED + "above = super(Child, o)", "above.gain", "Base.gain = 2"),
    (INHERITED + "get = o.get\nChild.get.gain = 1", "get.gain", "Child.get.gain = 2"),
    (INHERITED + "alias = types.GenericAlias(Base, int)", "alias.gain", "Base.gain = 2"),
    (INHERITED + "weak = weakref.WeakMethod(o.get)", "weak()()", "o.gain = 2"),
    ("o = Thing(gain=1)\nd = weakref.WeakValueDictionary(a=o)", "d['a'].gain", "o.gain = 2"),
    ("o = Thing()\nd = weakref.WeakKeyDictionary({o: 1})", "d[o]", "d[o] = 2"),
    ("o = Thing(gain=1)", "weakref.proxy(o).gain", "o.gain = 2"),
    # Loggers.
    (LOGGERS, "1 + log.isEnabledFor(10)", "log.setLevel(10)"),
    (LOGGERS, "1 + log.isEnabledFor(10)", "top.setLevel(10)"),
    (LOGGERS, "2 - log.isEnabledFor(20)", "log.disabled = True"),
    (LOGGERS, "top.level / 20", "top.setLevel(40)"),
    (LOGGERS, "[top][0].level / 20", "top.setLevel(40)"),
    (LOGGERS, "log.parent.level / 20", "top.setLevel(40)"),
    (LOGGERS, "log.getEffectiveLevel() / 20", "top.setLevel(40)"),
    (LOGGERS, "logging.getLogger(top.name).level / 20", "top.setLevel(40)"),
    (LOGGERS, "1 + logging.getLogger(top.name + '.new').isEnabledFor(10)", "top.setLevel(10)"),
    (LOGGERS, "1 + top.getChild('part').level", "log.setLevel(1)"),
    (LOGGERS, "1 + len(log.handlers)", "log.addHandler(logging.NullHandler())"),
    (
        LOGGERS + "log.propagate = False",
        "1 + log.hasHandlers()",
        "log.addHandler(logging.Handler())",
    ),
    (LOGGERS + "a = logging.LoggerAdapter(log)", "1 + a.isEnabledFor(10)", "top.setLevel(10)"),
    (LOGGERS + "given = log", "1 + given.isEnabledFor(10)", "top.setLevel(10)"),
    ("handler = logging.Handler(1)", "handler.level", "handler.setLevel(2)"),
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
    (LOGGERS, "log.info('a') or 1", "top.setLevel(10)"),
    (LOGGERS, "logging.getLogger(top.name).warning('a') or 1", "top.setLevel(10)"),
    (LOGGERS, "logging.LoggerAdapter(log).info('a') or 1", "top.setLevel(10)"),
    (LOGGERS, "getattr(log, 'INFO'.lower())('a') or 1", "log.error('b')"),
    (LOGGERS, "log.isEnabledFor(20) and (log.info('a') or 1)", "top.setLevel(10)"),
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
    (
        hooked("__setattr__ = dict.__setitem__") + "\ndef f():\n c.g = d['g'] = d['g'] + 1",
        "f() or d['g']",
        "changes",
    ),
    (LOGGERS, "log.setLevel(log.level + 1) or log.level", "changes 'level'"),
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


@pytest.mark.parametrize(
    "gain", ["weak.gain", "[weak][0].gain", "holder.weak.gain", "weak.get()", "weak()"]
)
@pytest.mark.parametrize("base", ["Thing", "Thing, dict"])
def test_what_lies_behind_a_weak_proxy_is_read_at_each_call(gain, base):
    setup = f"""
    class Model({base}):
        def get(self): return self.gain
        __call__ = get
    o = Model(gain=1)
    weak = weakref.proxy(o)
    holder = Thing(weak=weak)
    """
    program = Program(setup, gain)
    with pytest.warns(RuntimeWarning, match="at each call.*ProxyType"):
        assert [program() for program.names["o"].gain in (1, 1, 1, 2)] == [1, 1, 1, 2]


def test_a_write_through_a_compiled_hook_is_not_lost():
    program = Program(hooked("__setattr__ = dict.__setitem__") + "\ndef f(): c.g = 5", "f() or 1")
    for _ in range(2):
        program.run("c['g'] = 0")
        assert (program(), program.names["c"]["g"]) == (1, 5)


def test_turning_off_all_logging_is_noticed():
    program = Program(LOGGERS, "2 - log.isEnabledFor(20)")
    assert (program(), program()) == (1, 1)
    logging.disable(20)
    try:
        assert program() == 2
    finally:
        logging.disable(0)


class Exported:
    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


def add_in_place(p):
    p += 1


def add_to_each(p):
    p[:] = p + 1


WRITERS = {
    "operator": add_in_place,
    "item": add_to_each,
    "assign": lambda p: p.assign(p + 1),
    "inner jit": lambda p: frit.jit(add_in_place)(p),
}


@pytest.mark.parametrize("write", WRITERS)
@pytest.mark.parametrize("form", [np.asarray, frit.asarray, Exported])
@pytest.mark.parametrize("calls_before", [0, 2])
def test_a_write_to_an_argument_in_a_captured_array_is_refused(write, form, calls_before, capsys):
    memory = np.zeros(6, "f")
    captured, write = memory[:4:2], WRITERS[write]

    @frit.jit
    def function(given):
        print("traced")
        write(given["p"])
        return given["p"] * 0 + captured * 2

    for count in range(1, calls_before + 1):  # its elements lie between the captured ones
        assert function({"p": form(memory[1:5:2])}).tolist() == [0, 0]
        assert memory.tolist() == [0, count, 0, count, 0, 0]
    with pytest.raises(frit.InputError, match="share memory"):
        function({"p": form(memory[2:6:2])})
    assert memory.tolist() == [0, calls_before, 0, calls_before, 0, 0]
    assert capsys.readouterr().out == "traced\n"


@pytest.mark.parametrize(
    "call",
    [lambda f, p: f(0, p), lambda f, p: f([0, 0], p), lambda f, p: f(0, p=p)],
    ids=["flat", "after a list", "keyword"],
)
def test_an_alias_is_found_wherever_the_argument_stands(call):
    captured = np.zeros(2, "f")
    function = frit.jit(lambda _, p: add_in_place(p) or p + captured)
    assert call(function, np.zeros(2, "f")).tolist() == [1, 1]
    with pytest.raises(frit.InputError, match="share memory"):
        call(function, captured)


@pytest.mark.parametrize("make", [lambda: np.zeros(2, "f"), lambda: bytearray(8)])
@pytest.mark.parametrize("is_replayed", [True, False])
def test_a_first_call_with_an_alias_writes_nothing(make, is_replayed):
    captured = make()

    def read():
        return np.frombuffer(captured, "f") * 2

    @frit.jit
    def function(p):
        p += 1 if is_replayed else 1 + 0 * time.time()
        return p * 0 + read()

    with pytest.raises(frit.InputError, match="share memory"):
        function(np.frombuffer(captured, "f"))
    assert not any(captured)


@pytest.mark.parametrize("write", [*WRITERS, "optimiser"])
def test_a_write_to_a_captured_tensor_in_a_captured_array_is_refused(write):
    captured = np.zeros(2, "f")
    tensor = frit.asarray(captured)
    optimiser = frit.nn.SGD(tensor, 1)
    write = WRITERS.get(write, lambda _: optimiser.step(-frit.ones(2)))
    function = frit.jit(lambda: (write(tensor), tensor * 0 + captured * 2)[1])
    for _ in range(2):
        with pytest.raises(frit.InputError, match="share memory"):
            function()
        assert not captured.any()


def test_a_change_to_a_captured_array_that_is_an_argument_is_refused():
    captured = np.zeros(2, "f")

    @frit.jit
    def function(p):
        before = p * 2
        captured[:] += 1
        return before

    assert function(np.ones(2, "f")).tolist() == [2, 2]
    with pytest.raises(frit.InputError, match="share memory"):
        function(captured)


def test_an_inner_function_s_write_to_a_captured_array_is_refused():
    captured, inner = np.zeros(2, "f"), frit.jit(add_in_place)
    with pytest.raises(frit.InputError, match="would get a copy"):
        frit.jit(lambda x: inner(captured) or x + captured)(frit.zeros(2))


def test_an_alias_that_is_only_read_is_replayed(capsys):
    captured, total = np.ones(2, "f"), frit.zeros(2)

    @frit.jit
    def function(source, out):
        print("traced")
        out += source + captured
        total.assign(total + 1)
        return source, out

    for out in np.zeros(2, "f"), np.zeros(2, "f"), frit.zeros(2):
        assert [each.tolist() for each in function(captured, out)] == [[1, 1], [2, 2]]
    assert total.tolist() == [3, 3] and capsys.readouterr().out == "traced\n"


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


def test_a_container_that_is_given_twice_is_refused_before_any_write():
    total, one, other = frit.zeros(()), [0], [0]
    function = frit.jit(lambda a, b: add_in_place(total) or a.clear())
    function(other, [0])
    for call in function, frit.jit(lambda a, b: function(a, a)):
        with pytest.raises(frit.InputError, match="given to it twice"):
            call(one, one)
    assert (total.item(), one) == (1, [0])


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


def test_a_function_cannot_escape_observation_by_catching_the_hooks_error():
    def inner():
        pass

    def function():
        try:
            inner()
        except KeyboardInterrupt:
            return "unobserved"

    def on_frame(frame):
        if frame.f_code is inner.__code__:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        frit._core.call_observed(function, on_frame, lambda frame, builtin: False)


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


def test_without_the_check_a_trace_is_replayed_whatever_the_state():
    gains = [2]

    @frit.jit(check_state=False)
    def scale(x):
        gains.append(gains[-1] + 1)
        return x * gains[-1]

    assert [scale(frit.ones(size)).tolist() for size in (1, 1, 2, 1)] == [[3], [3], [4, 4], [3]]
    assert gains == [2, 3, 4]
