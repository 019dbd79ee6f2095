"""The driver of a Keysight PNA. It uses channel 1 and a trace of its own."""

from inverlab.arrays import Complex, Floats
from inverlab.errors import InputError
from inverlab_instruments.scpi import Link
from inverlab_instruments.vna import FREQUENCY_TOLERANCE, VnaSettings, linear_sweep

# The maker alone will not do: the switch beside it has the same one.
_IDENTITY = r"(Keysight|Agilent) Technologies, ?(N52\d\d|E83[56]\d|E880\d|N338\d)"
_TRACE = "inverlab"
_MOST_PASSES = 4  # With error correction on, one trigger sweeps once from each port.


class Pna:
    """A vector network analyser."""

    def __init__(self, settings: VnaSettings) -> None:
        self._settings = settings
        self._link = Link(settings, "Keysight PNA", _IDENTITY)
        self._points = 0
        self._sweep_allowance = 0.0
        try:
            self.make_safe()
            self._prepare()
        except BaseException:
            self.close()
            raise

    @property
    def identity(self) -> str:
        return self._link.identity

    def configure(self, frequencies: Floats) -> None:
        start, stop, points = linear_sweep(frequencies)
        self._points = 0
        self._prepare()
        self._link.command(
            f"SENS1:SWE:POIN {points};:SENS1:FREQ:STAR {start!r};:SENS1:FREQ:STOP {stop!r}"
        )
        self._confirm("SENS1:SWE:POIN?", "number of points", points, "", 0)
        self._confirm("SENS1:FREQ:STAR?", "start frequency", start, " Hz", FREQUENCY_TOLERANCE)
        self._confirm("SENS1:FREQ:STOP?", "stop frequency", stop, " Hz", FREQUENCY_TOLERANCE)
        (duration,) = self._link.numbers("SENS1:SWE:TIME?", 1)
        self._sweep_allowance = _MOST_PASSES * max(float(duration), 0.0)
        self._points = points

    def rf_on(self) -> None:
        self._link.command("OUTP 1")
        if self._link.numbers("OUTP?", 1)[0] != 1:
            raise self._link.fault("RF stays off after OUTP 1")

    def sweep(self) -> Complex:
        if not self._points:
            raise InputError("Configure the analyser's frequencies before sweeping.")
        self._link.command("SENS1:SWE:MODE SING", extra=self._sweep_allowance)
        return self._link.block("CALC1:DATA? SDATA", 2 * self._points).view(complex)

    def make_safe(self) -> None:
        self._link.insist(self._rf_off)

    def close(self) -> None:
        self._link.close()

    def _rf_off(self) -> None:
        # No *OPC?, which would wait for a sweep under way. The allowance is for an instrument
        # that is still held up by the *OPC? of an abandoned connection.
        (rf,) = self._link.numbers("OUTP 0;:SENS1:SWE:MODE HOLD;:OUTP?", 1, self._sweep_allowance)
        if rf != 0:
            raise self._link.fault("RF is still on after OUTP 0. Turn it off at the front panel")

    def _prepare(self) -> None:
        link, settings = self._link, self._settings
        link.command("SENS1:SWE:MODE HOLD;:TRIG:SOUR IMM;:SENS1:SWE:TYPE LIN;:SENS1:AVER:STATE 0")
        link.command("FORM REAL,64;:FORM:BORD SWAP")
        if _TRACE in link.query("CALC1:PAR:CAT:EXT?").strip('"').split(","):
            link.command(f"CALC1:PAR:DEL '{_TRACE}'")
        parameter = f'"{settings.parameter}"' if "," in settings.parameter else settings.parameter
        link.command(f"CALC1:PAR:EXT '{_TRACE}',{parameter};:CALC1:PAR:SEL '{_TRACE}'")
        # Ports can be uncoupled, so the power must go to the one that drives: the last digit.
        power = f"SOUR:POW{settings.parameter[-1]}".removesuffix("1")
        bandwidth = settings.if_bandwidth
        link.command(f"{power} {settings.power!r};:SENS1:BWID {bandwidth!r}")
        self._confirm(f"{power}?", "power", settings.power, " dBm", 0.01)
        self._confirm("SENS1:BWID?", "if_bandwidth", bandwidth, " Hz", 1e-6 * bandwidth)

    def _confirm(self, query: str, name: str, asked: float, unit: str, tolerance: float) -> None:
        (taken,) = self._link.numbers(query, 1)
        if abs(taken - asked) > tolerance:
            raise self._link.fault(
                f"it set the {name} to {taken:.12g}{unit}, not {asked:.12g}{unit}. "
                "Choose a value that the instrument offers"
            )
