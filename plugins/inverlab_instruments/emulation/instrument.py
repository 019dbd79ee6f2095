"""What every SCPI emulator does: dispatch, common commands and the error queue."""

import inspect
from collections.abc import Awaitable, Callable, Mapping

from inverlab.devices import EMULATOR_MARK
from inverlab_instruments.emulation.lines import LineEmulator
from inverlab_instruments.emulation.parser import Command, ScpiError, header_pattern, parse

ERROR_QUEUE_DEPTH = 20

Reply = str | bytes | None
Handler = Callable[..., Reply | Awaitable[Reply]]
"""Called with the arguments of a command, as text."""


class ScpiEmulator(LineEmulator):
    """An `Emulator`, given its maker and model and a handler for each form of header."""

    address_form = "TCPIP::127.0.0.1::{}::SOCKET"

    def __init__(self, model: str, handlers: Mapping[str, Handler]) -> None:
        super().__init__()
        self.identity = f"{model},{EMULATOR_MARK},1.0"
        self._errors: list[str] = []
        common: dict[str, Handler] = {
            "*IDN?": lambda: self.identity,
            "*CLS": lambda: self._errors.clear(),
            "*OPC?": lambda: "+1",
            "*WAI": lambda: None,
            "*STB?": lambda: "+4" if self._errors else "+0",
            "SYSTem:ERRor[:NEXT]?": self._next_error,
            "SYSTem:ERRor:COUNt?": lambda: f"{len(self._errors):+d}",
        }
        self._handlers = [
            (header_pattern(form), handler, inspect.signature(handler))
            for form, handler in {**common, **handlers}.items()
        ]

    def queue_error(self, error: ScpiError) -> None:
        if len(self._errors) < ERROR_QUEUE_DEPTH:
            self._errors.append(str(error))
        else:
            self._errors[-1] = str(ScpiError(-350, "Queue overflow"))

    def _next_error(self) -> str:
        return self._errors.pop(0) if self._errors else '+0,"No error"'

    async def _answer(self, line: str | None) -> bytes:
        replies: list[bytes] = []
        try:
            if line is None:
                raise ScpiError(-363, "Input buffer overrun")
            for command in parse(line):
                try:
                    reply = await self._run(command)
                except ScpiError as error:
                    self.queue_error(error)
                    continue
                if reply is not None:
                    replies.append(reply.encode() if isinstance(reply, str) else reply)
        except ScpiError as error:
            self.queue_error(error)
        return b";".join(replies) + b"\n" if replies else b""

    async def _run(self, command: Command) -> Reply:
        for pattern, handler, signature in self._handlers:
            if match := pattern.fullmatch(command.header):
                arguments = *match.groups(), *command.arguments
                try:
                    signature.bind(*arguments)
                except TypeError:
                    if len(arguments) > len(signature.parameters):
                        raise ScpiError(-108, "Parameter not allowed") from None
                    raise ScpiError(-109, "Missing parameter") from None
                reply = handler(*arguments)
                return await reply if isinstance(reply, Awaitable) else reply
        raise ScpiError(-113, "Undefined header")
