"""The memory of a live watch over 100,000 frames, with every output on and an alarm every 100 s.

    python -m benchmarks.watch_memory FOLDER mqtt://127.0.0.1:1883 [FRAMES] > /dev/null

Frames come from memory as fast as they are judged, stamped as 25 a second. The page and the registers are read all
along. It needs a broker, and Linux.
"""

import contextlib
import sys
import urllib.request
from collections.abc import Iterator
from pathlib import Path

from pymodbus.client import ModbusTcpClient

from benchmarks.watch_shift import Episode, Scene
from laser_jax.media.live import Tick
from laser_jax.messages import say
from laser_jax.monitor import running, site
from laser_jax.monitor.judges import SiteJudge
from laser_jax.monitor.settings import Settings
from laser_jax.monitor.watching import Watcher

SITE = Path(__file__).parents[1] / "tests/monitor/format_1/site.yaml"
RATE, CYCLE_FRAMES, HEAP_FRAMES, READ_EVERY = 25, 2500, 250, 100


def resident_mb() -> float:
    (line,) = (line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith("VmRSS"))
    return int(line.split()[1]) / 1024


def measure(folder: Path, broker: str, count: int, http: int = 18080, modbus: int = 15020) -> list[float]:
    """The resident memory after each tenth of the frames."""
    taught, sizes = site.read(SITE), []
    scene, judge = Scene(taught.size), SiteJudge(taught)
    outputs = {"http": str(http), "modbus": str(modbus), "mqtt": broker, "save_alarms": str(folder / "alarms")}
    settings = Settings("live", timeout_s=60, record=str(folder), **outputs)
    browser = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def ticks() -> Iterator[Tick]:
        stock = {skip: [scene.frame(Episode(1, left=skip)) for _ in range(31)] for skip in ("empty", "heap")}
        with ModbusTcpClient("127.0.0.1", port=modbus) as plc:
            for number in range(1, count + 1):
                skip = "heap" if number % CYCLE_FRAMES < HEAP_FRAMES else "empty"
                yield Tick(number / RATE, number, stock[skip][number % 31].copy())
                if number % READ_EVERY == 0:
                    assert plc.read_holding_registers(0, count=30).registers[0] == number % 2**16
                    for name in ("state.json", "history.json", "picture.jpg"):
                        browser.open(f"http://127.0.0.1:{http}/{name}").read()
                if number % (count // 10) == 0:
                    sizes.append(round(resident_mb(), 1))

    with contextlib.ExitStack() as stack:
        opened = running.open_outputs(settings, judge.beams, say)
        Watcher(judge, settings, [stack.enter_context(contextlib.closing(each)) for each in opened]).watch_live(ticks())
    return sizes


if __name__ == "__main__":
    frames = int(sys.argv[3]) if len(sys.argv) > 3 else 100_000
    say(f"MB after each tenth of {frames} frames: {measure(Path(sys.argv[1]), sys.argv[2], frames)}")
