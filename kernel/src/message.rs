//! Jupyter's wire format: frames to signed messages and back.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};

use bytes::Bytes;
use hmac::{Hmac, KeyInit, Mac};
use serde_json::{Value, json};
use sha2::Sha256;

pub const PROTOCOL_VERSION: &str = "5.3";
const DELIMITER: &[u8] = b"<IDS|MSG>";
const EMPTY_OBJECT: Bytes = Bytes::from_static(b"{}");

/// Who sent a request: the way back to them, and the header that every answer quotes.
#[derive(Clone, Debug)]
pub struct Origin {
    route: Vec<Bytes>,
    header: Bytes,
}

impl Origin {
    /// The origin of messages that answer no request.
    pub fn nobody() -> Origin {
        Origin { route: Vec::new(), header: EMPTY_OBJECT }
    }
}

/// A well-formed message whose signature was right.
#[derive(Debug)]
pub struct Request {
    pub origin: Origin,
    pub kind: String,
    pub content: Value,
}

impl Request {
    pub fn text(&self, field: &str) -> Option<&str> {
        self.content[field].as_str()
    }

    pub fn flag(&self, field: &str, default: bool) -> bool {
        self.content[field].as_bool().unwrap_or(default)
    }

    pub fn count(&self, field: &str) -> Option<usize> {
        self.content[field].as_u64().and_then(|n| usize::try_from(n).ok())
    }
}

#[derive(Debug, PartialEq)]
pub enum Rejection {
    Malformed,
    WrongSignature,
    Replayed,
}

/// Signs what the kernel sends and checks what it receives.
pub struct Codec {
    /// `None` for an empty key, which is how a connection file turns signing off.
    signer: Option<Hmac<Sha256>>,
    /// The start of each signature that has been accepted, since anyone who saw a message could send it again.
    accepted: Mutex<HashSet<[u8; 8]>>,
    session: String,
    issued: AtomicU64,
}

impl Codec {
    pub fn new(key: &[u8]) -> Codec {
        let signer = (!key.is_empty()).then(|| Hmac::new_from_slice(key).expect("HMAC takes keys of any length"));
        let random = RandomState::new();
        let session = format!("{:016x}{:016x}", random.hash_one(0), random.hash_one(1));
        Codec { signer, accepted: Mutex::default(), session, issued: AtomicU64::new(0) }
    }

    /// An identifier that no other message or display has.
    pub fn fresh_id(&self) -> String {
        format!("{}_{}", self.session, self.issued.fetch_add(1, Ordering::Relaxed))
    }

    /// Nothing is parsed before the signature has been checked.
    pub fn decode(&self, mut frames: Vec<Bytes>) -> Result<Request, Rejection> {
        let delimiter = frames.iter().position(|frame| frame == DELIMITER).ok_or(Rejection::Malformed)?;
        let body = frames.split_off(delimiter);
        let [_, signature, header, parent, metadata, content, ..] = &body[..] else {
            return Err(Rejection::Malformed);
        };
        if let Some(digest) = self.digest([header, parent, metadata, content]) {
            let signature = from_hex(signature).ok_or(Rejection::WrongSignature)?;
            // `verify_slice` compares in constant time.
            digest.verify_slice(&signature).map_err(|_| Rejection::WrongSignature)?;
            let start = *signature.first_chunk().ok_or(Rejection::WrongSignature)?;
            if !self.accepted.lock().unwrap_or_else(PoisonError::into_inner).insert(start) {
                return Err(Rejection::Replayed);
            }
        }
        let kind = parse_object(header)?["msg_type"].as_str().ok_or(Rejection::Malformed)?.to_owned();
        Ok(Request { origin: Origin { route: frames, header: header.clone() }, kind, content: parse_object(content)? })
    }

    /// The frames of an answer that goes to the sender alone.
    pub fn reply(&self, origin: &Origin, kind: &str, content: &Value) -> Vec<Bytes> {
        self.encode(origin.route.clone(), origin, kind, content)
    }

    /// The frames of a message for every subscriber.
    pub fn broadcast(&self, origin: &Origin, kind: &str, content: &Value) -> Vec<Bytes> {
        self.encode(vec![Bytes::from(kind.to_owned())], origin, kind, content)
    }

    fn encode(&self, mut frames: Vec<Bytes>, origin: &Origin, kind: &str, content: &Value) -> Vec<Bytes> {
        let header = json!({
            "msg_id": self.fresh_id(),
            "session": self.session,
            "username": "sumac",
            "date": format!("{:.6}", jiff::Timestamp::now()),
            "msg_type": kind,
            "version": PROTOCOL_VERSION,
        });
        let parts = [header.to_string().into(), origin.header.clone(), EMPTY_OBJECT, content.to_string().into()];
        let signature = self.digest(parts.each_ref()).map(|digest| to_hex(&digest.finalize().into_bytes()));
        frames.extend([Bytes::from_static(DELIMITER), signature.unwrap_or_default().into()]);
        frames.extend(parts);
        frames
    }

    fn digest(&self, parts: [&Bytes; 4]) -> Option<Hmac<Sha256>> {
        let mut digest = self.signer.clone()?;
        parts.into_iter().for_each(|part| digest.update(part));
        Some(digest)
    }
}

fn parse_object(frame: &[u8]) -> Result<Value, Rejection> {
    serde_json::from_slice(frame).ok().filter(Value::is_object).ok_or(Rejection::Malformed)
}

fn to_hex(bytes: &[u8]) -> String {
    let nibbles = bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]);
    nibbles.map(|nibble| char::from(b"0123456789abcdef"[usize::from(nibble)])).collect()
}

fn from_hex(text: &[u8]) -> Option<Vec<u8>> {
    let digit = |byte: &u8| char::from(*byte).to_digit(16);
    text.chunks(2).map(|pair| Some((digit(pair.first()?)? * 16 + digit(pair.get(1)?)?) as u8)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn signed_frames() -> Vec<Bytes> {
        let origin = Origin { route: vec![Bytes::from_static(b"peer")], header: EMPTY_OBJECT };
        Codec::new(b"key").reply(&origin, "execute_request", &json!({"code": "1"}))
    }

    #[test]
    fn a_signed_message_reads_back() {
        let request = Codec::new(b"key").decode(signed_frames()).unwrap();
        assert_eq!((request.kind.as_str(), request.text("code")), ("execute_request", Some("1")));
        assert_eq!(request.origin.route, [Bytes::from_static(b"peer")]);
    }

    #[test]
    fn another_key_is_rejected() {
        assert_eq!(Codec::new(b"other").decode(signed_frames()).unwrap_err(), Rejection::WrongSignature);
    }

    #[test]
    fn any_changed_or_shortened_frame_is_rejected() {
        let (codec, frames) = (Codec::new(b"key"), signed_frames());
        for frame in 1..frames.len() {
            assert!(codec.decode(frames[..frame].to_vec()).is_err());
            for byte in 0..frames[frame].len() {
                let mut changed = frames[frame].to_vec();
                changed[byte] ^= 1;
                for replacement in [changed.into(), frames[frame].slice(..byte)] {
                    let mut frames = frames.clone();
                    frames[frame] = replacement;
                    assert!(codec.decode(frames).is_err(), "frame {frame}, byte {byte}");
                }
            }
        }
    }
}
