"""Read-only Modbus TCP registers.

Register 0 counts the frames that were judged, and wraps. Beam n, from 1, starts at register 10n: its state, reason,
coverage in thousandths, length, and whether it is latched.
"""

import logging
from collections.abc import Sequence
from typing import Any

from pymodbus.constants import ExcCodes
from pymodbus.pdu import ModbusPdu
from pymodbus.server import ModbusTcpServer
from pymodbus.simulator import DataType, SimData, SimDevice

from laser_jax.messages import UserError
from laser_jax.monitor.outputs.base import EventLoop
from laser_jax.monitor.settings import Address
from laser_jax.monitor.status import REASONS, Beam, BeamStatus, Status, wall_clock

STATE_CODES = {"no_signal": 0, "ok": 1, "absent": 2, "alarm": 3}
REGISTERS_PER_BEAM = 10
READ_FUNCTIONS = (3, 4)
ANY_UNIT = 0
LARGEST = 0xFFFF
# Pymodbus takes 100 connections. Those that a PLC leaves behind as it restarts must close, or it would be locked out.
LONGEST_SILENCE_S = 300.0


def registers(status: Status) -> list[int]:
    values = [0] * (REGISTERS_PER_BEAM * (len(status.beams) + 1))
    values[0] = status.frames_judged & LARGEST
    for number, beam in enumerate(status.beams, 1):
        block = [
            STATE_CODES[beam.state],
            REASONS[beam.reason][0],
            round(1000 * (beam.reading.coverage or 0)),
            min(round(beam.length or 0), LARGEST),
            int(beam.latched),
        ]
        start = REGISTERS_PER_BEAM * number
        values[start : start + len(block)] = block
    return values


class Modbus:
    def __init__(self, address: Address, beams: Sequence[Beam]) -> None:
        logging.getLogger("pymodbus.logging").disabled = True  # It prints every malformed request in full.
        self._status = Status(tuple(BeamStatus(beam) for beam in beams), wall_clock())
        self._loop = EventLoop()
        try:
            self._server = self._loop.run(self._listen(address))
        except RuntimeError:
            self._loop.close()
            raise UserError(
                f"Modbus can't listen on {address}. Check that the port is free, and that this machine has that "
                "address. A port below 1024 needs privileges."
            ) from None

    def publish(self, status: Status) -> None:
        self._status = status

    def close(self) -> None:
        self._loop.run(self._server.shutdown())
        self._loop.close()

    async def _listen(self, address: Address) -> ModbusTcpServer:
        block = SimData(0, count=LARGEST + 1, values=0, datatype=DataType.REGISTERS)
        server = ModbusTcpServer(
            SimDevice(ANY_UNIT, block, action=self._answer),
            address=(address.host, address.port),
            trace_pdu=_reads_only,
            max_silence=LONGEST_SILENCE_S,
        )
        await server.serve_forever(background=True)
        return server

    async def _answer(
        self, _function: int, _start: int, _address: int, _count: int, current: list[int], _written: Any
    ) -> None:
        values = registers(self._status)
        current[: len(values)] = values


def _reads_only(is_sent: bool, message: ModbusPdu) -> ModbusPdu:
    """Pymodbus would answer some other functions itself, with made-up data."""
    return message if is_sent or message.function_code in READ_FUNCTIONS else _Refused(message)


class _Refused(ModbusPdu):
    def __init__(self, request: ModbusPdu) -> None:
        super().__init__(True, request.dev_id, request.transaction_id)
        self.function_code = request.function_code

    async def build_response(self, v_get: Any, v_set: Any) -> ModbusPdu:
        return self.respondExp(ExcCodes.ILLEGAL_FUNCTION)
