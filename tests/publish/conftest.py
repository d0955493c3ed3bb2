import pytest

from tests.broker import broker  # noqa: F401
from tests.publish.rig import MqttLine, ZmqLine, opened


@pytest.fixture
async def outbox(tmp_path):
    async with opened(tmp_path / "watch") as box:
        yield box


@pytest.fixture
def zeromq():
    return ZmqLine()


@pytest.fixture
def mqtt(request):
    return MqttLine(request.getfixturevalue("broker"))


@pytest.fixture(params=["zeromq", "mqtt"])
def line(request):
    return request.getfixturevalue(request.param)
