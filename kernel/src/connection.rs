//! The connection file, in which Jupyter says where to listen and which key signs messages.

use std::net::{Ipv6Addr, TcpListener};
use std::path::Path;
use std::{fmt, fs, io};

use serde_json::Value;
use zeromq::Listener;

#[derive(Debug)]
pub enum Address {
    Tcp(String),
    Ipc(String),
}

impl Address {
    pub fn listen(&self) -> io::Result<Listener> {
        match self {
            Address::Tcp(address) => TcpListener::bind(address).map(Listener::from),
            // A restarted kernel gets the paths of the one before it, which may have left its sockets behind.
            #[cfg(unix)]
            Address::Ipc(path) => sumac_system::sockets::listen(path).map(Listener::from),
            #[cfg(not(unix))]
            Address::Ipc(_) => Err(io::Error::other("on this system the transport must be tcp")),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Address::Tcp(address) => write!(f, "tcp://{address}"),
            Address::Ipc(path) => write!(f, "ipc://{path}"),
        }
    }
}

#[derive(Debug)]
pub struct Connection {
    pub key: String,
    pub shell: Address,
    pub control: Address,
    pub iopub: Address,
    pub stdin: Address,
    pub heartbeat: Address,
}

impl Connection {
    pub fn read(path: &Path) -> Result<Connection, String> {
        let text = fs::read_to_string(path).map_err(|error| error.to_string());
        let connection = text.and_then(|text| Connection::parse(&text));
        connection.map_err(|why| format!("cannot use the connection file {}: {why}", path.display()))
    }

    pub fn remove_socket_files(&self) {
        for address in [&self.shell, &self.control, &self.iopub, &self.stdin, &self.heartbeat] {
            if let Address::Ipc(path) = address {
                let _ = fs::remove_file(path);
            }
        }
    }

    fn parse(text: &str) -> Result<Connection, String> {
        let file: Value = serde_json::from_str(text).map_err(|error| format!("it is not JSON ({error})"))?;
        let field = |name: &str| file[name].as_str().ok_or_else(|| format!("it has no `{name}`"));
        let (key, address) = (field("key")?, field("ip")?);
        let scheme = field("signature_scheme").unwrap_or("hmac-sha256");
        if !key.is_empty() && scheme != "hmac-sha256" {
            return Err(format!("the signature scheme must be hmac-sha256, not {scheme}"));
        }
        if file["curve_secretkey"].is_string() {
            return Err("it asks for CurveZMQ encryption, which this kernel does not have".into());
        }
        let endpoint = |name: &str| {
            let port = file[name].as_u64().filter(|&port| port > 0).ok_or_else(|| format!("it has no `{name}`"))?;
            match field("transport").unwrap_or("tcp") {
                "tcp" if address == "*" => Ok(Address::Tcp(format!("0.0.0.0:{port}"))),
                "tcp" if address.parse::<Ipv6Addr>().is_ok() => Ok(Address::Tcp(format!("[{address}]:{port}"))),
                "tcp" => Ok(Address::Tcp(format!("{address}:{port}"))),
                "ipc" => Ok(Address::Ipc(format!("{address}-{port}"))),
                other => Err(format!("the transport must be tcp or ipc, not {other}")),
            }
        };
        Ok(Connection {
            key: key.to_owned(),
            shell: endpoint("shell_port")?,
            control: endpoint("control_port")?,
            iopub: endpoint("iopub_port")?,
            stdin: endpoint("stdin_port")?,
            heartbeat: endpoint("hb_port")?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(fields: &str) -> Result<Connection, String> {
        let ports = r#""shell_port": 1, "control_port": 2, "iopub_port": 3, "stdin_port": 4, "hb_port": 5"#;
        Connection::parse(&format!("{{{ports}, {fields}}}"))
    }

    #[test]
    fn endpoints_follow_the_transport() {
        assert_eq!(parse(r#""key": "k", "ip": "127.0.0.1""#).unwrap().shell.to_string(), "tcp://127.0.0.1:1");
        assert_eq!(parse(r#""key": "k", "ip": "::1""#).unwrap().control.to_string(), "tcp://[::1]:2");
        assert_eq!(parse(r#""key": "k", "ip": "a/b", "transport": "ipc""#).unwrap().iopub.to_string(), "ipc://a/b-3");
    }

    #[test]
    fn no_address_key_or_scheme_is_guessed() {
        assert!(parse(r#""key": "k""#).unwrap_err().contains("`ip`"));
        assert!(parse(r#""ip": "127.0.0.1""#).unwrap_err().contains("`key`"));
        assert!(parse(r#""key": "k", "ip": "::1", "signature_scheme": "hmac-md5""#).unwrap_err().contains("hmac-md5"));
    }
}
