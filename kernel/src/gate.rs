//! A relay in front of each ZeroMQ socket, which hangs up on a peer that announces an absurdly long frame.
//!
//! The `zeromq` crate allocates whatever a frame's header claims, before any signature can be checked, and a failed
//! allocation aborts the process. It takes no custom streams, so it listens on a nameless socket behind this relay.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use sumac_system::sockets::Door;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, UnixListener, UnixStream};
use zeromq::Listener;

const LONGEST_FRAME: u64 = 256 << 20;
const GREETING_BYTES: u64 = 64;
const LONG_FRAME_FLAG: u8 = 0b10;
const BUFFER_BYTES: usize = 64 << 10;

/// Gives the listener that ZeroMQ should use in place of `outer`. Where there can be no relay, that is `outer` itself.
pub fn guard(outer: Listener) -> io::Result<Listener> {
    let Ok((inner, door)) = Door::new() else { return Ok(outer) };
    let door = Arc::new(door);
    match outer {
        Listener::Tcp(listener) => {
            listener.set_nonblocking(true)?;
            let listener = TcpListener::from_std(listener)?;
            tokio::spawn(async move {
                loop {
                    let peer = listener.accept().await.and_then(|(peer, _)| peer.set_nodelay(true).map(|()| peer));
                    admit(peer, &door).await;
                }
            });
        }
        Listener::Ipc(listener) => {
            listener.set_nonblocking(true)?;
            let listener = UnixListener::from_std(listener)?;
            tokio::spawn(async move {
                loop {
                    admit(listener.accept().await.map(|(peer, _)| peer), &door).await;
                }
            });
        }
        other => return Ok(other),
    }
    Ok(inner.into())
}

async fn admit(peer: io::Result<impl AsyncRead + AsyncWrite + Send + 'static>, door: &Arc<Door>) {
    match peer {
        Ok(peer) => drop(tokio::spawn(relay(peer, door.clone()))),
        // Out of file descriptors, most likely; trying again at once would only spin.
        Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
    }
}

async fn relay(peer: impl AsyncRead + AsyncWrite, door: Arc<Door>) -> io::Result<()> {
    let (from_socket, mut to_socket) = UnixStream::connect(door.path()).await?.into_split();
    let (mut from_peer, mut to_peer) = tokio::io::split(peer);
    let mut from_socket = tokio::io::BufReader::with_capacity(BUFFER_BYTES, from_socket);
    let inward = async {
        let (mut framing, mut buffer) = (Framing::Body(GREETING_BYTES), vec![0; BUFFER_BYTES]);
        loop {
            let count = from_peer.read(&mut buffer).await?;
            if count == 0 {
                return Ok(());
            }
            if !framing.accepts(&buffer[..count]) {
                crate::log("hung up on a peer that announced too long a frame");
                return Ok(());
            }
            to_socket.write_all(&buffer[..count]).await?;
        }
    };
    tokio::select! {
        ended = inward => ended,
        ended = tokio::io::copy_buf(&mut from_socket, &mut to_peer) => ended.map(drop),
    }
}

/// What the next byte from a peer is, in ZeroMQ's framing.
#[derive(Clone, Copy)]
enum Framing {
    Length {
        bytes_left: u8,
        so_far: u64,
    },
    /// So many bytes of the greeting or of a frame are left. After them come the next frame's flags.
    Body(u64),
}

impl Framing {
    fn accepts(&mut self, mut bytes: &[u8]) -> bool {
        while let Some(&byte) = bytes.first() {
            let mut used = 1;
            *self = match *self {
                Framing::Body(0) => {
                    Framing::Length { bytes_left: if byte & LONG_FRAME_FLAG == 0 { 1 } else { 8 }, so_far: 0 }
                }
                Framing::Length { bytes_left, so_far } => match so_far << 8 | u64::from(byte) {
                    length if length > LONGEST_FRAME => return false,
                    length if bytes_left == 1 => Framing::Body(length),
                    so_far => Framing::Length { bytes_left: bytes_left - 1, so_far },
                },
                Framing::Body(left) => {
                    used = bytes.len().min(left as usize);
                    Framing::Body(left - used as u64)
                }
            };
            bytes = &bytes[used..];
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_long_frame_is_refused_however_the_bytes_arrive() {
        let long = |length: u64| [&[LONG_FRAME_FLAG][..], &length.to_be_bytes()].concat();
        let good = [vec![0xff; 64], vec![1, 0], vec![1, 2, 0xff, 0xff], long(300), vec![0xff; 300]].concat();
        for size in 1..good.len() {
            let mut framing = Framing::Body(GREETING_BYTES);
            assert!(good.chunks(size).all(|chunk| framing.accepts(chunk)));
            assert!(!long(LONGEST_FRAME + 1).chunks(size).all(|chunk| framing.accepts(chunk)));
        }
    }
}
