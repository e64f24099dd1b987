//! One blocking Thrift connection to a metastore, which tells a wrong transport from a slow server.

use std::io::{BufRead, BufReader, ErrorKind as Io, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::Duration;

use thrift::TConfiguration;
use thrift::protocol::{
    TBinaryInputProtocol, TBinaryOutputProtocol, TInputProtocol, TMessageIdentifier, TMessageType,
    TOutputProtocol,
};

use super::wire::Value;
use crate::error::{Error, Result};

const NO_KERBEROS: &str =
    "the metastore needs Kerberos (SASL); set hive.kerberos-authentication = true, and run kinit";
pub(super) const KERBEROS_FAILED: &str = "Kerberos failed";

/// A buffered server waits for ever for the rest of a framed request, so the first call is a
/// trivial one with a short limit.
const GREETING_TIMEOUT: Duration = Duration::from_secs(5);
/// The negotiation statuses BAD and ERROR.
const SASL_REFUSALS: [u8; 2] = [3, 4];
const MAX_REPLY_BYTES: u64 = 128 << 20;
const TIMED_OUT: &str = "timed out waiting for an answer";

pub(super) struct Dial {
    pub(super) framed: bool,
    /// The first part of the server's principal, if it uses Kerberos.
    pub(super) kerberos_service: Option<String>,
    pub(super) timeout: Duration,
    /// `user:group`, to be announced to the server.
    pub(super) ugi: Option<String>,
}

pub(super) struct Connection {
    socket: BufReader<TcpStream>,
    framed: bool,
    #[cfg(feature = "kerberos")]
    sasl: Option<super::sasl::Session>,
    sequence: i32,
}

impl Dial {
    pub(super) fn connect(&self, address: &str) -> Result<Connection, String> {
        let limit = self.timeout.min(GREETING_TIMEOUT);
        let socket = open(address, limit)
            .map_err(|error| format!("{error}; check the uri and that the metastore runs"))?;
        let mut connection = Connection {
            socket: BufReader::new(socket),
            framed: self.framed,
            #[cfg(feature = "kerberos")]
            sasl: None,
            sequence: 0,
        };
        connection.wait_at_most(limit)?;
        #[cfg(feature = "kerberos")]
        if let Some(service) = &self.kerberos_service {
            let host = address.rsplit_once(':').map_or(address, |(host, _)| host);
            let session = super::sasl::Session::negotiate(&mut connection.socket, service, host);
            connection.sasl = Some(session.map_err(|cause| format!("{KERBEROS_FAILED}: {cause}"))?);
        }
        // Any reply will do, "unknown method" too.
        if let Err(cause) = connection.call("getVersion", &Value::Struct(Vec::new())) {
            return Err(self.diagnose(address, limit, &cause));
        }
        connection.wait_at_most(self.timeout)?;
        if let Some(ugi) = &self.ugi {
            let mut names = ugi.split([':', ',']).map(Value::text);
            let arguments = vec![
                (1, names.next().unwrap_or(Value::text(""))),
                (2, Value::List(names.collect())),
            ];
            connection
                .call("set_ugi", &Value::Struct(arguments))?
                .map_err(|error| error.to_string())?;
        }
        Ok(connection)
    }

    /// Why a server that took the connection did not answer its first call.
    fn diagnose(&self, address: &str, limit: Duration, cause: &str) -> String {
        let is_sasl = || cause != TIMED_OUT && speaks_sasl(address, limit).unwrap_or(false);
        if self.kerberos_service.is_some() {
            cause.into()
        } else if cause == NO_KERBEROS || is_sasl() {
            NO_KERBEROS.into()
        } else if self.framed {
            format!("{cause}; if the server is not framed, set hive.transport = buffered")
        } else {
            format!(
                "{cause}; if the server is framed, set hive.transport = framed \
                 (TLS is not supported)"
            )
        }
    }
}

fn open(address: &str, limit: Duration) -> std::io::Result<TcpStream> {
    let try_next = |socket: std::io::Result<TcpStream>, resolved| {
        socket.or_else(|_| TcpStream::connect_timeout(&resolved, limit))
    };
    address.to_socket_addrs()?.fold(Err(Io::NotFound.into()), try_next)
}

/// A Kerberos-only server hangs up on a plain call without a word, as a framed one does. Offered a
/// SASL mechanism that it does not know, it answers.
fn speaks_sasl(address: &str, limit: Duration) -> std::io::Result<bool> {
    let mut socket = open(address, limit)?;
    socket.set_read_timeout(Some(limit))?;
    socket.write_all(b"\x01\0\0\0\x04NONE")?;
    let mut status = [0];
    socket.read_exact(&mut status)?;
    Ok(SASL_REFUSALS.contains(&status[0]))
}

impl Connection {
    fn wait_at_most(&self, limit: Duration) -> Result<(), String> {
        let socket = self.socket.get_ref();
        let set = socket
            .set_read_timeout(Some(limit))
            .and(socket.set_write_timeout(Some(limit)))
            .and(socket.set_nodelay(true));
        set.map_err(|error| error.to_string())
    }

    /// The outer error spoils the connection; the inner one is the server's answer.
    pub(super) fn call(
        &mut self,
        method: &str,
        arguments: &Value,
    ) -> Result<Result<Value>, String> {
        self.sequence = self.sequence.wrapping_add(1);
        let mut request = Vec::new();
        let mut output = TBinaryOutputProtocol::new(&mut request, true);
        let header = TMessageIdentifier::new(method, TMessageType::Call, self.sequence);
        output
            .write_message_begin(&header)
            .and_then(|()| arguments.write(&mut output))
            .map_err(describe)?;
        #[cfg(feature = "kerberos")]
        if let Some(sasl) = &mut self.sasl {
            let reply =
                sasl.call(&mut self.socket, &request, MAX_REPLY_BYTES).map_err(describe_io)?;
            return read_reply(&reply[..], method, self.sequence);
        }
        if self.framed {
            request.splice(..0, (request.len() as u32).to_be_bytes());
        }
        self.socket.get_mut().write_all(&request).map_err(describe_io)?;

        match self.socket.fill_buf().map_err(describe_io)? {
            [] => return Err("the server closed the connection".into()),
            [status, ..] if SASL_REFUSALS.contains(status) => return Err(NO_KERBEROS.into()),
            _ => {}
        }
        if self.framed {
            self.socket.read_exact(&mut [0; 4]).map_err(describe_io)?;
        }
        read_reply((&mut self.socket).take(MAX_REPLY_BYTES), method, self.sequence)
    }
}

fn read_reply(bytes: impl Read, method: &str, sequence: i32) -> Result<Result<Value>, String> {
    let limits =
        TConfiguration::builder().max_string_size(Some(32 << 20)).build().map_err(describe)?;
    let mut input = TBinaryInputProtocol::with_config(bytes, true, limits);
    let header = input.read_message_begin().map_err(describe)?;
    let reply = Value::read_struct(&mut input).map_err(describe)?;
    if header.sequence_number != sequence {
        return Err("the server answered another call".into());
    }
    Ok(match header.message_type {
        TMessageType::Exception => {
            let message = reply.into_field(1).into_text().unwrap_or_default();
            Err(Error::unavailable(format!(
                "the metastore failed on {method} ({message}); Hive 2.3 or later is needed"
            )))
        }
        _ => Ok(reply),
    })
}

fn describe_io(error: std::io::Error) -> String {
    match error.kind() {
        Io::WouldBlock | Io::TimedOut => TIMED_OUT.into(),
        _ => error.to_string(),
    }
}

fn describe(error: thrift::Error) -> String {
    match error {
        thrift::Error::Transport(error) => format!(
            "the reply broke off, timed out or passed {} MiB ({})",
            MAX_REPLY_BYTES >> 20,
            error.message
        ),
        thrift::Error::Protocol(error) => {
            format!("the reply is not a metastore's ({})", error.message)
        }
        other => other.to_string(),
    }
}
