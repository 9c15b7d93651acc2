import subprocess
import sys

import pytest
from logs import coin_log

EVALUATING = """
import sys

import ope
from ope.cli import main

path = sys.argv[1]
logs = ope.read_logs(path)
assert issubclass(ope.LogError, ValueError)
ope.evaluate(path, [0.4, 0.6], behavior=ope.fit_behavior(logs))
ope.rank(logs, ["target_prob"]), ope.plan(logs, margin=0.1), ope.breakdown(logs, by="obs")
ope.Stream(return_range=(-9, 9)).add(logs)
ope.sampling.estimate([1.0, 2.0], [0.0, 0.0])
for line in "evaluate {}", "check {}", "rank {} -t target_prob", "plan {} --margin 0.1", "demo":
    main([word.format(path) for word in line.split()], standalone_mode=False)
assert "gymnasium" not in sys.modules
"""


def run(*arguments):
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    assert b"Overriding" not in done.stderr


def test_evaluating_a_log_does_not_import_gymnasium(tmp_path):
    coin_log([2] * 100).assign(obs=0).to_csv(tmp_path / "log.csv", index=False)
    run("-c", EVALUATING, tmp_path / "log.csv")


@pytest.mark.parametrize(
    "program",
    [
        "import ope, gymnasium; gymnasium.make('ope/Graph-v0')",
        "import gymnasium, ope; gymnasium.make('ope/Graph-v0')",
        "import ope; from gymnasium.envs.registration import make_vec; make_vec('ope/Graph-v0', 2)",
        "import ope, importlib.util; importlib.util.find_spec('gymnasium'); ope.exact_value('ope/Graph-v0', [1, 0])",
        "import gymnasium; gymnasium.make('ope_envs:ope/Graph-v0')",
    ],
)
def test_the_environments_are_registered_in_any_order_of_imports(program):
    run("-c", program)


def test_a_fresh_worker_finds_the_environments(tmp_path):
    (tmp_path / "workers.py").write_text(
        "import ope\n"
        "import gymnasium as gym\n"
        "if __name__ == '__main__':\n"
        "    gym.vector.AsyncVectorEnv([lambda: gym.make('ope/Graph-v0')], context='spawn').close()\n"
    )
    run(tmp_path / "workers.py")
