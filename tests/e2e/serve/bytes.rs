//! Protobuf written by hand from field numbers, so that no check rests on our own `.proto`.

fn varint(mut value: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    bytes.push(value as u8);
    bytes
}

pub(super) fn int(field: u64, value: i64) -> Vec<u8> {
    [varint(field << 3), varint(value as u64)].concat()
}

pub(super) fn double(field: u64, value: f64) -> Vec<u8> {
    [varint(field << 3 | 1), value.to_le_bytes().into()].concat()
}

pub(super) fn text(field: u64, value: &str) -> Vec<u8> {
    nested(field, &[value.into()])
}

pub(super) fn nested(field: u64, parts: &[Vec<u8>]) -> Vec<u8> {
    let inner = parts.concat();
    [varint(field << 3 | 2), varint(inner.len() as u64), inner].concat()
}
