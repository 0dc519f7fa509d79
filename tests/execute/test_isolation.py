"""One attempt leaves no trace on the next, and no two draw the same random numbers."""

import pytest

from tests.support.executors import Rig

JOBS = """
import decimal, gc, locale, logging.config, multiprocessing, random, resource, socket, tempfile
import warnings

os.environ["KEPT"] = "1"
mine = logging.getLogger("deep.mine")
mine.addHandler(logging.NullHandler())

@hw.asset
def does(context):
    exec(context.params["how"], globals())

@hw.asset
def looks():
    print("printed \\xe9")
    mine.info("logged")
    logging.getLogger("deep").info("above")
    logging.getLogger("later").info("by name")
    os.system("echo $KEPT")
    os.umask(mask := os.umask(0))
    return repr([
        os.getpid(), sorted(os.environ.items()), os.getcwd(), mask, sys.path, sys.argv, time.tzname,
        [signal.getsignal(n) for n in range(1, 32)], signal.pthread_sigmask(signal.SIG_BLOCK, []),
        signal.alarm(0), warnings.filters, warnings.showwarning, sys.getrecursionlimit(),
        sys.stdin, sys.excepthook, sys.gettrace(), gc.isenabled(), socket.getdefaulttimeout(),
        locale.setlocale(locale.LC_ALL), decimal.Decimal(1) / 3, tempfile.tempdir,
        multiprocessing.get_start_method(True), resource.getrlimit(resource.RLIMIT_NOFILE),
        logging.root.handlers, mine.handlers,
    ])

@hw.asset
def evaluates(context): return eval(context.params["what"])

@hw.resource
def client():
    os.environ["BY_RESOURCE"] = "1"

@hw.asset
def connects(client):
    os.environ["BY_STEP"] = "1"
    sys.path.insert(0, "/by/step")
    import configures
    logging.getLogger("library").addHandler(logging.NullHandler())
"""


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    with Rig(tmp_path_factory.mktemp("jobs"), JOBS, workers=1) as rig:
        yield rig


def do(rig, how):
    result = rig.run("does", params={"how": how})
    assert result.outcome == "succeeded", result.failure


def evaluate(rig, what):
    return rig.value(rig.run("evaluates", params={"what": what}))


def look(rig):
    result = rig.run("looks")
    return rig.value(result), [
        line.split("Z ")[-1] for line in rig.log(result.attempt).splitlines()
    ]


@pytest.mark.parametrize(
    "how",
    [
        "logging.config.dictConfig({'version': 1, 'root': {'level': 'ERROR', 'handlers': []}})",
        "logging.basicConfig(force=True, filename=os.devnull)",
        "logging.disable(); logging.captureWarnings(True)",
        "logging.root.handlers[0].setLevel(50); logging.root.handlers[0].setFormatter(None)",
        "mine.addHandler(logging.StreamHandler()); mine.addFilter(lambda record: False)",
        "logging.getLogger('later').propagate = False; logging.getLogger('deep').setLevel(50)",
        "os.environ['NEW'] = '1'; del os.environ['KEPT']",
        "os.environ['TZ'] = 'Asia/Tokyo'; time.tzset()",
        "os.environ = {}",
        "os.chdir('/'); os.umask(0o777); sys.path.insert(0, '/x'); sys.argv = ['a', 'b']",
        "signal.signal(signal.SIGCHLD, signal.SIG_IGN); signal.alarm(900)",
        "signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])",
        "warnings.simplefilter('error')",
        "sys.stdout.reconfigure(encoding='ascii', line_buffering=False); sys.stdin = None",
        "os.dup2(os.open(os.devnull, os.O_WRONLY), 1); os.close(2)",
        "sys.setrecursionlimit(200); sys.excepthook = print; sys.settrace(lambda *a: None)",
        "gc.disable(); socket.setdefaulttimeout(1); locale.setlocale(locale.LC_ALL, 'C')",
        "decimal.getcontext().prec = 2; tempfile.tempdir = '/gone'",
        "multiprocessing.set_start_method('spawn')",
        "resource.setrlimit(resource.RLIMIT_NOFILE, (64, resource.getrlimit(7)[1]))",
    ],
)
def test_what_a_step_changes_ends_with_it(rig, how):
    before = look(rig)
    assert len(before[1]) == 5
    do(rig, how)
    assert look(rig) == before


def test_a_change_that_cannot_be_undone_does_not_reach_the_next_attempt(rig):
    before = evaluate(rig, "resource.getrlimit(resource.RLIMIT_NOFILE), os.nice(0)")
    do(rig, "resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64)); os.nice(1)")
    assert evaluate(rig, "resource.getrlimit(resource.RLIMIT_NOFILE), os.nice(0)") == before


def test_what_an_import_or_a_resource_sets_up_stays(rig):
    (rig.folder / "configures.py").write_text(
        "import logging, os, sys, warnings\n"
        "os.environ['BY_IMPORT'] = '1'\n"
        "sys.path.append('/by/import')\n"
        "logging.getLogger('library').addHandler(logging.StreamHandler())\n"
        "warnings.filterwarnings('ignore', 'noise')\n"
    )
    assert rig.run("connects").outcome == "succeeded"
    assert evaluate(rig, "{n for n in os.environ if n[:3] == 'BY_'}") == {
        "BY_IMPORT",
        "BY_RESOURCE",
    }
    assert evaluate(rig, "[p for p in sys.path if p[:4] == '/by/']") == ["/by/import"]
    assert evaluate(rig, "list(map(type, logging.getLogger('library').handlers))[0].__name__") == (
        "StreamHandler"
    )
    assert evaluate(rig, "len(logging.getLogger('library').handlers)") == 1
    assert evaluate(rig, "warnings.filters[0][1].pattern") == "noise"


def test_a_steps_seed_ends_with_it(rig):
    draws = []
    for _ in range(2):
        do(rig, "import numpy; random.seed(1); numpy.random.seed(1)")
        draws += evaluate(rig, "random.random(), numpy.random.rand()")
    assert len(set(draws)) == 4


def test_unseeded_generators_differ_between_workers_and_seeded_ones_do_not(tmp_path):
    source = """
        import random
        import numpy as np

        def generators(seed):
            made = np.random.default_rng(seed)
            sequence = np.random.SeedSequence(seed)
            return [
                made.random, made.spawn(1)[0].random, lambda: made.spawn(1)[0].random(),
                np.random.Generator(np.random.Philox(seed)).random,
                lambda: np.random.default_rng(sequence).random(),
                np.random.RandomState(seed and 7).rand, random.Random(seed).random,
            ]

        unseeded, seeded = generators(None), generators(2**127 + 5)

        @hw.asset
        def draw():
            tell("here")
            hold("go")
            return os.getppid(), [each() for each in unseeded], tuple(each() for each in seeded)

        tell("imports")
    """
    with Rig(tmp_path, source, workers=3) as rig:
        attempts = [rig.start("draw") for _ in range(3)]
        rig.told("here", 3)
        rig.release("go")
        parents, unseeded, seeded = zip(*(rig.value(rig.result(a)) for a in attempts), strict=True)
        assert set(parents) == set(rig.told("imports")), "they are forks of one import"
    assert len({number for numbers in unseeded for number in numbers}) == 21
    assert len(set(seeded)) == 1
