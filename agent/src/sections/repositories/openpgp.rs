//! As much of an OpenPGP public key (RFC 9580) as tells whose it is and when it expires. No signature is verified
//! here: apt and rpm do that.

use base64::{Engine, engine::general_purpose::STANDARD};

pub const BEGIN: &str = "-----BEGIN PGP PUBLIC KEY BLOCK-----";
const END: &str = "-----END PGP PUBLIC KEY BLOCK-----";
const NEVER: i64 = i64::MAX;

const SIGNATURE: u8 = 2;
const PRIMARY_KEY: u8 = 6;
const USER_ID: u8 = 13;
const SUBKEY: u8 = 14;
const USER_ATTRIBUTE: u8 = 17;
const CREATION_TIME: u8 = 2;
const KEY_LIFETIME: u8 = 9;

pub struct Keyring(Vec<Key>);

struct Key {
    /// The packet of which the fingerprint is a digest.
    packet: Vec<u8>,
    is_primary: bool,
    /// The date of the newest signature that gives the key a lifetime, and when that ends.
    expiry: Option<(i64, i64)>,
}

impl Keyring {
    /// None unless all of the text is understood, so that no key can hide in it.
    pub fn parse(text: &str) -> Option<Self> {
        let mut keys: Vec<Key> = Vec::new();
        for block in dearmour(text)? {
            let mut rest = block.as_slice();
            while !rest.is_empty() {
                match packet(&mut rest)? {
                    (tag @ (PRIMARY_KEY | SUBKEY), body) => keys.push(Key {
                        packet: body.into(),
                        is_primary: tag == PRIMARY_KEY,
                        expiry: None,
                    }),
                    (SIGNATURE, body) => {
                        let key = keys.last_mut()?;
                        key.expiry = key.expiry.max(stated_expiry(&key.packet, body));
                    }
                    (USER_ID | USER_ATTRIBUTE, _) => {}
                    _ => return None,
                }
            }
        }
        keys.first()?.is_primary.then_some(Self(keys))
    }

    /// Whether each of its primary keys has a fingerprint that `known` has.
    pub fn is_within(&self, known: &Self) -> bool {
        self.primaries()
            .all(|key| known.primaries().any(|other| other.packet == key.packet))
    }

    /// When the newest primary key or the newest subkey expires, in seconds since 1970.
    pub fn expires(&self) -> i64 {
        let last = |is_primary| {
            let keys = self.0.iter().filter(|key| key.is_primary == is_primary);
            let ends = keys.map(|key| key.expiry.map_or(NEVER, |(_, end)| end));
            ends.max().unwrap_or(NEVER)
        };
        last(true).min(last(false))
    }

    fn primaries(&self) -> impl Iterator<Item = &Key> {
        self.0.iter().filter(|key| key.is_primary)
    }
}

fn dearmour(text: &str) -> Option<Vec<Vec<u8>>> {
    let mut blocks = Vec::new();
    let mut lines = text.lines().map(str::trim);
    while let Some(first) = lines.find(|line| !line.is_empty()) {
        (first == BEGIN).then_some(())?;
        let block = lines.by_ref().take_while(|line| *line != END);
        let mut body: Vec<_> = block.skip_while(|line| line.contains(": ")).collect();
        body.pop_if(|checksum| checksum.starts_with('=') && checksum.len() == 5);
        blocks.push(STANDARD.decode(body.concat()).ok()?);
    }
    Some(blocks)
}

fn number(bytes: &mut &[u8], width: usize) -> Option<usize> {
    let digits = bytes.split_off(..width)?.iter();
    Some(digits.fold(0, |number, digit| number << 8 | usize::from(*digit)))
}

/// The length of a subpacket, or of a packet in the newer format.
fn length(bytes: &mut &[u8]) -> Option<usize> {
    match number(bytes, 1)? {
        short @ ..192 => Some(short),
        first @ 192..224 => Some(((first - 192) << 8) + number(bytes, 1)? + 192),
        255 => number(bytes, 4),
        _ => None,
    }
}

/// The next packet's tag and body.
fn packet<'a>(bytes: &mut &'a [u8]) -> Option<(u8, &'a [u8])> {
    let header = *bytes.split_off_first()?;
    let (tag, size) = match header >> 6 {
        0b11 => (header & 0x3f, length(bytes)?),
        0b10 if header & 3 != 3 => (header >> 2 & 0xf, number(bytes, 1 << (header & 3))?),
        _ => return None,
    };
    Some((tag, bytes.split_off(..size)?))
}

/// The date of a signature of version 4, and when it says that the key expires.
fn stated_expiry(key: &[u8], signature: &[u8]) -> Option<(i64, i64)> {
    let seconds = |mut bytes: &[u8]| i64::try_from(number(&mut bytes, 4)?).ok();
    let mut rest = signature.strip_prefix(&[4])?.get(3..)?;
    let size = number(&mut rest, 2)?;
    let mut hashed = rest.get(..size)?;
    let (mut signed, mut lifetime) = (None, None);
    while !hashed.is_empty() {
        let size = length(&mut hashed)?;
        let (kind, value) = hashed.split_off(..size)?.split_first()?;
        match kind & 0x7f {
            CREATION_TIME => signed = seconds(value),
            KEY_LIFETIME => lifetime = seconds(value),
            _ => {}
        }
    }
    let end = match lifetime? {
        0 => NEVER,
        lifetime => seconds(key.get(1..)?)? + lifetime,
    };
    Some((signed?, end))
}
