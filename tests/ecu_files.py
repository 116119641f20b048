"""Small A2L files and memory images, written without the libraries that read them."""

from pathlib import Path


def a2l_text(body, common="BYTE_ORDER MSB_LAST"):
    return (
        'ASAP2_VERSION 1 61\n/begin PROJECT P ""\n/begin MODULE M ""\n'
        f'/begin MOD_COMMON "" {common} /end MOD_COMMON\n{body}\n/end MODULE\n/end PROJECT\n'
    )


def block(keyword, text):
    return f"/begin {keyword} {text}\n/end {keyword}\n"


def intel_hex(data, address=0x1000):
    def line(offset, kind, payload):
        record = bytes([len(payload)]) + offset.to_bytes(2) + bytes([kind]) + payload
        return f":{record.hex()}{-sum(record) % 256:02x}\r\n".upper()

    lines = [line(0, 4, (address >> 16).to_bytes(2))]
    lines += [line((address + at) & 0xFFFF, 0, data[at : at + 16]) for at in range(0, len(data), 16)]
    return "".join([*lines, line(0, 1, b"")])


def s_records(data, address=0x1000):
    def line(kind, start, payload):
        record = bytes([len(payload) + 5]) + start.to_bytes(4) + payload
        return f"S{kind}{record.hex()}{255 - sum(record) % 256:02x}\n".upper()

    lines = [line(3, address + at, data[at : at + 16]) for at in range(0, len(data), 16)]
    return "".join([*lines, line(7, 0, b"")])


def write_ecu(folder, body, data, common="BYTE_ORDER MSB_LAST"):
    """Write ecu.hex, whose bytes begin at 0x1000, and ecu.a2l. Returns both paths."""
    image = Path(folder, "ecu.hex")
    image.write_text(intel_hex(data), newline="")
    a2l = Path(folder, "ecu.a2l")
    a2l.write_text(a2l_text(body, common), encoding="utf-8")
    return image, a2l
