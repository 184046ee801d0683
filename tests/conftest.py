import pytest

pytest.register_assert_rewrite("tests.differential.support", "tests.openvino.support")


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--seeds", default="0:30", metavar="FROM:TO", help="the seeds of the random models")
    parser.addoption("--wheel", metavar="PYTHON", help="also build and install the wheel, for this interpreter")


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "seed" in metafunc.fixturenames:
        metafunc.parametrize("seed", range(*map(int, metafunc.config.getoption("seeds").split(":"))))
