//! A file's bytes as clean text, however it was saved.

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

/// The text with Unix line ends and no byte-order marks; none if the bytes are not text.
pub(crate) fn decode(bytes: &[u8]) -> Option<String> {
    let encoding = match (Encoding::for_bom(bytes), bytes) {
        (Some((marked, _)), _) => marked,
        (None, [0, 1..=255, ..]) => UTF_16BE,
        (None, [1..=255, 0, ..]) => UTF_16LE,
        (None, _) if str::from_utf8(bytes).is_ok() => UTF_8,
        (None, _) => WINDOWS_1252,
    };
    let (text, _, _) = encoding.decode(bytes);
    // DOS tools end a file with ^Z, and files that were joined have byte-order marks inside.
    let text = text.trim_end_matches(['\0', '\u{1a}']).replace('\u{feff}', "");
    let unix = || text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace('\r', "\n");
    match (text.contains('\0'), text.contains('\r')) {
        (true, _) => None,
        (false, true) => Some(unix()),
        (false, false) => Some(text),
    }
}
