"""Decode raw CAN frames with a DBC file."""

from pathlib import Path

from sigsift.connectors.formats.config import InputFormatConfig
from sigsift.connectors.formats.dbc import DbcDatabase
from sigsift.connectors.formats.documents import Row
from sigsift.connectors.formats.records import PayloadParser, RejectedError
from sigsift.connectors.formats.sparse_decoder import Readings, SparseDecoder
from sigsift.connectors.formats.type_inference import FieldTypeInference

_MAX_FRAME_ID = 0x1FFFFFFF
"""An extended CAN id has 29 bits."""

_MAX_TRACKED_UNKNOWN_IDS = 4096
"""Bounds the memory for ids that the DBC lacks. It is twice the number of standard ids."""

_MAX_LISTED_UNKNOWN_IDS = 40
"""Keeps the warning about those ids readable."""


class CanDecoder(SparseDecoder):
    """A frame that the DBC lacks is reported but not rejected: few DBCs cover a whole bus."""

    def __init__(
        self,
        config: InputFormatConfig,
        parse_payload: PayloadParser,
        field_types: FieldTypeInference,
        default_unit: str,
        dbc_path: Path,
    ) -> None:
        super().__init__(config, parse_payload, field_types, default_unit)
        self._database = DbcDatabase(dbc_path)
        self._unknown_ids: set[int] = set()

    def get_warnings(self) -> list[str]:
        """Return the decoder's warnings, and one that lists the CAN ids that the DBC lacks."""
        warnings = super().get_warnings()
        if self._unknown_ids:
            unknown_count = len(self._unknown_ids)
            listed_ids = sorted(self._unknown_ids)[:_MAX_LISTED_UNKNOWN_IDS]
            listing = ", ".join(f"0x{frame_id:X}" for frame_id in listed_ids)
            if unknown_count > len(listed_ids):
                listing += " and more"
            warnings.append(f"The DBC lacks {unknown_count} of the CAN ids seen: {listing}.")
        return warnings

    def _extract_readings(self, row: Row) -> Readings:
        frame_id, data = _parse_frame(row)
        message_decoder = self._database.get_message_decoder(frame_id)
        if message_decoder:
            return message_decoder.decode(data)
        if len(self._unknown_ids) < _MAX_TRACKED_UNKNOWN_IDS:
            self._unknown_ids.add(frame_id)
        return ()


def _parse_frame(row: Row) -> tuple[int, bytes]:
    r"""Return the id and the data of a frame. Either may be written in hex.

    >>> _parse_frame({"id": "0B4", "data": "00FF"}), _parse_frame({"id": 180, "data": [0, 255]})
    ((180, b'\x00\xff'), (180, b'\x00\xff'))
    """
    try:
        frame_id = row["id"]
        if type(frame_id) is not int:
            frame_id = int(frame_id, 16)
        data = row["data"]
        data = bytes(data) if type(data) in (bytes, list) else bytes.fromhex(data)
    except (KeyError, TypeError, ValueError):
        raise RejectedError("bad_frame") from None
    if not 0 <= frame_id <= _MAX_FRAME_ID:
        raise RejectedError("bad_frame")
    return frame_id, data
