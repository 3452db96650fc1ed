//! The five ZeroMQ sockets, and all that must be answered while a cell runs: heartbeat, control and signals.

use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::Sender;
use std::time::Duration;

use serde_json::json;
use signal_hook::consts::{SIGINT, SIGTERM};
use sumac_session::array::interrupt::Flag;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::sync::oneshot;
use zeromq::{PubSocket, RouterRecvHalf, RouterSendHalf, RouterSocket, Socket, SocketRecv, SocketSend, ZmqMessage};

use crate::connection::{Address, Connection};
use crate::kernelspec::kernel_info;
use crate::message::{Origin, Rejection, Request};
use crate::outbox::{Channel, Outbox, Parcel};

/// How long an interrupted cell gets to end before the kernel ends without it.
const CELL_GRACE: Duration = Duration::from_secs(1);
/// The sockets cannot say when their queues are empty, so the last messages get this long to leave.
const LINGER: Duration = Duration::from_millis(50);
const DISMISSAL_POLL: Duration = Duration::from_millis(250);

/// The socket thread's ends of its links with the session's thread.
pub struct Links {
    pub requests: Sender<Request>,
    pub parcels: UnboundedReceiver<Parcel>,
    pub interrupt: Flag,
    /// Tells the session's thread to start no more requests.
    pub stopping: Arc<AtomicBool>,
    /// Closes when the session's thread ends.
    pub session_ended: oneshot::Receiver<()>,
}

/// Serves until a client asks for a shutdown, the parent process dies or the session ends.
pub async fn serve(connection: &Connection, outbox: &Outbox, links: Links) -> Result<(), String> {
    let Links { requests, parcels, interrupt, stopping, mut session_ended } = links;
    let terminated = Arc::new(AtomicBool::new(false));
    for (signal, flag) in [(SIGINT, interrupt.atomic()), (SIGTERM, terminated.clone())] {
        signal_hook::flag::register(signal, flag).map_err(|error| format!("cannot handle signals: {error}"))?;
    }
    let dismissed = dismissal(terminated);
    let iopub = bind::<PubSocket>(&connection.iopub).await?;
    let heartbeat = bind::<RouterSocket>(&connection.heartbeat).await?;
    let mut stdin = bind::<RouterSocket>(&connection.stdin).await?;
    let (control_sender, mut control) = bind::<RouterSocket>(&connection.control).await?.split();
    let (shell_sender, mut shell) = bind::<RouterSocket>(&connection.shell).await?.split();
    tokio::spawn(echo(heartbeat));
    // Sumac never asks for input, but clients connect, and only reading notices that one has left.
    tokio::spawn(async move { while stdin.recv().await.is_ok() {} });
    tokio::spawn(deliver(parcels, shell_sender, control_sender, iopub));
    outbox.status(&Origin::nobody(), "starting");

    let lifetime = async {
        tokio::pin!(dismissed);
        loop {
            tokio::select! {
                request = receive(&mut shell, outbox) => drop(requests.send(request)),
                request = receive(&mut control, outbox) => {
                    outbox.answer(Channel::Control, &request, || answer_at_once(&request, &interrupt));
                    if request.kind == "shutdown_request" {
                        break;
                    }
                }
                () = &mut dismissed => break,
                _ = &mut session_ended => return,
            }
        }
        stopping.store(true, Ordering::SeqCst);
        drop(requests);
        interrupt.raise();
        let _ = tokio::time::timeout(CELL_GRACE, session_ended).await;
    };
    tokio::select! {
        () = lifetime => {}
        () = outbox.send_batches() => {}
    }
    tokio::time::sleep(LINGER).await;
    connection.remove_socket_files();
    Ok(())
}

/// Handles the requests that need no session. Clients send them on either channel.
pub fn answer_at_once(request: &Request, interrupt: &Flag) -> Option<serde_json::Value> {
    match request.kind.as_str() {
        "kernel_info_request" => Some(kernel_info()),
        "comm_info_request" => Some(json!({"status": "ok", "comms": {}})),
        "shutdown_request" => Some(json!({"status": "ok", "restart": request.flag("restart", false)})),
        "interrupt_request" => {
            interrupt.raise();
            Some(json!({"status": "ok"}))
        }
        other => {
            crate::log(&format!("ignored a message of type {other:?}"));
            None
        }
    }
}

async fn bind<S: Socket>(address: &Address) -> Result<S, String> {
    let refusal = |why: &dyn Display| format!("cannot listen on {address}: {why}");
    let listener = address.listen().map_err(|why| refusal(&why))?;
    #[cfg(unix)]
    let listener = crate::gate::guard(listener).map_err(|why| refusal(&why))?;
    let mut socket = S::new();
    socket.bind_listener(listener).await.map_err(|why| refusal(&why))?;
    Ok(socket)
}

/// The next message that is well formed and rightly signed.
async fn receive(socket: &mut RouterRecvHalf, outbox: &Outbox) -> Request {
    loop {
        let Ok(message) = socket.recv().await else { return std::future::pending().await };
        match outbox.codec.decode(message.into_vec()) {
            Ok(request) => return request,
            Err(Rejection::Malformed) => crate::log("dropped a malformed message"),
            Err(Rejection::WrongSignature) => crate::log("dropped a message with a wrong signature"),
            Err(Rejection::Replayed) => crate::log("dropped a message that has come before"),
        }
    }
}

async fn deliver(
    mut parcels: UnboundedReceiver<Parcel>,
    mut shell: RouterSendHalf,
    mut control: RouterSendHalf,
    mut iopub: PubSocket,
) {
    while let Some((channel, frames)) = parcels.recv().await {
        let Ok(message) = ZmqMessage::try_from(frames) else { continue };
        // Sending fails when the client has gone, and then nobody is left to tell.
        let _ = match channel {
            Channel::Shell => shell.send(message).await,
            Channel::Control => control.send(message).await,
            Channel::Iopub => iopub.send(message).await,
        };
    }
}

async fn echo(mut heartbeat: RouterSocket) {
    while let Ok(ping) = heartbeat.recv().await {
        let _ = heartbeat.send(ping).await;
    }
}

/// Ends once `terminated` is set, or when this process's parent ends, or the Jupyter process that started it through a
/// wrapper. Jupyter asks for that by giving its number, and gives none to a kernel that is to be independent.
fn dismissal(terminated: Arc<AtomicBool>) -> impl Future<Output = ()> {
    let jupyter = std::env::var("JPY_PARENT_PID").ok().and_then(|id| id.parse().ok()).filter(|&id| id > 0);
    let is_wanted = jupyter.map(sumac_system::process::watch_launcher);
    async move {
        while !terminated.load(Ordering::Relaxed) && is_wanted.as_ref().is_none_or(|is_wanted| is_wanted()) {
            tokio::time::sleep(DISMISSAL_POLL).await;
        }
    }
}
