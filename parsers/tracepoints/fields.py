"""The fields of many records at once, as the kernel model asks for them."""

from collections.abc import Callable, Sequence

import numpy as np

from ...core.arrays import distinct, numbers_at
from ...core.model import Array
from ...core.numbering import integers, number
from ..kernel.row_writer import Texts
from ..kernel.scheduler import state_bits
from ..text.slices import Slices
from .descriptions import Descriptions
from .formats import Field, Format, Holds, Lies

_MAX_ERRNO = 4095
_DETAILS = ("comm", "parent_comm", "name", "filename")
_PATHS = ("filename", "__filename_val", "__pathname_val", "__path_val")
_NO_FIELD = Field(0, 0, False, Holds.ARRAY, Lies.IN_PLACE, 0)


class Payloads:
    """Records that are long enough for their formats. In a row that lacks a field, a number is -1 and a text is empty.

    `places` gives each record's format, and all of `formats` are in use.
    """

    def __init__(
        self,
        descriptions: Descriptions,
        data: Slices,
        starts: Array,
        sizes: Array,
        formats: list[Format],
        places: Array,
    ) -> None:
        self.descriptions, self.formats, self.places = descriptions, formats, places
        self._data, self._starts, self._sizes = data, starts, sizes
        self.known: dict[str, Array | None] = {}
        """The numbers that have been read. A reader may put others in their place."""

    def take(self, rows: Array) -> "Payloads":
        """Of records that have one format."""
        starts, sizes, places = (column[rows] for column in (self._starts, self._sizes, self.places))
        some = Payloads(self.descriptions, self._data, starts, sizes, self.formats, places)
        some.known = {name: values if values is None else values[rows] for name, values in self.known.items()}
        return some

    def names(self, without: str = "") -> Texts:
        return Texts([format.name.removeprefix(without) for format in self.formats], self.places)

    def numbers(self, name: str) -> Array | None:
        if name not in self.known:
            values = self._integers(name, (Holds.INTEGER, Holds.ADDRESS, Holds.TEXT_ADDRESS))
            if values is not None and name == "prev_state" and (format := self.formats[0]).labels:
                bits, places = _numbered(values)
                values = integers([state_bits(format.state_letters(each)) for each in bits]).take(places)
            elif values is not None and name == "ret" and self.descriptions.long_bytes == 4:
                values = (values + _MAX_ERRNO & 0xFFFFFFFF) - _MAX_ERRNO  # all but an error may be an address
            self.known[name] = values
        return self.known[name]

    def texts(self, name: str, rows: Array | None = None) -> Texts | None:
        """Recent kernels add the text that a system call's argument points to, as another field.

        Among calls of several names, `filename` stands for the path of each.
        """
        return self._texts(_PATHS if name == _PATHS[0] else (name,), rows)

    def detail(self) -> Texts | None:
        if len(self.formats) == 1 and (find := _OWN_DETAILS.get(self.formats[0].name)):
            return find(self)
        return self._texts(_DETAILS) or self.constant_texts("name")

    def symbols(self, name: str) -> Texts | None:
        """The functions that a field points to."""
        return _labelled(self.numbers(name), self.descriptions.symbols)

    def constant_texts(self, name: str) -> Texts | None:
        """Those of the kernel's that a field points to."""

        def look_up(addresses: list[int]) -> list[str]:
            return [self.descriptions.printk_formats.get(address % (1 << 64), "") for address in addresses]

        return _labelled(self._integers(name, (Holds.TEXT_ADDRESS,)), look_up)

    def _field_of_each(self, names: Sequence[str], kinds: Sequence[Holds]) -> list[Field]:
        """For each format, the first of these fields that it has."""
        found = ((each.fields[name] for name in names if name in each.fields) for each in self.formats)
        return [next((field for field in fields if field.holds in kinds), _NO_FIELD) for fields in found]

    def _integers(self, name: str, kinds: Sequence[Holds]) -> Array | None:
        fields = self._field_of_each((name,), kinds)
        types, type_places = number(f"{'ui'[field.is_signed]}{field.size}" if field.size else "" for field in fields)
        if types == [""]:
            return None
        data, order = self._data.data, self.descriptions.order
        at = self._starts + _column([field.offset for field in fields], self.places)
        if len(types) == 1:
            return numbers_at(data, at, order + types[0])
        values, type_places = np.full(len(at), -1), type_places.take(self.places)
        for place, type in enumerate(types):
            if type:
                rows = np.flatnonzero(type_places == place)
                values[rows] = numbers_at(data, at.take(rows), order + type)
        return values

    def _texts(self, names: Sequence[str], rows: Array | None = None) -> Texts | None:
        fields = self._field_of_each(names, (Holds.TEXT,))
        if all(field is _NO_FIELD for field in fields):
            return None
        starts, sizes, places = (
            column if rows is None else column.take(rows) for column in (self._starts, self._sizes, self.places)
        )
        if _NO_FIELD in fields:
            some = np.flatnonzero(np.array([field is not _NO_FIELD for field in fields]).take(places))
            found = self._read_texts(fields, starts.take(some), sizes.take(some), places.take(some))
            places = np.full(len(places), len(found.distinct))
            places[some] = found.places
            return Texts([*found.distinct, ""], places)
        return self._read_texts(fields, starts, sizes, places)

    def _read_texts(self, fields: list[Field], starts: Array, sizes: Array, places: Array) -> Texts:
        offsets, lengths, _, _, lies, _ = (_column(column, places) for column in zip(*fields, strict=True))
        if any(field.lies >= Lies.ELSEWHERE for field in fields):
            located = numbers_at(self._data.data, starts + offsets, self.descriptions.order + "u4")
            offsets = np.where(
                lies >= Lies.ELSEWHERE, (located & 0xFFFF) + (offsets + 4) * (lies == Lies.AFTER), offsets
            )
            lengths = np.where(lies >= Lies.ELSEWHERE, located >> 16, lengths)
        firsts = starts + np.minimum(offsets, sizes)
        stops = starts + np.where(lies == Lies.TO_THE_END, sizes, np.minimum(offsets + lengths, sizes))
        if any(field.lies == Lies.TO_THE_END for field in fields):  # junk fills the last word, and seldom repeats
            stops = np.minimum(stops, self._data.next_nuls(firsts))
        texts, places = self._data.number(firsts, stops)
        return Texts([text.partition(b"\0")[0].decode(errors="replace") for text in texts], places)


def _column(values: Sequence[int], places: Array) -> Array | int:
    return values[0] if len(set(values)) == 1 else integers(values).take(places)


def _numbered(values: Array) -> tuple[list[int], Array]:
    firsts, places = distinct(values)
    return values.take(firsts).tolist(), places


def _labelled(values: Array | None, labels: Callable[[list[int]], list[str]]) -> Texts | None:
    if values is None:
        return None
    numbers, places = _numbered(values)
    return Texts(labels(numbers), places)


def _joined(template: str, *columns: Texts | None) -> Texts | None:
    if not all(columns):
        return None
    rows, places = number(zip(*(column.each() for column in columns if column), strict=True))
    return Texts([template.format(*row) for row in rows], places)


def _suspend_step(fields: Payloads) -> Texts | None:
    values = _labelled(fields.numbers("val"), lambda values: [str(value % (1 << 32)) for value in values])
    return _joined("{}[{}]", fields.constant_texts("action"), values)


def _device_callback(fields: Payloads) -> Texts | None:
    labels = fields.formats[0].labels
    events = _labelled(fields.numbers("event"), lambda events: [labels.get(event, hex(event)) for event in events])
    return _joined("{} {} [{}]", fields.texts("driver"), fields.texts("device"), events)


_OWN_DETAILS: dict[str, Callable[[Payloads], Texts | None]] = {
    **dict.fromkeys(("workqueue_execute_start", "workqueue_queue_work"), lambda fields: fields.symbols("function")),
    "initcall_start": lambda fields: fields.symbols("func"),
    "suspend_resume": _suspend_step,
    "device_pm_callback_start": _device_callback,
}
