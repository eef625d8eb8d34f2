"""Parse Confluent's framing: a zero byte, a four-byte schema id, and then the record's body."""

from sigsift.connectors.formats.records import RejectedError

HEADER_BYTES = 5

# Each byte of a varint holds seven bits, and a flag that is set if another byte follows.
_VARINT_BITS_PER_BYTE = 7
_VARINT_VALUE_MASK = 0x7F
_VARINT_CONTINUATION_FLAG = 0x80


def is_framed(payload: bytes) -> bool:
    """Return whether `payload` has a header. Plain JSON and Protobuf never start with zero."""
    return len(payload) >= HEADER_BYTES and payload[0] == 0


def split_header(payload: bytes) -> tuple[int, bytes]:
    r"""Return the schema id and the body, or raise RejectedError if there is no header.

    >>> split_header(b"\0\0\0\1\2abc")
    (258, b'abc')
    """
    if not is_framed(payload):
        raise RejectedError("not_framed")
    return int.from_bytes(payload[1:HEADER_BYTES]), payload[HEADER_BYTES:]


def split_message_indices(body: bytes) -> tuple[bytes, bytes]:
    r"""Split a Protobuf body into the encoded indices of its message type, and the message.

    The indices are zigzag varints, preceded by their count.

    >>> encoded_indices, message = split_message_indices(b"\4\2\x80\1abc")
    >>> decode_message_indices(encoded_indices), message
    ([1, 64], b'abc')
    """
    index_count = body[0] >> 1
    end = 1
    for _ in range(index_count):
        while body[end] & _VARINT_CONTINUATION_FLAG:
            end += 1
        end += 1
    return body[1:end], body[end:]


def decode_message_indices(encoded_indices: bytes) -> list[int]:
    """Return the indices that lead to a message type in its schema. No indices stand for [0]."""
    indices = []
    value = 0
    shift = 0
    for byte in encoded_indices:
        value |= (byte & _VARINT_VALUE_MASK) << shift
        shift += _VARINT_BITS_PER_BYTE
        if not byte & _VARINT_CONTINUATION_FLAG:
            indices.append(value >> 1)
            value = 0
            shift = 0
    return indices or [0]
